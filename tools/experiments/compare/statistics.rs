//! Means, and differences between paired runs, with 95 % confidence intervals.

use seeker_core::Interval;
use seeker_core::statistics::student;
use serde::Serialize;

/// `None` with fewer than two values, or any that is not finite.
fn mean_of(values: &[f64]) -> Option<Interval> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (values.len() > 1 && variance.is_finite())
        .then(|| Interval::around(mean, student(count - 1.0) * (variance / count).sqrt()))
}

/// One quantity, without seeker and with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Contrast {
    pub own: Interval,
    pub seeker: Interval,
    /// As a fraction. It compares each run with its neighbour, so a slow drift cancels.
    pub change: Interval,
    pub within_noise: bool,
}

impl Contrast {
    pub fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        let (own, seeker): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let ratios: Vec<_> = pairs.iter().map(|(own, seeker)| (seeker / own).ln()).collect();
        let gain = mean_of(&ratios)?;
        Some(Self {
            own: mean_of(&own)?,
            seeker: mean_of(&seeker)?,
            change: gain.map(f64::exp_m1),
            within_noise: gain.holds(0.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drift_does_not_hide_a_change_and_nothing_is_made_of_too_little() {
        let drifting = Contrast::of(&[(10.0, 10.5), (12.0, 12.6), (14.0, 14.7)]).unwrap();
        assert!((drifting.change.mean - 0.05).abs() < 1e-9 && !drifting.within_noise);
        assert_eq!(Contrast::of(&[(10.0, 11.0)]), None);
        assert_eq!(Contrast::of(&[(0.0, 1.0), (1.0, 1.0)]), None);
    }

    #[test]
    fn noise_alone_passes_for_a_change_one_time_in_twenty() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut run = || 100.0 + (0..6).map(|_| random.f64()).sum::<f64>();
        let mut fooled = || !Contrast::of(&[(); 5].map(|()| (run(), run()))).unwrap().within_noise;
        let times = (0..4000).filter(|_| fooled()).count();
        assert!((160..240).contains(&times), "{times} of 4000");
    }
}
