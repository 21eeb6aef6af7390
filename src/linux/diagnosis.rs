//! What stands between seeker and a machine. `seeker doctor` and `seekerd` say the same.

use std::path::Path;

use nix::unistd::{AccessFlags, access};
use seeker_core::{CpuSet, Khz};

use crate::counters::{Cadence, CounterError, Counters};
use crate::cpufreq::{Policy, Scope, Survey, fixed_speeds};
use crate::problem::{Problem, Severity};
use crate::sysfs::CPU_DIR;
use crate::{procfs, sample_rate, surroundings, sysfs};

/// The most samples a second that seeker takes on one CPU. It usually takes a quarter of that, but
/// the kernel counts them tick by tick, so a limit near the usual rate would be met often.
const FASTEST_SAMPLING: u32 = 4000;

/// Other programs that write to cpufreq, by the kernel's name for them and their unit.
const RIVALS: [(&str, &str); 6] = [
    ("tuned", "tuned"),
    ("thermald", "thermald"),
    ("power-profiles-", "power-profiles-daemon"),
    ("auto-cpufreq", "auto-cpufreq"),
    ("cpufreqd", "cpufreqd"),
    ("geopmd", "geopm"),
];

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub survey: Survey,
    /// What the counters measure, if they could be tried.
    pub counters: Option<&'static str>,
    /// `kernel.perf_event_max_sample_rate`, in samples a second on one CPU.
    pub max_sample_rate: Option<u32>,
    /// The gravest first.
    pub problems: Vec<Problem>,
}

impl Diagnosis {
    /// Examines a copied tree, whose counters cannot be tried.
    pub fn of_copy(root: &Path, scope: &Scope) -> Self {
        let survey = Survey::read(root);
        let max_sample_rate = sysfs::read(root.join(sample_rate::FILE)).ok();
        let problems = no_clocks(&survey, scope)
            .into_iter()
            .chain(left_out(&survey, scope))
            .chain(narrow_ranges(root, &survey, scope))
            .chain(slow_governors(&survey, scope))
            .chain(max_sample_rate.and_then(throttled_sampling))
            .chain(rivals(root));
        Self { problems: problems.collect(), survey, counters: None, max_sample_rate }
    }

    /// Examines this machine, changing nothing.
    pub fn of_this_machine(scope: &Scope) -> Self {
        let mut this = Self::of_copy(Path::new("/"), scope);
        this.problems.extend(no_access(&this.survey));
        this.try_counters(scope);
        let walls = [
            surroundings::own_process_ids(),
            surroundings::own_cgroup_paths(),
            surroundings::own_sysfs(),
            surroundings::hidden_tasks(),
        ];
        this.problems.extend(walls.into_iter().flatten());
        this.problems.sort_by_key(|problem| problem.severity);
        this
    }

    fn try_counters(&mut self, scope: &Scope) {
        let topology = self.survey.topology(scope);
        let governed =
            if topology.cpus().is_empty() { &self.survey.online } else { topology.cpus() };
        let cpus: Vec<_> = governed.iter().map(|cpu| (cpu, crate::host::SOME_SPEED)).collect();
        match Counters::hardware(&cpus, Cadence::default()) {
            Ok(counters) => self.counters = Some(counters.describe()),
            Err(error @ CounterError::Forbidden { .. }) => {
                self.problems.push(Problem::new(Severity::Privilege, &error, error.cure()));
                if !has_core_pmu() {
                    let cause = "no hardware counters: /sys/bus/event_source/devices has no PMU for the cores";
                    self.problems.push(Problem::new(
                        Severity::Fatal,
                        cause,
                        CounterError::ABSENT_CURE,
                    ));
                }
            }
            Err(error) => self.problems.push(Problem::new(Severity::Fatal, &error, error.cure())),
        }
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.problems.iter().any(|problem| problem.severity == severity)
    }
}

/// A core's PMU has the raw type, or lists the CPUs of its kind.
fn has_core_pmu() -> bool {
    let is_core = |pmu: &Path| {
        pmu.join("cpus").exists() || sysfs::read(pmu.join("type")).is_ok_and(|kind: u32| kind == 4)
    };
    sysfs::list("/sys/bus/event_source/devices").iter().any(|pmu| is_core(pmu))
}

pub(crate) fn no_clocks(survey: &Survey, scope: &Scope) -> Option<Problem> {
    let (cause, cure) = if survey.policies.is_empty() {
        (
            "no cpufreq driver: /sys/devices/system/cpu has no policy, so the kernel cannot set CPU speeds",
            "on a physical machine, let the OS control power in the firmware's settings and run \
             `sudo modprobe acpi-cpufreq`; a virtual machine cannot, so run seeker on its host",
        )
    } else if survey.policies.iter().all(|policy| policy.steps().is_empty()) {
        (
            "the cpufreq driver states no frequencies",
            "see `sudo dmesg | grep -i freq`, and update the firmware",
        )
    } else if survey.topology(scope).domains().is_empty() {
        (
            "no cpufreq policy lies wholly within the CPUs to govern",
            "name whole clock domains with --cpus",
        )
    } else {
        return None;
    };
    Some(Problem::new(Severity::Fatal, cause, cure))
}

/// The CPUs that were named, and cannot be governed although others can.
pub(crate) fn left_out(survey: &Survey, scope: &Scope) -> Option<Problem> {
    scope.cpus.as_ref()?;
    let governed: CpuSet = survey.policies_in(scope).flat_map(|it| it.cpus.iter()).collect();
    let mut cpus = survey.cpus_in(scope);
    cpus.subtract(&governed);
    (!cpus.is_empty() && !governed.is_empty()).then(|| {
        Problem::new(
            Severity::Warning,
            format!(
                "CPU {cpus} is not governed, since no cpufreq policy of its lies wholly within the \
                 CPUs to govern"
            ),
            "name all the CPUs in its cpufreq/affected_cpus, or none",
        )
    })
}

pub(crate) fn no_access(survey: &Survey) -> Option<Problem> {
    let Some(policy) = survey.policies.first() else {
        let cause = "no privilege to set CPU speeds";
        return (!nix::unistd::geteuid().is_root())
            .then(|| Problem::new(Severity::Privilege, cause, "run it with sudo"));
    };
    let file = policy.dir.join("scaling_max_freq");
    Some(match access(&file, AccessFlags::W_OK).err()? {
        nix::Error::EROFS => Problem::new(
            Severity::Fatal,
            format!("{} is on a read-only mount", file.display()),
            "run it on the host, or mount /sys/devices/system/cpu writable",
        ),
        _ => Problem::new(
            Severity::Privilege,
            format!("no privilege to write {}", file.display()),
            "run it with sudo",
        ),
    })
}

fn narrow_ranges(root: &Path, survey: &Survey, scope: &Scope) -> Vec<Problem> {
    // In passive mode this is a request of the driver's own, beside the one that cpupower sets.
    // In active mode it does not show as a floor, and gives way to a ceiling.
    let pct_file = Path::new(CPU_DIR).join("intel_pstate/min_perf_pct");
    let pct: u64 = sysfs::read(root.join(&pct_file)).unwrap_or(0);
    let is_the_drivers = |policy: &&Policy| {
        let floor =
            policy.hardware_max.map(|top| Khz((u64::from(top.0) * pct.min(100) / 100) as u32));
        policy.driver.as_deref() == Some("intel_cpufreq") && floor >= policy.steps().last().copied()
    };
    let fixed = survey.policies_in(scope).filter(|policy| policy.steps().len() == 1);
    let (by_driver, by_limits): (Vec<_>, Vec<_>) = fixed.partition(is_the_drivers);
    let cpus_of = |policies: Vec<&Policy>| {
        let cpus: CpuSet = policies.iter().flat_map(|policy| policy.cpus.iter()).collect();
        (!cpus.is_empty()).then_some(cpus)
    };
    let by_driver = cpus_of(by_driver).map(|cpus| {
        let cause = format!(
            "intel_pstate's min_perf_pct of {pct} leaves CPU {cpus} a single speed, so nothing can \
             be saved there"
        );
        let cure = format!(
            "run `echo 0 | sudo tee /{}`; tuned's performance profiles set it again, so with tuned \
             run `sudo tuned-adm profile balanced` instead",
            pct_file.display()
        );
        Problem::new(Severity::Warning, cause, cure)
    });
    let by_limits = cpus_of(by_limits).map(|cpus| {
        let cause =
            format!("the limits of CPU {cpus} leave it a single speed, so nothing can be saved there");
        let cure = format!(
            "lower its floor or raise its cap: `sudo cpupower -c {cpus} frequency-set --min MIN --max MAX`"
        );
        Problem::new(Severity::Warning, cause, cure)
    });
    by_driver.into_iter().chain(by_limits).collect()
}

fn slow_governors(survey: &Survey, scope: &Scope) -> Option<Problem> {
    let (cause, cure) =
        fixed_speeds(survey.policies_in(scope).filter(|policy| policy.ignores(scope.knob)))?;
    Some(Problem::new(Severity::Warning, cause, cure))
}

fn throttled_sampling(rate: u32) -> Option<Problem> {
    let cause = format!(
        "kernel.perf_event_max_sample_rate is {rate}, and seeker takes up to {FASTEST_SAMPLING} \
         samples a second on a CPU; work whose samples the kernel drops is not slowed"
    );
    let cure = "run `sudo sysctl kernel.perf_event_max_sample_rate=100000`; the kernel lowers it \
                again if interrupts are slow, and says so in `dmesg`";
    (rate < FASTEST_SAMPLING).then(|| Problem::new(Severity::Warning, cause, cure))
}

fn rivals(root: &Path) -> Vec<Problem> {
    let name = |pid| std::fs::read(root.join(format!("proc/{pid}/comm"))).ok();
    let running: Vec<Vec<u8>> = procfs::ids_in(root.join("proc")).filter_map(name).collect();
    let runs = |comm: &str| running.iter().any(|name| name.trim_ascii_end() == comm.as_bytes());
    let daemons = RIVALS.into_iter().filter(|(comm, _)| runs(comm)).map(|(_, unit)| unit);
    // TLP has no process: it acts on events.
    let tlp = root.join("run/tlp").exists().then_some("tlp");
    let problem = |unit| {
        let cause = format!(
            "{unit} is active and may set CPU speeds too; seeker leaves alone any CPU whose speed it sets"
        );
        Problem::new(
            Severity::Warning,
            cause,
            format!("if you do not need it, run `sudo systemctl disable --now {unit}`"),
        )
    };
    daemons.chain(tlp).map(problem).collect()
}

#[cfg(test)]
mod tests {
    use seeker_core::Knob;

    use super::*;
    use crate::cpufreq::fake::Fake;

    #[test]
    fn a_rival_that_merely_runs_earns_a_warning_with_its_cure() {
        let fake = Fake::new(1);
        std::fs::create_dir_all(fake.root().join("proc/77")).unwrap();
        std::fs::write(fake.root().join("proc/77/comm"), "tuned\n").unwrap();
        let diagnosis = Diagnosis::of_copy(fake.root(), &Scope { cpus: None, knob: Knob::Ceiling });
        let [problem] = &diagnosis.problems[..] else { panic!("{:?}", diagnosis.problems) };
        assert_eq!(problem.severity, Severity::Warning);
        assert!(problem.cure.contains("systemctl disable --now tuned"));
    }

    #[test]
    fn a_named_cpu_whose_policy_reaches_further_is_said_to_be_left_out() {
        let fake = Fake::new(3);
        fake.set(1, "affected_cpus", "1 2");
        let causes = |cpus: &str| {
            let scope = Scope { cpus: cpus.parse().ok(), knob: Knob::Ceiling };
            let problems = Diagnosis::of_copy(fake.root(), &scope).problems;
            String::from_iter(problems.into_iter().map(|problem| problem.cause))
        };
        assert!(causes("0-1").starts_with("CPU 1 is not governed"));
        assert_eq!([causes("0"), causes("0-9")], ["", ""]);
    }

    #[test]
    fn each_setting_that_stops_all_saving_is_named_with_its_own_cure() {
        let pct = "sys/devices/system/cpu/intel_pstate/min_perf_pct";
        let rate = "proc/sys/kernel/perf_event_max_sample_rate";
        let floor = ("scaling_min_freq", "2200000");
        let passive = ("scaling_driver", "intel_cpufreq");
        let powersave = ("scaling_governor", "powersave");
        let active = [
            powersave,
            ("scaling_available_frequencies", ""),
            ("scaling_available_governors", "performance powersave"),
        ];
        for (case, policy, (file, value), cure) in [
            ("the driver's floor", &[floor, passive][..], (pct, 100), Some("tuned-adm")),
            ("the user's floor", &[floor, passive], (pct, 20), Some("--min MIN")),
            ("an active driver", &active, (pct, 100), None),
            ("a fixed governor", &[powersave], (rate, 100_000), Some("-g schedutil")),
            ("throttled sampling", &[], (rate, 1000), Some("sysctl")),
        ] {
            let fake = Fake::new(1);
            policy.iter().for_each(|(name, value)| fake.set(0, name, value));
            let file = fake.root().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, value.to_string()).unwrap();
            let scope = Scope { cpus: None, knob: Knob::Ceiling };
            let problems = Diagnosis::of_copy(fake.root(), &scope).problems;
            assert_eq!(problems.len(), usize::from(cure.is_some()), "{case}: {problems:?}");
            assert!(
                cure.is_none_or(|cure| problems[0].cure.contains(cure)),
                "{case}: {problems:?}"
            );
        }
    }
}
