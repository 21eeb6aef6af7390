//! Turns the counters' windows into a reading.

use std::path::Path;
use std::time::Duration;

use seeker_core::{CpuLoad, Reading, Sample, Untracked};

use super::cpu_stat::CpuStat;
use super::steering::Steering;
use super::{CGROUP_ROOT, Host};

impl Host {
    /// Takes the work that no counter sees from the kernel's accounts.
    pub(super) fn account(&mut self, reading: &mut Reading) {
        let paused = self.counters.is_none();
        match &mut self.cpu_stat {
            Some(cpu_stat) => cpu_stat.read(&mut reading.accounted),
            None if paused => self.cpu_stat = CpuStat::open(Path::new(CGROUP_ROOT)),
            None => reading.unwatched = self.unwatched.time(reading.now, reading.span),
        }
        self.cpu_stat.take_if(|_| !paused);
    }

    pub(super) fn gather(&mut self, at: Duration, reading: &mut Reading) {
        let Some(counters) = &mut self.counters else { return };
        // A mask that seeker has narrowed must never pass to a child unseen.
        let narrows = |steering: &Steering| self.settings.gathers || steering.has_narrowed();
        self.runtimes.take_answers();
        counters.collect(at, &mut self.runtimes, || self.steering.as_ref().is_some_and(narrows));
        if !counters.hears_forks() {
            self.tracker.spare_all(reading.now);
        }
        self.tracker.hear(&counters.events, reading.now);
        if let Some(steering) = &mut self.steering {
            steering.hear(&counters.events, reading.now);
        }
        self.cgroups.hear(&counters.events, reading.now);
        self.runtimes.hear(&counters.events, reading.now);
        let has_addresses = counters.has_addresses();
        reading.sample_cost = counters.sample_cost;
        self.overhead.begin(at);
        for (cpu, tally) in counters.tallies() {
            let mut own = self.overhead.take(cpu, tally);
            for share in &tally.shares {
                let total = share.total();
                // The log's and the servers' threads run seldom, and anywhere, so they are sampled.
                if share.thread.pid == self.process {
                    own += total.time;
                } else if total.time.is_zero() {
                    continue;
                } else if !share.is_nameless()
                    && let Some(task) = self.tracker.see(
                        share.thread,
                        share.cgroup,
                        total.time,
                        reading.now,
                        &mut reading.tasks,
                        &mut self.steering,
                    )
                {
                    let (now, windows) = (reading.now, &mut reading.windows);
                    let waiting = has_addresses
                        .then(|| {
                            self.runtimes.see(share.thread, total.time, &tally.waits, now, windows)
                        })
                        .flatten();
                    reading.samples.push(Sample { task, cpu, total, clean: share.clean, waiting });
                } else if let Some(cgroup) = self.cgroups.path(share.cgroup, share.thread.tid) {
                    add_untracked(
                        &mut reading.untracked,
                        Untracked { cpu, cgroup, total, budget: None, ruled: None },
                    );
                }
            }
            reading.cpus.push(CpuLoad {
                cpu,
                total: tally.total,
                steady: tally.steady,
                switches: (!tally.switch_counting.is_zero()).then_some(tally.switches),
                own,
                interrupted: (reading.sample_cost.unwrap_or_default() * tally.samples)
                    .min(tally.total.time.saturating_sub(own) / 2),
                blind: tally.is_blind(),
            });
        }
        self.overhead.end();
        self.siblings.add_contention(reading);
        reading.write_cost = self.overhead.write_cost();
        // One that was forgotten on a later CPU may have had a sample on an earlier one.
        if !reading.tasks.departed().is_empty() {
            reading.samples.retain(|sample| reading.tasks.get(sample.task).is_some());
        }
    }
}

/// Keeps one entry for each CPU and cgroup. The CPUs come in order.
fn add_untracked(all: &mut Vec<Untracked>, work: Untracked) {
    let mut on_cpu = all.iter_mut().rev().take_while(|other| other.cpu == work.cpu);
    match on_cpu.find(|other| other.cgroup == work.cgroup) {
        Some(other) => other.total += work.total,
        None => all.push(work),
    }
}
