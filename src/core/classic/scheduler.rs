//! The scheduling methods: from a quantum's IPC to the state that the task asks for.
//!
//! Throughout, `states` is how many there are, and `current` is the one that the task ran in.

use std::cmp::Ordering;

use crate::{Hint, State};

/// Instructions per cycle in eighths, rounded half up; 0 if there were no cycles.
pub fn ipc_eighths(instructions: u64, cycles: u64) -> u32 {
    let (instructions, cycles) = (u128::from(instructions), u128::from(cycles));
    let eighths = (16 * instructions + cycles).checked_div(2 * cycles).unwrap_or(0);
    u32::try_from(eighths).unwrap_or(u32::MAX)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Low,
    Middle,
    High,
}

impl Level {
    pub fn of(ipc_eighths: u32) -> Self {
        match ipc_eighths {
            ..=4 => Self::Low,
            5 => Self::Middle,
            6.. => Self::High,
        }
    }
}

/// Where to look if the state asked for is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Up,
    Down,
    /// By distance, the faster state first.
    Nearest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub state: State,
    pub search: Search,
}

impl Request {
    pub fn near(state: State) -> Self {
        Self { state, search: Search::Nearest }
    }

    fn up(current: State, steps: usize, states: usize) -> Self {
        Self { state: State((current.0 + steps).min(states - 1)), search: Search::Up }
    }

    fn down(current: State, steps: usize) -> Self {
        Self { state: State(current.0.saturating_sub(steps)), search: Search::Down }
    }

    /// Every state, the most welcome first.
    pub fn choices(self, states: usize) -> impl Iterator<Item = State> {
        let (asked, top) = (self.state.0, states - 1);
        let both_sides = asked.min(top - asked);
        (0..states).map(move |nth| {
            State(match self.search {
                Search::Up if asked + nth <= top => asked + nth,
                Search::Up => top - nth,
                Search::Down if nth <= asked => asked - nth,
                Search::Down => nth,
                Search::Nearest if nth > 2 * both_sides && asked > both_sides => top - nth,
                Search::Nearest if nth > 2 * both_sides => nth,
                Search::Nearest if nth % 2 == 1 => asked + nth.div_ceil(2),
                Search::Nearest => asked - nth / 2,
            })
        })
    }
}

/// One state up after a high sample, one down after a low one.
pub fn ladder(ipc_eighths: u32, current: State, states: usize) -> Request {
    match Level::of(ipc_eighths) {
        Level::High => Request::up(current, 1, states),
        Level::Middle => Request::near(current),
        Level::Low => Request::down(current, 1),
    }
}

/// A ladder that hesitates, then accelerates. `step` is the task's own, and 0 at its birth.
pub fn adaptive(ipc_eighths: u32, current: State, states: usize, step: &mut i32) -> Request {
    let (stride, limit) = (step.unsigned_abs() as usize, states as i32);
    let (request, next) = match (Level::of(ipc_eighths), (*step).cmp(&0)) {
        (Level::High, Ordering::Greater) => {
            (Request::up(current, stride, states), (*step + 1).min(limit - 1))
        }
        (Level::Low, Ordering::Less) => (Request::down(current, stride), (*step - 1).max(-limit)),
        (Level::High, Ordering::Equal) => (Request::near(current), 1),
        (Level::Low, Ordering::Equal) => (Request::near(current), -1),
        _ => (Request::near(current), 0),
    };
    *step = next;
    request
}

/// The state for the sample's band of IPC, wherever the task ran.
pub fn select(ipc_eighths: u32, states: usize) -> Request {
    const THRESHOLDS: [u32; 4] = [2, 4, 6, 9];
    let band = THRESHOLDS.iter().filter(|&&threshold| ipc_eighths >= threshold).count();
    Request::near(State((band * (states - 1) + 2) / 4))
}

/// What a hint asks for. A thread that asks to be ignored is not slowed.
pub fn hinted(hint: Hint, states: usize) -> Request {
    Request::near(State(match hint {
        Hint::Low => 0,
        Hint::Mid => states / 2,
        Hint::High | Hint::Ignore => states - 1,
    }))
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn each_search_visits_the_states_in_its_order() {
        for (states, asked) in (1..9).flat_map(|states| (0..states).map(move |at| (states, at))) {
            for search in [Search::Up, Search::Down, Search::Nearest] {
                let mut want: Vec<_> = (0..states).map(State).collect();
                want.sort_by_key(|&State(state)| {
                    let wrong_side = match search {
                        Search::Up => state < asked,
                        Search::Down => state > asked,
                        Search::Nearest => false,
                    };
                    (wrong_side, state.abs_diff(asked), Reverse(state))
                });
                let request = Request { state: State(asked), search };
                assert_eq!(request.choices(states).collect::<Vec<_>>(), want, "{request:?}");
            }
        }
    }

    #[test]
    fn select_spreads_its_five_bands_over_any_number_of_states() {
        let bands = |states| [1, 2, 4, 6, 9].map(|eighths| select(eighths, states).state.0);
        assert_eq!(bands(5), [0, 1, 2, 3, 4]);
        assert_eq!(bands(2), [0, 0, 1, 1, 1]);
        assert_eq!(bands(9), [0, 2, 4, 6, 8]);
        assert_eq!([3, 5, 8].map(|eighths| select(eighths, 5).state.0), [1, 2, 3]);
    }
}
