//! Times the interrupt that takes a sample. The counters show it as the task's own running.

use std::time::Duration;

use super::group::{EventSet, Group, this_cpu};
use super::records::Record;
use crate::waiter::monotonic;

/// The cost is the median of this many samples, since the first run cold.
const SAMPLES: usize = 9;
/// The longest that it waits for them.
const PATIENCE: Duration = Duration::from_millis(50);

/// Reads the clock in a loop while this CPU is sampled once in `period` counts. Each sample's time
/// falls between two readings, and the gap between those is what it took.
pub fn sample_cost(set: EventSet, period: u64) -> Option<Duration> {
    let cpu = this_cpu();
    let mut group = Group::open(set, cpu, period, Duration::ZERO).ok()?;
    let (mut costs, began) = (Vec::with_capacity(SAMPLES), monotonic());
    let (mut before, mut sampled) = (began, None);
    while costs.len() < SAMPLES && before < began + PATIENCE && this_cpu() == cpu {
        let now = monotonic();
        group.drain(|record| {
            if let Record::Sample { at, .. } = record {
                sampled = Some(at);
            }
        });
        costs.extend(sampled.take_if(|at| *at <= now).map(|_| now - before));
        before = now;
    }
    costs.sort_unstable();
    costs.get(costs.len() / 2).copied()
}
