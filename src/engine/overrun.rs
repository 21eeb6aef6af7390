//! Whether a task's estimated delay is past what the promise allows.

use std::time::Duration;

use seeker_core::{Hint, Reason, Seconds, Settlement, Slowdown, Task};

/// The promise's measuring error, as a share of base time.
const MEASURING_ERROR: f64 = 0.005;
/// Delay is settled some time after it arose, so this much running after a change of budget may
/// still pay for the old one.
const GRACE: Duration = Duration::from_secs(1);

/// The budget that binds seeker. A task that asks for a low speed has given up its own,
/// unless that is 0 %.
pub(crate) fn promised(task: &Task, budget: Option<Slowdown>) -> Option<Slowdown> {
    let waived = matches!(task.hint, Some(Hint::Low | Hint::Mid));
    budget.filter(|&budget| !waived || budget == Slowdown::NONE)
}

/// A task's delay against its budget, since that budget began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Overrun {
    promised: Option<Slowdown>,
    excess: Seconds,
    /// The delay beyond the budget that a power cap has caused, less the budget unspent since.
    capped: Seconds,
    grace: Duration,
}

impl Overrun {
    pub fn new(promised: Option<Slowdown>) -> Self {
        Self { promised, excess: Seconds::ZERO, capped: Seconds::ZERO, grace: Duration::ZERO }
    }

    pub fn promise(&mut self, promised: Option<Slowdown>) {
        if promised != self.promised {
            *self = Self { grace: GRACE, ..Self::new(promised) };
        }
    }

    /// Returns the delay that this running was allowed.
    pub fn settle(&mut self, settlement: &Settlement) -> Seconds {
        let delay = Seconds(settlement.delay_seconds);
        let base = Seconds::from(settlement.time) - delay;
        let binding = self.promised.filter(|_| self.grace.is_zero());
        self.grace = self.grace.saturating_sub(settlement.time);
        let Some(budget) = binding else { return delay };
        let excess = delay - base * (budget.fraction() + MEASURING_ERROR);
        if settlement.reason == Reason::Cap {
            self.capped = (self.capped + excess).max(Seconds::ZERO);
        } else {
            self.excess += excess;
            self.capped = (self.capped + excess.min(Seconds::ZERO)).max(Seconds::ZERO);
        }
        base * budget.fraction()
    }

    /// The part of a settlement's delay that a power cap added to the budget, if there is one.
    pub fn cap_delay(&self, settlement: &Settlement) -> f64 {
        let base = settlement.time.as_secs_f64() - settlement.delay_seconds;
        let allowed = base * self.promised.map_or(0.0, Slowdown::fraction);
        if settlement.reason == Reason::Cap { settlement.delay_seconds - allowed } else { 0.0 }
    }

    pub fn is_over_by_cap(&self, allowance: Seconds) -> bool {
        self.capped > allowance
    }

    pub fn is_over(&self, allowance: Seconds) -> bool {
        self.excess > allowance
    }
}

#[cfg(test)]
mod tests {
    use seeker_core::TaskId;

    use super::*;

    #[test]
    fn only_delay_under_the_present_budget_counts_against_it() {
        let run = |overrun: &mut Overrun, seconds: u64, delay_seconds| {
            let (task, time) = (TaskId(0), Duration::from_secs(seconds));
            let reason = Reason::Budget;
            overrun.settle(&Settlement {
                task,
                time,
                delay_seconds,
                lost: Default::default(),
                sensitivity: None,
                reason,
            });
            overrun.is_over(Seconds(0.05))
        };
        let mut overrun = Overrun::new("20".parse().ok());
        assert!(!run(&mut overrun, 12, 2.0));
        overrun.promise(Some(Slowdown::NONE));
        assert!(!run(&mut overrun, 1, 0.2), "the last of the old budget");
        assert!(!run(&mut overrun, 1, 0.0));
        assert!(run(&mut overrun, 1, 0.2));
        assert!(!run(&mut Overrun::new(None), 10, 5.0));
    }
}
