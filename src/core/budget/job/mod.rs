//! Threads that may wait for each other, whose promise is their wall time.
//!
//! A job with barriers is as slow, at each moment, as its slowest rank. Ranks that each kept to the
//! budget, but spent it at different moments, would add their delays up. Counters do not always show
//! who waits for whom, so all the busy threads of one [`JobKey`](super::terms::JobKey) are a job. It
//! has an account of its own, which pays for its slowest member and for all that seeker displaces.

mod slack;

use std::collections::BTreeMap;

use self::slack::Slack;
use super::attribute::{LONGEST_ABSENCE, Roster};
use super::ledger::{Account, Charge, Payers};
use super::machine::{Machine, Timing};
use super::payer::{BUSY_SHARE, HORIZON, Kind, Payer, PayerId, Tally};
use crate::statistics::{Interval, RunningMean, SURE_ERRORS};
use crate::{Lost, Seconds};

#[derive(Debug, Default)]
pub struct Job {
    key: u64,
    members: Vec<PayerId>,
    /// For how long it has had no member, and for how much longer it is taken to wait.
    empty: Seconds,
    waits: Seconds,
    pub account: Account,
    pub overhead: RunningMean,
    pub slack: Slack,
    /// For this cycle: the extra time that it may take, the most that a member does at its quicker
    /// and at its slower setting, and the slack that the neediest would like.
    pub allowed: f64,
    pub extras: [f64; 2],
    pub reserve: Seconds,
}

#[derive(Debug, Default)]
pub struct Jobs {
    pub all: Vec<Job>,
    places: BTreeMap<u64, usize>,
}

impl Jobs {
    pub fn payers<'a>(&'a self, payer: &'a Payer) -> Payers<'a> {
        let own = &payer.account;
        match payer.job.map(|at| &self.all[at].account) {
            Some(job) if payer.follower.is_some() => Payers::InSlack { own, job },
            Some(job) => Payers::InJob { own, job },
            None => Payers::Alone(own),
        }
    }

    /// Ends a cycle of this `length`, once the payers have.
    pub fn close(
        &mut self,
        length: Seconds,
        roster: &mut Roster,
        machine: &Machine,
        timing: &Timing,
    ) {
        self.enrol(roster);
        for (at, job) in self.all.iter_mut().enumerate() {
            let mut ranks = job.members.iter().filter_map(|&id| roster[id].rank.as_ref());
            // Many programs load a runtime and never wait in it.
            let has_waited = ranks.any(|rank| rank.cycle.working < rank.cycle.running);
            job.waits = if has_waited { LONGEST_ABSENCE } else { job.waits - length };
            job.empty = if job.members.is_empty() { job.empty + length } else { Seconds::ZERO };
            // A rank, or a thread of a Slurm step, may have fellows on other nodes.
            let is_step = job.members.first().is_some_and(|&id| roster[id].terms.job.is_step);
            if job.members.len() > usize::from(job.waits <= Seconds::ZERO && !is_step) {
                job.members.iter().for_each(|&id| roster[id].job = Some(at));
                job.charge(length, roster, machine, timing);
            }
        }

        roster.each_active(|_, payer| {
            payer.rank.iter_mut().for_each(|rank| rank.cycle = Default::default());
            if payer.job.is_none() && payer.follower.take().is_some() {
                payer.settle_unmeasured();
            }
        });
    }

    fn enrol(&mut self, roster: &mut Roster) {
        if self.all.iter().any(|job| job.empty > LONGEST_ABSENCE) {
            self.all.retain(|job| job.empty < LONGEST_ABSENCE / 2.0);
            self.places = self.all.iter().map(|job| job.key).zip(0..).collect();
            roster.payers.iter_mut().for_each(|payer| payer.job = None);
        }
        self.all.iter_mut().for_each(|job| job.members.clear());
        roster.each_active(|id, payer| {
            payer.job = None;
            if payer.kind != Kind::Brief && payer.terms.is_plain() && payer.share >= BUSY_SHARE {
                let key = payer.terms.job.id;
                let at = *self.places.entry(key).or_insert(self.all.len());
                self.all.extend((at == self.all.len()).then(|| Job { key, ..Job::default() }));
                self.all[at].account.set_budget(payer.account.budget());
                self.all[at].members.push(id);
            }
        });
    }
}

impl Job {
    fn paying<'a>(&self, roster: &'a Roster) -> impl Iterator<Item = &'a Payer> {
        self.members.iter().map(|&id| &roster[id]).filter(|payer| payer.follower.is_none())
    }

    fn charge(&mut self, length: Seconds, roster: &mut Roster, machine: &Machine, timing: &Timing) {
        let (mut sum, mut most, mut displaced) = ([0.0; 3], f64::MIN, Seconds::ZERO);
        let count = self.paying(roster).count() as f64;
        for payer @ Payer { cycle, .. } in self.paying(roster) {
            let time = cycle.ran + cycle.displaced;
            let parts = [
                cycle.charged.delay - cycle.displaced,
                cycle.predicted,
                cycle.overhead - cycle.displaced,
            ];
            sum.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part / time / count);
            let stretch = machine.clocks[payer.domain.0].stretch(payer.wish.setting);
            most = most.max(
                cycle.predicted / time - SURE_ERRORS * payer.response.estimate(stretch).error(),
            );
            displaced += cycle.displaced;
        }
        // The greatest of many measurements would be mostly noise. So their mean gives the level, and
        // the members' responses give how far the slowest is beyond that.
        let [measured, predicted, overhead] = sum;
        let slowest = measured + (most - predicted).max(0.0);
        let [delay, overhead] = match self.slack.lead(roster, length) {
            Some((Payer { cycle, .. }, idle)) => {
                [cycle.charged.delay + idle, cycle.overhead + idle]
            }
            None => [slowest, overhead].map(|share| length * share + displaced),
        };
        self.account.book(Charge { time: length, delay });
        self.overhead.add(overhead / length, length.0, HORIZON.max(timing.period * 2.0).0);
        self.report(delay / length, displaced, roster);
        let is_capped = self.members.iter().any(|&id| roster[id].capped_cycles > 0);
        self.account.limit(is_capped.then_some(timing.quantum), timing.most_savings(self.reserve));
        if self.waits > Seconds::ZERO {
            self.slack.review(length, &self.members, &mut self.account, roster, timing);
        }
    }

    /// A rank's waiting is stretched as its job is. That loses about what its busiest rank does, and
    /// at most the `share` that it was charged. Other members may or may not wait for each other.
    fn report(&self, share: f64, displaced: Seconds, roster: &mut Roster) {
        let base = |payer: &&Payer| payer.rank.as_ref().map_or(0.0, |rank| rank.lately.base.0);
        let busiest = self.paying(roster).max_by(|a, b| base(a).total_cmp(&base(b)));
        let busiest = busiest.map(|payer| payer.cycle).filter(|_| self.waits > Seconds::ZERO);
        for &id in &self.members {
            let cycle = &mut roster[id].cycle;
            let Some(own) = busiest else {
                cycle.lost.delay.high += (displaced - cycle.displaced).0;
                continue;
            };
            let time = cycle.ran + cycle.displaced;
            let scale = time / (own.ran + own.displaced);
            let beyond = Interval::between(0.0, time.0 * share - own.charged.delay.0 * scale);
            // Its noise is the same for all the members.
            let variance = own.lost.variance * scale * scale * self.members.len() as f64;
            let lost = Lost { seconds: time.0, delay: own.lost.delay * scale + beyond, variance };
            let (charged, measured) = (Charge { time, delay: time * share }, own.measured * scale);
            *cycle = Tally { lost, charged, measured, ..*cycle };
        }
    }
}
