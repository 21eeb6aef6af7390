//! What a task has shown of its delay at each step.
//!
//! Time per instruction is close to `a/f + b`, so extra time is close to the task's sensitivity
//! times the clock's stretch. That line predicts the steps not tried; the rest speak for themselves.

use crate::Khz;

const POINTS: usize = 16;
/// The most spans that a point remembers.
const MEMORY: f32 = 100.0;
/// No span is measured with less variance than this.
pub const FINEST: f64 = 0.003 * 0.003;
/// The variance of the sensitivity of a task not yet measured, which is taken to be 1.
const IGNORANCE: f64 = 1.0;

#[derive(Clone, Copy, Debug, Default)]
struct Point {
    khz: u32,
    /// One over the variance of `extra`.
    weight: f32,
    stretch: f32,
    extra: f32,
}

/// Extra time as a fraction of base time, and its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub extra: f64,
    pub error: f64,
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Curve {
    is_taught: bool,
    sensitivity: f64,
    sensitivity_variance: f64,
    /// What noise alone adds to the error of `sensitivity`.
    sensitivity_error: f64,
    /// A running mean of the recent surprises, in standard errors.
    drift: f64,
    /// How many times greater than stated the variance of its measurements has proved.
    unruliness: f64,
    points: [Point; POINTS],
}

impl Default for Curve {
    fn default() -> Self {
        Self {
            points: Default::default(),
            is_taught: false,
            sensitivity: 1.0,
            sensitivity_variance: IGNORANCE,
            sensitivity_error: 1.0,
            drift: 0.0,
            unruliness: 1.0,
        }
    }
}

/// The variance of a step's distance from the line.
fn irregularity(stretch: f64) -> f64 {
    (0.015 + 0.02 * stretch).powi(2)
}

impl Curve {
    pub const BUSY_BYTES: usize = std::mem::offset_of!(Self, sensitivity_error);

    /// The share of its time at full speed that scales with the clock, once that is known.
    pub fn sensitivity(&self) -> Option<f64> {
        (self.sensitivity_variance < IGNORANCE / 4.0).then(|| self.sensitivity.min(1.0))
    }

    /// The sensitivity that fits best, and its standard error from noise alone.
    pub fn fitted(&self) -> (f64, f64) {
        (self.sensitivity, self.sensitivity_error)
    }

    pub fn at(&self, step: Khz, stretch: f64) -> Estimate {
        let point =
            self.is_taught.then(|| self.points.iter().find(|point| point.khz == step.0)).flatten();
        let Some(point) = point else {
            let doubt = self.sensitivity().map_or(0.0, |_| {
                irregularity(stretch) + self.sensitivity_variance * stretch * stretch
            });
            return Estimate { extra: self.sensitivity * stretch, error: doubt.sqrt() };
        };
        let line = self.sensitivity * f64::from(point.stretch);
        let variance = 1.0 / f64::from(point.weight);
        let trust = irregularity(stretch) / (irregularity(stretch) + variance);
        let extra = line + trust * (f64::from(point.extra) - line);
        Estimate { extra: extra.max(0.0), error: (trust * variance).sqrt() }
    }

    /// Takes in one span, measured with a variance of `noise`.
    pub fn learn(&mut self, step: Khz, stretch: f64, extra: f64, noise: f64) {
        let noise = noise * self.unruliness + FINEST;
        let expected = self.at(step, stretch);
        let surprise = (extra - expected.extra) / (noise + expected.error.powi(2)).sqrt();
        let excess = surprise.powi(2).min(9.0) - 1.0;
        self.unruliness = (self.unruliness * (1.0 + excess / 32.0)).clamp(1.0, 100.0);
        // Chance alone gives the drift a deviation of a third. Bad news twice running shows a new
        // phase. Good news must come three times: a task that spins for another brings much of it.
        self.drift += (surprise.clamp(-4.5, 6.0) - self.drift) / 5.0;
        if self.drift.abs() > 2.0 {
            *self = Self { unruliness: self.unruliness, ..Self::default() };
        }
        self.is_taught = true;
        self.record(step, stretch as f32, extra as f32, (1.0 / noise) as f32);
        self.fit();
    }

    pub fn forget(&mut self) {
        // On a crowded CPU this comes at every sample, and the points need not even be fetched.
        if self.is_taught {
            *self = Self::default();
        }
    }

    /// Takes all that it has learnt to have had `factor` times the variance that was stated.
    pub fn doubt(&mut self, factor: f64) {
        for point in &mut self.points {
            point.weight = (point.weight / factor as f32).max(1.0);
        }
        self.fit();
    }

    fn record(&mut self, step: Khz, stretch: f32, extra: f32, weight: f32) {
        // Old evidence fades, so that a step once found wanting is tried again.
        for point in &mut self.points {
            point.weight = (point.weight * 0.999).max(1.0);
        }
        let worth = |point: &Point| if point.khz == step.0 { -1.0 } else { point.weight };
        let point = self.points.iter_mut().min_by(|a, b| worth(a).total_cmp(&worth(b)));
        let point = point.expect("there are points");
        if point.khz != step.0 {
            *point = Point { khz: step.0, ..Point::default() };
        }
        point.weight = (point.weight + weight).min(MEMORY * weight);
        point.stretch += (stretch - point.stretch) * weight / point.weight;
        point.extra += (extra - point.extra) * weight / point.weight;
    }

    fn fit(&mut self) {
        let (mut sum, mut weight) = (1.0 / IGNORANCE, 1.0 / IGNORANCE);
        let mut noise = 1.0 / IGNORANCE;
        for point in self.points.iter().filter(|point| point.khz != 0) {
            let stretch = f64::from(point.stretch);
            let variance = irregularity(stretch) + 1.0 / f64::from(point.weight);
            sum += stretch * f64::from(point.extra) / variance;
            weight += stretch * stretch / variance;
            noise += (stretch / variance).powi(2) / f64::from(point.weight);
        }
        self.sensitivity = (sum / weight).max(0.0);
        self.sensitivity_variance = 1.0 / weight;
        self.sensitivity_error = noise.sqrt() / weight;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_step_predicts_another_and_a_new_phase_replaces_the_old() {
        let mut curve = Curve::default();
        assert_eq!((curve.sensitivity(), curve.at(Khz(1000), 1.0).extra), (None, 1.0));
        (0..50).for_each(|_| curve.learn(Khz(1500), 0.5, 0.05, 0.0));
        assert!((curve.at(Khz(1000), 1.0).extra - 0.1).abs() < 0.01);
        (0..2).for_each(|_| curve.learn(Khz(1500), 0.5, 0.5, 0.0));
        assert!((curve.at(Khz(1000), 1.0).extra - 1.0).abs() < 0.01);
    }

    #[test]
    fn a_span_that_passed_for_exact_is_outweighed_once_doubted() {
        let mut curve = Curve::default();
        curve.learn(Khz(1900), 0.1, 0.2, 0.0);
        curve.doubt(0.01 / FINEST);
        (0..100).for_each(|_| curve.learn(Khz(1700), 0.2, 0.05, 0.01));
        assert!((curve.at(Khz(1500), 0.3).extra - 0.075).abs() < 0.02);
    }

    #[test]
    fn a_clock_that_did_not_slow_shows_no_sensitivity() {
        let mut curve = Curve::default();
        (0..50).for_each(|_| curve.learn(Khz(1500), 0.0, 0.0, 0.0));
        assert_eq!(curve.sensitivity(), None);
    }
}
