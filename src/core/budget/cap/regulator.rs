//! Says how much may be drawn, so that no second's mean power passes the cap.
//!
//! A steady load is held at a target just under the cap, by the *credit* of energy that it has left
//! unused. A burst may spend much credit at once, as far as the *guard* allows: every second that has
//! begun must still fit, if the clocks are at their slowest for the rest of it.

use std::collections::VecDeque;

use crate::budget::model::Counter;
use crate::statistics::RunningMean;
use crate::{Reading, Seconds, Watts};

/// The time over which the mean power is kept under the cap.
pub const CAP_WINDOW: Seconds = Seconds(1.0);
/// The share of the cap that is aimed at, with a quick counter and with a slow one.
const TARGETS: [f64; 2] = [0.985, 0.97];
/// In seconds at the cap: the credit that a steady load may have, and the most debt.
const STEADY_CREDIT: f64 = 0.03;
const MOST_DEBT: f64 = 0.1;
/// A counter that pauses for longer than this is too slow to regulate by from tick to tick.
const SLOW_COUNTER: Seconds = Seconds(0.05);

#[derive(Debug, Default)]
pub struct Regulator {
    pub cap: Watts,
    /// The part of the cap that the counter does not see.
    pub rest: f64,
    /// The power of the last reading.
    pub watts: f64,
    /// In joules.
    credit: f64,
    /// The length and the energy of each reading in the last second, latest first.
    history: VecDeque<(Seconds, f64)>,
    /// The counter's watts for each unit of the model's draw, and that draw since the counter moved.
    unit: RunningMean,
    unmetered: RunningMean,
    /// The same at the slowest speeds, where the model may be well out.
    floor_unit: RunningMean,
    pub is_slow: bool,
    pub is_blind: bool,
    pub drawn: RunningMean,
}

impl Regulator {
    /// What was drawn under another cap is not owed under this one.
    pub fn set(&mut self, cap: Watts) {
        if std::mem::replace(&mut self.cap, cap) != cap {
            self.credit = 0.0;
            self.history.clear();
        }
    }

    pub fn target(&self) -> f64 {
        self.cap.0 * TARGETS[usize::from(self.is_slow)]
    }

    /// Takes in a reading, in which the model of the clocks drew `modelled`.
    pub fn observe(
        &mut self,
        reading: &Reading,
        counter: &Counter,
        modelled: f64,
        memory: Seconds,
    ) {
        let span = Seconds::from(reading.span);
        (self.rest, self.is_slow) = (reading.rest.capped.0, counter.step > SLOW_COUNTER);
        self.is_blind = counter.still > CAP_WINDOW.max(counter.step * 3.0);
        self.unmetered.add(modelled, span.0, f64::MAX);
        let measured =
            counter.watts.zip(counter.moved_after).map(|(it, time)| (it.0 + self.rest, time));
        if let Some((watts, time)) = measured {
            let unit = (watts - self.rest) / std::mem::take(&mut self.unmetered).value;
            self.unit.add(unit, time.0, memory.0);
            self.drawn.add(watts, time.0, CAP_WINDOW.0 / 2.0);
            let credit = self.credit + (self.target() - watts) * time.0;
            self.credit = credit.clamp(-MOST_DEBT.max(time.0) * self.cap.0, self.cap.0);
        }
        let known = if self.is_slow { Some((self.predict(modelled), span)) } else { measured };
        if let Some((watts, time)) = known {
            self.watts = watts;
            self.history.push_front((time, watts * time.0));
        }
        let mut age = Seconds::ZERO;
        self.history.retain(|&(time, _)| {
            age += time;
            age - time < CAP_WINDOW
        });
    }

    pub fn is_metered(&self) -> bool {
        self.unit.weight > 0.0
    }

    /// Only the change from the present is taken from the model, so its errors leave no offset.
    pub fn predict(&self, modelled: f64) -> f64 {
        self.unit.value * modelled + self.rest
    }

    /// Takes in a `span` of the last reading, in which the clocks were near their slowest.
    pub fn see_floor(&mut self, modelled: f64, span: Seconds) {
        self.floor_unit.add((self.watts - self.rest) / modelled, span.0, CAP_WINDOW.0 / 4.0);
    }

    /// The power that any load can be brought down to, if that is `modelled`.
    pub fn floor(&self, modelled: f64) -> f64 {
        let (guess, target) = (self.predict(modelled), self.target());
        let seen =
            (self.floor_unit.weight > 0.0).then_some(self.floor_unit.value * modelled + self.rest);
        seen.unwrap_or(guess.midpoint(target)).min(target)
    }

    /// Whether a burst may go unslowed, as far as the credit goes.
    pub fn has_credit_for_a_burst(&self) -> bool {
        self.credit > 2.0 * STEADY_CREDIT * self.cap.0 && !self.is_slow
    }

    pub fn end_burst(&mut self) {
        self.credit = self.credit.min(STEADY_CREDIT * self.cap.0);
    }

    /// The power that spends the credit, or pays the debt, in this time.
    pub fn steady(&self, time: Seconds) -> f64 {
        self.target() + self.credit.min(STEADY_CREDIT * self.cap.0) / time.0
    }

    /// The most that may be drawn for `time`, if the power can then be brought down to `floor`.
    pub fn guard(&self, time: Seconds, floor: f64) -> f64 {
        let (mut age, mut joules, mut least) = (Seconds::ZERO, 0.0, f64::MAX);
        for &(span, used) in [(Seconds::ZERO, 0.0)].iter().chain(&self.history) {
            // The second that ends with that time holds only a part of the oldest reading.
            let part = span.min(CAP_WINDOW - time - age).max(Seconds::ZERO);
            (age, joules) = (
                age + part,
                joules + if part > Seconds::ZERO { used * (part / span) } else { 0.0 },
            );
            let room = self.cap.0 * CAP_WINDOW.0 - joules - floor * (CAP_WINDOW - age).0;
            least = least.min(room);
        }
        floor + least / time.min(CAP_WINDOW).0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeker_testkit::seeded(200))]
        #[test]
        fn whatever_is_drawn_within_the_guard_no_second_passes_the_cap(
            floor in 20.0..95.0, wishes in prop::collection::vec(0.0..400.0_f64, 200),
        ) {
            let mut regulator = Regulator { cap: Watts(100.0), ..Regulator::default() };
            let span = Seconds(0.025);
            let reading = Reading { span: span.into(), ..Reading::default() };
            let drawn: Vec<_> = wishes.iter().map(|wish| {
                let watts = wish.min(regulator.guard(span, floor));
                assert!(watts >= wish.min(floor) - 1e-6);
                let counter = Counter { watts: Some(Watts(watts)), moved_after: Some(span), ..Counter::default() };
                regulator.observe(&reading, &counter, 1.0, span);
                watts
            }).collect();
            for second in drawn.windows(40) {
                prop_assert!(second.iter().sum::<f64>() / 40.0 < 100.0 + 1e-6);
            }
        }
    }
}
