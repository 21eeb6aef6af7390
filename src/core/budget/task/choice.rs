//! The steps that a task takes in a cycle: those that it would like, as far as its account allows.

use super::{TaskState, Terms};
use crate::budget::calendar::BEAT;
use crate::budget::clock::{Clock, LIFTED};
use crate::budget::domain::Tick;
use crate::budget::mix::Setting;
use crate::budget::planner::{Means, Prices, gentlest_test};
use crate::budget::promise::Account;
use crate::budget::team::Team;
use crate::budget::tuning::TUNING;
use crate::budget::uncore::{Steps, UncoreStep};
use crate::{Hint, Khz, Reason, Seconds};

impl TaskState {
    /// Whether it can take `time` more at `steps`: at worst, by the promise, and as expected,
    /// without a debt.
    pub fn affords(&self, steps: Steps, time: Seconds, clock: &Clock, tick: &Tick) -> bool {
        let stretch = clock.worst_stretch(steps.core, steps.uncore);
        if steps == Steps::LIFTED {
            return true;
        } else if let Some(follower) = self.follower() {
            return follower.covers(tick.worst(stretch, tick.quantum).delay);
        }
        let next = tick.worst(stretch, time * self.share.min(1.0));
        let spare = (self.account.open(clock.top_hz).delay + next.delay) * (1.0 - self.expected);
        self.account.covers(next, spare.min(tick.spare), clock.top_hz)
    }

    /// The extra time that `steps` are expected to take.
    pub(super) fn extra_at(&self, steps: Steps, clock: &Clock) -> f64 {
        match self.preference.as_ref().filter(|_| steps.uncore != UncoreStep::LIFTED) {
            Some(preference) => preference.surface.at(steps, clock).value,
            None => self.curve.at(steps.core, clock.stretch(steps.core)).value,
        }
    }

    /// Notes the share of their worst case that `steps` are expected to cost.
    fn expect(&mut self, steps: Steps, clock: &Clock) {
        let (extra, stretch) =
            (self.extra_at(steps, clock), clock.worst_stretch(steps.core, steps.uncore));
        if stretch > 0.0 {
            // A delay is extra ÷ (1 + extra) of the time, and its worst case likewise.
            self.expected = (extra * (1.0 + stretch) / (stretch * (1.0 + extra))).min(1.0);
        }
    }

    /// The slowest step from `wanted` up that it can afford for the whole cycle, or failing that
    /// the gentlest for a part of it.
    fn affordable(&mut self, wanted: Khz, clock: &Clock, tick: &Tick) -> Khz {
        let with_uncore = |core| Steps { core, uncore: clock.uncore };
        self.expect(with_uncore(wanted), clock);
        if clock.stretch(wanted) == 0.0 {
            return LIFTED;
        }
        let affords = |step, time| self.affords(with_uncore(step), time, clock, tick);
        if !tick.has_long_cycles() {
            // Little rides on so short a cycle, and a step in between may be a poor one.
            return if affords(wanted, tick.quantum) { wanted } else { LIFTED };
        }
        let mut steps = clock.slower_steps().iter().copied().filter(|&step| step >= wanted);
        let gentlest = steps.clone().next_back().filter(|&step| affords(step, tick.quantum));
        steps.find(|&step| affords(step, tick.left)).or(gentlest).unwrap_or(LIFTED)
    }

    fn means<'a>(&self, account: &'a Account, team: Team) -> Means<'a> {
        let is_rank = self.rank.as_ref().is_some_and(|rank| rank.has_waited());
        // A rank, or a task of a Slurm step, may have fellows on other nodes.
        let team = (team.members > 1 || is_rank || self.job.is_step).then_some(team);
        Means { account, share: self.share, overhead: self.overhead, team, is_rank }
    }

    /// The slowest of the uncore's `steps` that it takes in this cycle, unless it does not mind.
    pub fn choose_uncore(
        &mut self,
        team: Team,
        steps: &[UncoreStep],
        prices: &mut Prices,
        clock: &Clock,
        tick: &Tick,
    ) -> Option<UncoreStep> {
        match self.terms {
            Terms::Budget => {}
            Terms::Hinted(Hint::Low | Hint::Mid | Hint::Ignore) => return None,
            _ => return Some(UncoreStep::LIFTED),
        }
        self.notice_other_work();
        let means = self.means(&self.account, team);
        let wanted =
            self.preference.get_or_insert_default().plan(means, steps, prices, clock, tick);
        self.expect(wanted, clock);
        let affords = |&uncore: &UncoreStep| {
            uncore >= wanted.uncore
                && self.affords(Steps { core: LIFTED, uncore }, tick.left, clock, tick)
        };
        let step = steps.iter().copied().find(affords).unwrap_or_default();
        self.preference.get_or_insert_default().held_to = (step != wanted.uncore).then_some(step);
        Some(step)
    }

    /// The core's step for this cycle, under the uncore's.
    pub fn choose(&mut self, team: Team, prices: &mut Prices, clock: &Clock, tick: &Tick) -> Khz {
        let need = self.fixed_need(clock).unwrap_or_else(|| {
            let (wanted, reason) = self.plan(team, prices, clock, tick);
            let slack = self.follower().and_then(|follower| follower.step(&self.curve, clock));
            let (wanted, reason) = slack
                .filter(|&step| step < wanted)
                .map_or((wanted, reason), |step| (step, Reason::Slack));
            let step = self.affordable(wanted, clock, tick);
            (step, if step == wanted { reason } else { Reason::Budget })
        });
        self.need = Some(need);
        need.0
    }

    fn plan(
        &mut self,
        team: Team,
        prices: &mut Prices,
        clock: &Clock,
        tick: &Tick,
    ) -> (Khz, Reason) {
        let is_alone = self.means(&self.account, team).team.is_none();
        let preference = self.preference.as_ref().filter(|_| is_alone);
        if let Some(step) = preference.and_then(|preference| preference.core_step(clock, tick.draw))
        {
            return step;
        }
        // Planning only after some running makes the cost follow the CPUs, not the tasks.
        if self.plan_age > BEAT / 2.0 {
            self.plan_age = Seconds::ZERO;
            let test = self.is_test_due(clock);
            let mut means = self.means(&self.account, team);
            means.overhead += self.extra_at(Steps { core: LIFTED, uncore: clock.uncore }, clock);
            self.planner.plan(means, &self.curve, test, prices, clock, tick);
        }
        self.planner.step(tick.draw)
    }

    /// Forgets what it has learnt if its rate at the top speed has become that of other work.
    fn notice_other_work(&mut self) {
        if self.untested >= TUNING.prompt_retest && self.changed_probes >= TUNING.changed_probes {
            self.forget_delays();
        }
    }

    /// At the top speed nothing is learnt, so a task found to be best left there could stay for ever.
    fn is_test_due(&mut self, clock: &Clock) -> bool {
        if self.untested < TUNING.prompt_retest {
            return false;
        }
        self.notice_other_work();
        let stretch = gentlest_test(clock).map_or(0.0, |step| clock.stretch(step));
        !self.curve.is_confirmed()
            || self.untested > TUNING.routine_retest * stretch.min(TUNING.costliest_test)
    }
}
