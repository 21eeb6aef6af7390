//! One domain's clock: the ceiling asked for, and the speed that the counters show.

use super::calibration::Calibrator;
use super::mix::Setting;
use super::tuning::TUNING;
use super::uncore::{Steps, UncoreStep};
use crate::{CoreKind, Domain, Khz, Seconds, State};

/// Stands for the top step of any domain.
pub const LIFTED: Khz = Khz(u32::MAX);

/// A lift that the counters have not yet shown.
#[derive(Clone, Copy, Debug)]
struct Lift {
    from_hz: f64,
    /// The time lost on the way up so far, as if the clock had stood still and then jumped.
    lag: Seconds,
    /// The age at which it was last asked for again.
    repeated: Seconds,
    /// For how long the clock has been busy without a break, and still at `from_hz`.
    stuck: Seconds,
}

/// What a clock was doing during a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// At full speed: nothing in the reading is delay.
    Full,
    /// Below that, and steady enough to measure.
    Slowed,
    /// It, or the rest of the chip, may still have been following a change.
    Settling,
}

#[derive(Clone, Debug)]
pub struct Clock {
    pub kind: CoreKind,
    pub steps: Vec<Khz>,
    /// The speed with the ceiling lifted: turbo, heat and the governor all move it.
    pub top_hz: f64,
    pub pace: Pace,
    /// Whether the last reading began after the usual lag.
    pub has_settled: bool,
    /// Whether, besides, a lift had come far enough to serve as a probe.
    pub is_near_top: bool,
    /// How long the ceiling had held when the last reading began, and when it ended.
    pub age_before: Seconds,
    pub age: Seconds,
    /// The ceiling on its uncore, and the slowest that the uncore may have been in the last reading.
    pub uncore: UncoreStep,
    slowest_uncore: UncoreStep,
    /// Whether the uncore was still climbing when the last reading began.
    pub awaits_uncore: bool,
    state: State,
    lift: Option<Lift>,
    last_hz: Option<f64>,
    /// While one reading alone has raised `top_hz` by far: what it was, and the readings since then
    /// that were lifted and showed that old speed.
    unconfirmed: Option<(f64, u8)>,
}

impl Clock {
    pub fn new(domain: &Domain) -> Self {
        Self {
            kind: domain.kind,
            steps: domain.steps.clone(),
            top_hz: domain.top().hz(),
            pace: Pace::Full,
            has_settled: true,
            is_near_top: true,
            age_before: TUNING.control,
            age: TUNING.control,
            uncore: UncoreStep::LIFTED,
            slowest_uncore: UncoreStep::LIFTED,
            awaits_uncore: false,
            state: State(domain.steps.len() - 1),
            lift: None,
            last_hz: None,
            unconfirmed: None,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Whether the uncore is lifted too.
    pub fn is_lifted(&self) -> bool {
        self.is_core_lifted() && self.uncore == UncoreStep::LIFTED
    }

    pub fn is_core_lifted(&self) -> bool {
        self.state.0 + 1 == self.steps.len()
    }

    pub fn ceiling(&self) -> Khz {
        if self.is_core_lifted() { LIFTED } else { self.steps[self.state.0] }
    }

    pub fn ceilings(&self) -> Steps {
        Steps { core: self.ceiling(), uncore: self.uncore }
    }

    /// The fastest speed that the driver lists, which turbo may pass and a limit may withhold.
    pub fn top_step(&self) -> Khz {
        self.steps[self.steps.len() - 1]
    }

    /// The steps that are below its full speed.
    pub fn slower_steps(&self) -> &[Khz] {
        let steps = &self.steps[..self.steps.len() - 1];
        let limit = self.top_hz * (1.0 - TUNING.least_tolerance);
        &steps[..steps.partition_point(|step| step.hz() < limit)]
    }

    /// How long a busy clock has ignored a lift.
    pub fn stuck_for(&self) -> Option<Seconds> {
        self.lift.map(|lift| lift.stuck)
    }

    /// Takes the speed at which a lift has stopped for the full speed.
    pub fn end_lift_short(&mut self) {
        self.top_hz = self.last_hz.unwrap_or(self.top_hz);
        self.lift = None;
    }

    /// The least speed that it can have had since it was last seen.
    pub fn least_hz(&self) -> f64 {
        self.lift.map_or(self.ceiling().hz(), |lift| lift.from_hz).min(self.top_hz)
    }

    /// The speed of a core whose worst case is that of running at `hz` in the last reading.
    pub fn with_uncore(&self, hz: f64) -> f64 {
        self.slowest_uncore.bound(hz, self)
    }

    /// Whether the uncore was at its ceiling all through the last reading.
    pub fn is_uncore_steady(&self) -> bool {
        self.slowest_uncore == self.uncore
    }

    pub fn set_uncore(&mut self, step: UncoreStep) {
        if std::mem::replace(&mut self.uncore, step) != step {
            self.age = Seconds::ZERO;
        }
    }

    /// The most by which work takes longer at `step` and under that ceiling on the uncore.
    pub fn worst_stretch(&self, step: Khz, uncore: UncoreStep) -> f64 {
        self.stretch(step).max(uncore.stretch())
    }

    /// How much longer work that is bound by the clock takes at `step`, as a fraction.
    pub fn stretch(&self, step: Khz) -> f64 {
        (self.top_hz / step.hz() - 1.0).max(0.0)
    }

    /// A measured speed, or the one asked for if they differ by no more than noise.
    pub fn denoise(&self, hz: f64, tolerance: f64) -> f64 {
        let asked = self.ceiling().hz().min(self.top_hz);
        if (hz / asked - 1.0).abs() < tolerance { asked } else { hz }
    }

    /// The slowest ceiling that is at least `need`.
    pub fn round_up(&self, need: Khz) -> Khz {
        let steps = &self.steps[..self.steps.len() - 1];
        steps.get(steps.partition_point(|&step| step < need)).copied().unwrap_or(LIFTED)
    }

    /// Asks for the slowest step that is at least `need`.
    pub fn set(&mut self, need: Khz) {
        let state =
            State(self.steps.partition_point(|&step| step < need).min(self.steps.len() - 1));
        let is_trim =
            self.pace == Pace::Slowed && !self.is_core_lifted() && self.age > Seconds::ZERO;
        if state != self.state && is_trim && state.0 + 1 < self.steps.len() {
            // From one slow step to another, as under a power cap, the span goes on.
            self.state = state;
            self.last_hz = None;
        } else if state != self.state {
            let from_hz = self.least_hz();
            self.state = state;
            self.age = Seconds::ZERO;
            self.last_hz = None;
            let lift =
                Lift { from_hz, lag: Seconds::ZERO, repeated: Seconds::ZERO, stuck: Seconds::ZERO };
            self.lift = self.is_core_lifted().then_some(lift);
        }
    }

    /// Whether a lift should be asked for again. The waits double.
    pub fn repeats_lift(&mut self, calibrator: &Calibrator) -> bool {
        let Some(lift) = &mut self.lift else { return false };
        let wait = lift.repeated.min(TUNING.longest_stuck).max(calibrator.patience());
        let due = self.last_hz.is_some_and(|hz| hz < lift.from_hz * (1.0 + calibrator.tolerance()))
            && self.age >= lift.repeated + wait;
        if due {
            lift.repeated = self.age;
        }
        due
    }

    /// Takes in a reading that lasted `span`, in which the domain ran for `busy` at `hz`.
    pub fn observe(
        &mut self,
        span: Seconds,
        busy: Seconds,
        hz: Option<f64>,
        calibrator: &mut Calibrator,
    ) {
        self.age_before = self.age;
        self.age += span;
        let tolerance = calibrator.tolerance();
        if let Some(hz) = hz {
            if let Some(last) = self.last_hz.replace(hz).filter(|_| self.pace != Pace::Settling) {
                calibrator.see_jitter((hz / last - 1.0).abs());
            }
            self.confirm_top(hz, tolerance);
            self.follow_lift(span, busy, hz, calibrator);
            if hz > self.top_hz * (1.0 + tolerance) {
                self.top_hz = hz;
            } else if self.is_core_lifted() && self.lift.is_none() && self.age >= TUNING.control {
                // Only a long lift can lower full speed, or a slow rise would pass for it.
                self.top_hz += (hz - self.top_hz) * (span / TUNING.top_memory).min(1.0);
            }
        }
        if let Some(lift) = self.lift.as_mut().filter(|_| hz.is_none()) {
            lift.stuck = Seconds::ZERO;
        }
        let falling = hz.is_some_and(|hz| hz > self.ceiling().hz() * (1.0 + tolerance))
            && self.age_before < calibrator.patience();
        // A light load may be left slow by the machine's own governor, which is no delay.
        let rising = self
            .lift
            .is_some_and(|lift| lift.stuck > Seconds::ZERO || self.age_before < TUNING.control);
        self.has_settled = calibrator.has_settled(self.age_before) && !self.awaits_uncore;
        // A lower ceiling binds at once. After a higher one the uncore has to climb.
        if self.has_settled || self.uncore < self.slowest_uncore {
            self.slowest_uncore = self.uncore;
        }
        let risen = |(lift, hz): (Lift, f64)| {
            hz - lift.from_hz > TUNING.least_lift * (self.top_hz - lift.from_hz)
        };
        self.is_near_top = self.has_settled && self.lift.zip(hz).is_some_and(risen);
        self.pace = match self.is_lifted() {
            _ if !self.has_settled || falling => Pace::Settling,
            true if rising => Pace::Settling,
            true => Pace::Full,
            false => Pace::Slowed,
        };
    }

    /// A leap in full speed is believed at once, since that is the safe side. But a miscounted window
    /// looks the same, and under a power cap no long lift would come to put it right.
    fn confirm_top(&mut self, hz: f64, tolerance: f64) {
        self.unconfirmed = match self.unconfirmed {
            None => (hz > self.top_hz * TUNING.top_leap).then_some((self.top_hz, 0)),
            Some((before, _)) if hz > (before + self.top_hz) / 2.0 => None,
            Some((before, seen)) if self.is_core_lifted() && hz > before * (1.0 - tolerance) => {
                if seen + 1 == TUNING.top_refutations {
                    self.top_hz = before;
                }
                Some((before, seen + 1)).filter(|_| self.top_hz > before)
            }
            waiting => waiting,
        };
    }

    fn follow_lift(&mut self, span: Seconds, busy: Seconds, hz: f64, calibrator: &mut Calibrator) {
        let top_step = self.top_step();
        let Some(lift) = &mut self.lift else { return };
        let tolerance = calibrator.tolerance();
        // A repeat goes by way of the step below the top, and only its first half may have worked.
        let below = self.steps[self.steps.len().saturating_sub(2)].hz();
        if lift.repeated > Seconds::ZERO && (hz / below - 1.0).abs() < tolerance {
            lift.from_hz = below;
        }
        let gap = self.top_hz - lift.from_hz;
        if gap > 0.0 {
            lift.lag += span * ((self.top_hz - hz) / gap).min(1.0);
        }
        // The top step may itself be within noise of where the lift began.
        let half_way = (lift.from_hz + top_step.hz()) / 2.0;
        let unmoved = (hz / lift.from_hz - 1.0).abs() < tolerance
            && hz < half_way
            && self.age < TUNING.longest_doubt;
        let is_busy = busy > span * TUNING.busy_clock;
        lift.stuck = if unmoved && is_busy { lift.stuck + span } else { Seconds::ZERO };
        if hz > self.top_hz * (1.0 - tolerance) {
            if is_busy {
                let repeated = lift.repeated > Seconds::ZERO;
                calibrator.see_lift(lift.lag, gap / self.top_hz, repeated);
            }
            self.lift = None;
        } else if !unmoved && self.age_before >= TUNING.control {
            // It has gone as far as it will, as under a thermal limit.
            self.top_hz = if is_busy { hz } else { self.top_hz };
            self.lift = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CpuSet, Knob};

    fn with_steps(khz: [u32; 2]) -> Clock {
        let steps = khz.map(Khz).to_vec();
        Clock::new(&Domain {
            cpus: CpuSet::default(),
            kind: CoreKind(0),
            steps,
            knob: Knob::Ceiling,
        })
    }

    /// A clock of 1 to 3 GHz that was slowed and lifted, after 5 ms at each of these speeds.
    fn after(ghz: &[f64]) -> Clock {
        let (mut clock, mut calibrator, span) =
            (with_steps([1_000_000, 3_000_000]), Calibrator::default(), Seconds(0.005));
        clock.set(Khz(0));
        clock.set(LIFTED);
        ghz.iter().for_each(|ghz| clock.observe(span, span, Some(ghz * 1e9), &mut calibrator));
        clock
    }

    #[test]
    fn only_a_long_lift_that_moved_the_clock_lowers_full_speed() {
        for (case, ghz, top, pace) in [
            ("slow to rise", &[2.0; 10][..], 3.0, Pace::Settling),
            ("a failed lift", &[1.0; 400], 3.0, Pace::Settling),
            ("a power limit", &[2.0; 800], 2.0, Pace::Full),
            ("hidden boost", &[4.0], 4.0, Pace::Full),
        ] {
            let clock = after(ghz);
            assert!(
                (clock.top_hz / 1e9 - top).abs() < 0.02 && clock.pace == pace,
                "{case}: {clock:?}"
            );
        }
        assert!(after(&[1.0; 400]).stuck_for() > Some(Seconds(1.9)));
    }

    #[test]
    fn a_leap_in_full_speed_lasts_only_if_it_is_seen_again() {
        for (case, ghz, top) in [
            ("at first", &[3.0, 16.0, 3.0][..], 16.0),
            ("a miscount", &[3.0, 16.0, 3.0, 3.0, 3.0], 3.0),
            ("hidden boost", &[3.0, 4.5, 3.0, 4.5, 3.0, 3.0, 3.0], 4.5),
        ] {
            assert_eq!(after(ghz).top_hz, top * 1e9, "{case}");
        }
    }

    #[test]
    fn a_small_lift_is_not_taken_for_stuck_once_noise_has_raised_full_speed() {
        for (hz, is_stuck) in [(3.8e9, false), (3.7e9, true)] {
            let (mut clock, mut calibrator, span) =
                (with_steps([3_700_000, 3_800_000]), Calibrator::default(), Seconds(0.005));
            clock.observe(span, span, Some(4.1e9), &mut calibrator);
            clock.set(Khz(0));
            clock.set(LIFTED);
            (0..400).for_each(|_| clock.observe(span, span, Some(hz), &mut calibrator));
            assert_eq!(clock.stuck_for().is_some(), is_stuck, "{clock:?}");
        }
    }

    #[test]
    fn a_clock_that_idles_after_a_lift_is_not_stuck() {
        let (mut clock, mut calibrator, span) =
            (after(&[1.0]), Calibrator::default(), Seconds(0.005));
        clock.observe(Seconds(2.0), Seconds::ZERO, None, &mut calibrator);
        clock.observe(span, span, Some(1e9), &mut calibrator);
        assert_eq!(clock.stuck_for(), Some(span));
    }
}
