//! The work on a domain that no plan foresaw: short-lived, untracked or rarely awake. It is seen
//! only after it has run, so it shares one account, and is always charged its worst case.

use super::calendar::BEAT;
use super::clock::{Clock, LIFTED};
use super::curve::Curve;
use super::domain::Tick;
use super::planner::{Means, Planner, Prices};
use super::promise::{Account, Charge};
use super::tuning::TUNING;
use crate::{Khz, Moment, Seconds};

#[derive(Clone, Debug, Default)]
pub struct Unplanned {
    /// Whether this is work whose own budget is stricter than the default. However brief or rare
    /// that is, someone asked for it to be looked after.
    strict: bool,
    account: Account,
    planner: Planner,
    /// Its running in this cycle, and the part of that which is not yet booked.
    ran: Seconds,
    unbooked: Charge,
    /// The time that seeker took from that part.
    displaced: Seconds,
    /// The least budget among that work.
    budget: Option<f64>,
    share: f64,
    last_visit: Option<Moment>,
    expected_until: Moment,
}

impl Unplanned {
    pub fn strict() -> Self {
        Self { strict: true, ..Self::default() }
    }

    pub fn add(&mut self, charge: Charge, displaced: Seconds, budget: f64) {
        self.ran += charge.time;
        self.unbooked += charge;
        self.displaced += displaced;
        self.budget = Some(self.budget.map_or(budget, |least| least.min(budget)));
    }

    /// Whether more has run in this cycle than the `background` of interrupts and kernel workers.
    fn is_present(&self, background: Seconds) -> bool {
        self.ran > if self.strict { Seconds::ZERO } else { background }
    }

    /// Books what was added, and tells `displace` what seeker took from work that keeps coming,
    /// and under which budget. Returns whether `clock` may keep its ceiling.
    pub fn book(
        &mut self,
        background: Seconds,
        clock: &Clock,
        tick: &Tick,
        displace: impl FnOnce(Seconds, f64),
    ) -> bool {
        let Some(budget) = self.budget.filter(|_| self.is_present(background)) else { return true };
        let expected = self.is_expected(tick.now) && self.strict;
        self.account.set_budget(if expected { budget.min(self.account.budget()) } else { budget });
        self.account.book(std::mem::take(&mut self.unbooked));
        let displaced = std::mem::take(&mut self.displaced);
        self.account.book(Charge { time: displaced, delay: displaced });
        // Every task begins here, and one that came once says nothing of what later cycles cost.
        if self.is_expected(tick.now) {
            displace(displaced, budget);
        }
        // Later processes should not pay for long for earlier ones.
        self.account.limit(tick.quantum * 2.0, tick.savings());
        self.share = self.share.max(self.ran / tick.phase);
        self.affords(clock.ceiling(), clock, tick)
    }

    /// It has no allowance, since each process would have its own.
    fn affords(&self, step: Khz, clock: &Clock, tick: &Tick) -> bool {
        let stretch = clock.worst_stretch(step, clock.uncore);
        let next = tick.worst(stretch, tick.quantum * self.share.min(1.0));
        (step, clock.uncore.khz) == (LIFTED, LIFTED)
            || self.account.covers(next, Seconds::ZERO, clock.top_hz)
    }

    pub fn is_expected(&self, now: Moment) -> bool {
        now < self.expected_until
    }

    pub fn end_cycle(&mut self, background: Seconds, length: Seconds, now: Moment) {
        if self.is_present(background) {
            self.share = self.ran / length.max(BEAT);
            let gap = self.last_visit.replace(now).map(|last| Seconds::from(now - last));
            let wait = match gap {
                _ if self.strict => (gap.unwrap_or_default() * TUNING.visit_gaps)
                    .clamp(TUNING.strict_wait, TUNING.longest_strict_wait),
                Some(gap) if gap - length < TUNING.visit_wait => {
                    (gap * TUNING.visit_gaps).min(TUNING.visit_wait)
                }
                _ => BEAT / 2.0,
            };
            self.expected_until = self.expected_until.max(now + wait.into());
        }
        self.ran = Seconds::ZERO;
        self.unbooked = Charge::default();
        self.displaced = Seconds::ZERO;
        self.budget = None;
    }

    /// The step that it needs in the coming cycle, if any is expected.
    pub fn choose(&mut self, prices: &mut Prices, clock: &Clock, tick: &Tick) -> Option<Khz> {
        self.is_expected(tick.now).then(|| {
            let means = Means {
                account: &self.account,
                share: self.share,
                overhead: 0.0,
                team: None,
                is_rank: false,
            };
            self.planner.plan(means, &Curve::default(), false, prices, clock, tick);
            let step = self.planner.step(tick.draw).0;
            if self.affords(step, clock, tick) { step } else { LIFTED }
        })
    }
}
