//! `/etc/seeker/slurm.conf`, which holds assignments in a shell's syntax.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use seeker_core::Slowdown;
use seeker_log::Name;

const USUAL_FILE: &str = "/etc/seeker/slurm.conf";
const MAX_BYTES: u64 = 4 << 20;

pub type Budgets = BTreeMap<String, Slowdown>;

#[derive(Debug, PartialEq)]
pub struct Settings {
    pub min_budget: Slowdown,
    pub max_budget: Slowdown,
    pub allow_off: bool,
    pub sacct: bool,
    pub reports: PathBuf,
    pub cgroups: Option<Vec<String>>,
    pub partition_budgets: Budgets,
    pub qos_budgets: Budgets,
    pub account_budgets: Budgets,
    /// The environment, with the file's other assignments on top.
    pub variables: BTreeMap<String, String>,
    pub faults: Vec<String>,
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_in_name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn yes_or_no(text: &str) -> Result<bool> {
    match &*text.to_ascii_lowercase() {
        "yes" | "true" => Ok(true),
        "no" | "false" => Ok(false),
        _ => bail!("it must be yes or no"),
    }
}

fn budgets(values: &[String]) -> Result<Budgets> {
    let entry = |text: &str| {
        let (name, budget) =
            text.split_once('=').context("write entries like (debug=0 long=10%)")?;
        Ok((name.to_owned(), budget.parse()?))
    };
    values.iter().flat_map(|text| text.split_whitespace()).map(entry).collect()
}

impl Settings {
    /// A fault costs only its own setting, since a job must not fail for it.
    pub fn load() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut settings =
            Self::new(std::env::vars_os().map(|(a, b)| (text(a), text(b))).collect());
        let named = settings.variable("SEEKER_SLURM_CONFIG").map(PathBuf::from);
        let path = named.clone().unwrap_or(USUAL_FILE.into());
        let mut bytes = Vec::new();
        match std::fs::File::open(&path)
            .and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        {
            Ok(length) if length as u64 > MAX_BYTES => {
                settings.faults.push("it is over 4 MiB".into())
            }
            Ok(_) => settings.read(&String::from_utf8_lossy(&bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => {}
            Err(error) => settings.faults.push(format!("cannot read it: {error}")),
        }
        let shown =
            |fault: &String| Name::from(&*format!("{}: {fault}", path.display())).to_string();
        Self { faults: settings.faults.iter().map(shown).collect(), ..settings }
    }

    pub fn new(variables: BTreeMap<String, String>) -> Self {
        Self {
            min_budget: Slowdown::NONE,
            max_budget: Slowdown::try_from(0.2).expect("it is a fraction"),
            allow_off: true,
            sacct: false,
            reports: "/var/log/seeker-jobs".into(),
            cgroups: None,
            partition_budgets: Budgets::new(),
            qos_budgets: Budgets::new(),
            account_budgets: Budgets::new(),
            variables,
            faults: Vec::new(),
        }
    }

    /// `None` if it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn runtime_dir(&self) -> PathBuf {
        self.variable("SEEKER_RUNTIME_DIR").map_or_else(seeker_control::runtime_dir, PathBuf::from)
    }

    pub fn read(&mut self, text: &str) {
        // The name and the values so far of a list that is still open.
        let mut list: Option<(String, Vec<String>)> = None;
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            if let Err(why) = self.read_line(line, number, &mut list) {
                // What follows may be a condition's body.
                return self.faults.push(format!("line {number}: {why}; the rest is not read"));
            }
        }
        self.faults
            .extend(list.map(|(name, _)| format!("the list `{name}` has no closing bracket")));
        if self.min_budget > self.max_budget {
            self.faults.push("`min_budget` is above `max_budget`, which wins".into());
            self.min_budget = self.max_budget;
        }
    }

    fn read_line(
        &mut self,
        line: &str,
        number: usize,
        list: &mut Option<(String, Vec<String>)>,
    ) -> Result<()> {
        const ONLY: &str = "only assignments such as name=value or name=(a b) are understood, with \
                            no space beside the =";
        for word in shlex::split(line.trim()).context("a quote is not closed")? {
            let mut word = word.trim_end_matches(';');
            if list.is_none() {
                if ["", "export"].contains(&word) {
                    continue;
                }
                let (name, value) =
                    word.split_once('=').filter(|it| is_name(it.0)).context(ONLY)?;
                let Some(first) = value.strip_prefix('(') else {
                    let value = self.expand(value)?;
                    self.assign(name, &[value], number);
                    continue;
                };
                (*list, word) = (Some((name.into(), Vec::new())), first);
            }
            let (value, ends) = word.strip_suffix(')').map_or((word, false), |value| (value, true));
            if let Some((_, values)) = list.as_mut().filter(|_| !value.is_empty()) {
                values.push(self.expand(value)?);
            }
            if let Some((name, values)) = list.take_if(|_| ends) {
                self.assign(&name, &values, number);
            }
        }
        Ok(())
    }

    /// Replaces each `$NAME` and `${NAME}`.
    fn expand(&self, word: &str) -> Result<String> {
        const ONLY: &str = "no command is run, and only $NAME and ${NAME} are replaced";
        ensure!(
            !word.contains('`') && word.matches('{').count() == word.matches("${").count(),
            ONLY
        );
        let mut pieces = word.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, after) = match piece.strip_prefix('{') {
                Some(braced) => braced.split_once('}').context(ONLY)?,
                None => piece.split_at(piece.find(|c| !is_in_name(c)).unwrap_or(piece.len())),
            };
            ensure!(is_name(name), ONLY);
            text += self.variable(name).unwrap_or_default();
            text += after;
        }
        Ok(text)
    }

    fn assign(&mut self, name: &str, values: &[String], line: usize) {
        let value = values.join(" ");
        if let Err(why) = self.set(name, &value, values) {
            self.faults.push(format!("line {line}: `{name}` is ignored: {why}"));
        }
        self.variables.insert(name.into(), value);
    }

    fn set(&mut self, name: &str, value: &str, values: &[String]) -> Result<()> {
        match name {
            "min_budget" => self.min_budget = value.parse()?,
            "max_budget" => self.max_budget = value.parse()?,
            "allow_off" => self.allow_off = yes_or_no(value)?,
            "sacct" => self.sacct = yes_or_no(value)?,
            "reports" if Path::new(value).is_absolute() => self.reports = value.into(),
            "reports" => bail!("it must be a folder's whole path"),
            "cgroups" if values.iter().all(|path| path.starts_with('/') && path.len() > 1) => {
                self.cgroups =
                    Some(values.iter().map(|it| it.trim_end_matches('/').into()).collect());
            }
            "cgroups" => bail!("each must be a path as /proc/PID/cgroup shows it"),
            "partition_budgets" => self.partition_budgets = budgets(values)?,
            "qos_budgets" => self.qos_budgets = budgets(values)?,
            "account_budgets" => self.account_budgets = budgets(values)?,
            // Those in capitals are the environment's, such as PATH.
            _ => ensure!(name == name.to_uppercase(), "`seeker slurm check` lists the settings"),
        }
        Ok(())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |yes| if yes { "yes" } else { "no" };
        let list = |items: Vec<String>| Name::from(&*format!("({})", items.join(" ")));
        writeln!(f, "min_budget={}\nmax_budget={}", self.min_budget, self.max_budget)?;
        writeln!(f, "allow_off={}\nsacct={}", word(self.allow_off), word(self.sacct))?;
        writeln!(f, "reports={}", Name::from(&*self.reports.to_string_lossy()))?;
        for (key, budgets) in [
            ("partition", &self.partition_budgets),
            ("qos", &self.qos_budgets),
            ("account", &self.account_budgets),
        ] {
            let entries = budgets.iter().map(|(name, budget)| format!("{name}={budget}"));
            writeln!(f, "{key}_budgets={}", list(entries.collect()))?;
        }
        match &self.cgroups {
            Some(cgroups) => writeln!(f, "cgroups={}", list(cgroups.clone())),
            None => writeln!(f, "#cgroups= are Slurm's usual ones"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Settings {
        let mut settings = Settings::new([("SLURM_JOB_ID".into(), "7".into())].into());
        settings.read(text);
        settings
    }

    #[test]
    fn assignments_mean_what_they_would_to_a_shell() {
        let settings = read(
            "\u{feff}# Saved on Windows\r\nexport TOP=/shared; reports=\"$TOP/our jobs\" min_budget=1%\r\n\
             allow_off='no' # really\r\ncgroups=(\"/a/job_$SLURM_JOB_ID\" /b/${SLURM_JOB_ID}x/)\r\n\
             qos_budgets=(\n  green=15\n  # urgent=1\n  urgent=0 )\naccount_budgets='a=1 b=2'",
        );
        assert_eq!(
            (settings.to_string().as_str(), settings.faults.len()),
            (
                "min_budget=1%\nmax_budget=20%\nallow_off=no\nsacct=no\nreports=/shared/our jobs\n\
                 partition_budgets=()\nqos_budgets=(green=15% urgent=0%)\n\
                 account_budgets=(a=1% b=2%)\ncgroups=(/a/job_7 /b/7x)\n",
                0
            )
        );
    }

    #[test]
    fn the_packaged_file_shows_each_setting_and_each_works() {
        let file = include_str!("../../../packaging/slurm/slurm.conf");
        let lines = file.lines().filter(|line| !line.starts_with("# "));
        let settings = read(&lines.map(|line| line.replace('#', "") + "\n").collect::<String>());
        assert_eq!((settings.faults.len(), settings.variables.len()), (0, 10), "{settings:?}");
    }

    #[test]
    fn a_fault_names_its_line_and_only_a_shells_logic_ends_the_reading() {
        for (line, why, goes_on) in [
            ("max_budget=2,5", "line 1: `max_budget` is ignored: a budget is", true),
            ("max_budgte=5", "lists the settings", true),
            ("reports=here", "whole path", true),
            ("qos_budgets=(green)", "like (debug=0", true),
            ("min_budget=30", "above `max_budget`", true),
            ("max_budget = 5", "no space beside", false),
            ("if [ $SLURM_JOB_ID = 7 ]; then", "only assignments", false),
            ("reports=/$(hostname)", "no command is run", false),
            ("reports=/`hostname`", "no command is run", false),
            ("cgroups=(/a{,b})", "no command is run", false),
            ("reports='/a", "quote", false),
        ] {
            let settings = read(&format!("{line}\nsacct=yes"));
            assert!(settings.faults[0].contains(why), "{line}: {:?}", settings.faults);
            assert_eq!(settings.sacct, goes_on, "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(500))]
        #[test]
        fn any_text_leaves_a_range_of_budgets(text in "((min|max)_budget=|cgroups=|[0-9$(){}'\" \n;é=A])*") {
            let settings = read(&text);
            prop_assert!(settings.min_budget <= settings.max_budget || !settings.faults.is_empty());
        }
    }
}
