//! The domains of one kind of core, and how a mutator is applied to them.

use std::ops::AddAssign;
use std::time::Duration;

use super::{Auction, Demand, Mutator, Optimal, Slot, cpu_demand, domain_demand};
use crate::{CpuSet, DomainId, Knob, State};

/// Who is on a domain as an interval ends.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Occupants {
    pub runnable: u32,
    pub immobile: bool,
    pub hinted: bool,
    pub highest_request: Option<State>,
}

#[derive(Debug)]
pub(super) struct Member {
    pub domain: DomainId,
    pub cpus: CpuSet,
    pub width: u32,
    pub knob: Knob,
    pub slot: Slot,
    pub occupants: Occupants,
    /// The highest request in this interval of light tasks that cannot leave it.
    pub light_request: Option<State>,
    /// Its counters missed part of this interval.
    pub blind: bool,
    /// What it has run in this interval for tasks that seeker does not track.
    pub untracked: Duration,
    /// The state that such work calls for.
    pub untracked_request: Option<State>,
}

impl Member {
    pub fn has_a_hinted_task_alone(&self) -> bool {
        self.occupants.hinted && self.occupants.runnable == 1
    }

    /// The state that it heads for, if its own tasks decide that and not the auction.
    pub fn anchor(&self) -> Option<State> {
        let Occupants { runnable, immobile, highest_request, .. } = self.occupants;
        let asked = highest_request.unwrap_or(self.slot.state);
        if self.untracked_request.is_some() {
            self.untracked_request
        } else if self.blind {
            Some(asked.max(self.slot.state))
        } else if immobile || self.has_a_hinted_task_alone() {
            Some(asked)
        } else {
            self.light_request.filter(|_| runnable == 0)
        }
    }
}

/// One task's votes, one for each quantum in which it was judged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Votes {
    count: u64,
    run_time: Duration,
}

impl Votes {
    pub fn one(run_time: Duration) -> Self {
        Self { count: 1, run_time }
    }
}

impl AddAssign for Votes {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.run_time += other.run_time;
    }
}

/// The states asked for in an interval.
#[derive(Debug)]
pub(super) struct Ballot {
    /// Per state, microseconds: a task that ran for part of a quantum has that part of a vote.
    weights: Vec<u64>,
    votes: u64,
    /// The runnable tasks as the interval ends.
    pub load: usize,
}

impl Ballot {
    fn new(states: usize) -> Self {
        Self { weights: vec![0; states], votes: 0, load: 0 }
    }

    pub fn cast(&mut self, state: State, votes: Votes) {
        self.weights[state.0] += votes.run_time.as_micros() as u64;
        self.votes += votes.count;
    }

    fn clear(&mut self) {
        self.weights.fill(0);
        self.votes = 0;
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    pub members: Vec<Member>,
    /// Every task's votes, for the log, and those of the tasks that the auction finds CPUs for.
    pub everyone: Ballot,
    pub bidders: Ballot,
    auction: Auction,
    optimal: Optimal,
    layout: Vec<Slot>,
    /// The member in each slot of `layout`.
    lots: Vec<usize>,
    wanted: Vec<u32>,
}

impl Pool {
    pub fn new(members: Vec<Member>, states: usize) -> Self {
        Self {
            everyone: Ballot::new(states),
            bidders: Ballot::new(states),
            auction: Auction::default(),
            optimal: Optimal::default(),
            layout: Vec::with_capacity(members.len()),
            lots: Vec::with_capacity(members.len()),
            wanted: Vec::with_capacity(states),
            members,
        }
    }

    /// Moves the anchored domains that are heading up, or down, starting from the `first`.
    pub fn follow_anchors(&mut self, up: bool, first: usize, budget: &mut u32) {
        let first = first % self.members.len();
        let (early, late) = self.members.split_at_mut(first);
        for member in late.iter_mut().chain(early) {
            if let Some(target) = member.anchor() {
                member.slot.parked = 0;
                if (target > member.slot.state) == up {
                    member.slot.approach(target, budget);
                }
            }
        }
    }

    /// Runs the delta or the optimal mutator on the domains that are not anchored.
    pub fn share_out(&mut self, mutator: Mutator, budget: &mut u32) {
        self.lots.clear();
        self.lots.extend((0..self.members.len()).filter(|&at| self.members[at].anchor().is_none()));
        self.layout.clear();
        self.layout.extend(self.lots.iter().map(|&at| self.members[at].slot));
        let domains = self.lots.len();
        let cpus: usize = self.lots.iter().map(|&at| self.members[at].width as usize).sum();

        let tasks = self.bidders.load.min(cpus);
        self.wanted.clear();
        self.wanted.extend(cpu_demand(&self.bidders.weights, tasks));
        domain_demand(&mut self.wanted, domains, cpus);
        let asked = self.wanted.iter().sum::<u32>() as usize;
        let load = (tasks * domains).div_ceil(cpus.max(1)).max(asked);
        let demand = Demand { wanted: &self.wanted, load, votes: self.bidders.votes };
        match mutator {
            Mutator::Optimal => self.optimal.run(&mut self.layout, demand, *budget),
            _ => self.auction.run(&mut self.layout, demand, *budget),
        }

        let top = State(self.wanted.len() - 1);
        for (&at, &(mut slot)) in self.lots.iter().zip(&self.layout) {
            let member = &mut self.members[at];
            if member.knob == Knob::Ceiling && (load == 0 || !slot.is_awake()) {
                // The machine's own governor slows an idle domain, and speeds it up at once.
                slot.state = top;
            } else {
                *budget -= slot.state.0.abs_diff(member.slot.state.0) as u32;
            }
            member.slot = slot;
        }
        // Too few votes to act on carry over.
        if demand.has_quorum() || load == 0 {
            self.bidders.clear();
        }
    }

    /// Adds this pool's part of a MUT record, and starts the next interval.
    pub fn end_interval(&mut self, requested: &mut [u32], given: &mut [u32]) {
        let mut cpus = 0;
        for member in &mut self.members {
            given[member.slot.state.0] += member.width;
            cpus += member.width as usize;
            (member.light_request, member.blind, member.untracked) = Default::default();
        }
        let wanted = cpu_demand(&self.everyone.weights, self.everyone.load.min(cpus));
        requested.iter_mut().zip(wanted).for_each(|(sum, wanted)| *sum += wanted);
        self.everyone.clear();
    }
}
