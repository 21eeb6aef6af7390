//! What the mutators work on, and the two that need nothing more.

use std::time::Duration;

use crate::State;

/// One clock in a layout: a CPU in the published algorithms, a domain on a real machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub state: State,
    /// The intervals for which it has been withdrawn from use; 0 if it is awake.
    pub parked: u32,
}

impl Slot {
    pub fn is_awake(self) -> bool {
        self.parked == 0
    }

    /// Moves as far towards `target` as `budget` allows, and spends it.
    pub(super) fn approach(&mut self, target: State, budget: &mut u32) {
        let steps = self.state.0.abs_diff(target.0).min(*budget as usize);
        *budget -= steps as u32;
        self.state.0 =
            if target > self.state { self.state.0 + steps } else { self.state.0 - steps };
    }

    pub(super) fn end_interval(&mut self, in_use: bool) {
        self.parked = if in_use { 0 } else { self.parked.saturating_add(1) };
    }
}

/// What an interval asked of a layout.
#[derive(Clone, Copy, Debug)]
pub struct Demand<'a> {
    /// Per state, the clocks wanted in it.
    pub wanted: &'a [u32],
    /// The clocks to keep awake: no more than there are.
    pub load: usize,
    /// How many quanta `wanted` rests on.
    pub votes: u64,
}

impl Demand<'_> {
    pub(super) fn has_quorum(&self) -> bool {
        self.votes >= 4
    }
}

/// Shares `load` CPUs among the states by their `votes`. Each share is rounded on its own,
/// so they need not add up to `load`.
pub fn cpu_demand(votes: &[u64], load: usize) -> impl Iterator<Item = u32> {
    let total: u128 = votes.iter().copied().map(u128::from).sum();
    votes.iter().map(move |&votes| {
        (2 * u128::from(votes) * load as u128 + total).checked_div(2 * total).unwrap_or(0) as u32
    })
}

/// Turns the CPUs `wanted` in each state into domains, of which there are `domains` with `cpus`
/// in all. If too many are wanted, they are packed from the top state down, and each domain asks
/// for its fastest member.
pub fn domain_demand(wanted: &mut [u32], domains: usize, cpus: usize) {
    let holding = |members: u32| (members as usize * domains).div_ceil(cpus.max(1));
    let apart = wanted.iter().map(|&members| holding(members)).sum::<usize>() <= domains;
    let (mut members, mut opened) = (0, 0);
    for wanted in wanted.iter_mut().rev() {
        members += *wanted;
        let opens = if apart { holding(*wanted) } else { holding(members).min(domains) - opened };
        opened += opens;
        *wanted = opens as u32;
    }
}

/// Whether a CPU that ran for `time` in `interval` is busy, to the two baselines.
pub fn is_busy(time: Duration, interval: Duration) -> bool {
    time * 5 >= interval * 4
}

/// The top state when busy, else one state down.
pub fn ondemand(busy: bool, current: State, states: usize) -> State {
    State(if busy { states - 1 } else { current.0.saturating_sub(1) })
}

/// One state up when busy, else one down.
pub fn conservative(busy: bool, current: State, states: usize) -> State {
    State(if busy { (current.0 + 1).min(states - 1) } else { current.0.saturating_sub(1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_get_domains_of_their_own_until_there_are_too_few() {
        for (case, mut wanted, domains, cpus, want) in [
            ("a clock each", [1, 0, 2], 4, 4, [1, 0, 2]),
            ("room to keep apart", [1, 1, 3], 4, 8, [1, 1, 2]),
            ("packed", [2, 1, 1], 2, 4, [1, 0, 1]),
            ("one clock for all", [3, 0, 1], 1, 4, [0, 0, 1]),
            ("rounded past the machine", [1, 1, 1], 2, 2, [0, 1, 1]),
            ("unequal widths", [2, 0, 3], 3, 5, [1, 0, 2]),
        ] {
            domain_demand(&mut wanted, domains, cpus);
            assert_eq!(wanted, want, "{case}");
        }
    }
}
