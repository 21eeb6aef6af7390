//! Slows the ranks that wait, until they just arrive.
//!
//! A job's base time is at least that of any one rank's work. So its delay is at most the delay of
//! that work, plus all the time in which that rank did not work. Where one rank, the *critical* one,
//! hardly waits, that bound is tight. Its account is then the job's: it pays for its idle time too,
//! and the ranks with less work become *followers*, which pay nothing for their own delay.
//!
//! A follower's delay shows only at the next barrier. Until then it is *behind*, which is limited to
//! the allowance and the point by which a job may pass its budget.

use super::rank::{Load, RankState};
use crate::budget::clock::Clock;
use crate::budget::curve::Curve;
use crate::budget::domain::Tick;
use crate::budget::promise::Charge;
use crate::budget::task::{TaskState, Terms};
use crate::budget::tuning::TUNING;
use crate::{Khz, Moment, Seconds, TaskId};

#[derive(Clone, Copy, Debug)]
pub struct Follower {
    pub critical: TaskId,
    /// The share of its job's time that is delay.
    pub lost: f64,
    /// The extra time that its work may take.
    allowed: f64,
    /// Its delay since the last barrier that it is known to have passed, and the most that may be.
    behind: Seconds,
    cover: Seconds,
    /// Its base time over the critical rank's, when it began to follow.
    first_ratio: f64,
}

impl Follower {
    pub fn fall_behind(&mut self, delay: Seconds, has_waited: bool) {
        self.behind = if has_waited { delay } else { self.behind + delay };
    }

    pub fn covers(&self, delay: Seconds) -> bool {
        self.behind + delay <= self.cover
    }

    /// The slowest step at which it still arrives in time. Two steps in turn would not do, since a
    /// barrier loses what the quicker one gains.
    pub fn step(&self, curve: &Curve, clock: &Clock) -> Option<Khz> {
        let mut steps = clock.slower_steps().iter().copied();
        steps.find(|&step| curve.at(step, clock.stretch(step)).value <= self.allowed)
    }
}

/// The busy ranks of one job.
pub struct Members<'a> {
    pub ids: &'a [TaskId],
    pub tasks: &'a mut [TaskState],
    /// What they are charged, for the plan.
    pub charges: &'a mut Vec<(TaskId, Charge)>,
}

impl Members<'_> {
    /// `None` if it has ended in this cycle.
    pub fn rank(&mut self, id: TaskId) -> Option<&mut RankState> {
        self.tasks[id.0].rank.as_deref_mut()
    }

    pub fn each_rank(&mut self, mut change: impl FnMut(&mut RankState)) {
        self.ids.iter().for_each(|&id| self.rank(id).into_iter().for_each(&mut change));
    }

    pub fn charge(&mut self, id: TaskId, charge: Charge) {
        if charge.delay != Seconds::ZERO && self.rank(id).is_some() {
            self.charges.push((id, self.tasks[id.0].account.book(charge)));
        }
    }

    /// Every rank that has no slack pays, so that they all keep to one pace.
    fn charge_job(&mut self, delay: Seconds) {
        for &id in self.ids {
            if self.tasks[id.0].follower().is_none() {
                self.tasks[id.0].lost += delay;
                self.charge(id, Charge { time: delay, delay });
            }
        }
    }

    fn load(&self, id: TaskId) -> Load {
        self.tasks[id.0].rank.as_ref().map(|rank| rank.load).unwrap_or_default()
    }

    fn has_followers(&self) -> bool {
        self.ids.iter().any(|id| self.tasks[id.0].follower().is_some())
    }

    /// A hint or a rule that sets one rank apart is left to stand.
    fn have_one_budget(&self) -> bool {
        let budget = |id: &TaskId| self.tasks[id.0].account.budget();
        let is_like_first = |id| budget(id) == budget(&self.ids[0]);
        self.ids.iter().all(|id| self.tasks[id.0].terms == Terms::Budget && is_like_first(id))
    }
}

/// A time in which a job has followers.
#[derive(Clone, Copy, Debug)]
struct Reclaim {
    /// The critical rank's idle time: not yet charged, and in this cycle.
    uncharged: Seconds,
    idle: Seconds,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Slack {
    /// The critical rank, and for how long it has been.
    critical: Option<TaskId>,
    age: Seconds,
    reclaim: Option<Reclaim>,
    /// The share of their slack that followers are not given. Steps vary, so it may be above 0.
    withheld: f64,
    /// After a failure: the wait before the next try, and when that is.
    back_off: Seconds,
    retry: Moment,
}

impl Slack {
    pub fn is_reclaiming(&self) -> bool {
        self.reclaim.is_some()
    }

    /// Charges the job for the critical rank's idle time in a reading of this `span`.
    pub fn book(&mut self, span: Seconds, members: &mut Members, tick: &Tick) {
        let Some((critical, reclaim)) = self.critical.zip(self.reclaim.as_mut()) else { return };
        let Some(rank) = members.rank(critical) else { return self.stop(members, tick.now) };
        let (worked, has_waited) = std::mem::take(&mut rank.unreported);
        // Samples do not end with the reading, so one reading's work may seem longer than its span.
        reclaim.uncharged += span - worked;
        let idle = reclaim.uncharged.max(Seconds::ZERO);
        reclaim.uncharged = reclaim.uncharged - idle;
        reclaim.idle += idle;
        members.charge_job(idle);
        if has_waited {
            // The barrier has opened, so their delay so far has been charged.
            let pass = |follower: &mut Follower| follower.behind = follower.behind.min(span);
            members.each_rank(|rank| rank.follower.iter_mut().for_each(pass));
        }
        if members.tasks[critical.0].account.slack() < -tick.savings() / 2.0 {
            self.stop(members, tick.now);
        }
    }

    /// Gives up. The delay that has yet to reach a barrier is charged in full, to all.
    fn stop(&mut self, members: &mut Members, now: Moment) {
        let Some((critical, _)) = self.critical.take().zip(self.reclaim.take()) else { return };
        let (slack, mut behind) = (members.tasks[critical.0].account.slack(), Seconds::ZERO);
        for &id in members.ids {
            let Some(follower) = members.rank(id).and_then(|rank| rank.follower.take()) else {
                continue;
            };
            behind = behind.max(follower.behind);
            // Any of them may be critical next, so each takes over the job's balance.
            let account = &mut members.tasks[id.0].account;
            account.limit(Seconds(f64::INFINITY), slack);
        }
        members.charge_job(behind);
        let back_off = if self.age > self.back_off * 2.0 { 0.5 } else { 2.0 };
        self.back_off = (self.back_off * back_off).clamp(TUNING.least_critical, TUNING.stand_down);
        self.retry = now + self.back_off.into();
    }

    /// Chooses the followers for the next cycle, after one of this `length`.
    pub fn review(&mut self, length: Seconds, members: &mut Members, tick: &Tick) {
        self.age += length;
        let holds = |critical: &TaskId| {
            let (load, budget) =
                (members.load(*critical), members.tasks[critical.0].account.budget());
            let most_idle = load.wall * (budget * TUNING.critical_idle) + TUNING.window * 2.0;
            members.ids.contains(critical)
                && members.have_one_budget()
                && (self.reclaim.is_some() || load.wall - load.working < most_idle)
        };
        let Some(critical) = self.critical.filter(holds) else {
            self.stop(members, tick.now);
            return self.nominate(members);
        };
        let account = members.tasks[critical.0].account;
        let is_ready = tick.now >= self.retry
            && self.age >= TUNING.least_critical
            && account.slack() >= Seconds::ZERO;
        let fresh = Reclaim { uncharged: Seconds::ZERO, idle: Seconds::ZERO };
        let Some(mut reclaim) = self.reclaim.or(is_ready.then_some(fresh)) else { return };
        let tolerated = length * (account.budget() * TUNING.tolerated_idle);
        // One long wait shows a change in the job, and not that its slack was overrated.
        let excess =
            (std::mem::take(&mut reclaim.idle) - tolerated).min(length * TUNING.most_excess_idle);
        self.withheld += excess / TUNING.reach_time;
        self.withheld = self.withheld.clamp(0.0, TUNING.most_withheld);

        let cover = (tick.quantum * 2.0 + self.age * TUNING.job_leeway).min(TUNING.most_behind);
        let mut is_coupled = true;
        for &id in members.ids.iter().filter(|&&id| id != critical) {
            is_coupled &= appoint(members, id, critical, 1.0 - self.withheld, cover, tick);
        }
        if self.reclaim.is_none() {
            members.each_rank(|rank| rank.unreported = Default::default());
        }
        if is_coupled && members.has_followers() {
            self.reclaim = Some(reclaim);
        } else if self.reclaim.is_some() {
            self.stop(members, tick.now);
        }
    }

    /// Takes the busiest rank to be critical, and watches all of them afresh.
    fn nominate(&mut self, members: &mut Members) {
        let base = |id: &TaskId| members.load(*id).base.0;
        self.critical = members.ids.iter().copied().max_by(|a, b| base(a).total_cmp(&base(b)));
        self.age = Seconds::ZERO;
        members.each_rank(|rank| {
            rank.load = Load::default();
            rank.waits = 0;
        });
    }
}

/// Makes a rank a follower if it has slack, or ends that.
///
/// Returns false if the rank has proved not to keep the critical one's pace.
fn appoint(
    members: &mut Members,
    id: TaskId,
    critical: TaskId,
    reach: f64,
    cover: Seconds,
    tick: &Tick,
) -> bool {
    let (load, lead, account) =
        (members.load(id), members.load(critical), members.tasks[id.0].account);
    let Some(rank) = members.rank(id).filter(|_| load.base > Seconds::ZERO) else { return true };
    // The share of the wall clock's time that the job would need at full speed.
    let pace = lead.base / lead.wall;
    // Only time that it spins away is slack: one that sleeps may be waiting for anything.
    let arrival = load.running.min(load.wall) * pace * (1.0 + account.budget());
    let allowed = (arrival / load.base - 1.0) * reach;
    let (ratio, lost) = (load.base / load.wall / pace, (1.0 - pace).max(0.0));
    let first_ratio = rank.follower.map_or(ratio, |follower| follower.first_ratio);
    // A rank that does not wait for the critical one, or whose waiting is really work, does less
    // work when it is slowed. It then pays for its own delay after all.
    if ratio < first_ratio * (1.0 - TUNING.ratio_leeway) {
        rank.follower = None;
        let delay = load.running * (1.0 - ratio / first_ratio);
        members.charge(id, Charge { time: Seconds::ZERO, delay });
        return false;
    }
    let is_known = rank.waits >= TUNING.least_waits && account.slack() > -tick.savings();
    let behind =
        rank.follower.map(|follower| follower.behind).or(is_known.then_some(Seconds::ZERO));
    rank.follower = behind
        .filter(|_| allowed > account.budget() + TUNING.least_slack)
        .map(|behind| Follower { critical, lost, allowed, behind, cover, first_ratio });
    true
}
