//! The way from a write to a change of speed: it may fail, it lags, and it ramps.

use std::collections::VecDeque;

use fastrand::Rng;
use seeker_core::Khz;

use crate::{Nanos, Quirks, nanos};

/// A ramp is played as this many equal stairs, with the mean speed of a straight line.
const RAMP_STAIRS: u32 = 4;

struct Ceiling {
    present: Khz,
    /// The last write that did not fail, and when the clock begins to follow it.
    target: Khz,
    start: Nanos,
    /// The changes to come, in order.
    changes: VecDeque<(Nanos, Khz)>,
}

/// The ceilings that are really in force on some clocks. Times are in nanoseconds.
pub struct Driver {
    quirks: Quirks,
    ceilings: Vec<Ceiling>,
    /// The number of the mailbox's window, and the writes made in it.
    mailbox: (u64, u64),
    rng: Rng,
}

impl Driver {
    /// For clocks that start at these speeds.
    pub fn new(quirks: &Quirks, speeds: impl IntoIterator<Item = Khz>, seed: u64) -> Self {
        let at = |speed| Ceiling { present: speed, target: speed, start: 0, changes: [].into() };
        Self {
            quirks: quirks.clone(),
            ceilings: speeds.into_iter().map(at).collect(),
            mailbox: (0, 0),
            rng: Rng::with_seed(seed),
        }
    }

    /// Asks for a speed. `now` never falls from one write to the next.
    pub fn write(&mut self, clock: usize, speed: Khz, now: Nanos) {
        let lifts = speed > self.ceilings[clock].target;
        if !self.mailbox_accepts(now) || lifts && self.rng.f64() < self.quirks.lift_failure {
            return;
        }
        let lag = nanos(self.quirks.lag) + self.rng.u64(..=nanos(self.quirks.lag_spread));
        let ceiling = &mut self.ceilings[clock];
        // A write never overtakes an earlier one, but it does cut that one's ramp short.
        ceiling.start = ceiling.start.max(now + lag);
        ceiling.target = speed;
        while ceiling.changes.back().is_some_and(|&(at, _)| at > ceiling.start) {
            ceiling.changes.pop_back();
        }
        let from = f64::from(ceiling.changes.back().map_or(ceiling.present, |last| last.1).0);
        let ramp = nanos(self.quirks.ramp) as f64;
        let stairs = if ramp > 0.0 { RAMP_STAIRS } else { 1 };
        for stair in 1..=stairs {
            let (stair, stairs) = (f64::from(stair), f64::from(stairs));
            let at = ceiling.start + (ramp * (stair - 0.5) / stairs) as Nanos;
            let khz = from + (f64::from(speed.0) - from) * stair / stairs;
            ceiling.changes.push_back((at, Khz(khz.round() as u32)));
        }
    }

    pub fn next_change(&self, clock: usize) -> Option<Nanos> {
        self.ceilings[clock].changes.front().map(|&(at, _)| at)
    }

    /// A clock's ceiling at `now`, which never falls from one call to the next.
    pub fn ceiling(&mut self, clock: usize, now: Nanos) -> Khz {
        let ceiling = &mut self.ceilings[clock];
        while let Some(&(_, speed)) = ceiling.changes.front().filter(|&&(at, _)| at <= now) {
            ceiling.present = speed;
            ceiling.changes.pop_front();
        }
        ceiling.present
    }

    fn mailbox_accepts(&mut self, now: Nanos) -> bool {
        let Some(most) = self.quirks.mailbox_writes else { return true };
        let window = now / nanos(self.quirks.mailbox_window).max(1);
        let earlier = if window == self.mailbox.0 { self.mailbox.1 } else { 0 };
        self.mailbox = (window, earlier + 1);
        earlier < most
    }
}
