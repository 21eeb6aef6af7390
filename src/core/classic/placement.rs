//! From the state that a task asks for to the one that it is given.
//!
//! Throughout, `cpus` counts the awake CPUs of each state, and `others` the runnable tasks on
//! them apart from the one being placed.

use super::{Level, Request};
use crate::{State, TaskId};

/// The published rule, for a task now in the state `present`. `None` if no CPU is awake.
pub fn place(request: Request, present: State, cpus: &[u32], others: &[u32]) -> Option<State> {
    first_free(request, cpus, others).or_else(|| {
        let excess = |&state: &State| {
            i64::from(others[state.0]) + i64::from(state == present) - i64::from(cpus[state.0])
        };
        (0..cpus.len()).map(State).filter(|state| cpus[state.0] > 0).min_by_key(excess)
    })
}

pub(super) fn first_free(request: Request, cpus: &[u32], others: &[u32]) -> Option<State> {
    request.choices(cpus.len()).find(|state| others[state.0] < cpus[state.0])
}

/// The state in which the task would have the greatest share of a CPU.
///
/// The published fallback counts the task against its own state, so that it moves back and forth,
/// and evens out tasks minus CPUs, which queues as many on a state of one CPU as on one of sixty.
pub(super) fn least_crowded(request: Request, cpus: &[u32], others: &[u32]) -> Option<State> {
    let crowding = |a: &State, b: &State| u64::from(others[a.0] + 1) * u64::from(cpus[b.0]);
    let awake = request.choices(cpus.len()).filter(|state| cpus[state.0] > 0);
    awake.min_by(|a, b| crowding(a, b).cmp(&crowding(b, a)))
}

/// Swaps tasks between states, since on a full machine no state is free and nothing else moves.
#[derive(Debug)]
pub(super) struct Exchange {
    /// Per state, per level.
    tasks: Vec<[Vec<TaskId>; 3]>,
}

impl Exchange {
    pub fn new(states: usize) -> Self {
        Self { tasks: vec![Default::default(); states] }
    }

    pub fn offer(&mut self, task: TaskId, state: State, level: Level) {
        self.tasks[state.0][level as usize].push(task);
    }

    /// Swaps until no task offered is in a slower state than one of a lower level.
    pub fn settle(&mut self, mut give: impl FnMut(TaskId, State)) {
        use Level::{High, Low, Middle};
        let states = self.tasks.len();
        for (needy, yielding) in [(High, &[Low, Middle][..]), (Middle, &[Low])] {
            for slow in 0..states {
                for fast in (slow + 1..states).rev() {
                    for &level in yielding {
                        while !self.tasks[slow][needy as usize].is_empty()
                            && let Some(down) = self.tasks[fast][level as usize].pop()
                            && let Some(up) = self.tasks[slow][needy as usize].pop()
                        {
                            self.offer(down, State(slow), level);
                            give(down, State(slow));
                            give(up, State(fast));
                        }
                    }
                }
            }
        }
        self.tasks.iter_mut().flatten().for_each(Vec::clear);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeker_testkit::seeded(512))]
        #[test]
        fn an_exchange_sorts_the_levels_and_keeps_each_state_s_count(
            before in proptest::collection::vec((0..5usize, 0..3usize), 0..20)
        ) {
            let mut exchange = Exchange::new(5);
            for (task, &(state, level)) in before.iter().enumerate() {
                let level = [Level::Low, Level::Middle, Level::High][level];
                exchange.offer(TaskId(task), State(state), level);
            }
            let mut after = before.clone();
            exchange.settle(|task, state| after[task.0].0 = state.0);
            after.sort_unstable();
            prop_assert!(after.is_sorted_by_key(|&(_, level)| level), "{after:?}");
            let mut states: Vec<_> = before.iter().map(|&(state, _)| state).collect();
            states.sort_unstable();
            prop_assert!(after.iter().map(|&(state, _)| state).eq(states));
        }
    }
}
