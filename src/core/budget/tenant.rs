//! One task as the policy knows it: its terms, its account and what it now needs.

use super::account::{Account, Tick};
use super::clock::{Clock, LIFTED};
use super::market::Market;
use super::strangers::HUM;
use super::team::TeamId;
use crate::{CpuId, DomainId, Hint, Khz, Reason, Slowdown, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terms {
    Budget,
    Protected,
    Hinted(Hint),
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Tenant {
    pub team: TeamId,
    /// Where it last ran.
    pub seat: Option<(CpuId, DomainId)>,
    /// Its running in this cycle, in seconds.
    pub ran: f64,
    /// The slowest step it takes in this cycle; `None` for a stranger, which no plan foresaw.
    pub need: Option<Khz>,
    pub reason: Reason,
    pub terms: Terms,
    /// Whether it is in the governor's list of tasks that ran lately.
    pub listed: bool,
    pub account: Account,
}

impl Tenant {
    /// Its first part, which is all that most samples touch.
    pub const BUSY_BYTES: usize = std::mem::offset_of!(Self, account) + Account::BUSY_BYTES;

    pub fn new(budget: Slowdown) -> Self {
        Self {
            terms: Terms::Budget,
            team: TeamId::default(),
            seat: None,
            ran: 0.0,
            listed: false,
            need: None,
            reason: Reason::Unmeasured,
            account: Account::new(budget.fraction()),
        }
    }

    pub fn describe(&mut self, task: &Task, default: Slowdown) {
        let budget = task.budget.unwrap_or(default);
        let terms = match task.hint {
            _ if budget == Slowdown::NONE => Terms::Protected,
            Some(hint) => Terms::Hinted(hint),
            None => Terms::Budget,
        };
        if terms != self.terms || budget.fraction() != self.account.budget {
            self.need = self.need.map(|_| LIFTED);
        }
        (self.terms, self.team) = (terms, TeamId::of(task));
        self.account.set_budget(budget.fraction());
    }

    /// The step that its terms fix, whatever its account holds.
    pub fn fixed_need(&self, clock: &Clock) -> Option<(Khz, Reason)> {
        match self.terms {
            Terms::Budget | Terms::Hinted(Hint::Ignore) => None,
            Terms::Protected => Some((LIFTED, Reason::Protected)),
            Terms::Hinted(Hint::High) => Some((LIFTED, Reason::Hinted)),
            Terms::Hinted(Hint::Mid) => Some((clock.steps[clock.steps.len() / 2], Reason::Hinted)),
            Terms::Hinted(Hint::Low) => Some((clock.steps[0], Reason::Hinted)),
        }
    }

    /// Ends a cycle of `length` seconds. Returns whether it ran enough to be planned for.
    pub fn end_cycle(&mut self, length: f64) -> bool {
        let ran = std::mem::take(&mut self.ran);
        self.account.share = ran / length;
        self.listed = ran >= HUM;
        self.need = self.listed.then_some(LIFTED);
        self.listed
    }

    pub fn choose(&mut self, market: &mut Market, clock: &Clock, draw: f64, tick: &Tick) -> Khz {
        let fixed = self.fixed_need(clock);
        let (need, reason) = fixed.unwrap_or_else(|| {
            self.account.choose(market, market.teams.get(self.team), clock, draw, tick)
        });
        (self.need, self.reason) = (Some(need), reason);
        need
    }

    /// Why it has its frequency, on a domain whose neediest task asked for `granted`.
    pub fn reason(&self, granted: Khz) -> Reason {
        match (self.terms, self.need) {
            (Terms::Protected, _) => Reason::Protected,
            (_, Some(need)) if need < granted => Reason::Neighbour,
            (Terms::Hinted(_), _) => Reason::Hinted,
            _ if self.reason == Reason::Energy => Reason::Energy,
            _ if self.account.sensitivity().is_none() => Reason::Unmeasured,
            _ => self.reason,
        }
    }
}
