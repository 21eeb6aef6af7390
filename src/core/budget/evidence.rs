//! A share that is estimated from noisy comparisons, and how much of it to act on.

use super::tuning::TUNING;
use crate::{Interval, Ratio};

/// The comparisons that [`Recent`] keeps.
const KEPT: usize = 32;

pub fn is_clear(interval: Interval) -> bool {
    interval.mean > TUNING.clear_half_widths * interval.half_width()
}

/// The part of an estimated share that is charged. One that is clearly above zero is charged in
/// full. Any other is shrunk as under a normal prior at zero, by likely² ÷ (likely² + doubt²).
pub fn credible(interval: Interval, likely: f64) -> f64 {
    let doubt = interval.half_width();
    let weight = if is_clear(interval) { 1.0 } else { 1.0 / (1.0 + (doubt / likely).powi(2)) };
    (weight * interval.mean).clamp(0.0, 1.0)
}

/// A part and its whole, and the least standard error of the part, each times a weight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    pub part: f32,
    pub whole: f32,
    pub error: f32,
}

impl std::ops::AddAssign for Comparison {
    fn add_assign(&mut self, other: Self) {
        self.part += other.part;
        self.whole += other.whole;
        self.error = self.error.hypot(other.error);
    }
}

/// The last few comparisons, newest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recent([Comparison; KEPT]);

fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

impl Recent {
    pub fn add(&mut self, comparison: Comparison) {
        self.0.rotate_right(1);
        self.0[0] = comparison;
    }

    /// The ratio of their fading sums. Outliers are winsorised, since one of them would otherwise
    /// widen the interval for as long as it is kept. A few that agree by chance cannot narrow it
    /// below what their own errors allow.
    pub fn interval(&self) -> Option<Interval> {
        let kept = &self.0[..self.0.iter().take_while(|it| it.whole > 0.0).count().max(1)];
        let shares = self.0.map(|it| f64::from(it.part / it.whole));
        let middle = median(&mut { shares }[..kept.len()]);
        let deviation = median(&mut shares.map(|share| (share - middle).abs())[..kept.len()]);
        let reach = TUNING.least_outlier.max(TUNING.tolerance_noises * deviation);
        let (mut ratio, mut whole, mut error) = (Ratio::default(), 0.0, 0.0_f64);
        for (comparison, share) in kept.iter().zip(shares).rev() {
            let (share, own) =
                (share.max(middle - reach).min(middle + reach), comparison.whole.into());
            ratio.fade(TUNING.bias_memory);
            ratio += Ratio::of(share * own, own);
            whole = whole * TUNING.bias_memory + own;
            error = (error * TUNING.bias_memory).hypot(comparison.error.into());
        }
        let seen = ratio.interval(TUNING.least_bias_checks)?;
        Some(Interval::around(seen.mean, seen.half_width().max(2.0 * error / whole)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charged(shares: &[f64]) -> f64 {
        let mut recent = Recent::default();
        shares.iter().for_each(|&share| {
            recent.add(Comparison { part: share as f32, whole: 1.0, error: 0.0 })
        });
        recent.interval().map_or(0.0, |interval| credible(interval, TUNING.likely_share))
    }

    #[test]
    fn a_steady_share_is_charged_despite_an_outlier_and_noise_hardly_is() {
        for (case, shares, low, high) in [
            ("nothing yet", &[][..], 0.0, 0.0),
            ("steady", &[0.08; 4], 0.079, 0.081),
            ("an outlier", &[-0.9, 0.08, 0.07, 0.09, 0.08, 0.08, 0.07, 0.09, 0.08], 0.06, 0.08),
            ("small and not quite clear", &[0.05, 0.0, 0.04, 0.0, 0.05, 0.01, 0.04], 0.004, 0.03),
            ("noise", &[0.3, -0.2, 0.4, -0.3, 0.2, -0.1, 0.3], 0.0, 0.003),
        ] {
            assert!((low..=high).contains(&charged(shares)), "{case}: {}", charged(shares));
        }
    }

    #[test]
    fn noisy_comparisons_that_agree_by_chance_are_not_clear() {
        let mut recent = Recent::default();
        (0..3).for_each(|_| recent.add(Comparison { part: 0.05, whole: 1.0, error: 0.05 }));
        assert!(!is_clear(recent.interval().unwrap()));
    }
}
