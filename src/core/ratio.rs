//! The ratio of two sums, estimated from a sample, with its confidence interval.
//!
//! This is the ratio estimator of survey sampling. With R = Σy ÷ Σx, each residual y − Rx has a
//! mean of zero, so the standard error of R is that of their sum, divided by Σx.

use serde::{Deserialize, Serialize};

/// An estimate and its 95 % confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub fn around(mean: f64, half_width: f64) -> Self {
        Self { mean, low: mean - half_width, high: mean + half_width }
    }

    pub fn half_width(self) -> f64 {
        (self.high - self.low) / 2.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Ratio {
    pub fn of(y: f64, x: f64) -> Self {
        Self { x, y, xx: x * x, xy: x * y, yy: y * y }
    }

    /// Gives all that is in it the weight `keep`.
    pub fn fade(&mut self, keep: f64) {
        self.x *= keep;
        self.y *= keep;
        self.xx *= keep * keep;
        self.xy *= keep * keep;
        self.yy *= keep * keep;
    }

    /// Multiplies the variance by `factor`, as that much fewer observations would.
    pub(crate) fn inflate(&mut self, factor: f64) {
        self.xx *= factor;
        self.xy *= factor;
        self.yy *= factor;
    }

    /// How many observations of equal weight it is worth: Kish's effective sample size.
    pub fn size(&self) -> f64 {
        if self.xx > 0.0 { self.x * self.x / self.xx } else { 0.0 }
    }

    /// `None` unless it is worth `least` observations, which must be above 1.
    pub fn interval(&self, least: f64) -> Option<Interval> {
        let size = Some(self.size()).filter(|&size| size >= least)?;
        let ratio = self.y / self.x;
        let squares = (self.yy - 2.0 * ratio * self.xy + ratio * ratio * self.xx).max(0.0);
        let error = (squares * size / (size - 1.0)).sqrt() / self.x;
        Some(Interval::around(ratio, student(size - 1.0) * error))
    }
}

impl std::ops::AddAssign for Ratio {
    fn add_assign(&mut self, other: Self) {
        self.x += other.x;
        self.y += other.y;
        self.xx += other.xx;
        self.xy += other.xy;
        self.yy += other.yy;
    }
}

/// The 97.5th percentile of Student's t, as a series in one over the degrees of freedom.
/// The last term makes it right for one degree, and at most 7 % too wide elsewhere.
fn student(freedom: f64) -> f64 {
    1.96 + (2.37 + (2.82 + 5.56 / freedom) / freedom) / freedom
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
    fn the_interval_holds_the_truth_nineteen_times_in_twenty() {
        let mut random = fastrand::Rng::with_seed(1);
        let holds = |_: &u32| {
            let mut ratio = Ratio::default();
            for _ in 0..8 {
                let x = 0.5 + random.f64();
                ratio += Ratio::of(x * (1.5 + random.f64()), x);
            }
            let interval = ratio.interval(2.0).unwrap();
            (interval.low..interval.high).contains(&2.0)
        };
        let held = (0..2000).filter(holds).count();
        assert!((1860..1960).contains(&held), "{held}");
    }

    #[test]
    fn one_heavy_observation_counts_as_one() {
        let mut ratio = Ratio::of(100.0, 100.0);
        (0..5).for_each(|_| ratio += Ratio::of(1.0, 1.0));
        assert_eq!(ratio.interval(2.0), None);
    }
}
