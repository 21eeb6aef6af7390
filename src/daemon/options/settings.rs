//! What a run is to do, from its command line and its configuration file.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use seeker_control::{Mode, fraction_warning};
use seeker_core::{CpuId, CpuSet, Knob, PolicySettings, State, budget, classic};
use seeker_engine::{Platform, Rules};
use seeker_linux::{Cadence, HostSettings, Scope};
use seeker_log::Limits;
use seeker_sim::Preset;

use super::config::Config;
use super::usage::UsageError;
use super::{CLASSIC_ONLY, CapCovers, Options};

const LOG_TOTAL_BYTES: u64 = 1 << 30;
const LONGEST_QUANTUM: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub policy: PolicySettings,
    pub platform: Platform,
    pub scope: Scope,
    pub rules: Rules,
    pub no_hints: bool,
    pub power_backstop: bool,
    pub wait_libraries: Vec<String>,
    /// False if the policy is classic only because no option chose one.
    pub names_policy: bool,
    /// What may not be as the user meant.
    pub warnings: Vec<String>,
    pub fixed: Fixed,
}

/// What a reload cannot change.
#[derive(Clone, Debug, PartialEq)]
pub struct Fixed {
    pub mode: Mode,
    pub scenario: Option<String>,
    pub preset: Option<Preset>,
    pub realtime: bool,
    pub log: Option<PathBuf>,
    pub log_flush: Duration,
    pub log_limits: Option<Limits>,
    pub duration: Option<Duration>,
    pub config: Option<PathBuf>,
    pub runtime_dir: PathBuf,
    pub metrics: Option<SocketAddr>,
    pub cgroup_metrics: bool,
    pub json: bool,
}

impl Settings {
    /// It never exits, since a reload calls it with the machine changed.
    pub fn load(given: &ArgMatches) -> Result<Self, UsageError> {
        let mut command = Options::command();
        command.build();
        let mut options = Options::from_arg_matches(given)?;
        let config = options.config.as_ref().map(|path| Config::read(path, &command, given));
        let Config { arguments, rules, mut warnings } = config.transpose()?.unwrap_or_default();
        let mut from_file =
            command.try_get_matches_from_mut(["seekerd".into()].into_iter().chain(arguments))?;
        // The file's defaults must not replace what the command line gave.
        for id in command.get_arguments().map(|option| option.get_id().as_str()) {
            if from_file.value_source(id) == Some(ValueSource::DefaultValue) {
                _ = from_file.try_clear_id(id);
            }
        }
        options.update_from_arg_matches(&from_file)?;

        let sources = [given, &from_file];
        let latency = options.max_latency.map(|budget| budget.with_latency(true));
        options.max_slowdown = options.max_slowdown.or(latency);
        let raw = |id| sources.iter().filter_map(move |source| source.get_raw(id)).flatten();
        let typed = raw("max_slowdown").chain(raw("max_latency"));
        warnings.extend(typed.filter_map(|text| fraction_warning(text.to_str()?)));
        let is_budget = options.max_slowdown.is_some() || options.power_cap.is_some();
        if !is_budget && !rules.is_empty() {
            warnings
                .push("the configuration's budgets have no effect without --max-slowdown".into());
        }
        if !is_budget && (options.uncore || options.power_backstop) {
            let why = "--uncore and --power-backstop are parts of the budget policy; add --max-slowdown \
                       or --power-cap";
            return Err(UsageError(why.into()));
        }
        let has = |id: &&str| sources.iter().any(|source| source.contains_id(id));
        let names_policy = is_budget || CLASSIC_ONLY.iter().any(has);
        let confine = options
            .allowed_cpus
            .filter(|&count| count > 0)
            .map(|count| (0..count).map(CpuId).collect::<CpuSet>());
        let knob = if is_budget { Knob::Ceiling } else { Knob::Userspace };
        let scope = Scope { cpus: options.cpus.clone().or(confine.clone()), knob };
        if scope.cpus.as_ref().is_some_and(CpuSet::is_empty) {
            return Err(UsageError("--cpus must name a CPU, as in 0-3,8".into()));
        }
        let capped = options.cap_covers == Some(CapCovers::Machine);
        let platform = Platform { watts: options.platform_watts, capped };
        platform.check_cap(options.power_cap)?;
        Ok(Self {
            policy: policy(&options, confine)?,
            platform,
            scope,
            rules,
            no_hints: options.no_hints,
            power_backstop: options.power_backstop,
            wait_libraries: options.wait_libraries.clone(),
            names_policy,
            warnings,
            fixed: fixed(options)?,
        })
    }

    pub fn host(&self) -> HostSettings {
        let gathers =
            matches!(&self.policy, PolicySettings::Classic(classic) if classic.confine.is_some());
        let cadence =
            Cadence { shortest: self.policy.shortest_tick(), longest: self.policy.quantum() };
        let uncore = matches!(&self.policy, PolicySettings::Budget(budget) if budget.uncore);
        HostSettings { scope: self.scope.clone(), cadence, gathers, uncore }
    }

    pub fn policy_name(&self) -> &'static str {
        self.policy.name()
    }

    /// The options that shape decisions, as the log and `seeker status` give them.
    pub fn listed(&self) -> Vec<(String, String)> {
        let ms = |span: Duration| Some(span.as_millis().to_string());
        let list = |states: &Vec<State>| {
            states.iter().map(|state| state.0.to_string()).collect::<Vec<_>>().join(",")
        };
        let mut all = match &self.policy {
            PolicySettings::Budget(budget) => vec![
                (
                    if budget.max_slowdown.is_latency() { "max-latency" } else { "max-slowdown" },
                    budget.has_default.then(|| budget.max_slowdown.with_latency(false).to_string()),
                ),
                ("power-cap", budget.power_cap.map(|watts| watts.0.to_string())),
                ("power-backstop", self.power_backstop.then(|| "true".into())),
                ("uncore", budget.uncore.then(|| "true".into())),
                ("cap-covers", self.platform.capped.then(|| "machine".into())),
                ("platform-watts", self.platform.watts.map(|watts| watts.0.to_string())),
                ("no-audit", (!budget.audit).then(|| "true".into())),
            ],
            PolicySettings::Classic(classic) => vec![
                ("delta", classic.delta.map(|delta| delta.to_string())),
                ("interval", ms(classic.interval)),
                ("scheduler", Some(classic.scheduler.to_string())),
                ("mutator", Some(classic.mutator.to_string())),
                ("states", Some(classic.states.to_string())),
                ("allowed-states", classic.allowed_states.as_ref().map(list)),
                ("base-state", Some(classic.base_state.0.to_string())),
                ("init-layout", classic.init_layout.as_ref().map(list)),
                ("allowed-cpus", classic.confine.as_ref().map(|cpus| cpus.len().to_string())),
            ],
        };
        all.push(("quantum", ms(self.policy.quantum())));
        all.push(("cpus", self.scope.cpus.as_ref().map(CpuSet::to_string)));
        all.push(("no-hints", self.no_hints.then(|| "true".into())));
        let libraries = Some(self.wait_libraries.join(",")).filter(|names| !names.is_empty());
        all.push(("wait-libraries", libraries));
        all.push(("simulate", self.fixed.scenario.clone()));
        all.push(("preset", self.fixed.preset.map(|preset| preset.to_string())));
        all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}

fn policy(options: &Options, confine: Option<CpuSet>) -> Result<PolicySettings, UsageError> {
    let usual = options.max_slowdown.map(budget::Settings::new);
    if let Some(usual) = usual.or(options.power_cap.map(budget::Settings::cap_alone)) {
        let quantum = options.quantum.unwrap_or(usual.quantum);
        return Ok(PolicySettings::Budget(budget::Settings {
            quantum,
            power_cap: options.power_cap,
            audit: !options.no_audit,
            uncore: options.uncore,
            ..usual
        }));
    }
    if options.platform_watts.is_some() || options.cap_covers.is_some() {
        return Err(UsageError(
            "--platform-watts and --cap-covers serve only the budget policy; add --max-slowdown 5%"
                .into(),
        ));
    }
    let usual = classic::Settings::default();
    let interval = options.interval.unwrap_or(usual.interval);
    let settings = classic::Settings {
        delta: options.delta,
        interval,
        quantum: options
            .quantum
            .unwrap_or((interval / 5).clamp(Duration::from_millis(1), LONGEST_QUANTUM)),
        scheduler: options.scheduler.unwrap_or_default(),
        mutator: options.mutator.unwrap_or_default(),
        states: options.states.map_or(usual.states, |states| states as usize),
        allowed_states: options.allowed_states.clone(),
        base_state: options.base_state.unwrap_or_default(),
        init_layout: options.init_layout.clone(),
        confine,
    };
    settings.check()?;
    Ok(PolicySettings::Classic(settings))
}

fn fixed(options: Options) -> Result<Fixed, UsageError> {
    let (mode, usual_log) = match (options.observe, &options.simulate) {
        (true, _) => (Mode::Observing, None),
        (_, Some(_)) => (Mode::Simulating, Some("log_")),
        _ => (Mode::Governing, Some("/var/log/seeker/log_")),
    };
    if options.realtime && mode != Mode::Simulating {
        return Err(UsageError("--realtime paces a simulation; add --simulate".into()));
    }
    if options.preset.is_some() && mode != Mode::Simulating {
        return Err(UsageError("--preset chooses a simulated machine; add --simulate".into()));
    }
    // A paced simulation runs until it is stopped, so it could fill a disk like any other run.
    let capped = mode != Mode::Simulating || options.realtime;
    let total = options.log_total_size.or(capped.then_some(LOG_TOTAL_BYTES));
    let file = options.log_file_size.or(total.map(|total| (total / 16).max(4 << 10)));
    if total.is_some() && file > total {
        return Err(UsageError(
            "--log-file-size must be no more than --log-total-size, which is 1G unless set".into(),
        ));
    }
    Ok(Fixed {
        mode,
        scenario: options.simulate,
        preset: options.preset,
        realtime: options.realtime,
        log: options.log.or(usual_log.map(PathBuf::from)).filter(|_| !options.no_log),
        log_flush: options.log_flush,
        log_limits: file
            .map(|file_bytes| Limits { file_bytes, total_bytes: total.unwrap_or(u64::MAX) }),
        duration: options.duration,
        config: options.config,
        runtime_dir: options.runtime_dir.unwrap_or_else(seeker_control::runtime_dir),
        metrics: options.metrics,
        cgroup_metrics: options.cgroup_metrics,
        json: options.json,
    })
}

#[cfg(test)]
mod tests {
    use seeker_core::{Task, Tid};
    use seeker_engine::MAX_RULES;

    use super::*;

    fn load(file: &str, arguments: &str) -> Result<Settings, String> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("seekerd.toml");
        std::fs::write(&path, file).unwrap();
        let words = ["seekerd", "--config", path.to_str().unwrap()]
            .into_iter()
            .chain(arguments.split_whitespace());
        let given = Options::command().try_get_matches_from(words).unwrap();
        let mut settings = Settings::load(&given).map_err(|error| error.0)?;
        settings.fixed.config = None;
        Ok(settings)
    }

    #[test]
    fn a_file_means_what_the_same_command_line_does() {
        for (file, arguments) in [
            (
                "max-slowdown = '5 %'\nplatform_watts = 2.5\ncpus = [0, 1]",
                "--max-slowdown 5 --platform-watts 2.5 --cpus 0-1",
            ),
            (
                "\u{feff}# saved on Windows\r\nMax-Slowdown = 5\r\n\r\nno-log = true\r\n",
                "--max-slowdown 5% --no-log",
            ),
            (
                "change_interval = 125\nmutation_method = 1\ninit_layout = [0, 4]",
                "--interval 125 --mutator optimal --init-layout 0,4",
            ),
            ("wait-libraries = ['libtbb', 'libgasnet']", "--wait-libraries libtbb,libgasnet"),
            (
                "simulate = true\nobserve = false\nduration = '10s'\njson = true",
                "--simulate --duration 10 --json",
            ),
            (
                "log = '/a/é'\nlog-total-size = '1G'\nmetrics = 9847",
                "--log /a/é --metrics 127.0.0.1:9847",
            ),
        ] {
            assert_eq!(load(file, "").unwrap(), load("", arguments).unwrap(), "{file}");
        }
    }

    #[test]
    fn the_command_line_wins_even_over_another_policy() {
        for (file, arguments) in [
            ("delta = 2\nallowed-states = [0, 1]", "--delta 4 --allowed-states 0,4"),
            ("max-slowdown = 5\nplatform-watts = 60", "--delta 4"),
            ("delta = 4\ninterval = 125", "--max-slowdown 5"),
            ("max-slowdown = 5", "--max-latency 2"),
            ("log = 'x'", "--no-log"),
            ("json = false", "--json --no-hints --log-flush 7"),
            ("simulate = 'hpc'\nrealtime = true", "--observe"),
        ] {
            assert_eq!(load(file, arguments), load("", arguments), "{file}");
        }
    }

    #[test]
    fn a_fault_names_its_line_and_its_cure() {
        for (file, want) in [
            (
                "\nmax-slowdwn = 5",
                "line 2: unknown key \"max-slowdwn\"; the nearest known one is `max-slowdown`",
            ),
            (
                "max-slowdown = 500",
                "line 1: `max-slowdown`: \"500\" will not do: a budget is a percentage from 0 to 100",
            ),
            ("max-slowdown = 5%", "quotes around text"),
            ("\n\nmax-slowdown = 2,5", "line 3"),
            ("interval = 0", "from 1 to 3600000"),
            ("wait-libraries = ['/usr/lib/libtbb.so']", "with no folder or pattern"),
            ("json = 'yes'", "true or false"),
            ("delta = true", "must be a number"),
            ("max-slowdown = 5\ndelta = 4", "line 2: `delta` cannot be used with `max-slowdown`"),
            (
                "[budgets.units]\nnginx = 0",
                "line 1: unknown key \"units\"; the nearest known one is `unit`",
            ),
            ("[budgets.unit]\nnginx.service = 0", "line 2: \"nginx\": budgets go under"),
            ("[budgets.program]\ngcc = -1", "line 2: \"gcc\": a budget is a percentage"),
            (
                "[budgets.program]\nmax-slowdown = '1%'",
                "line 2: \"max-slowdown\": this is an option",
            ),
            ("[budgets.unit]\nPlatform_Watts = 60", "this is an option"),
            ("[budgets.cgroup]\nno-log = true", "this is an option"),
            ("[budgets.program]\n'db.service' = 0", "move it under [budgets.unit]"),
            ("[budgets.program]\n'/usr/bin/ffmpeg' = 0", "not its path; write \"ffmpeg\""),
            ("[budgets.unit]\n'/batch' = 0", "under [budgets.cgroup]"),
            ("[budgets.unit]\n'backup.timer' = 0", "name a service"),
            ("[budgets.cgroup]\n'/a/../b' = 0", "without \"..\""),
            (
                "[budgets.cgroup]\n'/b' = 0\n'/b/' = 20",
                "line 3: \"/b/\": line 2 gives cgroup \"/b\" 0%",
            ),
            ("[budgets.unit]\n'db.service' = 0\ndb = 20", "line 3: \"db\": line 2 gives"),
            ("[budgets.program]\nfifteen-letters-a = 0\nfifteen-letters-b = 9", "line 2 gives"),
        ] {
            let error = load(file, "").unwrap_err();
            assert!(error.contains(want), "{file}: {error}");
        }
    }

    #[test]
    fn the_first_rule_past_the_limit_is_named() {
        let rules: String = (0..=MAX_RULES).map(|n| format!("p{n} = 1\n")).collect();
        let error = load(&format!("[budgets.program]\n{rules}"), "").unwrap_err();
        assert!(
            error.contains("line 65538: \"p65536\": this is past the limit of 65536"),
            "{error}"
        );
    }

    #[test]
    fn a_budget_that_looks_like_a_fraction_is_kept_with_a_warning() {
        for (file, arguments) in [
            ("", "--max-slowdown 0.05"),
            ("max-slowdown = 0.05", ""),
            ("[budgets.program]\ndelta = '3%'\ngcc = 0.05", "--max-slowdown 0.05%"),
        ] {
            let Settings { policy, warnings, .. } = load(file, arguments).unwrap();
            assert_eq!(policy.max_slowdown(), "0.05%".parse().ok());
            assert!(matches!(&warnings[..], [one] if one.contains("write 5%")), "{warnings:?}");
        }
    }

    #[test]
    fn budgets_reach_their_tasks() {
        let rules = load("[budgets.program]\ngcc = '20%'\n[budgets.unit]\n'db.service' = 0", "")
            .unwrap()
            .rules;
        assert_eq!(rules.of_task(&Task::new(Tid(1), b"gcc", CpuSet::default())), "20".parse().ok());
        assert_eq!(rules.of_cgroup(b"/system.slice/db.service"), "0".parse().ok());
    }

    #[test]
    fn a_latency_budget_is_the_default_or_a_rule_and_survives_a_stricter_slowdown() {
        let file =
            "max-latency = 5\n[budgets.program]\ndb = 2\n[budgets.cgroup]\n'/' = '3% latency'";
        let Settings { policy, rules, .. } = load(file, "").unwrap();
        assert_eq!(policy.max_slowdown().unwrap().to_string(), "5% latency");
        let budget = rules.of_task(&Task::new(Tid(1), b"db", CpuSet::default()));
        assert_eq!(budget.unwrap().to_string(), "2% latency");
        assert!(load("max-latency = 5\nmax-slowdown = 5", "").unwrap_err().contains("remove one"));
    }

    #[test]
    fn the_packaged_file_mentions_every_option_and_each_works() {
        let file =
            std::fs::read_to_string(seeker_testkit::workspace().join("packaging/seekerd.toml"))
                .unwrap();
        assert_eq!(load(&file, "").unwrap().policy.max_slowdown(), "5".parse().ok());
        for option in Options::command()
            .get_arguments()
            .filter_map(|arg| arg.get_long())
            .filter(|long| !["config", "check"].contains(long))
        {
            let line = file
                .lines()
                .map(|line| line.trim_start_matches('#'))
                .find(|line| line.starts_with(&format!("{option} =")));
            let needs = match option {
                "platform-watts" | "uncore" => "--max-slowdown 5",
                "power-backstop" | "cap-covers" => "--power-cap 400",
                "realtime" | "preset" => "--simulate",
                _ => "",
            };
            load(line.unwrap_or_else(|| panic!("{option} is missing")), needs).unwrap();
        }
    }
}
