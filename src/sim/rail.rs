//! Something that several clocks share, and that follows the fastest busy one among them.

use std::collections::VecDeque;
use std::ops::Range;

use crate::tournament::Tournament;
use crate::{Both, Nanos};

/// Levels are compared in this many parts of the top speed.
const PARTS: f64 = (1 << 24) as f64;
/// The shortfall of an idle clock, which asks for nothing.
const IDLE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Supply {
    Voltage,
    MemoryPath,
}

/// A *level* is a share of a clock's fastest speed.
pub struct Rail {
    pub supply: Supply,
    pub clocks: Range<usize>,
    lag: Nanos,
    /// Per clock, the parts by which it is short of its fastest speed.
    shortfalls: Both<Tournament>,
    /// The levels that it is heading for, and those that it will pass on the way.
    target: Option<Both<f64>>,
    changes: VecDeque<(Nanos, Both<f64>)>,
}

impl Rail {
    pub fn new(supply: Supply, clocks: Range<usize>, lag: Nanos) -> Self {
        let shortfalls = Both::same(clocks.len()).map(|len| Tournament::new(len, IDLE));
        Self { supply, clocks, lag, shortfalls, target: None, changes: VecDeque::new() }
    }

    /// Takes a clock's levels, or `None` if it is idle. Returns when the rail will change for it.
    pub fn demand(&mut self, clock: usize, levels: Option<Both<f64>>, now: Nanos) -> Option<Nanos> {
        let shortfall = |level: f64| ((1.0 - level) * PARTS) as u32;
        let shortfalls = levels.map_or(Both::same(IDLE), |levels| levels.map(shortfall));
        self.shortfalls.actual.set(clock - self.clocks.start, shortfalls.actual);
        self.shortfalls.base.set(clock - self.clocks.start, shortfalls.base);
        let least =
            Both { actual: self.shortfalls.actual.least().0, base: self.shortfalls.base.least().0 };
        let target = least.map(|shortfall| 1.0 - f64::from(shortfall) / PARTS);
        // With every clock idle it stays where it is.
        if least.actual == IDLE || Some(target) == self.target {
            return None;
        }
        self.target = Some(target);
        self.changes.push_back((now + self.lag, target));
        Some(now + self.lag)
    }

    /// Its new levels, if they have changed by `now`.
    pub fn follow(&mut self, now: Nanos) -> Option<Both<f64>> {
        let due = self.changes.partition_point(|&(at, _)| at <= now);
        self.changes.drain(..due).next_back().map(|(_, levels)| levels)
    }
}
