//! The course of a cycle, and the times of its ticks.
//!
//! ```text
//!  lifted               ┌────────┬────────┬ ─ ─ ─ ┬──────┐
//!                Before │ Rising │ Inside   Hold    Last │ Falling │ After │ Run …
//!  slowed  Run ─┴───────┘                                └─────────┴───────┴──
//!                                                      turn              close
//! ```
//!
//! The next settings are chosen at the *turn*, and the cycle's accounts are settled at the *close*.
//! Most lifts are *probes*, with no Hold or Last. Some are longer, and have three windows of their
//! own: one that ends with the lift, and one as far before that and as far after.

use std::time::Duration;

use super::calendar::{BEAT, Beat, WINDOW};
use super::machine::{SHORTEST_WINDOW, Timing};
use crate::{Moment, Seconds};

/// A kind of long lift.
struct Length {
    /// Its part that is not measured, which lets the rest of the chip follow, and the part that is.
    gap: Seconds,
    window: Seconds,
    /// The beats to each at first, and in the end, when it takes about 1 % of the time.
    periods: [u32; 2],
}

/// A check outlasts an uncore's control loop, a control span nearly all else, and the last a
/// power limit.
const LENGTHS: [Length; LONG_LIFTS] = [
    Length { gap: Seconds(0.02), window: Seconds(0.02), periods: [2, 16] },
    Length { gap: Seconds(0.175), window: Seconds(0.175), periods: [64, 256] },
    Length { gap: Seconds(2.1), window: Seconds(0.7), periods: [256, 2048] },
];
pub const LONG_LIFTS: usize = 3;
/// The first that counts as one of the audit's pairs.
pub const CONTROL: usize = 1;
/// The period of each kind doubles after so many of it.
const LIFTS_PER_DOUBLING: [u32; LONG_LIFTS] = [4, 3, 1];
/// After so many cycles with nothing to measure, long lifts stop and an open span is charged its worst case.
pub const IDLE_CYCLES: u32 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Run,
    Before,
    Rising,
    Inside,
    Hold,
    Last,
    Falling,
    After,
}

#[derive(Clone, Copy, Debug)]
struct LongLift {
    kind: usize,
    beat: Beat,
    begins: Moment,
    gap: Seconds,
    window: Seconds,
    has_begun: bool,
}

impl LongLift {
    fn ends(&self) -> Moment {
        self.begins + (self.gap + self.window).into()
    }

    fn windows(&self) -> [[Moment; 2]; 3] {
        let first = Moment(self.begins.0.saturating_sub(self.window.into()));
        [0.0, 1.0, 2.0].map(|at| {
            let start = first + ((self.gap + self.window) * at).into();
            [start, start + self.window.into()]
        })
    }
}

/// What a tick's reading was part of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    pub stage: Stage,
    /// Which window of a long lift.
    pub window: Option<usize>,
}

/// What is to be done at a tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Due {
    pub turn: bool,
    pub close: bool,
    /// Whether the cycle that closes had a probe.
    pub probed: bool,
    /// The kind of long lift whose last window has ended, and the time between its windows.
    pub compare: Option<(usize, Seconds)>,
    /// The windows so far are of no use.
    pub discard: bool,
}

/// What the choice of the next lift rests on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outlook {
    pub wall: Duration,
    pub timing: Timing,
    /// The least beats to the next tick, where nothing is worth slowing.
    pub doze: u32,
    /// The time between the energy counter's updates.
    pub energy_step: Seconds,
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub stage: Stage,
    stage_ends: Moment,
    /// The lift that ends this cycle, and when that begins.
    pub beat: Beat,
    begins: Moment,
    /// Whether it is measured.
    is_probe: bool,
    long: Option<LongLift>,
    /// For each kind, those so far.
    made: [u32; LONG_LIFTS],
    /// For how long in all some clock has been slowed, and for how long none has.
    pub slowed: Seconds,
    pub unslowed: Seconds,
}

/// A tick this early is on time, since the wall clock is slewed against the timer.
fn has_come(moment: Moment, now: Moment) -> bool {
    now + SHORTEST_WINDOW.into() >= moment
}

impl Schedule {
    pub fn is_lifting(&self) -> bool {
        matches!(self.stage, Stage::Rising | Stage::Inside | Stage::Hold | Stage::Last)
    }

    fn coming(&self) -> Option<LongLift> {
        self.long.filter(|long| long.beat == self.beat)
    }

    /// The kind of the lift that ends this cycle, if it is a long one.
    pub fn kind(&self) -> Option<usize> {
        self.coming().map(|long| long.kind)
    }

    /// How long the lift that ends this cycle has yet to last, at most.
    pub fn lift_left(&self, now: Moment, timing: &Timing) -> Seconds {
        let long = self.coming().map(|long| (long.ends() - now.max(long.begins)).into());
        long.unwrap_or(if self.stage == Stage::Inside { WINDOW } else { timing.settling + WINDOW })
    }

    /// The time until that lift.
    pub fn left(&self, now: Moment) -> Seconds {
        (self.begins - now).into()
    }

    pub fn is_comparing(&self, now: Moment) -> bool {
        self.long.is_some_and(|long| has_come(long.windows()[0][0], now))
    }

    /// Of the reading that lasted `span` and ends `now`.
    pub fn role(&self, now: Moment, span: Duration) -> Role {
        let middle = Moment(now.0 - (span / 2).min(now.0));
        let holds = |[start, end]: [Moment; 2]| (start..end).contains(&middle);
        let window = self.long.and_then(|long| long.windows().into_iter().position(holds));
        // After a late tick it no longer compares with the others.
        let is_brief = Seconds::from(span) < WINDOW * 3.0;
        let is_window =
            matches!(self.stage, Stage::Before | Stage::Inside | Stage::Last | Stage::After);
        Role { stage: if is_window && !is_brief { Stage::Hold } else { self.stage }, window }
    }

    /// Moves on to the stage that is due. A probe waits for a while if some clock `is_behind`.
    pub fn advance(&mut self, now: Moment, is_behind: bool, timing: &Timing) -> Due {
        let is_missed = |long: &mut LongLift| !long.has_begun && now > long.begins + BEAT.into();
        let mut due = Due { discard: self.long.take_if(is_missed).is_some(), ..Due::default() };
        let is_over = |long: &mut LongLift| long.has_begun && has_come(long.windows()[2][1], now);
        if let Some(long) = self.long.take_if(is_over) {
            self.made[long.kind] += 1;
            due.compare = Some((long.kind, long.gap));
        }
        if !has_come(self.stage_ends, now) {
            return due;
        }
        if self.stage == Stage::Run {
            self.begins = if self.is_probe { now + WINDOW.into() } else { now };
            self.long.iter_mut().for_each(|long| long.has_begun |= long.beat == self.beat);
        }
        let left = self.coming().map_or(Seconds::ZERO, |long| (long.ends() - now).into());
        let is_waiting = is_behind && Seconds::from(now - self.begins) < timing.patience + WINDOW;
        let settles = timing.settling > Seconds::ZERO;
        let (stage, time) = match self.stage {
            Stage::Run if self.is_probe => (Stage::Before, WINDOW),
            Stage::Run if left > Seconds::ZERO => (Stage::Hold, left),
            Stage::Before if settles => (Stage::Rising, timing.settling),
            Stage::Before | Stage::Rising => (Stage::Inside, WINDOW),
            Stage::Inside if is_waiting => (Stage::Inside, WINDOW),
            Stage::Inside if left > WINDOW * 2.0 => (Stage::Hold, left - WINDOW),
            Stage::Hold if self.is_probe => (Stage::Last, WINDOW),
            Stage::Inside | Stage::Last if settles => (Stage::Falling, timing.settling),
            Stage::Inside | Stage::Last | Stage::Falling => (Stage::After, WINDOW),
            Stage::Run | Stage::Hold | Stage::After => (Stage::Run, Seconds::ZERO),
        };
        let was_lifting = self.is_lifting();
        (self.stage, self.stage_ends) = (stage, now + time.into());
        (due.close, due.probed) = (stage == Stage::Run, self.is_probe);
        Due {
            turn: if self.is_probe { was_lifting && !self.is_lifting() } else { due.close },
            ..due
        }
    }

    /// Ends the lift now. A long one that has hardly begun goes on as a probe.
    pub fn cut_short(&mut self, now: Moment, timing: &Timing, mut due: Due) -> Due {
        let is_long = self.long.take_if(|long| long.beat == self.beat).is_some();
        due.discard |= is_long;
        if is_long && matches!(self.stage, Stage::Rising | Stage::Inside) {
            return due;
        }
        let stage = if self.is_probe { Stage::Last } else { Stage::Hold };
        (self.stage, self.stage_ends) = (stage, now);
        Due { discard: due.discard, compare: due.compare, ..self.advance(now, false, timing) }
    }

    /// Gives the cycle up, so that it closes at once.
    pub fn call_off(&mut self, now: Moment) {
        (self.stage, self.stage_ends, self.is_probe) = (Stage::Run, now, false);
        self.long = None;
    }

    /// At the turn: finds the lift that ends the next cycle.
    pub fn plan(&mut self, now: Moment, Outlook { wall, timing, doze, energy_step }: Outlook) {
        let moment = |beat: Beat| now + beat.start().saturating_sub(wall);
        // There must be time to close this cycle, and for the next to settle.
        let first =
            |wait: Seconds| Beat::after(wall + ((timing.settling + WINDOW) * 3.0 + wait).into());
        self.beat = first(BEAT * f64::from(doze)).round_up(timing.stride);
        let candidate = |kind: usize| {
            let Length { gap, window, periods: [soonest, rarest] } = LENGTHS[kind];
            let period =
                (soonest << (self.made[kind] / LIFTS_PER_DOUBLING[kind]).min(8)).min(rarest);
            let beat = first(window).next_pick(kind, period.max(2 * timing.stride), timing.stride);
            // Only the longest can be seen by a slow meter, which may show the period before the last.
            let least = if kind > CONTROL { energy_step * 3.0 + window } else { Seconds::ZERO };
            let gap = (gap + timing.settling).max(least);
            // A short run should not lose much of its saving to one of those.
            let is_worth_it = kind <= CONTROL || self.slowed > BEAT * f64::from(soonest / 2);
            is_worth_it.then(|| LongLift {
                kind,
                beat,
                begins: moment(beat),
                gap,
                window,
                has_begun: false,
            })
        };
        let sooner = |longer: LongLift, shorter: LongLift| {
            let is_clear =
                shorter.windows()[2][1] + timing.longest_cycle.into() < longer.windows()[0][0];
            if is_clear { shorter } else { longer }
        };
        if !self.is_comparing(now) {
            let long = (0..LONG_LIFTS).rev().filter_map(candidate).reduce(sooner);
            self.long = long.filter(|_| self.unslowed < timing.period * f64::from(IDLE_CYCLES));
        }
        let coming = self.long.filter(|long| long.begins > now && long.beat <= self.beat);
        self.beat = coming.map_or(self.beat, |long| long.beat);
        self.begins = coming.map_or(moment(self.beat), |long| long.begins);
    }

    /// At the close: says whether anything is to be measured by that lift.
    pub fn begin_cycle(&mut self, is_probe: bool) {
        let early = if is_probe { WINDOW.into() } else { Duration::ZERO };
        (self.stage, self.is_probe) = (Stage::Run, is_probe);
        self.stage_ends = Moment(self.begins.0.saturating_sub(early));
    }

    /// The time of the next tick, which is at most `longest` away.
    pub fn next_tick(&self, now: Moment, longest: Seconds, timing: &Timing) -> Moment {
        let soon = now + WINDOW.into();
        let marks = self.long.iter().flat_map(LongLift::windows).flatten();
        let next =
            marks.filter(|&mark| soon < mark && mark + WINDOW.into() < self.stage_ends).min();
        let pause = Seconds::from(next.unwrap_or(self.stage_ends) - now);
        // The windows of a long lift are read alike, whether or not a clock is slowed in them.
        let is_window = self.role(soon, Duration::ZERO).window.is_some();
        let longest = if is_window { longest.min(timing.quantum) } else { longest };
        // Equal parts, so that none is too short to read.
        now + (pause / (pause / longest).ceil().max(1.0)).into()
    }
}
