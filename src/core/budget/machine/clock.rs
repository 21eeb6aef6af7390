//! One domain's clock: the ceiling asked for, and the speed that the counters show.

use super::calibration::{Calibrator, MOST_JITTER, SETTLED, SHORTEST_WINDOW};
use crate::budget::calendar::LIFT_MEMORY;
use crate::budget::setting::{LIFTED, Setting, Stretch};
use crate::statistics::RunningMean;
use crate::{CoreKind, Counts, Domain, Khz, Seconds, State, Uncore};

/// A load above which the kernel's governors ask for full speed.
const BUSY: f64 = 0.8;
/// The share of the way to a new speed that a clock must have come to be measured there.
const ARRIVED: f64 = 0.7;
/// A power limit lets a clock pass it for less time than this.
const BURST: Seconds = Seconds(2.0);
/// The most that one reading raises full speed by. Turbo varies by less, and a miscount by more.
const TOP_LEAP: f64 = 1.25;
/// A clock that ignores a lift for longer than this cannot be governed.
const LONGEST_STUCK: Seconds = Seconds(2.0);
/// The time between two detours, and the share of its speed that one asks for.
const DETOUR_PERIOD: Seconds = Seconds(0.6);
const DETOUR_DEPTH: f64 = 0.85;
/// After this long, a stuck clock is at its new full speed. Firmware may refuse requests for 60 s.
const LONGEST_DOUBT: Seconds = Seconds(90.0);

/// All that a domain's CPUs ran in one reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Running {
    pub span: Seconds,
    pub total: Counts,
    pub steady: Counts,
    pub own: Seconds,
    pub busiest: Seconds,
    /// Whether some of it ran on a CPU with a lower ceiling of its own.
    pub was_parked: bool,
    pub is_blind: bool,
}

/// What a clock was doing during a reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// The CPUs that had work, and whether one had enough for a governor to ask for full speed.
    pub busy: f64,
    pub is_busy: bool,
    /// The most that can be seeker's doing, and what its exact windows had, for whatever reason.
    pub charged: Stretch,
    pub seen: Stretch,
    /// Whether it was still on its way to the last ceiling, and whether its uncore was.
    pub is_behind: bool,
    pub is_climbing: bool,
    /// The counters missed some of the reading.
    pub is_blind: bool,
}

/// A lift that is not yet known to have worked. Writes fail, and land late, without a word.
#[derive(Clone, Copy, Debug, Default)]
struct Rise {
    /// The time lost on the way up so far, as if the clock had stood still and then jumped. `None` once
    /// it is there, or if it has not been busy from the ceiling before.
    lag: Option<Seconds>,
    /// The age at which it was last asked for again.
    repeated: Seconds,
    /// For how long the clock has been busy without a break, and short of full speed.
    short: Seconds,
    /// A power limit or heat can hold a clock back too. Unlike a stuck clock, such a one follows a
    /// lower ceiling and comes back. So an overdue lift tries this one.
    detour: Option<State>,
    has_followed: bool,
}

/// What has happened since the ceiling last changed.
#[derive(Clone, Copy, Debug, Default)]
struct Spell {
    age: Seconds,
    /// The least speed that the ceiling before can have left, and the last that was measured.
    from_hz: f64,
    last_hz: Option<f64>,
    rise: Option<Rise>,
    /// The age at which a lift that seemed to have worked was last asked for again.
    reminded: Seconds,
    /// Whether the write is known to have worked, so that a lower speed is not seeker's doing.
    has_worked: bool,
    /// Its speed while it has since been busy and stayed below the ceiling.
    held: RunningMean,
}

#[derive(Clone, Debug, Default)]
pub struct Clock {
    pub kind: CoreKind,
    pub cpus: usize,
    pub steps: Vec<Khz>,
    /// The place of its uncore among the machine's, and that one's steps.
    pub package: Option<usize>,
    pub uncore_steps: Vec<Khz>,
    /// The speed with the ceiling lifted: turbo, heat and the governor all move it.
    pub top_hz: f64,
    /// The mean of its readings while it was busy and lifted, which noise does not bias.
    lifted: RunningMean,
    /// The step at which a power limit would hold it. A short lift could pass that, but does not.
    pub limit: Khz,
    pub pace: Pace,
    pub ceiling: Khz,
    spell: Spell,
}

impl Clock {
    pub fn new(domain: &Domain, uncores: &[Uncore]) -> Self {
        let package = uncores.iter().position(|uncore| uncore.cpus.intersects(&domain.cpus));
        Self {
            kind: domain.kind,
            cpus: domain.cpus.len(),
            steps: domain.steps.clone(),
            package,
            uncore_steps: package.map_or(Vec::new(), |at| uncores[at].steps.clone()),
            top_hz: domain.top().hz(),
            limit: LIFTED,
            ceiling: LIFTED,
            spell: Spell { has_worked: true, ..Spell::default() },
            ..Self::default()
        }
    }

    pub fn state(&self) -> State {
        let own = State(self.below_top().partition_point(|&step| step < self.ceiling));
        self.spell.rise.and_then(|rise| rise.detour).unwrap_or(own)
    }

    fn below_top(&self) -> &[Khz] {
        &self.steps[..self.steps.len() - 1]
    }

    /// The steps that are below its full speed, and those below its uncore's.
    pub fn slower_steps(&self) -> [&[Khz]; 2] {
        let slower = self.below_top().partition_point(|step| step.hz() < self.top_hz);
        [&self.steps[..slower], self.uncore_steps.split_last().map_or(&[], |(_, rest)| rest)]
    }

    /// The slowest ceiling that is at least this fast.
    pub fn round_up(&self, hz: f64) -> Khz {
        let steps = self.below_top();
        steps.get(steps.partition_point(|step| step.hz() < hz)).copied().unwrap_or(LIFTED)
    }

    pub fn stretch(&self, Setting { core, uncore }: Setting) -> Stretch {
        let uncore = self.uncore_steps.last().map_or(0.0, |top| top.hz() / uncore.hz() - 1.0);
        Stretch { core: (self.top_hz / core.hz() - 1.0).max(0.0), uncore: uncore.max(0.0) }
    }

    /// How long it has ignored a lift, if that is too long.
    pub fn stuck_for(&self) -> Option<Seconds> {
        self.spell.rise.map(|rise| rise.short).filter(|&time| time > LONGEST_STUCK)
    }

    pub fn is_held(&self) -> bool {
        self.spell.held.weight > SETTLED.0
    }

    /// Whether any of its running may yet be slowed.
    pub fn is_slow(&self) -> bool {
        let is_unsure =
            self.spell.rise.is_some_and(|rise| self.spell.age < rise.repeated + SETTLED);
        self.ceiling != LIFTED || is_unsure || self.pace.charged.core > 0.0
    }

    /// Asks for the slowest step that is at least `need`.
    pub fn set(&mut self, need: Khz) {
        let ceiling = self.round_up(need.hz());
        let before = std::mem::replace(&mut self.ceiling, ceiling).hz();
        if ceiling.hz() != before {
            let is_unsure = self.spell.rise.is_some_and(|rise| rise.short > Seconds::ZERO);
            let from_hz = if is_unsure { self.spell.from_hz } else { before.min(self.top_hz) };
            let was_there = self.spell.last_hz.is_some_and(|hz| hz < from_hz.midpoint(self.top_hz));
            let rise = Rise { lag: was_there.then_some(Seconds::ZERO), ..Rise::default() };
            self.spell =
                Spell { from_hz, rise: (ceiling == LIFTED).then_some(rise), ..Spell::default() };
        }
    }

    /// Whether a lift should be asked for again. The waits double.
    pub fn repeats_lift(&mut self, calibrator: &Calibrator) -> bool {
        let Spell { age, from_hz, last_hz: Some(hz), rise, reminded, .. } = &mut self.spell else {
            return false;
        };
        let Some(rise) = rise else {
            // Under a power limit, a lift that was lost can pass for one that the limit held back.
            let is_unmoved =
                self.ceiling == LIFTED && *hz < *from_hz * (1.0 + calibrator.tolerance());
            let is_due = is_unmoved && *age > (*reminded * 2.0).max(SETTLED);
            *reminded = if is_due { *age } else { *reminded };
            return is_due;
        };
        let wait = rise.repeated.min(DETOUR_PERIOD).max(calibrator.patience());
        let is_short = *hz < self.top_hz * (1.0 - calibrator.tolerance()) && !rise.has_followed;
        let is_due = is_short && *age >= rise.repeated + wait && rise.detour.is_none();
        rise.repeated = if is_due { *age } else { rise.repeated };
        is_due
    }

    pub fn observe(&mut self, ran: &Running, is_comparing: bool, calibrator: &mut Calibrator) {
        let is_enough = |counts: &Counts| Seconds::from(counts.time) >= SHORTEST_WINDOW;
        let speed = |counts: Counts| Some(counts).filter(is_enough)?.speed().map(Khz::hz);
        let (mean, exact) = (speed(ran.total), speed(ran.steady).or(speed(ran.total)));
        let (is_busy, tolerance) = (ran.busiest > ran.span * BUSY, calibrator.tolerance());
        let is_lifted = is_busy && self.ceiling == LIFTED;
        exact
            .filter(|_| is_lifted)
            .into_iter()
            .for_each(|hz| self.lifted.add(hz, 1.0, LIFT_MEMORY));
        self.follow_top(exact.unwrap_or(0.0), tolerance, is_comparing);

        let Spell { age, from_hz, last_hz, rise, .. } = self.spell;
        let (asked, top_hz) = (self.ceiling.hz().min(self.top_hz), self.top_hz);
        let denoise = |hz: f64| if (hz / asked - 1.0).abs() < tolerance { asked } else { hz };
        let least = rise.map_or(asked, |_| from_hz);
        // The machine's own governor may leave a light load slow, which is no delay.
        let had = |hz: f64| if is_busy { denoise(hz) } else { hz.max(least) };
        let slowest = mean.filter(|_| !ran.is_blind).map_or(least, had);
        let is_rising = rise.is_some() && (exact.is_some() || age < SETTLED);
        let is_lowered = self.ceiling != LIFTED || is_rising || ran.was_parked;
        let stretch = |hz: f64| Stretch { core: (top_hz / hz - 1.0).max(0.0), uncore: 0.0 };
        let is_far = |hz| (denoise(hz) - asked).abs() > (1.0 - ARRIVED) * (asked - from_hz).abs();
        self.pace = Pace {
            busy: (Seconds::from(ran.total.time) - ran.own) / ran.span.max(SHORTEST_WINDOW),
            is_busy,
            charged: stretch(if is_lowered { slowest } else { top_hz }),
            seen: stretch(exact.map_or(least, denoise)),
            is_behind: is_busy && exact.is_some_and(is_far),
            is_climbing: false,
            is_blind: ran.is_blind,
        };

        if let Some((hz, last)) = exact.zip(last_hz).filter(|_| age > calibrator.settling()) {
            calibrator.see_jitter((hz / last - 1.0).abs());
        }
        (self.spell.age, self.spell.last_hz) = (age + ran.span, exact);
        match (mean.zip(exact), rise) {
            (Some((mean, exact)), Some(mut rise)) => {
                let lost = ran.span * ((top_hz - mean) / (top_hz - from_hz)).clamp(-1.0, 1.0);
                rise.lag = rise.lag.filter(|_| is_busy).map(|lag| lag + lost);
                rise.short =
                    if is_busy { rise.short + ran.span.min(SETTLED) } else { Seconds::ZERO };
                self.spell.rise = self.follow_rise(rise, exact, calibrator);
                self.spell.has_worked = self.spell.rise.is_none() && is_busy;
            }
            (None, Some(rise)) => self.spell.rise = Some(Rise { short: Seconds::ZERO, ..rise }),
            (Some((_, hz)), None) if is_busy && age > calibrator.patience() => {
                self.spell.has_worked |= denoise(hz) == asked;
                // One reading may be noise, however long it was.
                let weight = ran.span.min(SETTLED / 2.0);
                match denoise(hz) < asked && self.spell.has_worked {
                    true => self.spell.held.add(hz, weight.0, SETTLED.0 * 2.0),
                    false => self.spell.held.weight = 0.0,
                }
            }
            _ => {}
        }
    }

    fn follow_top(&mut self, hz: f64, tolerance: f64, is_comparing: bool) {
        if hz > self.top_hz * (1.0 + tolerance) {
            self.top_hz = hz.min(self.top_hz * TOP_LEAP).min(self.limit.hz().max(self.top_hz));
        }
        // No one reading shows a full speed that is underrated by less than the tolerance.
        if self.lifted.weight > LIFT_MEMORY / 2.0 && !is_comparing {
            self.top_hz = self.top_hz.max(self.lifted.value);
        }
        if self.is_held() {
            self.limit = self.round_up(self.spell.held.value);
        } else if self.spell.age > BURST && hz > self.limit.hz() * (1.0 + tolerance) {
            self.limit = LIFTED;
        }
        // A lift is measured against the full speed that it began with.
        if !is_comparing {
            let is_top = self.is_held() && self.limit.min(self.ceiling) == LIFTED;
            self.top_hz =
                self.top_hz.min(if is_top { self.spell.held.value } else { self.limit.hz() });
        }
    }

    /// Returns the rise, unless it is over.
    fn follow_rise(
        &mut self,
        mut rise: Rise,
        hz: f64,
        calibrator: &mut Calibrator,
    ) -> Option<Rise> {
        let (Spell { age, from_hz, .. }, tolerance) = (self.spell, calibrator.tolerance());
        let is_settled = age > rise.repeated + SETTLED;
        let detour = rise.detour.map(|state| self.steps[state.0].hz());
        if let Some(lower) = detour.filter(|lower| hz < lower * (1.0 + tolerance)) {
            (self.spell.from_hz, self.spell.age) = (lower, Seconds::ZERO);
            return Some(Rise { has_followed: true, ..Rise::default() });
        }
        // One wild reading may have raised its full speed, and that may be within noise of where it began.
        if hz > self.top_hz * (1.0 - tolerance.max(MOST_JITTER))
            && hz > from_hz.midpoint(self.top_hz)
        {
            if let Some(lag) = rise.lag.filter(|_| self.limit == LIFTED) {
                calibrator.see_lift(
                    lag,
                    1.0 - from_hz / self.top_hz,
                    rise.repeated > Seconds::ZERO,
                );
            }
            let arrived = Rise { repeated: rise.repeated, has_followed: true, ..Rise::default() };
            return (!is_settled).then_some(arrived);
        }
        // It has gone as far as it will, or as far as its governor wants.
        let has_moved = hz > from_hz * (1.0 + tolerance);
        if has_moved && is_settled && (rise.has_followed || rise.short == Seconds::ZERO)
            || age > LONGEST_DOUBT
        {
            return None;
        }
        rise.has_followed &= !is_settled;
        // It is tried in the second half of each period, well below the speed before it.
        let is_overdue = (rise.short / DETOUR_PERIOD).fract() > 0.5;
        let lower = self.below_top().iter().rposition(|step| step.hz() < hz * DETOUR_DEPTH);
        let lower = lower.or((self.steps[0].hz() < hz * (1.0 - 2.0 * tolerance)).then_some(0));
        Some(Rise { detour: rise.detour.or(lower.map(State)).filter(|_| is_overdue), ..rise })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{CpuSet, Knob};

    /// A clock of 1 to 3 GHz that was slowed to 2 GHz and lifted, after 4 s at the speeds that the
    /// `hardware` gives it under each ceiling, in GHz. Its full speed was overrated at first.
    fn after(hardware: fn(f64) -> f64) -> Clock {
        let (cpus, steps) = (CpuSet::default(), [1, 2, 3].map(|ghz| Khz(ghz * 1_000_000)).into());
        let mut clock =
            Clock::new(&Domain { cpus, kind: CoreKind(0), steps, knob: Knob::Ceiling }, &[]);
        let (mut calibrator, time) = (Calibrator::default(), Duration::from_millis(25));
        clock.top_hz = clock.top_hz.max(1.1e9 * hardware(3.0));
        clock.set(Khz(2_000_000));
        clock.set(LIFTED);
        for _ in 0..160 {
            let ghz = hardware(clock.steps[clock.state().0].hz() / 1e9);
            let total = Counts { time, cycles: (ghz * 25e6) as u64, ..Counts::default() };
            let ran = Running {
                span: time.into(),
                total,
                steady: total,
                busiest: time.into(),
                ..Running::default()
            };
            clock.observe(&ran, false, &mut calibrator);
        }
        clock
    }

    #[test]
    fn a_clock_is_stuck_only_if_it_follows_no_ceiling() {
        for (case, hardware, top, is_stuck) in [
            ("obedient", (|ghz| ghz) as fn(f64) -> f64, 3.0, false),
            ("hidden boost", |ghz| if ghz > 2.0 { 4.0 } else { ghz }, 4.0, false),
            ("a limit above its last ceiling", |ghz| ghz.min(2.5), 2.5, false),
            ("a limit at its last ceiling", |ghz| ghz.min(2.0), 2.0, false),
            ("stuck", |_| 2.0, 3.0, true),
        ] {
            let clock = after(hardware);
            assert!((clock.top_hz / 1e9 - top).abs() < 0.02, "{case}: {clock:?}");
            assert_eq!(
                (clock.stuck_for().is_some(), clock.is_slow()),
                (is_stuck, is_stuck),
                "{case}"
            );
        }
    }
}
