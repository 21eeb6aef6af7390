//! The promise: an account that earns a budget, pays for delay, and refuses what it cannot cover.
//!
//! Work at a speed f, on a clock whose full speed is F, needs at least f/F of the time at full
//! speed. So running for a time t over c cycles is a delay of at most t − c/F, its *worst case*.
//! Slowed time stays *open*, at that worst case, until a measurement settles it. More of it is
//! allowed only while the balance and a fixed allowance cover all that is open. Hence
//!
//! ```text
//! delay ≤ budget × base time + allowance + the error of the measurements
//! ```
//!
//! whatever steps are asked for. This module must not import a model of tasks or of power.

use super::tuning::TUNING;
use crate::Seconds;

/// Some running, and the part of it that was delay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Charge {
    pub time: Seconds,
    /// Below zero where noise, or a correction, gives some back.
    pub delay: Seconds,
}

impl std::ops::AddAssign for Charge {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.delay += other.delay;
    }
}

/// The share of the open time that was measured to be delay, and the standard error of that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measured {
    pub share: f64,
    pub error: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    budget: f64,
    balance: Seconds,
    base: Seconds,
    open: Seconds,
    open_cycles: f64,
    /// Of the sum of all measured charges, in seconds squared.
    variance: f64,
    /// What is held back in case those were too low.
    margin: Seconds,
}

impl Account {
    pub fn budget(&self) -> f64 {
        self.budget
    }

    /// Slack earned under another budget is void. A debt stands.
    pub fn set_budget(&mut self, budget: f64) {
        if budget != self.budget {
            self.budget = budget;
            self.balance = self.balance.min(Seconds::ZERO);
        }
    }

    /// What may be spent, before the open time is settled.
    pub fn slack(&self) -> Seconds {
        self.balance - self.margin
    }

    /// Adds some running at `hz` to the open time.
    pub fn run_slowed(&mut self, time: Seconds, hz: f64) {
        self.open += time;
        self.open_cycles += time.0 * hz;
    }

    /// The open time, with its worst case as the delay.
    pub fn open(&self, top_hz: f64) -> Charge {
        let delay = self.open - Seconds(self.open_cycles / top_hz);
        Charge { time: self.open, delay: delay.max(Seconds::ZERO) }
    }

    /// Closes the open time. What nothing measured is charged its worst case.
    pub fn settle(&mut self, measured: Option<Measured>, top_hz: f64) -> Charge {
        let mut charge = self.open(top_hz);
        self.open = Seconds::ZERO;
        self.open_cycles = 0.0;
        if let Some(Measured { share, error }) = measured {
            charge.delay = charge.time * share;
            self.variance += (charge.time.0 * error).powi(2);
        }
        let doubt = Seconds(self.variance.sqrt()) * TUNING.margin_errors;
        self.margin = (doubt - self.base * TUNING.measuring_error).max(Seconds::ZERO);
        self.book(charge)
    }

    /// Books running whose delay is known.
    pub fn book(&mut self, charge: Charge) -> Charge {
        let base = charge.time - charge.delay;
        self.base += base;
        self.balance += base * self.budget - charge.delay;
        charge
    }

    /// Keeps the slack within these limits.
    pub fn limit(&mut self, most_debt: Seconds, most_savings: Seconds) {
        self.balance = self.balance.clamp(-most_debt, self.margin + most_savings);
    }

    /// Whether the promise still holds after `next`, if that and all that is open cost their worst.
    pub fn covers(&self, next: Charge, allowance: Seconds, top_hz: f64) -> bool {
        let mut worst = self.open(top_hz);
        worst += next;
        self.budget > 0.0
            && self.slack() + (worst.time - worst.delay) * self.budget + allowance >= worst.delay
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOP: f64 = 3e9;

    proptest! {
        #![proptest_config(seeker_testkit::seeded(500))]
        #[test]
        fn no_sequence_of_wishes_passes_the_bound(
            budget in 0.0..0.3,
            wishes in prop::collection::vec((0.2..1.0, 0.0..1.0, 0..6), 1..400),
        ) {
            let (time, allowance) = (Seconds(0.025), Seconds(0.025));
            let mut account = Account::default();
            account.set_budget(budget);
            let (mut truth, mut unsettled) = (Charge::default(), Seconds::ZERO);
            for (speed, sensitivity, ending) in wishes {
                let worst = Charge { time, delay: time * (1.0 - speed) };
                let mut ran = Charge { time, delay: worst.delay * sensitivity };
                if account.covers(worst, allowance, TOP) {
                    account.run_slowed(time, TOP * speed);
                    unsettled += ran.delay;
                } else {
                    ran = account.book(Charge { time, delay: Seconds::ZERO });
                }
                truth += ran;
                let bound = (truth.time - truth.delay) * budget + allowance;
                prop_assert!(truth.delay <= bound + Seconds(1e-9));
                let open = account.open(TOP).time;
                if ending < 2 && open > Seconds::ZERO {
                    let share = std::mem::take(&mut unsettled) / open;
                    account.settle((ending == 0).then_some(Measured { share, error: 0.0 }), TOP);
                }
            }
        }
    }

    #[test]
    fn unmeasured_time_costs_its_worst_and_noisy_time_is_held_back() {
        let mut account = Account::default();
        account.run_slowed(Seconds(1.0), TOP / 2.0);
        assert_eq!(account.settle(None, TOP).delay, Seconds(0.5));
        account.run_slowed(Seconds(1.0), TOP / 2.0);
        account.settle(Some(Measured { share: 0.0, error: 0.1 }), TOP);
        assert!(account.slack() < Seconds(-0.8));
    }

    #[test]
    fn this_module_imports_no_model() {
        let imports = include_str!("promise.rs").lines().filter(|line| line.starts_with("use "));
        assert!(imports.eq(["use super::tuning::TUNING;", "use crate::Seconds;"]));
    }
}
