//! The greedy delta mutator: states bid for clocks, one clock a round.
//!
//! A clock's fit to a state depends only on the state that it is in, so the clocks are kept in a
//! bucket per state, and a round costs the same however many there are.

use std::cmp::{Ordering, Reverse};

use super::{Demand, Slot};
use crate::State;

#[derive(Clone, Debug, Default)]
struct Bidder {
    /// All the clocks now in this state.
    clocks: i64,
    /// Those not yet assigned, the lowest index last.
    unassigned: Vec<usize>,
    /// The clocks that it still wants. A hand-off can take this below zero.
    wants: i64,
    weight: i64,
    /// The unassigned clock that fits it best, after that fit.
    candidate: Option<(i64, Reverse<usize>)>,
    /// `wants` after the hand-offs, and the state that pays for a win.
    force: i64,
    source: usize,
}

/// The mutator's working space, kept so that a run allocates nothing.
#[derive(Debug, Default)]
pub struct Auction {
    bidders: Vec<Bidder>,
    assigned: Vec<bool>,
    sleepers: Vec<(u32, usize)>,
    direction: i64,
    awards: Vec<(State, usize)>,
}

impl Auction {
    /// Changes `layout` by at most `delta` steps in all, and parks what the load does not need.
    pub fn run(&mut self, layout: &mut [Slot], demand: Demand, delta: u32) {
        self.wake(layout, demand.load);
        self.open(layout, demand.wanted);
        let mut budget = delta;
        while demand.has_quorum()
            && self.awards.len() < demand.load
            && budget > 0
            && let Some((state, clock)) = self.round(layout, budget)
        {
            self.award(state, clock, &mut layout[clock], &mut budget);
        }
        let mut unfilled = demand.load - self.awards.len();
        for (clock, (slot, &won)) in layout.iter_mut().zip(&self.assigned).enumerate() {
            let fills = !won && unfilled > 0 && slot.is_awake();
            unfilled -= usize::from(fills);
            slot.end_interval(won || fills || (demand.load == 0 && clock == 0));
            if !won && !fills {
                slot.approach(State(0), &mut budget);
            }
        }
    }

    /// Whether the last run's demand lay above (1) or below (-1) the awake clocks' states.
    pub fn direction(&self) -> i64 {
        self.direction
    }

    /// The last run's awards in order: a state, and the clock that it won.
    pub fn awards(&self) -> &[(State, usize)] {
        &self.awards
    }

    fn wake(&mut self, layout: &mut [Slot], load: usize) {
        self.sleepers.clear();
        let parked = layout.iter().enumerate().filter(|(_, slot)| !slot.is_awake());
        self.sleepers.extend(parked.map(|(clock, slot)| (slot.parked, clock)));
        let lacking = load.saturating_sub(layout.len() - self.sleepers.len());
        if lacking > 0 {
            self.sleepers.select_nth_unstable(lacking - 1);
            self.sleepers[..lacking].iter().for_each(|&(_, clock)| layout[clock].parked = 0);
        }
    }

    fn open(&mut self, layout: &[Slot], wanted: &[u32]) {
        self.awards.clear();
        self.assigned.clear();
        self.assigned.resize(layout.len(), false);
        self.bidders.resize_with(wanted.len(), Bidder::default);
        let mut balance = 0;
        for ((bidder, &wanted), rank) in self.bidders.iter_mut().zip(wanted).zip(1..) {
            (bidder.clocks, bidder.wants) = (0, i64::from(wanted));
            bidder.unassigned.clear();
            bidder.unassigned.reserve(layout.len());
            balance += bidder.wants * rank;
        }
        for (clock, slot) in layout.iter().enumerate().rev() {
            self.bidders[slot.state.0].clocks += 1;
            self.bidders[slot.state.0].unassigned.push(clock);
            balance -= if slot.is_awake() { slot.state.0 as i64 + 1 } else { 0 };
        }
        self.direction = balance.signum();
    }

    /// The winning state and its clock, or `None` if the auction is over.
    fn round(&mut self, layout: &[Slot], budget: u32) -> Option<(usize, usize)> {
        (0..self.bidders.len()).for_each(|state| self.weigh(state, budget));
        let (mut winner, mut score) = self.winner()?;
        if self.bidders[winner].candidate.is_none() {
            // The original stops here with budget to spare, and can do so for ever.
            let hopeless = self.bidders.iter_mut().filter(|bidder| bidder.candidate.is_none());
            hopeless.for_each(|bidder| bidder.weight = 0);
            (winner, score) = self.winner()?;
        }
        let (_, Reverse(clock)) = self.bidders[winner].candidate?;
        // A state that nobody wants may keep a clock, but not pull one in.
        (score > 0 || layout[clock].state.0 == winner).then_some((winner, clock))
    }

    fn weigh(&mut self, state: usize, budget: u32) {
        let states = self.bidders.len() as i64;
        let (mut weight, mut candidate) = (0, None);
        for (from, bucket) in self.bidders.iter().enumerate() {
            let way = state as i64 - from as i64;
            if way.abs() <= i64::from(budget) {
                let favoured = way == 0 || way.signum() == self.direction;
                let fit = if favoured { 2 * states } else { states } - way.abs();
                weight += fit * bucket.clocks;
                candidate = candidate.max(bucket.unassigned.last().map(|&at| (fit, Reverse(at))));
            }
        }
        (self.bidders[state].weight, self.bidders[state].candidate) = (weight, candidate);
    }

    fn winner(&mut self) -> Option<(usize, i64)> {
        self.hand_off();
        let bids = self.bidders.iter().enumerate().map(|(state, bidder)| {
            let fit = bidder.candidate.map_or(0, |(fit, _)| fit);
            ((bidder.weight * bidder.force, fit), Reverse(state))
        });
        let ((score, _), Reverse(state)) = bids.filter(|&(bid, _)| bid > (0, 0)).max()?;
        Some((state, score))
    }

    /// Passes the demand of each state that no clock can reach to one that a clock can.
    fn hand_off(&mut self) {
        for (state, bidder) in self.bidders.iter_mut().enumerate() {
            (bidder.force, bidder.source) = (bidder.wants, state);
        }
        for state in 0..self.bidders.len() {
            let Bidder { wants, weight, .. } = self.bidders[state];
            if wants > 0
                && weight == 0
                && let Some(heir) = self.heir(state)
            {
                self.bidders[state].force = 0;
                self.bidders[heir].force += wants;
                self.bidders[heir].source = state;
            }
        }
    }

    fn heir(&self, state: usize) -> Option<usize> {
        let reachable = |&other: &usize| self.bidders[other].weight > 0;
        let below = (0..state).rev().find(reachable);
        let above = (state + 1..self.bidders.len()).find(reachable);
        let (Some(lower), Some(upper)) = (below, above) else { return below.or(above) };
        Some(match self.direction.cmp(&0) {
            Ordering::Greater => lower,
            Ordering::Equal if state - lower <= upper - state => lower,
            Ordering::Equal | Ordering::Less => upper,
        })
    }

    fn award(&mut self, state: usize, clock: usize, slot: &mut Slot, budget: &mut u32) {
        self.bidders[slot.state.0].unassigned.pop();
        self.bidders[slot.state.0].clocks -= 1;
        slot.approach(State(state), budget);
        self.bidders[state].clocks += 1;
        let source = self.bidders[state].source;
        self.bidders[source].wants -= 1;
        self.assigned[clock] = true;
        self.awards.push((State(state), clock));
    }
}
