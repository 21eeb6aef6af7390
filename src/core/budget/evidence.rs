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

/// The last few comparisons, newest first. Each is a part and its whole, times their weight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recent([(f32, f32); KEPT]);

fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

impl Recent {
    pub fn add(&mut self, part: f64, whole: f64) {
        self.0.rotate_right(1);
        self.0[0] = (part as f32, whole as f32);
    }

    /// The ratio of their fading sums. Outliers are winsorised, since one of them would otherwise
    /// widen the interval for as long as it is kept.
    pub fn interval(&self) -> Option<Interval> {
        let kept = &self.0[..self.0.iter().take_while(|(_, whole)| *whole > 0.0).count().max(1)];
        let shares = self.0.map(|(part, whole)| f64::from(part / whole));
        let middle = median(&mut shares.clone()[..kept.len()]);
        let deviation = median(&mut shares.map(|share| (share - middle).abs())[..kept.len()]);
        let reach = TUNING.least_outlier.max(TUNING.tolerance_noises * deviation);
        let mut ratio = Ratio::default();
        for (&(_, whole), share) in kept.iter().zip(shares).rev() {
            let share = share.max(middle - reach).min(middle + reach);
            ratio.fade(TUNING.bias_memory);
            ratio += Ratio::of(share * f64::from(whole), whole.into());
        }
        ratio.interval(TUNING.least_bias_checks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charged(shares: &[f64]) -> f64 {
        let mut recent = Recent::default();
        shares.iter().for_each(|&share| recent.add(share, 1.0));
        recent.interval().map_or(0.0, |interval| credible(interval, TUNING.likely_share))
    }

    #[test]
    fn a_steady_share_is_charged_despite_an_outlier_and_noise_hardly_is() {
        for (case, shares, low, high) in [
            ("nothing yet", &[][..], 0.0, 0.0),
            ("steady", &[0.08; 4], 0.079, 0.081),
            ("an outlier", &[-0.9, 0.08, 0.07, 0.09, 0.08, 0.08, 0.07, 0.09, 0.08], 0.06, 0.08),
            ("small and not quite clear", &[0.05, 0.0, 0.04, 0.0, 0.05, 0.01, 0.04], 0.008, 0.03),
            ("noise", &[0.3, -0.2, 0.4, -0.3, 0.2, -0.1, 0.3], 0.0, 0.003),
        ] {
            assert!((low..=high).contains(&charged(shares)), "{case}: {}", charged(shares));
        }
    }
}
