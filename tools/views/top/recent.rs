//! What the last second of a log says of its domains and tasks.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use seeker_log::{Entry, Record, Usage};
use seeker_logdecode::Context;
use seeker_logdecode::rows::printable;

use super::view::{Domain, TaskRow};
use crate::show::{cpu_list, ratio};

/// An idle daemon writes only every two seconds.
pub const WINDOW: Duration = Duration::from_millis(2500);
const SECOND: Duration = Duration::from_secs(1);
/// A task's usage is written a little less often than each second.
pub const FRESH_USAGE: Duration = Duration::from_millis(1500);

/// A task, and the sums behind its rates.
#[derive(Default)]
struct Sums {
    task: TaskRow,
    seconds: f64,
    instructions: f64,
    cycles: f64,
}

impl From<&Usage> for Sums {
    fn from(usage: &Usage) -> Self {
        let task = TaskRow {
            cpu: Some(usage.cpu),
            sensitivity: usage.sensitivity.map(f64::from),
            slowdown: usage.slowdown.map(f64::from),
            budget: usage.budget.map(f64::from),
            // The promise allows half a percent for measuring error, and none to a hinted task.
            over_budget: usage.reason.as_deref() != Some("hinted")
                && usage
                    .slowdown
                    .zip(usage.budget)
                    .is_some_and(|(used, budget)| used > budget + 0.005),
            reason: usage.reason.as_deref().map(printable),
            ..TaskRow::default()
        };
        let (instructions, cycles) = usage.instructions.zip(usage.cycles).unwrap_or_default();
        let seconds = usage.run_time.as_secs_f64();
        Self { task, seconds, instructions: instructions as f64, cycles: cycles as f64 }
    }
}

fn tasks(recent: &VecDeque<Entry>, now: Duration, context: &Context) -> Vec<TaskRow> {
    let mut all = BTreeMap::<u32, Sums>::new();
    let mut waiting = BTreeMap::new();
    for entry in recent {
        let age = now.saturating_sub(entry.at);
        match &entry.record {
            Record::Sch(quantum) if age < SECOND => {
                let sums = all.entry(quantum.tid).or_default();
                sums.seconds += quantum.run_time.as_secs_f64();
                sums.instructions += quantum.instructions as f64;
                sums.cycles += quantum.cycles as f64;
                sums.task.cpu = Some(quantum.cpu);
                sums.task.reason = Some(format!("wants state {}", quantum.requested));
            }
            Record::Usage(usage) if age < FRESH_USAGE => drop(all.insert(usage.tid, usage.into())),
            Record::Waiting(r) if age < FRESH_USAGE => {
                waiting.insert(r.tid, ratio(r.waiting.as_secs_f64(), r.observed.as_secs_f64()));
            }
            Record::Exit { tid } => drop(all.remove(tid)),
            _ => {}
        }
    }
    let task = |(tid, Sums { task, seconds, instructions, cycles })| TaskRow {
        tid,
        name: context.name(tid).unwrap_or_default().into(),
        share: seconds.min(1.0),
        waiting: waiting.get(&tid).copied().flatten(),
        ipc: ratio(instructions, cycles),
        khz: ratio(cycles / 1e3, seconds).filter(|&khz| khz > 0.0),
        ..task
    };
    all.into_iter().map(task).collect()
}

pub fn activity(
    recent: &VecDeque<Entry>,
    now: Duration,
    context: &Context,
) -> (Vec<Domain>, Vec<TaskRow>) {
    let domains = context.description().map_or(&[][..], |description| &description.domains);
    // For each domain, kHz times milliseconds, and milliseconds: of its last second that is known.
    let mut speeds = vec![(0.0, 0.0); domains.len()];
    for entry in recent.iter().rev() {
        if let Record::State(state) = &entry.record
            && let Some((index, khz)) =
                context.domain_of(state.cpu).zip(context.khz(state.cpu, state.state))
            && domains[index].cpus[0] == state.cpu
        {
            let (sum, known) = &mut speeds[index];
            let ms = (state.ms as f64).min(1000.0 - *known);
            (*sum, *known) = (*sum + f64::from(khz) * ms, *known + ms);
        }
    }
    let domain = |(domain, (sum, ms)): (&seeker_log::Domain, _)| Domain {
        cpus: cpu_list(&domain.cpus),
        khz: ratio(sum, ms),
        min_khz: domain.states_khz.first().map_or(0.0, |&khz| khz.into()),
        top_khz: domain.states_khz.last().map_or(0.0, |&khz| khz.into()),
        // The log has a task's time, but not on which CPUs it was spent.
        busy: None,
    };
    (domains.iter().zip(speeds).map(domain).collect(), tasks(recent, now, context))
}
