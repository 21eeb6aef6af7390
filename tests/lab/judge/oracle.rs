//! The best that two settings can do, taken in turn.

/// A setting, as what is spent of some allowance and the cost that is to be least. Both are linear
/// in the share that the setting is given.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub spent: f64,
    pub cost: f64,
}

/// The least cost of any mixture that spends at most `allowed`, or `None` if none does.
/// With one constraint, a best mixture needs only two points.
pub fn least_cost(points: &[Point], allowed: f64) -> Option<f64> {
    let mixed = |within: &Point, other: &Point| {
        let part = match other.spent > allowed {
            true => (allowed - within.spent) / (other.spent - within.spent),
            false => 1.0,
        };
        part * other.cost + (1.0 - part) * within.cost
    };
    let within = points.iter().filter(|point| point.spent <= allowed);
    within.flat_map(|within| points.iter().map(move |other| mixed(within, other))).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_allowance_is_spent_only_where_that_pays() {
        let points =
            [(1.0, 10.0), (1.1, 6.0), (1.5, 8.0)].map(|(spent, cost)| Point { spent, cost });
        for (allowed, least) in [(1.0, 10.0), (1.05, 8.0), (1.1, 6.0), (2.0, 6.0)] {
            assert!((least_cost(&points, allowed).unwrap() - least).abs() < 1e-9, "{allowed}");
        }
        assert_eq!(least_cost(&points, 0.9), None);
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(500))]
        #[test]
        fn no_mixture_of_many_settings_beats_it(
            mixture in prop::collection::vec((1.0..3.0, 1.0..3.0, 0.01..1.0), 1..8),
        ) {
            let points: Vec<_> = mixture.iter().map(|&(spent, cost, _)| Point { spent, cost }).collect();
            let weight: f64 = mixture.iter().map(|each| each.2).sum();
            let spent = mixture.iter().map(|each| each.0 * each.2).sum::<f64>() / weight;
            let cost = mixture.iter().map(|each| each.1 * each.2).sum::<f64>() / weight;
            prop_assert!(least_cost(&points, spent + 1e-12).unwrap() <= cost + 1e-9);
        }
    }
}
