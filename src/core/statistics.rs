//! Estimates and their doubt.

use derive_more::{Add, AddAssign, Mul, Sub};
use serde::{Deserialize, Serialize};

/// The standard errors on either side of a 95 % interval.
pub const Z95: f64 = 1.96;
/// A difference of more standard errors than this is not chance.
pub const SURE_ERRORS: f64 = 3.0;

/// The 97.5th percentile of Student's t, as a series in one over the degrees of freedom.
/// The last term makes it right for one degree, and at most 7 % too wide elsewhere.
pub fn student(freedom: f64) -> f64 {
    Z95 + (2.37 + (2.82 + 5.56 / freedom) / freedom) / freedom
}

/// An estimate and its 95 % confidence interval.
///
/// The arithmetic is that of each figure by itself, as befits errors that may all go one way.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Add, AddAssign, Sub, Mul,
)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub fn around(mean: f64, half_width: f64) -> Self {
        Self { mean, low: mean - half_width, high: mean + half_width }
    }

    /// Anywhere from one to the other.
    pub fn between(low: f64, high: f64) -> Self {
        Self { mean: (low + high) / 2.0, low, high }
    }

    pub fn holds(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub fn half_width(self) -> f64 {
        (self.high - self.low) / 2.0
    }

    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { mean: change(self.mean), low: change(self.low), high: change(self.high) }
    }

    /// With `margin` more on either side. Its ends are first put in order around its mean.
    pub fn widened(self, margin: f64) -> Self {
        let (low, high) = (self.low.min(self.high), self.high.max(self.low));
        Self { low: low.min(self.mean) - margin, high: high.max(self.mean) + margin, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub variance: f64,
}

impl Estimate {
    pub fn error(self) -> f64 {
        self.variance.max(0.0).sqrt()
    }

    pub fn interval(self) -> Interval {
        Interval::around(self.value, Z95 * self.error())
    }
}

/// The mean of all values at first, and then of about the last so many.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunningMean {
    pub value: f64,
    pub weight: f64,
}

impl RunningMean {
    /// Its value, with a first `guess` that soon fades.
    pub fn besides(self, guess: f64) -> f64 {
        self.value + (guess - self.value) / (1.0 + self.weight).powi(2)
    }

    pub fn add(&mut self, value: f64, weight: f64, memory: f64) {
        if weight > 0.0 {
            self.weight = (self.weight + weight).min(memory.max(weight));
            self.value += (value - self.value) * (weight / self.weight);
        }
    }
}

pub fn dot<const N: usize>(a: &[f64; N], b: &[f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Bayesian linear regression, one observation at a time: a Kalman filter on the weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Regression<const N: usize> {
    pub weights: [f64; N],
    covariance: [[f64; N]; N],
}

impl<const N: usize> Default for Regression<N> {
    fn default() -> Self {
        Self::new([0.0; N], |_, _| 0.0)
    }
}

impl<const N: usize> Regression<N> {
    pub fn new(weights: [f64; N], covariance: impl Fn(usize, usize) -> f64) -> Self {
        let row = |a| std::array::from_fn(|b| covariance(a, b));
        Self { weights, covariance: std::array::from_fn(row) }
    }

    pub fn at(&self, terms: &[f64; N]) -> Estimate {
        let rows = self.covariance.iter().zip(terms).filter(|(_, term)| **term != 0.0);
        let variance = rows.map(|(row, term)| term * dot(row, terms)).sum();
        Estimate { value: dot(&self.weights, terms), variance }
    }

    /// Takes in an observation that was `residual` above the prediction, with a variance of `noise`.
    ///
    /// With H the terms and P the covariance: S = HPHᵀ + noise, the weights move by
    /// PHᵀ × residual ÷ S, and P loses PHᵀHP ÷ S.
    pub fn learn(&mut self, terms: &[f64; N], residual: f64, noise: f64) {
        let gain = self.covariance.each_ref().map(|row| dot(row, terms));
        let variance = dot(&gain, terms).max(0.0) + noise;
        for ((weight, row), own) in self.weights.iter_mut().zip(&mut self.covariance).zip(gain) {
            let own = own / variance;
            *weight += own * residual;
            row.iter_mut().zip(gain).for_each(|(entry, other)| *entry -= own * other);
        }
    }

    /// Moves its doubt this `share` of the way back to that of the `prior`.
    pub fn forget(&mut self, prior: &Self, share: f64) {
        let entries = self.covariance.as_flattened_mut().iter_mut();
        for (entry, prior) in entries.zip(prior.covariance.as_flattened()) {
            *entry += (prior - *entry) * share;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentile_is_never_too_narrow() {
        for (freedom, want) in [(1.0, 12.706), (2.0, 4.303), (5.0, 2.571), (30.0, 2.042)] {
            assert!((0.999..1.07).contains(&(student(freedom) / want)), "{freedom}");
        }
    }

    #[test]
    fn a_regression_finds_its_weights_and_knows_how_well() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut fit = Regression::new([0.0; 2], |a, b| f64::from(a == b));
        for _ in 0..400 {
            let terms = [1.0, random.f64()];
            let seen = dot(&[0.3, -0.7], &terms) + 0.2 * (random.f64() - 0.5);
            fit.learn(&terms, seen - fit.at(&terms).value, 0.2 * 0.2 / 12.0);
        }
        let slope = fit.at(&[0.0, 1.0]);
        assert!(
            (slope.value + 0.7).abs() < 3.0 * slope.error() && slope.error() < 0.012,
            "{slope:?}"
        );
    }
}
