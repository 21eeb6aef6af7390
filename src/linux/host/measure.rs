//! Turns the counters' windows into a reading.

use std::time::Duration;

use seeker_core::{CpuLoad, Reading, Sample};

use super::Host;
use super::steering::Steering;

impl Host {
    pub(super) fn gather(&mut self, at: Duration, reading: &mut Reading) {
        let Some(counters) = &mut self.counters else { return };
        // A mask that seeker has narrowed must never pass to a child unseen.
        let narrows = |steering: &Steering| self.charge.gathers || steering.has_narrowed();
        counters.collect(at, || self.steering.as_ref().is_some_and(narrows));
        if !counters.hears_forks() {
            self.tracker.spare_all(reading.now);
        }
        self.tracker.hear(&counters.events, reading.now);
        if let Some(steering) = &mut self.steering {
            steering.hear(&counters.events, reading.now);
        }
        for (cpu, tally) in counters.tallies() {
            let mut own = Duration::ZERO;
            for share in &tally.shares {
                let total = share.total();
                if share.thread.pid == self.process {
                    own += total.time;
                } else if let Some(task) = self.tracker.see(
                    share.thread,
                    share.cgroup,
                    total.time,
                    reading.now,
                    &mut reading.tasks,
                    &mut self.steering,
                ) {
                    reading.samples.push(Sample { task, cpu, total, clean: share.clean });
                }
            }
            reading.cpus.push(CpuLoad { cpu, total: tally.total, own, blind: tally.is_blind() });
        }
        // One that was forgotten on a later CPU may have had a sample on an earlier one.
        if !reading.tasks.departed().is_empty() {
            reading.samples.retain(|sample| reading.tasks.get(sample.task).is_some());
        }
    }
}
