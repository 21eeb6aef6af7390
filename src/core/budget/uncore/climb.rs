//! How long an uncore takes to climb after a lift. No counter shows that, but its driver does.

use crate::budget::tuning::TUNING;
use crate::{Khz, Seconds};

#[derive(Clone, Copy, Debug)]
pub struct Climb {
    /// The speed that the firmware chooses with the ceiling lifted, where the driver says.
    full: Option<Khz>,
    /// How long it has been lifted, and whether it has yet to reach that speed.
    age: Seconds,
    is_behind: bool,
    /// Whether its last ceiling held it back, so that this lift shows how long a climb takes.
    is_telling: bool,
    pub lag: Seconds,
}

impl Default for Climb {
    fn default() -> Self {
        let (age, lag) = (TUNING.control, TUNING.uncore_settling);
        Self { full: None, age, is_behind: false, is_telling: false, lag }
    }
}

impl Climb {
    /// Takes in a reading of `span` under a `ceiling`, at whose end the uncore ran at `speed`.
    /// Returns whether it was climbing when the reading began.
    pub fn see(&mut self, span: Seconds, ceiling: Option<Khz>, speed: Option<Khz>) -> bool {
        let is_short = |khz: Khz, full: Khz| khz.hz() < full.hz() * (1.0 - TUNING.telling_stretch);
        if let Some(ceiling) = ceiling {
            self.is_telling = self.full.is_some_and(|full| is_short(ceiling, full));
            (self.age, self.is_behind) = (Seconds::ZERO, self.is_telling);
            return false;
        }
        let (was_behind, is_first_look) = (self.is_behind, self.age == Seconds::ZERO);
        self.age += span;
        if self.age >= TUNING.control {
            // It has gone as far as it will.
            (self.full, self.is_behind) = (speed, false);
        } else if was_behind {
            self.is_behind =
                speed.zip(self.full).is_some_and(|(speed, full)| is_short(speed, full));
            if self.is_behind {
                self.lag = self.lag.max(self.age).min(TUNING.longest_probe);
            } else if is_first_look && speed.is_some() {
                self.lag = (self.lag * TUNING.climb_memory).max(TUNING.shortest_window * 2.0);
            }
        }
        was_behind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reading_counts_until_the_uncore_is_back_and_the_lag_follows_that() {
        for takes_ms in [2.0, 10.0, 30.0] {
            let (mut climb, [slow, full]) = (Climb::default(), [1000, 2400].map(Khz));
            climb.see(Seconds(0.1), None, Some(full));
            for _ in 0..100 {
                climb.see(Seconds(0.1), Some(slow), Some(slow));
                let (mut age, mut span) = (0.0, climb.lag.0 + 0.0025);
                let speed = |age| Some(if age * 1e3 < takes_ms { slow } else { full });
                while climb.see(Seconds(span), None, speed(age + span)) {
                    (age, span) = (age + span, 0.005);
                }
                assert!(age * 1e3 >= takes_ms);
            }
            assert!((climb.lag.0 * 1e3 - takes_ms).abs() < 5.0, "{climb:?}");
        }
    }
}
