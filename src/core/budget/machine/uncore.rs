//! One package's uncore. No counter shows its speed, so it is taken to be at its ceiling.

use crate::budget::setting::LIFTED;
use crate::{Khz, Seconds, Uncore};

/// How long it is given to climb. Firmware takes about 10 ms, and long lifts find any that takes more.
pub const CLIMB: Seconds = Seconds(0.012);

#[derive(Clone, Copy, Debug)]
pub struct Package {
    pub top: Khz,
    pub ceiling: Khz,
    /// The ceiling that it is climbing from, and the time that this has yet to take.
    climb: Option<(Khz, Seconds)>,
    /// In the last reading: the most that it was stretched, and whether it began with a climb.
    pub stretch: f64,
    pub was_climbing: bool,
}

impl Package {
    pub fn new(uncore: &Uncore) -> Self {
        Self { top: uncore.top(), ceiling: LIFTED, climb: None, stretch: 0.0, was_climbing: false }
    }

    fn slowest(&self) -> Khz {
        self.climb.map_or(self.ceiling, |(from, _)| from)
    }

    /// A lower ceiling binds at once.
    pub fn set(&mut self, ceiling: Khz) {
        if ceiling != self.ceiling {
            self.climb = (self.slowest() < ceiling).then_some((self.slowest(), CLIMB));
            self.ceiling = ceiling;
        }
    }

    pub fn observe(&mut self, span: Seconds) {
        self.was_climbing = self.climb.is_some();
        self.stretch = (self.top.hz() / self.slowest().hz() - 1.0).max(0.0);
        self.climb =
            self.climb.and_then(|(from, left)| (left > span).then_some((from, left - span)));
    }
}
