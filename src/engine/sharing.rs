//! Shares one reading's energy among the work that used it.
//!
//! While less than one CPU is busy, only that part of the energy is shared out, or a task that
//! wakes on an idle machine would be charged for all the idling. Work that was not counted has its
//! part by time. Counted work divides its part by cycles.

use std::time::Duration;

use seeker_core::{Counts, Joules, Reading};

use crate::ledger::share;

pub(crate) struct Shares {
    pub idle: Joules,
    /// Of work that is in no known cgroup: seeker's own, and that of CPUs that are not counted.
    pub other: Joules,
    joules_per_second: f64,
    joules_per_cycle: Option<f64>,
}

impl Shares {
    pub fn of(reading: &Reading) -> Option<Self> {
        let energy = reading.energy?;
        let mut counted = Counts::default();
        reading.cpus.iter().for_each(|cpu| counted += cpu.total);
        let accounted: Duration = reading.accounted.iter().map(|&(_, time)| time).sum();
        let busy = counted.time + accounted + reading.unwatched;
        let working = Joules(energy.0 * share(busy, reading.span));
        let joules_per_second = if busy.is_zero() { 0.0 } else { working.0 / busy.as_secs_f64() };
        let joules_per_cycle = (counted.cycles > 0)
            .then(|| joules_per_second * counted.time.as_secs_f64() / counted.cycles as f64);
        let mut shares = Self {
            idle: energy - working,
            other: Joules(0.0),
            joules_per_second,
            joules_per_cycle,
        };

        let mut known = Counts::default();
        reading.samples.iter().for_each(|sample| known += sample.total);
        reading.untracked.iter().for_each(|work| known += work.total);
        shares.other =
            shares.counted(&counted) - shares.counted(&known) + shares.timed(reading.unwatched);
        Some(shares)
    }

    pub fn counted(&self, work: &Counts) -> Joules {
        let by_cycles = self.joules_per_cycle.map(|rate| Joules(rate * work.cycles as f64));
        by_cycles.unwrap_or_else(|| self.timed(work.time))
    }

    pub fn timed(&self, time: Duration) -> Joules {
        Joules(self.joules_per_second * time.as_secs_f64())
    }
}
