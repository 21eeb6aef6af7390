//! Means, and differences between paired runs, with 95 % confidence intervals.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

/// The 97.5th percentile of Student's t.
fn student(freedom: usize) -> f64 {
    const FEW: [f64; 7] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365];
    let n = freedom as f64;
    // Fisher's expansion about the normal distribution, good to 0.001 from here on.
    FEW.get(freedom - 1).copied().unwrap_or(1.96 + (2.372 + (2.823 + 2.556 / n) / n) / n)
}

impl Interval {
    /// `None` with fewer than two values, or any that is not finite.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        (values.len() > 1 && variance.is_finite()).then(|| {
            let reach = student(values.len() - 1) * (variance / count).sqrt();
            Self { mean, low: mean - reach, high: mean + reach }
        })
    }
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
        let Interval { mean, low, high } = Interval::of(&ratios)?;
        Some(Self {
            own: Interval::of(&own)?,
            seeker: Interval::of(&seeker)?,
            change: Interval { mean: mean.exp_m1(), low: low.exp_m1(), high: high.exp_m1() },
            within_noise: (low..=high).contains(&0.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_match_the_printed_tables() {
        for (freedom, want) in [(1, 12.706), (7, 2.365), (8, 2.306), (20, 2.086), (120, 1.980)] {
            assert!((student(freedom) - want).abs() < 0.001, "{freedom}: {}", student(freedom));
        }
    }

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
