//! The promise: an account that earns a budget, pays for delay, and refuses what it cannot cover.
//!
//! Work at a speed f, on a clock whose full speed is F, needs at least f/F of the time at full speed.
//! The rest is its *worst case*. Slowed time stays *open*, at that worst case, until a measurement
//! settles it, and [`permits`] allows more only while the accounts cover all that is open. Hence
//!
//! ```text
//! delay ≤ budget × base time + allowance + the error of the measurements
//! ```
//!
//! whatever is asked for. This module must import no model of tasks or of power.

use derive_more::{AddAssign, Mul};

use crate::Seconds;

/// The standard errors of the measurements that are held back.
const MARGIN_ERRORS: f64 = 3.0;
/// The share of base time that is left to their noise, of the half point that the promise allows.
const MEASURING_ERROR: f64 = 0.001;
/// A revision of past charges is spread over this much running, or over a quarter of all so far.
/// One long lift stands for minutes, and its noise would otherwise stop all saving for a while.
const REPAYMENT: Seconds = Seconds(60.0);

/// Some running, and the part of it that was delay.
#[derive(Clone, Copy, Debug, Default, PartialEq, AddAssign, Mul)]
pub struct Charge {
    pub time: Seconds,
    /// Below zero where noise gives some back.
    pub delay: Seconds,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    budget: f64,
    base: Seconds,
    /// What it has earned, less the delay that is known for certain.
    balance: Seconds,
    /// Of all the time that measurements have settled: their sum, its variance and its worst case.
    measured: Seconds,
    variance: f64,
    worst: Seconds,
    /// The part of `measured` that was only added for the doubt of late delay.
    pub caution: Seconds,
    /// The revisions that are not yet in `measured`.
    arrears: Seconds,
    open: Charge,
}

impl Account {
    pub fn budget(&self) -> f64 {
        self.budget
    }

    /// The open time, with its worst case as the delay.
    pub fn open(&self) -> Charge {
        self.open
    }

    /// What was saved under a larger budget shrinks with it. A debt stands.
    pub fn set_budget(&mut self, budget: f64) {
        if budget < self.budget {
            self.limit(None, self.slack() * (budget / self.budget));
        }
        self.budget = budget;
    }

    /// What may be spent, before the open time is settled.
    pub fn slack(&self) -> Seconds {
        let doubt = Seconds(self.variance.sqrt()) * MARGIN_ERRORS;
        let caution = self.caution.max(Seconds::ZERO);
        let margin = Seconds(doubt.0.hypot(caution.0)) - self.base * MEASURING_ERROR;
        let margin = margin.max(Seconds::ZERO) - caution;
        // Noise is no reason to charge over the worst case, but a sibling thread can add to that.
        self.balance - self.worst.max(self.measured - doubt).min(self.measured + margin)
    }

    /// Books running whose delay is known.
    pub fn book(&mut self, charge: Charge) {
        self.earn(charge);
        self.balance = self.balance - charge.delay;
    }

    /// Books slowed running, at its worst case until it is settled.
    pub fn run_slowed(&mut self, worst: Charge) {
        self.open += worst;
    }

    /// Settles the open time by a measurement.
    pub fn settle(&mut self, delay: Seconds, variance: f64) {
        let open = std::mem::take(&mut self.open);
        self.earn(Charge { delay, ..open });
        self.measured += delay;
        self.variance += variance;
        self.worst += open.delay;
    }

    /// Takes the open time away, to be booked at its worst, or because it has proved to delay nobody.
    pub fn release(&mut self) -> Charge {
        std::mem::take(&mut self.open)
    }

    /// Adds to what measurements have settled, now that longer lifts have shown more.
    pub fn revise(&mut self, delay: Seconds) {
        self.arrears += delay;
    }

    /// Adds to the delay of time that is open.
    pub fn surcharge(&mut self, delay: Seconds) {
        self.measured += delay;
    }

    /// Keeps the slack within these limits.
    pub fn limit(&mut self, most_debt: Option<Seconds>, most_savings: Seconds) {
        let slack = self.slack();
        let least = most_debt.map_or(slack, |debt| slack.max(-debt));
        self.balance += least.min(most_savings.max(Seconds::ZERO)) - slack;
    }

    fn earn(&mut self, charge: Charge) {
        let base = charge.time - charge.delay;
        self.base += base;
        self.balance += base * self.budget;
        let term = (self.base / 4.0).min(REPAYMENT);
        let due =
            if charge.time < term { self.arrears * (charge.time / term) } else { self.arrears };
        self.arrears = self.arrears - due;
        self.measured += due;
    }
}

/// Who answers for some slowed work.
#[derive(Clone, Copy)]
pub enum Payers<'a> {
    Alone(&'a Account),
    /// Its job's account must cover it too.
    InJob {
        own: &'a Account,
        job: &'a Account,
    },
    /// Only its job's must, since it would have been waiting.
    InSlack {
        own: &'a Account,
        job: &'a Account,
    },
}

impl Payers<'_> {
    pub fn slack(self) -> Seconds {
        match self {
            Self::Alone(own) => own.slack(),
            Self::InJob { own, job } => own.slack().min(job.slack()),
            Self::InSlack { job, .. } => job.slack(),
        }
    }
}

/// The one gate: whether the promise still holds after `next`, if that and all that is open cost
/// their worst. Up to `at_risk` of the promise's allowance may be used.
pub fn permits(payers: Payers, next: Charge, at_risk: Seconds) -> bool {
    let (Payers::Alone(own) | Payers::InJob { own, .. } | Payers::InSlack { own, .. }) = payers;
    let mut worst = own.open;
    worst += next;
    let cover = payers.slack() + (worst.time - worst.delay) * own.budget + at_risk;
    next.delay == Seconds::ZERO || (own.budget > 0.0 && cover >= worst.delay)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
                if permits(Payers::Alone(&account), worst, allowance) {
                    account.run_slowed(worst);
                    unsettled += ran.delay;
                } else {
                    ran.delay = Seconds::ZERO;
                    account.book(ran);
                }
                truth += ran;
                let bound = (truth.time - truth.delay) * budget + allowance;
                prop_assert!(truth.delay <= bound + Seconds(1e-9));
                match ending {
                    0 => account.settle(std::mem::take(&mut unsettled), 0.0),
                    1 => { let open = account.release(); account.book(open); unsettled = Seconds::ZERO; }
                    _ => {}
                }
            }
        }
    }

    #[test]
    fn noise_is_held_back_up_to_the_worst_case_and_arrears_are_paid_in_full() {
        let halved = Charge { time: Seconds(1.0), delay: Seconds(0.5) };
        let slack = |variance, arrears| {
            let mut account = Account::default();
            account.run_slowed(halved);
            account.settle(Seconds::ZERO, variance);
            account.revise(Seconds(arrears));
            account.book(Charge { time: Seconds(1.0), delay: Seconds::ZERO });
            account.slack().0
        };
        assert!((slack(0.01, 0.0) + 0.3).abs() < 0.01);
        assert_eq!((slack(1.0, 0.0), slack(0.0, 0.2)), (-0.5, -0.2));
    }

    #[test]
    fn this_module_imports_no_model() {
        let imports = include_str!("ledger.rs").lines().filter(|line| {
            line.starts_with("use crate") || line.starts_with("use super::") && !line.contains('*')
        });
        assert!(imports.eq(["use crate::Seconds;"]));
    }
}
