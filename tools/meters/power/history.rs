//! The energy and power of one channel, as its rows show them.

use std::collections::VecDeque;
use std::time::Duration;

use seeker_core::{Joules, Watts};
use seeker_linux::meters::{Channel, Scope, SpanEnergy};

/// Counters move about once a millisecond, so power over less than this is noise.
const POWER_WINDOW: Duration = Duration::from_millis(10);

/// One channel's recent readings.
#[derive(Default)]
pub struct History {
    pub zero: Option<Joules>,
    recent: VecDeque<(Duration, Joules)>,
}

impl History {
    /// The energy since the first reading, and the power since the last one a window or more ago.
    fn add(&mut self, now: Duration, reading: Joules) -> (Joules, Option<Watts>) {
        let energy = reading - *self.zero.get_or_insert(reading);
        let old_enough = |&&(then, _): &&(Duration, Joules)| now - then >= POWER_WINDOW;
        while self.recent.get(1).filter(old_enough).is_some() {
            self.recent.pop_front();
        }
        let base = self.recent.front().filter(old_enough);
        let power = base.and_then(|&(then, before)| (energy - before).over(now - then));
        self.recent.push_back((now, energy));
        (energy, power)
    }

    /// A channel's energy and power at the end of a `span`.
    pub fn sample(
        &mut self,
        now: Duration,
        channel: &Channel,
        span: SpanEnergy,
    ) -> (Option<Joules>, Option<Watts>) {
        let is_first = self.zero.is_none();
        if span.joules().is_none() && channel.total() > Joules(0.0) {
            // No power may be reckoned across a span that is not known.
            self.recent.clear();
        }
        let (energy, power) = self.add(now, channel.total());
        let never_moved = span == SpanEnergy::Missing && channel.total() == Joules(0.0);
        let must_move = matches!(channel.scope, Scope::Package | Scope::Machine);
        let known = channel.is_readable()
            && span != SpanEnergy::Unknown
            && (is_first || !(never_moved && must_move));
        if span == SpanEnergy::Unknown || channel.stands_still() || !channel.is_readable() {
            self.recent.clear();
        }
        (known.then_some(energy), power.filter(|_| span.joules().is_some()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_is_steady_though_the_counter_moves_out_of_step_with_the_samples() {
        let mut history = History::default();
        for ms in 0..50u32 {
            // 20 W, seen as no step and a double step by turns.
            let reading = Joules(7.0 + f64::from(ms / 2) * 0.04);
            let (energy, power) = history.add(Duration::from_millis(ms.into()), reading);
            assert_eq!(energy, reading - Joules(7.0));
            assert_eq!(power.map(|power| power.0.round()), (ms >= 10).then_some(20.0), "{ms}");
        }
        assert!(history.recent.len() <= 11);
    }
}
