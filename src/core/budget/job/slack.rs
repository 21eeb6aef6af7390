//! Slows the ranks that wait, until they just arrive.
//!
//! A job's base time is at least that of any one rank's work. So its delay is at most the delay of
//! that work, plus all the time in which that rank did not work. Where one rank, the *lead*, hardly
//! waits, that bound is tight, and the job is charged by it. The ranks with less work then become
//! *followers*. What a follower's clock may cost stays open on the job's account until it arrives.

use crate::Seconds;
use crate::budget::attribute::Roster;
use crate::budget::calendar::WINDOW;
use crate::budget::ledger::{Account, Charge};
use crate::budget::machine::Timing;
use crate::budget::measure::Effort;
use crate::budget::payer::{Follower, Payer, PayerId};

/// The time over which the ranks' loads are averaged, once that holds enough barriers.
const MEMORY: Seconds = Seconds(5.0);
/// The barriers at which a follower must have been seen to wait, lest that was chance.
const LEAST_WAITS: f64 = 8.0;
/// The share of the budget that the lead may idle away, before it has followers and after.
const IDLE_SHARES: [f64; 2] = [0.5, 0.6];
/// The least slack beyond its budget that makes a follower: about a step.
const LEAST_SLACK: f64 = 0.05;
/// Idling for this long beyond what is allowed takes all their slack away, well before the debt is large.
const REACH_TIME: Seconds = Seconds(0.5);
/// A follower whose work falls by this share, beside the lead's, does not wait for it.
const RATIO_LEEWAY: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Slack {
    /// While there are followers.
    lead: Option<PayerId>,
    /// The fading sum of the time that the loads cover.
    wall: Seconds,
    /// The share of their slack that followers are not given. Steps vary, so it may be above 0.
    withheld: f64,
    pub reserve: Seconds,
}

fn effort(payer: &Payer) -> Effort {
    payer.rank.as_ref().map(|rank| rank.lately).unwrap_or_default()
}

impl Slack {
    /// The lead, and its time without work in the cycle of this `length` that is closing.
    pub fn lead<'a>(&self, roster: &'a Roster, length: Seconds) -> Option<(&'a Payer, Seconds)> {
        let lead = &roster[self.lead?];
        Some((lead, length - lead.rank.as_ref().map_or(Seconds::ZERO, |rank| rank.cycle.working)))
    }

    /// Chooses the followers for the next cycle, after one of this `length`.
    pub fn review(
        &mut self,
        length: Seconds,
        members: &[PayerId],
        job: &mut Account,
        roster: &mut Roster,
        timing: &Timing,
    ) {
        let waits = members.iter().map(|&id| effort(&roster[id]).waits).fold(0.0, f64::max);
        let is_long =
            self.wall > MEMORY && (waits > 1.5 * LEAST_WAITS || self.wall > MEMORY * LEAST_WAITS);
        let keep = if is_long { 1.0 - length / (self.wall + length) } else { 1.0 };
        self.wall = self.wall * keep + length;
        let lead = self.lead(roster, length);
        let has_met =
            lead.and_then(|(lead, _)| lead.rank.as_ref()).is_some_and(|it| it.cycle.waits > 0.0);
        let idle = lead.map(|(_, idle)| idle);
        let (mut least_waiting, mut open) = (1.0_f64, Seconds::ZERO);
        for &id in members {
            let payer = &mut roster[id];
            let Some(rank) = &mut payer.rank else { continue };
            rank.lately = rank.lately * keep + rank.cycle;
            least_waiting = least_waiting.min(1.0 - rank.lately.working / rank.lately.running);
            if payer.follower.is_some() {
                open = open.max(payer.account.open().delay);
                // The barrier has opened, so the job has been charged for their delay so far.
                has_met.then(|| payer.account.release());
            }
        }
        members.iter().for_each(|&id| roster[id].waiting = least_waiting);
        self.reserve = (self.reserve * keep).max(open + timing.longest_cycle / 2.0);

        let base = |id: &&PayerId| effort(&roster[**id]).base.0;
        let Some(&busiest) = members.iter().max_by(|a, b| base(a).total_cmp(&base(b))) else {
            return;
        };
        let tolerated = job.budget() * IDLE_SHARES[usize::from(idle.is_some())];
        let holds = match idle {
            Some(idle) => {
                // One long wait shows a change in the job, and not that its slack was overrated.
                let excess = (idle - length * tolerated).min(length * (2.0 * job.budget()));
                self.withheld = (self.withheld + excess / REACH_TIME).clamp(0.0, 0.5);
                job.slack() > -timing.quantum * 4.0
                    && self.lead.is_some_and(|id| members.contains(&id))
            }
            None => {
                let is_busy = self.wall - effort(&roster[busiest]).working
                    < self.wall * tolerated + WINDOW * 2.0;
                is_busy && job.slack() >= Seconds::ZERO
            }
        };
        let lead = self.lead.unwrap_or(busiest);
        let are_coupled =
            holds && members.iter().all(|&id| id == lead || self.appoint(id, lead, roster));
        if are_coupled && members.iter().any(|&id| roster[id].follower.is_some()) {
            self.lead = Some(lead);
        } else if self.lead.take().is_some() {
            self.stop(members, job, roster);
        }
        self.reserve = if self.lead.is_some() { self.reserve } else { Seconds::ZERO };
    }

    /// Gives up. The delay that has yet to reach a barrier is charged in full.
    fn stop(&mut self, members: &[PayerId], job: &mut Account, roster: &mut Roster) {
        let mut behind = Seconds::ZERO;
        for &id in members {
            let payer = &mut roster[id];
            if payer.follower.take().is_some() {
                behind = behind.max(payer.account.release().delay);
                payer.has_chosen = false;
            }
            payer.rank.iter_mut().for_each(|rank| rank.lately = Effort::default());
        }
        job.book(Charge { time: Seconds::ZERO, delay: behind });
        self.wall = Seconds::ZERO;
    }

    /// Makes a rank a follower if it has slack, or ends that. Returns false if it has proved not to
    /// keep the lead's pace.
    fn appoint(&self, id: PayerId, lead: PayerId, roster: &mut Roster) -> bool {
        let group = |id: PayerId| roster[id].rank.as_ref().map(|rank| rank.group);
        let (own, leading, is_fellow) =
            (effort(&roster[id]), effort(&roster[lead]), group(id) == group(lead));
        let payer = &mut roster[id];
        let (ratio, budget) = (own.base / leading.base, payer.account.budget());
        // Only time that it spins away is slack: one that sleeps may be waiting for anything.
        let arrival = (own.running / self.wall).min(1.0) * (1.0 + budget);
        let allowed = (arrival / ratio - 1.0) * (1.0 - self.withheld);
        let first_ratio = payer.follower.map_or(ratio, |follower| follower.first_ratio);
        // A rank that does not wait for the lead, or whose waiting is really work, does less work
        // when it is slowed. It then pays for its own delay after all.
        if ratio < first_ratio * (1.0 - RATIO_LEEWAY) {
            payer.account.book(Charge {
                time: Seconds::ZERO,
                delay: own.running * (1.0 - ratio / first_ratio),
            });
            return false;
        }
        let is_known = payer.follower.is_some()
            || (own.waits >= LEAST_WAITS && payer.account.slack() > -MEMORY * budget);
        let follower = (is_known && is_fellow && allowed > budget + LEAST_SLACK)
            .then_some(Follower { allowed, first_ratio });
        if follower.is_some() != payer.follower.is_some() {
            payer.has_chosen = false;
            payer.follower = None;
            payer.settle_unmeasured();
        }
        payer.follower = follower;
        true
    }
}
