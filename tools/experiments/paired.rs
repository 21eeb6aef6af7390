//! The one comparison, for edges that are all at hand.

use seeker_core::Interval;
use seeker_core::comparison::{Comparison, Edge, Evidence};
use seeker_core::statistics::{Z95, student};

/// Huber's estimate starts from the median, and has settled after so many steps.
const STEPS: usize = 8;

/// A cost with seeker and without it, in two neighbouring spans of time.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub governed: f64,
    pub free: f64,
    pub weight: f64,
}

/// How much seeker adds to the cost, as a fraction. The clocks can explain a gain of at most `most`.
/// `None` with fewer than two pairs whose costs are above zero.
pub fn change(pairs: impl IntoIterator<Item = Pair>, most: f64) -> Option<Interval> {
    let gains = pairs.into_iter().map(|pair| ((pair.governed / pair.free).ln(), pair.weight));
    let mut gains: Vec<_> =
        gains.filter(|(gain, weight)| gain.is_finite() && *weight > 0.0).collect();
    gains.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (count, mut value, mut error) = (gains.len() as f64, gains.get(gains.len() / 2)?.0, 0.0);
    for _ in 0..STEPS {
        let mut evidence = Evidence::default();
        for &(gain, weight) in &gains {
            let edges = [Some(Edge { gain, exposure: 1.0 }), None];
            evidence.add(Comparison::of(edges, value, most)? * weight, 1.0);
        }
        let Some(estimate) = evidence.estimate() else { break };
        (value, error) = (estimate.value, estimate.error());
    }
    // The evidence has allowed for two edges to each comparison, and these have one.
    let reach = Z95 * error * student(count - 1.0) / student(2.0 * count + 1.0);
    (count > 1.0).then(|| Interval::around(value, reach).map(f64::exp_m1))
}

/// A change in energy, as the share that is saved.
pub fn saving(change: Interval) -> Interval {
    (change * -1.0).widened(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_holds_the_truth_from_two_pairs_up_though_the_work_changes_within_some() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, truth, wild) in [(2, 0.0, 0.0), (4, 0.05, 0.0), (15, 0.0, 0.2), (15, 0.05, 0.2)]
        {
            let mut cost = || {
                let noise = 0.02 * (0..4).map(|_| random.f64()).sum::<f64>();
                (noise + if random.f64() < wild { 3.0 } else { 0.0 }).exp()
            };
            let mut holds = || {
                let pair = |_| Pair { governed: cost() * (1.0 + truth), free: cost(), weight: 1.0 };
                change((0..count).map(pair), 0.7).unwrap().holds(truth)
            };
            let held = (0..1000).filter(|_| holds()).count();
            // A few wild pairs are far from normal, which errs on the wide side.
            assert!(
                held >= 925 && (held < 990 || wild > 0.0),
                "{held} of 1000 with {count} pairs at {truth}"
            );
        }
    }

    #[test]
    fn a_pair_counts_by_its_weight_and_one_alone_tells_nothing() {
        let pair = |governed, weight| Pair { governed, free: 1.0, weight };
        let mean = change([pair(0.8, 99.0), pair(1.0, 1.0)], 0.7).unwrap().mean;
        assert!((mean + 0.198).abs() < 0.001, "{mean}");
        assert_eq!(change([pair(0.8, 1.0), pair(0.0, 1.0), pair(f64::NAN, 1.0)], 0.7), None);
    }
}
