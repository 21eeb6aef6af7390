//! A daemon's status as text.

use std::collections::BTreeMap;
use std::fmt;

use seeker_control::stored::unix_time;
use seeker_control::{Mode, QUIET_TASK, Status, Totals, audit_text, interval_text, options_text};
use seeker_core::Khz;

const LISTED: usize = 20;
/// A smaller correction of the probes would show as 0 %.
const LEAST_BIAS_SHOWN: f64 = 0.005;

pub struct StatusText<'a>(pub &'a Status);

/// Unknown is a dash, never a zero.
fn known<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

fn percent(fraction: Option<f64>) -> String {
    known(fraction, seeker_control::percent_text)
}

fn mhz(speed: Option<Khz>) -> String {
    known(speed, |speed| format!("{:.0}", speed.hz() / 1e6))
}

/// The power cap on one line, if there is one.
pub fn cap_text(status: &Status) -> Option<String> {
    let cap = status.snapshot.power_cap?;
    let binding = if cap.binding { "binding" } else { "not binding" };
    let drawn = cap.drawn_watts.map(|drawn| format!(", drawing {:.1} W", drawn.0));
    let past = match status.snapshot.tasks.iter().filter(|task| task.over_budget_by_cap).count() {
        0 => String::new(),
        1 => "; it has taken 1 task past its budget".into(),
        tasks => format!("; it has taken {tasks} tasks past their budgets"),
    };
    let covers = status.snapshot.node.cap_covers;
    let origin = status.power_cap_origin.map(|origin| origin.text(unix_time().as_secs_f64()));
    let origin = origin.map(|origin| format!("; {origin}")).unwrap_or_default();
    Some(format!(
        "{} W for the {covers}, {binding}{}{origin}{past}",
        cap.watts.0,
        drawn.unwrap_or_default()
    ))
}

impl fmt::Display for StatusText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.head(f)?;
        let snapshot = &self.0.snapshot;
        if !snapshot.domains.is_empty() {
            writeln!(
                f,
                "\n{:16} {:>9} {:>9} {:>9} {:>7}",
                "CPUS", "ASKED MHZ", "RAN AT", "TOP", "BUSY"
            )?;
        }
        for domain in &snapshot.domains {
            let [asked, measured, top] =
                [Some(domain.khz), domain.measured_khz, Some(domain.top_khz)].map(mhz);
            writeln!(
                f,
                "{:16} {asked:>9} {measured:>9} {top:>9} {:>7}",
                domain.cpus.to_string(),
                percent(Some(domain.busy))
            )?;
        }
        for uncore in &snapshot.uncores {
            let (name, [mean, top]) = (
                format!("uncore {}", uncore.package),
                [uncore.mean_khz, Some(uncore.top_khz)].map(mhz),
            );
            writeln!(f, "{name:16} {mean:>9} {:>9} {top:>9} {:>7}", "-", "-")?;
        }
        let busy = || snapshot.tasks.iter().filter(|task| task.cpu_share >= QUIET_TASK);
        if busy().next().is_some() {
            writeln!(
                f,
                "\n    TID    BUSY WAITING   IPC  MEAN MHZ  SENSITIVE  SLOWDOWN  BUDGET  REASON      NAME"
            )?;
        }
        for task in busy().take(LISTED) {
            let budget = budget_text(task.budget, task.latency);
            let [busy, waiting, sensitivity, slowdown] =
                [Some(task.cpu_share), task.waiting, task.sensitivity, task.slowdown].map(percent);
            let (ipc, speed) = (known(task.ipc, |ipc| format!("{ipc:.2}")), mhz(task.measured_khz));
            let (tid, reason) = (task.tid, task.reason.map_or("-", |reason| reason.word()));
            let slowdown = if task.over_budget_by_cap { format!("*{slowdown}") } else { slowdown };
            writeln!(
                f,
                "{tid:7} {busy:>7} {waiting:>7} {ipc:>5} {speed:>9} {sensitivity:>10} {slowdown:>9} {budget:>7}  {reason:10}  {}",
                task.name
            )?;
        }
        let reasons = busy().take(LISTED).filter_map(|task| task.reason);
        let legend: BTreeMap<_, _> = reasons.map(|why| (why.word(), why.meaning())).collect();
        legend.iter().try_for_each(|(word, meaning)| writeln!(f, "  {word}: {meaning}"))?;
        if snapshot.tasks.iter().take(LISTED).any(|task| task.over_budget_by_cap) {
            writeln!(
                f,
                "* The power cap has lately slowed it by more than its budget. The figure is for its whole run."
            )?;
        }
        let mut cgroups: Vec<_> =
            snapshot.cgroups.iter().filter(|cgroup| cgroup.cpu_seconds > 0.0).collect();
        cgroups.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
        if !cgroups.is_empty() {
            writeln!(
                f,
                "\nCPU SECONDS     JOULES  {:>24} ESTIMATED  BUDGET  CGROUP",
                "MEASURED SLOWDOWN"
            )?;
        }
        for cgroup in cgroups.iter().take(LISTED) {
            let slowdown = percent(cgroup.slowdown);
            let budget = budget_text(cgroup.budget, cgroup.latency);
            let measured = known(cgroup.audit, |audit| {
                audit.slowdown.map_or("not yet known".into(), interval_text)
            });
            let joules = known(cgroup.joules, |joules| format!("{:.1}", joules.0));
            writeln!(
                f,
                "{:11.1} {joules:>10}  {measured:>24} {slowdown:>9} {budget:>7}  {}",
                cgroup.cpu_seconds, cgroup.path
            )?;
        }
        if !cgroups.is_empty() {
            writeln!(
                f,
                "\nA task's sensitivity and slowdown, and a cgroup's share of the energy counter, are estimates. Tasks under 1% busy are only in --json."
            )?;
        }
        if snapshot.tasks.iter().any(|it| it.latency) || cgroups.iter().any(|it| it.latency) {
            writeln!(f, "A budget marked L is on latency. The slowdown beside it is of CPU time.")?;
        }
        Ok(())
    }
}

fn budget_text(budget: Option<seeker_core::Slowdown>, latency: bool) -> String {
    let mark = if latency { "L " } else { "" };
    format!("{mark}{}", percent(budget.map(|budget| budget.fraction())))
}

impl StatusText<'_> {
    fn promise(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(calibration) = self.0.snapshot.totals.calibration else { return Ok(()) };
        writeln!(
            f,
            "Promise   allows {:.0} ms beyond the budget",
            1e3 * calibration.allowance_seconds.0
        )?;
        match calibration.probe_bias.filter(|&bias| bias >= LEAST_BIAS_SHOWN) {
            Some(bias) => writeln!(
                f,
                "Probes    are being corrected: they miss {:.0}% of the worst-case delay, which is charged on top",
                100.0 * bias
            ),
            None => Ok(()),
        }
    }

    fn head(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Status { version, pid, mode, policy, snapshot, .. } = self.0;
        let Totals { seconds, ticks, late_ticks, saving_covers, estimated_saved_joules, .. } =
            snapshot.totals;
        let paused = if self.0.paused { ", now PAUSED" } else { "" };
        writeln!(f, "seekerd {version} (process {pid}): {mode} for {seconds:.0} s{paused}")?;
        match &snapshot.totals.audit {
            Some(audit) => {
                writeln!(f, "Audit     {}", audit_text(audit, snapshot.totals.saving_covers))?
            }
            None if *mode == Mode::Observing => writeln!(
                f,
                "Audit     none: an observer slows nothing, so it cannot know the saving"
            )?,
            None if policy == "budget" => writeln!(f, "Audit     off")?,
            None => {}
        }
        writeln!(f, "Policy    {policy}: {}", options_text(&self.0.options))?;
        self.promise(f)?;
        cap_text(self.0).iter().try_for_each(|cap| writeln!(f, "Cap       {cap}"))?;
        writeln!(f, "Counting  {}", self.0.counters.as_deref().unwrap_or("nothing"))?;
        let source = if *mode == Mode::Simulating { "simulated" } else { "measured" };
        let now =
            snapshot.node.watts.map(|watts| format!(", now {:.1} W", watts.0)).unwrap_or_default();
        let used = snapshot.totals.joules().map_or("unknown".into(), |used| {
            format!("{:.0} J{now}, for the {saving_covers} ({source})", used.0)
        });
        let saved =
            estimated_saved_joules.map(|saved| format!("; {:.0} J saved (estimated)", saved.0));
        writeln!(f, "Energy    {used}{}", saved.unwrap_or_default())?;
        writeln!(f, "The rest  {}", snapshot.node.rest_text())?;
        writeln!(
            f,
            "Own cost  {:.2} s of CPU; {late_ticks} of {ticks} ticks late",
            self.0.cpu_seconds
        )?;
        match &self.0.log {
            Some(log) => {
                writeln!(f, "Log       {log}; {} records dropped", self.0.dropped_records)?
            }
            None => writeln!(f, "Log       none")?,
        }
        self.0.warnings.iter().try_for_each(|warning| writeln!(f, "Warning   {warning}"))?;
        self.0.problems.iter().try_for_each(|problem| writeln!(f, "PROBLEM   {problem}"))
    }
}
