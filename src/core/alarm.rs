//! A watch on the power between two ticks, which costs no reading of the counters.

use std::time::Duration;

use crate::{Joules, Watts};

/// It rings once the energy beyond its watts is that of this long at them. RAPL moves each millisecond.
const PATIENCE: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerAlarm {
    watts: Watts,
    /// How often a machine should look.
    pub period: Duration,
    excess: Joules,
}

impl PowerAlarm {
    pub fn new(watts: Watts, period: Duration) -> Self {
        Self { watts, period, excess: Joules(0.0) }
    }

    /// Takes in what the energy counter gained in `span`. Returns whether the loop should wake.
    pub fn rings(&mut self, used: Joules, span: Duration) -> bool {
        self.excess = Joules((self.excess + used - self.watts * span).0.max(0.0));
        self.excess > self.watts * PATIENCE
    }
}
