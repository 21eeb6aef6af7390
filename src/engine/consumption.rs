//! The time, energy and delay of some work.

use std::ops::AddAssign;
use std::time::Duration;

use seeker_core::{Joules, Pairs, Slowdown, Waited};
use seeker_status::slowdown_of;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Consumption {
    pub run_time: Duration,
    pub energy: Option<Joules>,
    /// The part of that which is not for idling.
    pub active: Joules,
    pub waited: Waited,
    /// The running time whose delay has been estimated.
    pub settled: Duration,
    pub delay_seconds: f64,
    /// The part of that which the power cap added to the budgets.
    pub cap_delay_seconds: f64,
    /// The cgroup's budget at the latest of this running.
    pub budget: Option<Slowdown>,
    /// Its part of the audit, with no count of pairs.
    pub audited: Pairs,
}

impl Consumption {
    pub fn slowdown(&self) -> Option<f64> {
        slowdown_of(self.delay_seconds, self.settled.as_secs_f64() - self.delay_seconds)
    }

    pub fn is_empty(&self) -> bool {
        self.run_time.is_zero() && self.settled.is_zero() && self.delay_seconds == 0.0
    }
}

/// Adds to a total that stays unknown until its first known part.
pub(crate) fn accumulate(total: &mut Option<Joules>, part: Option<Joules>) {
    if let Some(part) = part {
        *total.get_or_insert_default() += part;
    }
}

impl AddAssign for Consumption {
    fn add_assign(&mut self, other: Self) {
        self.run_time += other.run_time;
        accumulate(&mut self.energy, other.energy);
        self.active += other.active;
        self.waited += other.waited;
        self.settled += other.settled;
        self.delay_seconds += other.delay_seconds;
        self.cap_delay_seconds += other.cap_delay_seconds;
        self.budget = other.budget.or(self.budget);
        self.audited += other.audited;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowdown_is_unknown_while_only_interruptions_have_been_settled() {
        let after = |settled_ns| {
            let settled = Duration::from_nanos(settled_ns);
            Consumption { settled, delay_seconds: 100e-6, ..Consumption::default() }.slowdown()
        };
        assert_eq!(after(100_001), None);
        assert!(after(10_100_000).is_some_and(|slowdown| (slowdown - 0.01).abs() < 1e-9));
    }
}
