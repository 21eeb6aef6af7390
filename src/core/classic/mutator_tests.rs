//! The mutators' limits, and the remedies for the original's defects, which have no vectors.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::State;

#[derive(Clone, Debug)]
struct Case {
    layout: Vec<Slot>,
    votes: Vec<u64>,
    load: usize,
    delta: u32,
}

impl Case {
    fn new(states: &[usize], votes: &[u64], load: usize, delta: u32) -> Self {
        let layout = states.iter().map(|&state| Slot { state: State(state), parked: 0 }).collect();
        Self { layout, votes: votes.to_vec(), load, delta }
    }

    fn with_demand<T>(&self, use_it: impl FnOnce(Demand) -> T) -> T {
        let wanted: Vec<_> = cpu_demand(&self.votes, self.load).collect();
        use_it(Demand { wanted: &wanted, load: self.load, votes: self.votes.iter().sum() })
    }

    fn after(&self, mutator: Mutator) -> Vec<Slot> {
        let mut layout = self.layout.clone();
        self.with_demand(|demand| match mutator {
            Mutator::Optimal => Optimal::default().run(&mut layout, demand, self.delta),
            _ => Auction::default().run(&mut layout, demand, self.delta),
        });
        layout
    }

    fn is_decisive(&self) -> bool {
        self.with_demand(|demand| demand.has_quorum() && demand.wanted.iter().any(|&n| n > 0))
    }

    /// A layout's distance from demand, and the steps that it takes to get there.
    fn cost(&self, layout: &[usize]) -> (usize, usize) {
        let counts: Vec<_> = self.with_demand(|all| demanded_layout(all, layout.len()).collect());
        let each = |(state, &count): (usize, &u32)| vec![state; count as usize];
        let demanded: Vec<_> = counts.iter().enumerate().flat_map(each).collect();
        assert_eq!(demanded.len(), layout.len());
        let mut sorted = layout.to_vec();
        sorted.sort_unstable();
        (steps(&sorted, &demanded), steps(layout, &states(&self.layout)))
    }
}

fn states(layout: &[Slot]) -> Vec<usize> {
    layout.iter().map(|slot| slot.state.0).collect()
}

fn steps(from: &[usize], to: &[usize]) -> usize {
    from.iter().zip(to).map(|(from, to)| from.abs_diff(*to)).sum()
}

/// Every list of `length` numbers below `base`.
fn every(base: usize, length: u32) -> impl Iterator<Item = Vec<usize>> {
    (0..base.pow(length)).map(move |n| (0..length).map(|at| n / base.pow(at) % base).collect())
}

fn any_case() -> impl Strategy<Value = Case> {
    (2..9usize, 1..25usize).prop_flat_map(|(states, clocks)| {
        let slot = (0..states, prop_oneof![Just(0), 0..4u32])
            .prop_map(|(state, parked)| Slot { state: State(state), parked });
        (vec(slot, clocks), vec(prop_oneof![Just(0), 0..40u64], states), 0..=clocks, 0..40u32)
            .prop_map(|(layout, votes, load, delta)| Case { layout, votes, load, delta })
    })
}

#[test]
fn the_auction_does_not_share_the_original_s_defects() {
    for (name, case, want) in [
        ("no candidate", Case::new(&[0, 1, 2, 3], &[0, 10, 10, 10, 10], 4, 2), &[2, 1, 2, 3][..]),
        ("a hand-off downwards", Case::new(&[4, 4], &[9, 0, 0, 0, 0], 2, 1), &[3, 4]),
        ("a state that nobody wants", Case::new(&[4, 4], &[9; 5], 2, 1), &[4, 4]),
        ("parking within delta", Case::new(&[4; 4], &[0, 0, 0, 0, 9], 1, 1), &[4, 3, 4, 4]),
    ] {
        assert_eq!(states(&case.after(Mutator::Delta)), want, "{name}");
    }
}

#[test]
fn steady_demand_for_the_top_gets_there_with_no_step_wasted() {
    for mutator in [Mutator::Delta, Mutator::Optimal] {
        let mut case = Case::new(&[0; 4], &[0, 0, 0, 0, 9], 4, 1);
        (0..16).for_each(|_| case.layout = case.after(mutator));
        assert_eq!(states(&case.layout), [4; 4], "{mutator}");
    }
}

#[test]
fn optimal_equals_brute_force_on_every_small_case() {
    for (states_each, clocks) in [(2, 5), (3, 4), (4, 3), (5, 2)] {
        let layouts: Vec<_> = every(states_each, clocks).collect();
        let loads = 1..=clocks as usize;
        let wants = every(clocks as usize + 1, states_each as u32);
        for wanted in wants.filter(|wanted| loads.contains(&wanted.iter().sum())) {
            let votes: Vec<_> = wanted.iter().map(|&count| 4 * count as u64).collect();
            for start in &layouts {
                let mut case = Case::new(start, &votes, wanted.iter().sum(), 0);
                let costs: Vec<_> = layouts.iter().map(|layout| case.cost(layout)).collect();
                for delta in 0..=(states_each - 1) * clocks as usize {
                    case.delta = delta as u32;
                    let best = costs.iter().filter(|&&(_, steps)| steps <= delta).min();
                    let got = case.cost(&states(&case.after(Mutator::Optimal)));
                    assert_eq!(Some(&got), best, "{case:?}");
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(4096))]

    #[test]
    fn optimal_is_never_further_from_demand_than_the_auction(case in any_case()) {
        if case.is_decisive() {
            let distance = |mutator| case.cost(&states(&case.after(mutator))).0;
            prop_assert!(distance(Mutator::Optimal) <= distance(Mutator::Delta));
        }
    }

    #[test]
    fn a_mutation_keeps_within_delta_and_the_load_awake(case in any_case()) {
        for mutator in [Mutator::Delta, Mutator::Optimal] {
            let after = case.after(mutator);
            prop_assert!(steps(&states(&case.layout), &states(&after)) <= case.delta as usize);
            prop_assert!(after.iter().all(|slot| slot.state.0 < case.votes.len()));
            let awake = after.iter().filter(|slot| slot.is_awake()).count();
            prop_assert_eq!(awake, case.load.max(1), "{}", mutator);
        }
    }

    #[test]
    fn the_baselines_rise_only_when_busy_and_fall_one_step(states in 1..9usize, at in 0..8usize) {
        let (now, top) = (State(at % states), State(states - 1));
        prop_assert_eq!(ondemand(true, now, states), top);
        let up = conservative(true, now, states);
        prop_assert_eq!(up.0 - now.0, usize::from(now < top));
        for down in [ondemand(false, now, states), conservative(false, now, states)] {
            prop_assert_eq!(now.0 - down.0, usize::from(now.0 > 0));
        }
    }
}
