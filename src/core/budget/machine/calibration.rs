//! How this machine responds, and the timing that suits it.
//!
//! A probe must outlast the clocks' lag, and costs seeker's own CPU time. So on a slow or large
//! machine it comes only at every second, fourth or later beat of the calendar: the *stride*.

use serde::{Deserialize, Serialize};

use crate::Seconds;
use crate::budget::calendar::{BEAT, LIFT_MEMORY, LONGEST_BEAT, WINDOW};
use crate::statistics::RunningMean;

/// Less clean running than this is under one sample, and gives no rate.
pub const SHORTEST_WINDOW: Seconds = Seconds(0.0005);
/// Any clock that is going to follow a ceiling has done so by then.
pub const SETTLED: Seconds = Seconds(0.25);
/// Two speeds this close are the same, however quiet the counters seem.
const LEAST_TOLERANCE: f64 = 0.005;
/// The most noise in a measured speed. Beyond that, neighbouring steps could not be told apart.
pub const MOST_JITTER: f64 = 0.03;
/// How long past twice its usual lag a clock may take: two ticks of the slowest scheduler.
const PATIENCE: Seconds = Seconds(0.02);
/// The weight of the lag of a lift that had to be asked for again. It may have failed, or only been late.
const REPEATED_WEIGHT: f64 = 0.05;
/// The cycles over which seeker's own cost is averaged.
const COST_MEMORY: f64 = 4.0;
/// The most of the time that probes may take.
const PROBE_SHARE: f64 = 0.08;
/// The most of a task's budget that seeker's own CPU time may take.
const OWN_SHARE_OF_BUDGET: f64 = 0.15;
/// The most CPU time that it may take even on an idle CPU, over that of the work.
const OWN_SHARE_OF_WORK: f64 = 0.02;
/// The room that a shorter stride must leave before it is taken.
const HYSTERESIS: f64 = 1.3;
/// In beats: 11 s. Few programs' phases are longer.
const LONGEST_STRIDE: f64 = 64.0;
/// The most allowance that a long stride earns.
const MOST_ALLOWANCE: Seconds = Seconds(0.4);

/// What the daemon has measured of its machine. Field names are public through `--json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The lifts that were timed, and the share of them that had to be asked for again.
    pub lifts: u64,
    pub failed_lifts: Option<f64>,
    /// How long a lift takes to show in the counters.
    pub lag_seconds: Option<Seconds>,
    /// The CPU time of changing one clock, the kernel's worker included.
    pub write_seconds: Option<Seconds>,
    /// Seeker's own CPU time in one cycle of slowing and probing.
    pub cycle_cost_seconds: Option<Seconds>,
    /// The share of the worst case that probes are known to miss, and that is charged on top.
    pub probe_bias: Option<f64>,
    pub probe_seconds: Seconds,
    pub period_seconds: Seconds,
    /// The longest time between two probes.
    pub phase_seconds: Seconds,
    /// The promise allows this much delay beyond the budget.
    pub allowance_seconds: Seconds,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub stride: u32,
    /// The mean length of a cycle, and the greatest.
    pub period: Seconds,
    pub longest_cycle: Seconds,
    /// How long after a change of ceiling the clocks have usually followed, and have surely.
    pub settling: Seconds,
    pub patience: Seconds,
    /// The longest time between ticks while a clock is slowed. The promise's allowance is two: one
    /// that an account may put at risk, and one for work that comes unforeseen and for late ticks.
    pub quantum: Seconds,
}

impl Timing {
    /// The most slack that can be saved up, so that an old task cannot be slowed for long.
    pub fn most_savings(&self, reserve: Seconds) -> Seconds {
        self.longest_cycle.max(reserve) * 1.5
    }
}

/// Seeker's own cost in one cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnCost {
    pub time: Seconds,
    /// The running in which the tasks that it displaced earn that time back.
    pub payback: Seconds,
}

#[derive(Clone, Debug, Default)]
pub struct Calibrator {
    /// How far two readings of an unchanged clock differ, as a fraction.
    jitter: RunningMean,
    lag: RunningMean,
    /// As last known: how long an uncore takes to climb, and the cost of a write.
    pub climb: Seconds,
    pub write: Option<Seconds>,
    /// The clocks that a probe changes.
    pub writes: usize,
    lifts: u64,
    failures: RunningMean,
    /// Over the cycles that had a probe: its cost, and the period that would keep that within limits.
    cycle_cost: RunningMean,
    affordable: RunningMean,
    /// The stride is two to this power.
    doublings: u32,
}

impl Calibrator {
    /// A real change of speed counts for little more than noise does.
    pub fn see_jitter(&mut self, difference: f64) {
        self.jitter.add(difference.min(self.tolerance()).min(MOST_JITTER), 1.0, LIFT_MEMORY);
    }

    /// A reading further than this fraction from a speed was not taken at that speed. The mean
    /// difference of two readings is 1.13 standard deviations of one.
    pub fn tolerance(&self) -> f64 {
        LEAST_TOLERANCE + 4.0 * self.jitter.besides(LEAST_TOLERANCE)
    }

    /// Takes in a lift that raised a clock by the share `height` of its full speed.
    pub fn see_lift(&mut self, lag: Seconds, height: f64, repeated: bool) {
        self.lifts += 1;
        self.failures.add(f64::from(repeated), 1.0, LIFT_MEMORY);
        // Noise in the speed is noise in the lag, in proportion to jitter ÷ height.
        let weight = height * height / (height * height + self.tolerance().powi(2));
        let weight = if repeated { weight * REPEATED_WEIGHT } else { weight };
        // A write waits for half of the others, on average.
        self.lag.add((lag - self.sweep() / 2.0).0, weight, LIFT_MEMORY);
    }

    /// The time that a probe's writes take.
    pub fn sweep(&self) -> Seconds {
        self.write.unwrap_or_default() * self.writes as f64
    }

    pub fn settling(&self) -> Seconds {
        let lag = Seconds(self.lag.value.max(0.0)).max(self.climb);
        // A lag this short falls in the sample that the machine drops at each change anyway.
        if lag + self.sweep() < SHORTEST_WINDOW + WINDOW * self.tolerance() {
            return Seconds::ZERO;
        }
        // Lifts vary, and a ramp ends later than its mean. Whole milliseconds keep nodes in step.
        Seconds(((self.sweep() + lag + lag.min(WINDOW / 2.0)).0 * 1e3).ceil() / 1e3)
    }

    /// How long a clock is given to follow, before it is taken to have ignored the request.
    pub fn patience(&self) -> Seconds {
        if self.lag.weight > 0.0 { self.settling() * 2.0 + PATIENCE } else { SETTLED }
    }

    pub fn timing(&self, quantum: Seconds) -> Timing {
        let stride = f64::from(1 << self.doublings);
        Timing {
            stride: 1 << self.doublings,
            period: BEAT * stride,
            longest_cycle: LONGEST_BEAT + (BEAT + LONGEST_BEAT) / 2.0 * (stride - 1.0),
            settling: self.settling(),
            patience: self.patience(),
            quantum: (quantum * stride).min(MOST_ALLOWANCE / 2.0).max(quantum),
        }
    }

    /// The share of one CPU that seeker takes while it slows a clock.
    pub fn own_share(&self) -> f64 {
        self.cycle_cost.value / (BEAT.0 * f64::from(1 << self.doublings))
    }

    /// Takes in what a probe cost while `busy` CPUs had work, and chooses the stride. Work that `is_steady` has
    /// little to show, so it is probed at every second beat at most. If no stride will
    /// do, it says why.
    pub fn see_cycle(&mut self, cost: OwnCost, busy: f64, is_steady: bool) -> Result<(), String> {
        let period =
            (cost.payback / OWN_SHARE_OF_BUDGET).max(cost.time / busy.max(1.0) / OWN_SHARE_OF_WORK);
        self.cycle_cost.add(cost.time.0, 1.0, COST_MEMORY);
        // The first cycles run cold, so no one of them counts for much.
        let most = BEAT * f64::from(1 << self.doublings) * 2.0 * COST_MEMORY;
        self.affordable.add(period.min(most).0, 1.0, COST_MEMORY);

        let for_lag = (Seconds(self.lag.value).max(self.climb) + WINDOW) / PROBE_SHARE;
        let beats = for_lag.max(Seconds(self.affordable.besides(0.0))) / BEAT;

        let doublings = |beats: f64| {
            beats.clamp(1.0 + f64::from(is_steady), LONGEST_STRIDE).log2().ceil() as u32
        };
        self.doublings = self.doublings.clamp(doublings(beats), doublings(beats * HYSTERESIS));
        if beats <= LONGEST_STRIDE {
            return Ok(());
        }
        let (lag, cost) = (self.lag.value * 1e3, self.cycle_cost.value * 1e3);
        // Both are measured afresh at the next try.
        (self.affordable, self.lag) = Default::default();
        Err(match for_lag > BEAT * LONGEST_STRIDE {
            true => format!("a clock takes {lag:.0} ms to follow a new ceiling, too long to probe"),
            false => format!(
                "each probe takes {cost:.0} ms of seeker's own CPU time, too much for this budget"
            ),
        })
    }

    pub fn report(&self, quantum: Seconds) -> Calibration {
        let known = |mean: RunningMean| (mean.weight > 0.0).then_some(mean.value.max(0.0));
        let timing = self.timing(quantum);
        Calibration {
            lifts: self.lifts,
            failed_lifts: known(self.failures),
            lag_seconds: known(self.lag).map(Seconds),
            write_seconds: self.write,
            cycle_cost_seconds: known(self.cycle_cost).map(Seconds),
            probe_bias: None,
            probe_seconds: timing.settling + WINDOW,
            period_seconds: timing.period,
            phase_seconds: timing.longest_cycle,
            allowance_seconds: timing.quantum * 2.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lag_that_has_grown_past_the_patience_is_learnt() {
        for lag in [0.03, 0.1, 0.2].map(Seconds) {
            let mut calibrator = Calibrator::default();
            (0..100).for_each(|_| calibrator.see_lift(Seconds::ZERO, 0.5, false));
            (0..2000).for_each(|_| calibrator.see_lift(lag, 0.5, lag > calibrator.patience()));
            assert!(calibrator.settling() >= lag, "{lag:?}");
        }
    }

    #[test]
    fn the_stride_grows_with_the_lag_and_with_seekers_own_cost() {
        for (case, lag_ms, own_ms, want) in [
            ("ideal", 0.0, 0.1, Some(1)),
            ("slow to follow", 30.0, 0.1, Some(4)),
            ("hundreds of policies", 0.0, 16.0, Some(16)),
            ("hopelessly slow", 2000.0, 0.1, None),
            ("hopelessly costly", 0.0, 200.0, None),
        ] {
            let (mut calibrator, time) = (Calibrator::default(), Seconds(own_ms / 1e3));
            calibrator.see_lift(Seconds(lag_ms / 1e3), 0.5, false);
            let mut cycle = || {
                let cost = OwnCost { time, payback: time / 0.05 };
                calibrator.see_cycle(cost, 64.0, false).ok().map(|()| 1 << calibrator.doublings)
            };
            let strides: Option<Vec<_>> = (0..20).map(|_| cycle()).collect();
            assert_eq!(strides.map(|strides| strides[19]), want, "{case}");
        }
    }
}
