//! How this machine responds, and the timing that suits it.
//!
//! A probe must outlast the clock's lag, and costs seeker's own CPU time. So on a slow or large
//! machine the probes come only at every second, fourth or later beat of the calendar: the *stride*.
//! The ticks, the shortest phase that the promise covers and its allowance all stretch with it.

use serde::{Deserialize, Serialize};

use super::calendar::{BEAT, LONGEST_BEAT};
use super::median::Median;
use super::tuning::TUNING;
use crate::Seconds;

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
    /// The promise covers phases this long, and allows this much delay beyond the budget.
    pub phase_seconds: Seconds,
    pub allowance_seconds: Seconds,
}

/// Seeker's own cost in one cycle.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnCost {
    pub time: Seconds,
    /// The part of it that was taken from tasks.
    pub displaced: Seconds,
    /// The running in which the tasks that it displaced earn that time back.
    pub payback: Seconds,
}

impl OwnCost {
    /// Counts some time that was taken from work with this budget.
    pub fn displace(&mut self, time: Seconds, budget: f64) {
        if budget > 0.0 {
            self.displaced += time;
            self.payback += time / budget;
        }
    }

    /// The shortest period at which those tasks can afford it.
    fn least_period(self) -> Seconds {
        self.payback / TUNING.own_share_of_budget
    }
}

#[derive(Clone, Debug)]
pub struct Calibrator {
    /// How far two readings of an unchanged clock differ, as a fraction.
    jitter: Median,
    /// The mean lag, and the weight behind it.
    lag: Seconds,
    lag_weight: f64,
    /// How long the knobs take to follow whose speed no counter shows.
    pub least_lag: Seconds,
    lifts: u64,
    failures: f64,
    failures_in_a_row: u32,
    /// Running means over the cycles in which a clock was slowed.
    cycle_cost: Option<Seconds>,
    /// The period that would keep that cost within its limits.
    affordable: Seconds,
    /// The same over the cycles that only watched. Their cost is charged too, and could leave the
    /// accounts in a debt that lets no clock be slowed.
    affordable_watch: Seconds,
    displaced: Seconds,
    stride: u32,
}

impl Default for Calibrator {
    fn default() -> Self {
        Self {
            jitter: Median::default(),
            lag: Seconds::ZERO,
            lag_weight: 0.0,
            least_lag: Seconds::ZERO,
            lifts: 0,
            failures: 0.0,
            failures_in_a_row: 0,
            cycle_cost: None,
            affordable: Seconds::ZERO,
            affordable_watch: Seconds::ZERO,
            displaced: Seconds::ZERO,
            stride: 1,
        }
    }
}

impl Calibrator {
    pub fn see_jitter(&mut self, difference: f64) {
        self.jitter.add(difference.min(TUNING.most_jitter));
    }

    /// A reading further than this fraction from a speed was not taken at that speed.
    pub fn tolerance(&self) -> f64 {
        TUNING.least_tolerance + TUNING.tolerance_noises * self.jitter.value()
    }

    /// Takes in a lift that raised a clock by the share `rise` of its full speed.
    pub fn see_lift(&mut self, lag: Seconds, rise: f64, repeated: bool) {
        self.lifts += 1;
        self.failures +=
            (f64::from(repeated) - self.failures) / (self.lifts as f64).min(TUNING.lift_memory);
        if !repeated && rise > 0.0 {
            if self.failures_in_a_row >= TUNING.doubtful_failures && lag > self.usual_patience() {
                // Those lifts were only late, so the mean is wrong.
                self.lag_weight = 0.0;
            }
            // Noise in the speed is noise in the lag, in proportion to jitter ÷ rise.
            let weight = rise * rise / (rise * rise + self.tolerance().powi(2));
            self.lag_weight = self.lag_weight * (1.0 - 1.0 / TUNING.lift_memory) + weight;
            self.lag += (lag - self.lag) * (weight / self.lag_weight);
        }
        self.failures_in_a_row =
            if repeated { self.failures_in_a_row.saturating_add(1) } else { 0 };
    }

    /// How long after a change the clocks and the work have usually followed it.
    fn response(&self) -> Seconds {
        // Ranks spin while seeker holds one of them up, and that comes at their next barrier.
        let disturbance = if self.displaced > TUNING.window {
            self.displaced * TUNING.disturbance
        } else {
            Seconds::ZERO
        };
        let response = self.lag.max(disturbance).max(self.least_lag);
        // Noise in the speed of one window can pass for so much more.
        let harmless = TUNING.harmless_lag + TUNING.window * self.tolerance();
        if response < harmless { Seconds::ZERO } else { response }
    }

    /// How long after a change of ceiling the readings are not measured.
    pub fn settling(&self) -> Seconds {
        // Lifts vary, and a ramp ends later than its mean, so a little more is allowed.
        let settling = self.response() + self.response().min(TUNING.window / 2.0);
        // Whole milliseconds keep the nodes of a cluster in step.
        Seconds((settling.0 * 1e3).ceil() / 1e3)
    }

    /// Whether a reading that began at this age is clear of the change.
    pub fn has_settled(&self, age: Seconds) -> bool {
        age >= self.response()
    }

    /// How long a clock is given to follow, before it is taken to have ignored the request.
    /// A lift that is asked for again cannot be timed, so too short a wait would never be put right
    /// unless it grew.
    pub fn patience(&self) -> Seconds {
        let growth = f64::from(self.failures_in_a_row / TUNING.doubtful_failures).exp2();
        (self.usual_patience() * growth).min(TUNING.control).max(self.usual_patience())
    }

    fn usual_patience(&self) -> Seconds {
        if self.lag_weight > 0.0 { self.settling() * 2.0 + TUNING.patience } else { TUNING.control }
    }

    pub fn probe(&self) -> Seconds {
        self.settling() + TUNING.window
    }

    pub fn stride(&self) -> u32 {
        self.stride
    }

    pub fn period(&self) -> Seconds {
        BEAT * f64::from(self.stride)
    }

    /// The shortest phase that the promise covers.
    pub fn phase(&self) -> Seconds {
        LONGEST_BEAT * f64::from(self.stride)
    }

    /// The delay that the promise allows beyond the budget: two of the stretched quanta.
    pub fn allowance(&self, quantum: Seconds) -> Seconds {
        quantum * f64::from(2 * self.stride)
    }

    /// The share of one CPU that seeker takes while it slows a clock.
    pub fn own_share(&self) -> f64 {
        self.cycle_cost.unwrap_or_default() / self.period()
    }

    /// Takes in what a cycle cost, in which `busy` CPUs had work.
    pub fn see_cycle(&mut self, cost: OwnCost, busy: f64) {
        let period = cost.least_period().max(cost.time / busy.max(1.0) / TUNING.own_share_of_work);
        // The first cycles run cold, so the means start from nothing and rise a little at a time.
        let follow = |mean: &mut Seconds, seen: Seconds| {
            let most = (*mean).max(TUNING.window) * TUNING.cost_cycles;
            *mean += (seen.min(most) - *mean) / TUNING.cost_cycles;
        };
        follow(self.cycle_cost.get_or_insert_default(), cost.time);
        follow(&mut self.displaced, cost.displaced);
        self.affordable = self.towards(self.affordable, period);
        self.affordable_watch = self.affordable_watch.min(self.affordable);
    }

    /// Takes in what a cycle cost in which no clock was slowed.
    pub fn see_watch(&mut self, cost: OwnCost) {
        self.affordable_watch = self.towards(self.affordable_watch, cost.least_period());
    }

    fn towards(&self, mean: Seconds, period: Seconds) -> Seconds {
        mean + (period.min(self.period() * TUNING.cost_cycles * 2.0) - mean) / TUNING.cost_cycles
    }

    /// Chooses the stride. If none will do, it says why.
    pub fn review(&mut self) -> Result<(), String> {
        let for_lag = (self.lag.max(self.least_lag) + TUNING.window) / TUNING.most_probe_share;
        let beats = for_lag.max(self.affordable) / BEAT;
        let stride =
            |beats: f64| (beats.ceil() as u32).clamp(1, TUNING.longest_stride).next_power_of_two();
        // Standing down would not end the watching, so its cost only lengthens the stride.
        let wanted = beats.max(self.affordable_watch / BEAT);
        self.stride = self.stride.clamp(stride(wanted), stride(wanted * TUNING.stride_hysteresis));
        let ms = |time: Seconds| time.0 * 1e3;
        let why = match beats <= f64::from(TUNING.longest_stride) {
            true => return Ok(()),
            false if for_lag > self.affordable => {
                format!(
                    "a clock takes {:.0} ms to follow a new ceiling, too long to probe",
                    ms(self.lag)
                )
            }
            false => format!(
                "each probe takes {:.0} ms of seeker's own CPU time, too much for this budget",
                ms(self.cycle_cost.unwrap_or_default())
            ),
        };
        // It is measured afresh at the next try.
        self.affordable = Seconds::ZERO;
        self.lag_weight = 0.0;
        self.lag = Seconds::ZERO;
        Err(why)
    }

    pub fn report(&self, quantum: Seconds) -> Calibration {
        Calibration {
            lifts: self.lifts,
            failed_lifts: (self.lifts > 0).then_some(self.failures),
            lag_seconds: (self.lag_weight > 0.0).then(|| self.lag.max(Seconds::ZERO)),
            cycle_cost_seconds: self.cycle_cost,
            probe_seconds: self.probe(),
            period_seconds: self.period(),
            phase_seconds: self.phase(),
            allowance_seconds: self.allowance(quantum),
            ..Calibration::default()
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
            (0..20).for_each(|_| calibrator.see_lift(lag, 0.5, lag > calibrator.patience()));
            assert!(calibrator.settling() >= lag, "{lag:?}");
        }
    }

    #[test]
    fn watching_alone_lengthens_the_stride_while_it_is_costly() {
        let mut calibrator = Calibrator::default();
        for (own_ms, want) in [(0.1, 1), (10.0, 8), (500.0, TUNING.longest_stride), (0.1, 1)] {
            let time = Seconds(own_ms / 1e3);
            for _ in 0..40 {
                calibrator.see_watch(OwnCost { time, displaced: time, payback: time / 0.05 });
                calibrator.review().unwrap();
            }
            assert_eq!(calibrator.stride(), want, "{own_ms} ms");
        }
    }

    #[test]
    fn the_stride_grows_with_the_lag_and_with_seekers_own_cost() {
        for (case, lag_ms, own_ms, want) in [
            ("ideal", 0.0, 0.1, Some(1)),
            ("slow to follow", 30.0, 0.1, Some(4)),
            ("hundreds of policies", 0.0, 26.0, Some(16)),
            ("hopelessly slow", 900.0, 0.1, None),
            ("hopelessly costly", 0.0, 200.0, None),
        ] {
            let (mut calibrator, time) = (Calibrator::default(), Seconds(own_ms / 1e3));
            calibrator.see_lift(Seconds(lag_ms / 1e3), 0.5, false);
            let mut cycle = || {
                calibrator.see_cycle(OwnCost { time, displaced: time, payback: time / 0.05 }, 64.0);
                calibrator.review().ok().map(|()| calibrator.stride())
            };
            let strides: Option<Vec<_>> = (0..20).map(|_| cycle()).collect();
            assert_eq!(strides.map(|strides| strides[19]), want, "{case}");
        }
    }
}
