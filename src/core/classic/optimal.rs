//! The optimal mutator: the layout closest to demand within the delta limit.
//!
//! The distance between two layouts is the sum of the differences between their sorted states,
//! which is the fewest steps that turn one into the other. A step changes it by at most one, and
//! each step along a cheapest matching lowers it by one. So following that matching until the
//! budget ends is optimal, and needs none of the dynamic programming that the original attempted.

use std::cmp::Reverse;

use super::{Auction, Demand, Request, Slot};
use crate::State;

/// Per state, how many of `clocks` demand puts in it. Those beyond the load are in state 0.
pub fn demanded_layout(demand: Demand, clocks: usize) -> impl Iterator<Item = u32> {
    let (load, idle) = (demand.load as u32, (clocks - demand.load) as u32);
    // Rounding may want too few, which the most wanted state makes up, or too many, of which the
    // slowest go without.
    let total: u32 = demand.wanted.iter().sum();
    let favourite = (0..demand.wanted.len()).max_by_key(|&state| demand.wanted[state]);
    let (lacking, mut excess) = (load.saturating_sub(total), total.saturating_sub(load));
    demand.wanted.iter().enumerate().map(move |(state, &wanted)| {
        let dropped = wanted.min(excess);
        excess -= dropped;
        let padding = if Some(state) == favourite { lacking } else { 0 };
        wanted - dropped + padding + if state == 0 { idle } else { 0 }
    })
}

/// The mutator's working space, kept so that a run allocates nothing.
#[derive(Debug, Default)]
pub struct Optimal {
    /// Without demand there is only parking to do, which is as in the auction.
    undecided: Auction,
    /// Per state, the places in it that are still to be filled, and the clocks in it not in use.
    open: Vec<u32>,
    spare: Vec<u32>,
    /// Clocks that are not where they are wanted: from, to, and which.
    movers: Vec<(State, State, usize)>,
}

impl Optimal {
    /// Changes `layout` by at most `delta` steps in all, and parks what the load does not need.
    pub fn run(&mut self, layout: &mut [Slot], demand: Demand, delta: u32) {
        if demand.load == 0 || !demand.has_quorum() || demand.wanted.iter().all(|&n| n == 0) {
            return self.undecided.run(layout, Demand { votes: 0, ..demand }, delta);
        }
        self.match_up(layout, demand);
        // Any order is optimal. Speed up first, and leave the clocks that will be parked to last.
        self.movers.sort_unstable_by_key(|&(from, to, clock)| {
            (to < from, Reverse(to), from.0.abs_diff(to.0), clock)
        });
        let mut budget = delta;
        self.movers.iter().for_each(|&(_, to, clock)| layout[clock].approach(to, &mut budget));
        self.park(layout, demand);
    }

    /// A clock stays if its state is wanted; the rest are matched in sorted order.
    fn match_up(&mut self, layout: &[Slot], demand: Demand) {
        self.open.clear();
        self.open.extend(demanded_layout(demand, layout.len()));
        self.movers.clear();
        self.movers.reserve(layout.len());
        for (clock, slot) in layout.iter().enumerate() {
            match &mut self.open[slot.state.0] {
                0 => self.movers.push((slot.state, slot.state, clock)),
                open => *open -= 1,
            }
        }
        self.movers.sort_unstable();
        let places = self.open.iter().enumerate();
        let places = places.flat_map(|(state, &open)| (0..open).map(move |_| State(state)));
        self.movers.iter_mut().zip(places).for_each(|((_, to, _), place)| *to = place);
    }

    /// Keeps awake the clocks nearest to the states that the load wants.
    fn park(&mut self, layout: &mut [Slot], demand: Demand) {
        let states = demand.wanted.len();
        self.open.clear();
        self.open.extend(demanded_layout(demand, demand.load));
        self.spare.clear();
        self.spare.resize(states, 0);
        for slot in layout.iter() {
            match &mut self.open[slot.state.0] {
                0 => self.spare[slot.state.0] += 1,
                open => *open -= 1,
            }
        }
        for (state, open) in self.open.iter_mut().enumerate().rev() {
            for near in Request::near(State(state)).choices(states) {
                let taken = self.spare[near.0].min(*open);
                self.spare[near.0] -= taken;
                *open -= taken;
            }
        }
        for slot in layout.iter_mut().rev() {
            let spare = &mut self.spare[slot.state.0];
            slot.end_interval(*spare == 0);
            *spare = spare.saturating_sub(1);
        }
    }
}
