//! The real work that a job does inside its runtime.
//!
//! Matching messages and reducing them look like waiting, but take longer on a slower clock. True
//! waiting keeps its share of the time when all ranks are slowed alike, and such work does not. If
//! it is a share h of the job's base time, and takes 1 + lag times as long beside the ranks' own
//! work, then the share w of their time in which they work falls:
//!
//! ```text
//! w(lifted) = w(slowed) × (1 + h × lag)
//! ```
//!
//! Probes show that for brief calls, and longer lifts for long ones too. The job is charged for it.

use super::mean::RunningMean;
use crate::budget::clock::{Clock, Pace};
use crate::budget::domain::Tick;
use crate::budget::evidence::credible;
use crate::budget::tuning::TUNING;
use crate::{Interval, Ratio, Seconds};

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    running: Seconds,
    working: Seconds,
    /// The working time, times its lag.
    lagging: Seconds,
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.running += other.running;
        self.working += other.working;
        self.lagging += other.lagging;
    }
}

/// Some ranks' time in one cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shares {
    slowed: Sums,
    probed: Sums,
    /// Later in a lift. Other ranks may be slowed meanwhile.
    lifted: Sums,
}

impl Shares {
    pub fn add(
        &mut self,
        running: Seconds,
        working: Seconds,
        lag: f64,
        clock: &Clock,
        tick: &Tick,
    ) {
        let sums = match clock.pace {
            Pace::Slowed => &mut self.slowed,
            Pace::Full if clock.age < tick.lag + TUNING.window * 2.0 => &mut self.probed,
            Pace::Full => &mut self.lifted,
            Pace::Settling => return,
        };
        *sums += Sums { running, working, lagging: working * lag };
    }
}

impl std::ops::AddAssign for Shares {
    fn add_assign(&mut self, other: Self) {
        self.slowed += other.slowed;
        self.probed += other.probed;
        self.lifted += other.lifted;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Overhead {
    /// Over recent slowed cycles: w, and w × lag.
    working: RunningMean,
    lagging: RunningMean,
    /// How far w varies from one slowed cycle to the next, as a variance.
    variance: RunningMean,
    /// The mean w in probes.
    probed: RunningMean,
    probes: Ratio,
    /// From the cycles in which no rank was slowed.
    lifts: Ratio,
}

impl Overhead {
    pub fn learn(&mut self, cycle: Shares) {
        let mut compare = |lifted: Sums, is_long: bool, memory: f64| {
            if lifted.running > Seconds::ZERO && self.lagging.value > 0.0 {
                let evidence = if is_long { &mut self.lifts } else { &mut self.probes };
                let rise = lifted.working / lifted.running - self.working.value;
                evidence.fade(memory);
                *evidence += Ratio::of(rise, self.lagging.value);
            }
        };
        compare(cycle.probed, false, 1.0 - 1.0 / TUNING.overhead_probes);
        if cycle.slowed.running == Seconds::ZERO {
            compare(cycle.lifted, true, TUNING.audit_memory);
        }
        let Sums { running, working, .. } = cycle.probed;
        if running > Seconds::ZERO {
            self.probed.add(working / running, 1.0, TUNING.overhead_probes);
        }
        let Sums { running, working, lagging } = cycle.slowed;
        if running > Seconds::ZERO {
            let memory = TUNING.usual_spans;
            if self.working.weight > 0.0 {
                let change = working / running - self.working.value;
                self.variance.add(change * change, 1.0, TUNING.noise_spans);
            }
            self.working.add(working / running, 1.0, memory);
            self.lagging.add(lagging / running, 1.0, memory);
        }
    }

    /// The share h, as far as it is charged.
    pub fn share(&self) -> f64 {
        // A few lifts may all miss the waits and agree with each other, so their doubt has a floor.
        let interval = |evidence: Ratio, doubt: f64| {
            let seen = evidence.interval(TUNING.least_bias_checks)?;
            Some(Interval::around(seen.mean, seen.half_width().max(doubt / self.lagging.value)))
        };
        // By the rule of three, n probes may all miss what comes in three of every n.
        let probes = interval(self.probes, 3.0 / self.probes.size());
        let spans = 1.0 / self.lifts.size() + 1.0 / self.working.weight;
        let lifts = interval(self.lifts, 2.0 * (self.variance.value * spans).sqrt());
        let charged = |interval| credible(interval, TUNING.likely_share);
        let by_probes = probes.map_or(0.0, charged).min(lifts.map_or(1.0, |lifts| lifts.high));
        // Ranks that are slowed unequally wait more too, but not in the probes.
        by_probes.max(lifts.map_or(0.0, charged)).min(1.0 - self.probed.value)
    }
}
