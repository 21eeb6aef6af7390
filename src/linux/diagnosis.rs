//! What stands between seeker and a machine. `seeker doctor` and `seekerd` say the same.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use seeker_core::CpuSet;
use serde::Serialize;

use crate::counters::{Cadence, CounterError, Counters};
use crate::cpufreq::{Scope, Survey};
use crate::{procfs, sysfs};

/// The inode of the initial PID namespace, which the kernel fixes.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// Other programs that write to cpufreq, by the kernel's name for them and their unit.
const RIVALS: [(&str, &str); 6] = [
    ("tuned", "tuned"),
    ("thermald", "thermald"),
    ("power-profiles-", "power-profiles-daemon"),
    ("auto-cpufreq", "auto-cpufreq"),
    ("cpufreqd", "cpufreqd"),
    ("geopmd", "geopm"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The machine cannot be governed.
    Fatal,
    /// It can, but not by this user.
    Privilege,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub cause: String,
    pub cure: String,
}

impl Problem {
    fn new(severity: Severity, cause: impl fmt::Display, cure: impl Into<String>) -> Self {
        Self { severity, cause: cause.to_string(), cure: cure.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.cure)
    }
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub survey: Survey,
    /// What the counters measure, if they could be tried.
    pub counters: Option<&'static str>,
    /// The gravest first.
    pub problems: Vec<Problem>,
}

impl Diagnosis {
    /// Examines a copied tree, whose counters cannot be tried.
    pub fn of_copy(root: &Path, scope: &Scope) -> Self {
        let survey = Survey::read(root);
        let problems = no_clocks(&survey, scope)
            .into_iter()
            .chain(narrow_ranges(&survey, scope))
            .chain(rivals(root));
        Self { problems: problems.collect(), survey, counters: None }
    }

    /// Examines this machine, changing nothing.
    pub fn of_this_machine(scope: &Scope) -> Self {
        let mut this = Self::of_copy(Path::new("/"), scope);
        this.problems.extend(no_access(&this.survey));
        this.try_counters(scope);
        if Path::new("/proc/self/ns/pid")
            .metadata()
            .is_ok_and(|facts| facts.ino() != HOST_PID_NAMESPACE)
        {
            this.problems.push(Problem::new(
                Severity::Fatal,
                "this is a container with its own process ids, so the machine's tasks are hidden",
                "run it on the host, or share the host's ids (`--pid=host`, `hostPID: true`)",
            ));
        }
        this.problems.sort_by_key(|problem| problem.severity);
        this
    }

    fn try_counters(&mut self, scope: &Scope) {
        let topology = self.survey.topology(scope);
        let governed =
            if topology.cpus().is_empty() { &self.survey.online } else { topology.cpus() };
        let cpus: Vec<_> = governed.iter().map(|cpu| (cpu, crate::host::SOME_SPEED)).collect();
        match Counters::hardware(&cpus, Cadence::default()) {
            Ok(counters) => {
                self.counters = Some(counters.describe());
                let slow = Counters::low_sample_rate();
                self.problems
                    .extend(slow.map(|(cause, cure)| Problem::new(Severity::Warning, cause, cure)));
            }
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

fn narrow_ranges(survey: &Survey, scope: &Scope) -> Option<Problem> {
    let fixed = survey.policies_in(scope).filter(|policy| policy.steps().len() == 1);
    let cpus: CpuSet = fixed.flat_map(|policy| policy.cpus.iter()).collect();
    let cause =
        format!("the limits of CPU {cpus} leave it a single speed, so nothing can be saved there");
    let cure = format!(
        "lower its floor or raise its cap: `sudo cpupower -c {cpus} frequency-set --min MIN --max MAX`"
    );
    (!cpus.is_empty()).then(|| Problem::new(Severity::Warning, cause, cure))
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
            "{unit} is active and may set CPU speeds too; seeker yields any policy that it writes to"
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
}
