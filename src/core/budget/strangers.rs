//! The work on a domain that no plan foresaw: short-lived, untracked or rarely awake. It is seen
//! only after it has run, so it shares one account and counts as bound by the clock.

use std::time::Duration;

use super::account::{Account, Tick};
use super::calendar::CYCLE;
use super::clock::{Clock, LIFTED};
use super::market::Market;
use crate::{Khz, Moment};

/// Less running than this in a cycle, in seconds, is the hum of interrupts and kernel workers.
/// To keep that within a budget, no domain could ever slow.
pub const HUM: f64 = 0.004;
/// Visits further apart than this are not expected to recur.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Strangers {
    account: Account,
    /// In this cycle: their running, and the part of it and of its delay not yet booked.
    ran: f64,
    unbooked: (f64, f64),
    /// The least budget among them in this cycle.
    budget: f64,
    last_visit: Option<Moment>,
    expected_until: Moment,
}

impl Strangers {
    pub fn new(budget: f64) -> Self {
        Self {
            account: Account::new(budget),
            ran: 0.0,
            unbooked: (0.0, 0.0),
            budget: 1.0,
            last_visit: None,
            expected_until: Moment::default(),
        }
    }

    pub fn add(&mut self, time: f64, delay: f64, budget: f64) {
        self.ran += time;
        self.unbooked = (self.unbooked.0 + time, self.unbooked.1 + delay);
        self.budget = self.budget.min(budget);
    }

    /// Books what was added, once it is more than the `hum`. Returns whether `clock` may stay slow.
    pub fn tolerate(&mut self, hum: f64, clock: &Clock, tick: &Tick) -> bool {
        if self.ran < hum {
            return true;
        }
        let (time, delay) = std::mem::take(&mut self.unbooked);
        self.account.budget = self.budget;
        self.account.book(time, delay);
        self.account.forgive(2.0 * tick.quantum);
        self.account.share = self.account.share.max(self.ran / CYCLE.as_secs_f64());
        clock.is_lifted() || self.account.affords(clock.ceiling(), clock, tick)
    }

    pub fn end_cycle(&mut self, hum: f64, now: Moment) {
        if self.ran >= hum {
            self.account.share = self.ran / CYCLE.as_secs_f64();
            let gap = self.last_visit.replace(now).map(|last| now - last);
            let wait = gap.filter(|&gap| gap < PATIENCE).map_or(CYCLE / 2, |gap| gap * 4);
            self.expected_until = self.expected_until.max(now + wait.min(PATIENCE));
        }
        (self.ran, self.unbooked, self.budget) = (0.0, (0.0, 0.0), 1.0);
    }

    /// The step that they need in the coming cycle, if any are expected.
    pub fn choose(
        &mut self,
        market: &mut Market,
        clock: &Clock,
        draw: f64,
        tick: &Tick,
    ) -> Option<Khz> {
        (tick.now < self.expected_until).then(|| match self.account.budget {
            0.0 => LIFTED,
            _ => self.account.choose(market, None, clock, draw, tick).0,
        })
    }
}
