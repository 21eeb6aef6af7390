//! What a run prints when it ends. Field names are public through `--json`.

use std::fmt;

use seeker_control::{CgroupStatus, Covers, Mode, NodeStatus, Status, Totals, audit_text};
use seeker_core::budget::{Calibration, CapStatus};
use seeker_core::{Audit, Slowdown, Watts};
use seeker_linux::Restored;
use seeker_log::WriterStatus;
use seeker_sim::{Outcome, ServiceOutcome};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    figures: Figures,
    logs: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Figures {
    Real {
        simulated: bool,
        #[serde(flatten)]
        status: Box<Status>,
        /// The settings that could not be given back.
        unrestored: usize,
    },
    Simulated {
        policy: String,
        audit: Option<Box<Audit>>,
        saving_covers: Covers,
        /// The true saving, as a share of that.
        covered_saving: Option<f64>,
        node: Box<NodeStatus>,
        calibration: Option<Box<Calibration>>,
        power_cap: Option<Box<CapStatus>>,
        problems: Vec<String>,
        cgroups: Vec<CgroupStatus>,
        #[serde(flatten)]
        outcome: Box<Outcome>,
        dropped_records: u64,
        #[serde(skip)]
        budget: Option<Slowdown>,
    },
}

impl Summary {
    pub fn new(
        mut status: Status,
        simulation: Option<Outcome>,
        log: WriterStatus,
        restored: &Restored,
    ) -> Self {
        status.dropped_records = log.dropped;
        let figures = match simulation {
            Some(outcome) => Figures::Simulated {
                policy: status.policy,
                audit: status.snapshot.totals.audit.map(Box::new),
                saving_covers: status.snapshot.totals.saving_covers,
                covered_saving: covered_saving(&outcome, &status.snapshot.totals),
                node: Box::new(status.snapshot.node),
                calibration: status.snapshot.totals.calibration.map(Box::new),
                power_cap: status.snapshot.power_cap.map(Box::new),
                problems: status.problems,
                cgroups: status.snapshot.cgroups,
                outcome: Box::new(outcome),
                dropped_records: log.dropped,
                budget: status.max_slowdown,
            },
            None => Figures::Real {
                simulated: false,
                status: Box::new(status),
                unrestored: restored.failed.len(),
            },
        };
        Self { figures, logs: log.files.iter().map(|path| path.display().to_string()).collect() }
    }

    pub fn is_success(&self) -> bool {
        !matches!(self.figures, Figures::Real { unrestored: 1.., .. })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.figures {
            Figures::Simulated {
                outcome,
                audit,
                saving_covers,
                covered_saving,
                node,
                problems,
                dropped_records,
                budget,
                power_cap,
                ..
            } => {
                let truth = outcome.to_string();
                let (heading, truth) = truth.split_once('\n').unwrap_or_default();
                writeln!(f, "{heading}")?;
                if let Some(audit) = audit {
                    writeln!(f, "  audit: {}", audit_text(audit, *saving_covers))?;
                }
                writeln!(f, "{}", truth.trim_end())?;
                if budget.is_some() || power_cap.is_some() {
                    writeln!(f, "  the rest of the machine: {}", node.rest_text())?;
                }
                problems.iter().try_for_each(|problem| writeln!(f, "  problem: {problem}"))?;
                verdict(
                    outcome,
                    covered_saving.map(|it| (it, *saving_covers)),
                    *budget,
                    power_cap.as_deref().copied(),
                    f,
                )?;
                if *dropped_records > 0 {
                    writeln!(f, "The log lacks {dropped_records} records that the disk refused.")?;
                }
            }
            Figures::Real { status, unrestored, .. } => real(status, *unrestored, f)?,
        }
        let (Some(first), Some(last)) = (self.logs.first(), self.logs.last()) else {
            return Ok(());
        };
        let files = if first == last { first.clone() } else { format!("{first} to {last}") };
        writeln!(
            f,
            "Log: {files}. Read it with: decodelog {}",
            shlex::try_quote(last).unwrap_or_default()
        )
    }
}

/// The saving of all that the figures cover: the packages, and the rest as the daemon took it to be.
/// That stays on for as long as the work takes.
fn covered_saving(outcome: &Outcome, totals: &Totals) -> Option<f64> {
    let rest = totals.platform_joules.unwrap_or_default().0 / outcome.seconds;
    let is_counted = totals.saving_covers == Covers::Machine && rest == 0.0;
    let beyond = if is_counted { 0.0 } else { rest - outcome.rest_watts.0 };
    let full = outcome.full_speed_joules.0 + beyond * outcome.full_speed_seconds;
    outcome.saving.map(|_| 1.0 - (outcome.joules.0 + beyond * outcome.seconds) / full)
}

/// A simulated budget or power cap in plain words.
fn verdict(
    outcome: &Outcome,
    saving: Option<(f64, Covers)>,
    budget: Option<Slowdown>,
    cap: Option<CapStatus>,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let cap = cap.map(|cap| cap.watts);
    let worst = outcome.tasks.iter().filter_map(|task| task.slowdown).reduce(f64::max);
    let (Some(terms), Some((saving, covers)), Some(worst)) = (terms(budget, cap), saving, worst)
    else {
        return Ok(());
    };
    let is_latency = budget.is_some_and(Slowdown::is_latency);
    let latency = outcome.services.iter().filter_map(ServiceOutcome::added_latency).flatten();
    let (effect, worst) = match latency.reduce(f64::max).filter(|_| is_latency) {
        Some(worst) => ("lengthened no median or p99 response time", worst),
        None => ("slowed no task", worst),
    };
    let change = if saving >= 0.0 { "saved" } else { "wasted" };
    writeln!(
        f,
        "On this model, {terms} {change} {:.1}% of the energy of the {covers}, and {effect} by more than {:.1}%.",
        100.0 * saving.abs(),
        100.0 * worst.max(0.0)
    )?;
    match (budget, cap) {
        (Some(budget), None) if is_latency => {
            let budget = budget.with_latency(false);
            writeln!(f, "To try it on a real machine: sudo seekerd --max-latency {budget}")
        }
        (Some(budget), None) => writeln!(
            f,
            "To measure it on a real machine: sudo seeker trial --max-slowdown {budget} --for 1h"
        ),
        _ => writeln!(
            f,
            "The energy counter's mean power was {:.1} W.",
            outcome.joules.0 / outcome.seconds
        ),
    }
}

/// What the budget policy keeps to, in words.
pub fn terms(budget: Option<Slowdown>, cap: Option<Watts>) -> Option<String> {
    let budget = budget.map(|budget| match budget.is_latency() {
        true => format!("a latency budget of {}", budget.with_latency(false)),
        false => format!("a budget of {budget}"),
    });
    let cap = cap.map(|cap| format!("a power cap of {} W", cap.0));
    budget.into_iter().chain(cap).reduce(|budget, cap| format!("{budget} and {cap}"))
}

fn real(status: &Status, unrestored: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Totals { seconds, tasks_seen, speed_changes, ticks, late_ticks, .. } =
        status.snapshot.totals;
    let (totals, governed) = (&status.snapshot.totals, status.mode == Mode::Governing);
    let (verb, made) =
        if governed { ("Governed", "made") } else { ("Observed", "decided, none made") };
    writeln!(
        f,
        "{verb} for {seconds:.1} s: {tasks_seen} tasks seen, {speed_changes} changes of speed {made}."
    )?;
    match &totals.audit {
        Some(audit) => {
            writeln!(f, "  audit           {}", audit_text(audit, totals.saving_covers))?
        }
        None if governed => {}
        None => writeln!(
            f,
            "  energy saved    cannot be known: an observer slows nothing, and so has no audit; \
             `seeker trial` measures it"
        )?,
    }
    match totals.joules() {
        Some(used) => {
            let (watts, covers) = (used.0 / seconds, totals.saving_covers);
            writeln!(
                f,
                "  energy used     {:.1} J, {watts:.1} W, for the {covers} (measured)",
                used.0
            )?;
            writeln!(f, "  the rest        {}", status.snapshot.node.rest_text())?;
        }
        None => writeln!(f, "  energy used     unknown: no counter")?,
    }
    if governed {
        match (totals.estimated_saved_joules, status.max_slowdown) {
            (Some(saved), _) => {
                let share = totals.estimated_saving().map(|share| {
                    format!(", {:.1} % of the {}", 100.0 * share, totals.saving_covers)
                });
                writeln!(
                    f,
                    "  energy saved    {:.1} J{} (estimated)",
                    saved.0,
                    share.unwrap_or_default()
                )?;
            }
            (None, Some(_)) => writeln!(f, "  energy saved    unknown")?,
            (None, None) if status.policy == "budget" => writeln!(f, "  energy saved    unknown")?,
            (None, None) => writeln!(
                f,
                "  energy saved    not estimated by the classic policy; `seeker compare` measures it"
            )?,
        }
        match (&totals.estimated_worst_slowdown, status.max_slowdown) {
            (Some(worst), _) => writeln!(
                f,
                "  worst slowdown  {:.1} % (estimated): {} ({})",
                100.0 * worst.slowdown,
                worst.name,
                worst.tid
            )?,
            (None, Some(_)) => writeln!(f, "  worst slowdown  unknown: no task ran for a second")?,
            (None, None) => {}
        }
    }
    writeln!(
        f,
        "  own cost        {:.3} s of CPU (measured), {late_ticks} of {ticks} ticks late",
        status.cpu_seconds
    )?;
    for (rank, task) in status.snapshot.busiest.iter().filter(|_| !governed).enumerate() {
        let (label, ipc) = (
            if rank == 0 { "busiest tasks" } else { "" },
            task.ipc.map(|ipc| format!(", IPC {ipc:.2}")),
        );
        writeln!(
            f,
            "  {label:14}  {} ({}): {:.2} s{}",
            task.name,
            task.tid,
            task.cpu_seconds,
            ipc.unwrap_or_default()
        )?;
    }
    if status.dropped_records > 0 {
        writeln!(f, "  log             {} records dropped", status.dropped_records)?;
    }
    status.problems.iter().try_for_each(|problem| writeln!(f, "  problem         {problem}"))?;
    match unrestored {
        0 if governed => writeln!(f, "The machine is restored."),
        0 => Ok(()),
        _ => writeln!(f, "{unrestored} settings are NOT restored; run `seeker restore`."),
    }
}
