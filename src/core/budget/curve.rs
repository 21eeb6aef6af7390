//! What a task has shown of its delay at each step.
//!
//! Time per instruction is close to a/f + b, so extra time is close to the task's *sensitivity*
//! times the clock's stretch. That line, fitted by weighted least squares, predicts the steps not
//! tried. A step that was tried has its own mean, shrunk towards the line while it is noisy.

use super::tuning::TUNING;
use crate::Khz;

/// The most steps that a curve remembers.
const POINTS: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
struct Point {
    khz: u32,
    /// How many spans it is worth.
    spans: f32,
    stretch: f32,
    extra: f32,
}

/// A value and its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
}

/// A running mean of the recent residuals, in standard errors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Drift(f64);

impl Drift {
    /// Takes in a span's `extra`, and returns it kept near what was `expected`: one wild span must
    /// not spoil the mean of many. A run of residuals on one side shows a new phase, to which the
    /// old spans do not apply. Then it returns `None`.
    pub fn see(&mut self, extra: f64, expected: Estimate, span_variance: f64) -> Option<f64> {
        let error = (span_variance + expected.error.powi(2)).sqrt();
        let residual = (extra - expected.value) / error;
        let residual = residual.clamp(-TUNING.most_residual, TUNING.most_residual);
        self.0 += (residual - self.0) / TUNING.drift_spans;
        if self.0.abs() > TUNING.phase_drift {
            *self = Self::default();
            return None;
        }
        Some(expected.value + residual * error)
    }
}

#[derive(Clone, Debug)]
pub struct Curve {
    /// Before any span it is 1, with a variance of 1.
    sensitivity: f64,
    variance: f64,
    /// What noise alone adds to the error of `sensitivity`.
    noise_error: f64,
    /// The variance of one span's measure.
    span_variance: f64,
    drift: Drift,
    points: [Point; POINTS],
}

impl Default for Curve {
    fn default() -> Self {
        Self {
            sensitivity: 1.0,
            variance: 1.0,
            noise_error: 1.0,
            span_variance: 0.0,
            drift: Drift::default(),
            points: Default::default(),
        }
    }
}

/// The variance of a step's true distance from the line.
pub fn irregularity(stretch: f64) -> f64 {
    (TUNING.irregularity + TUNING.irregularity_per_stretch * stretch).powi(2)
}

impl Curve {
    /// The share of its time at full speed that scales with the clock, once that is known.
    pub fn sensitivity(&self) -> Option<f64> {
        (self.variance < TUNING.known_sensitivity.powi(2)).then(|| self.sensitivity.min(1.0))
    }

    /// The sensitivity that fits best, and its error from noise alone.
    pub fn fitted(&self) -> Estimate {
        Estimate { value: self.sensitivity, error: self.noise_error }
    }

    /// Whether it rests on enough spans that one spoilt span would have been found out.
    pub fn is_confirmed(&self) -> bool {
        let spans: f32 = self.points.iter().map(|point| point.spans).sum();
        self.sensitivity().is_some() && f64::from(spans) >= TUNING.confirming_spans
    }

    pub fn has_tried(&self, step: Khz) -> bool {
        self.points.iter().any(|point| point.khz == step.0)
    }

    /// The extra time at `step`, as a fraction of base time.
    pub fn at(&self, step: Khz, stretch: f64) -> Estimate {
        let line = self.sensitivity * stretch;
        let Some(point) = self.points.iter().find(|point| point.khz == step.0) else {
            let doubt = irregularity(stretch) + self.variance * stretch * stretch;
            return Estimate {
                value: line,
                error: self.sensitivity().map_or(0.0, |_| doubt.sqrt()),
            };
        };
        let variance = self.span_variance / f64::from(point.spans);
        let trust = irregularity(stretch) / (irregularity(stretch) + variance);
        let residual = f64::from(point.extra) - self.sensitivity * f64::from(point.stretch);
        Estimate { value: (line + trust * residual).max(0.0), error: (trust * variance).sqrt() }
    }

    /// Takes in one span, measured with a variance of `noise`.
    pub fn learn(&mut self, step: Khz, stretch: f64, extra: f64, noise: f64) {
        let span_variance = noise + TUNING.finest_span.powi(2);
        let believed = self.drift.see(extra, self.at(step, stretch), span_variance);
        if believed.is_none() {
            *self = Self::default();
        }
        let extra = self.sensitivity().and(believed).unwrap_or(extra);
        self.span_variance = span_variance;
        self.record(step, stretch as f32, extra as f32);
        self.fit();
    }

    fn record(&mut self, step: Khz, stretch: f32, extra: f32) {
        let worth = |point: &Point| if point.khz == step.0 { -1.0 } else { point.spans };
        let point = self.points.iter_mut().min_by(|a, b| worth(a).total_cmp(&worth(b)));
        let point = point.expect("there are points");
        if point.khz != step.0 {
            *point = Point { khz: step.0, ..Point::default() };
        }
        point.spans = (point.spans + 1.0).min(TUNING.curve_spans as f32);
        point.stretch += (stretch - point.stretch) / point.spans;
        point.extra += (extra - point.extra) / point.spans;
    }

    /// With weights w, the slope through the origin is Σwxy ÷ Σwx², and its variance 1 ÷ Σwx².
    fn fit(&mut self) {
        let (mut sum, mut weight, mut noise) = (1.0, 1.0, 1.0);
        for point in self.points.iter().filter(|point| point.khz != 0) {
            let stretch = f64::from(point.stretch);
            let measuring = self.span_variance / f64::from(point.spans);
            let variance = irregularity(stretch) + measuring;
            sum += stretch * f64::from(point.extra) / variance;
            weight += stretch * stretch / variance;
            noise += (stretch / variance).powi(2) * measuring;
        }
        self.sensitivity = (sum / weight).max(0.0);
        self.variance = 1.0 / weight;
        self.noise_error = noise.sqrt() / weight;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_step_predicts_another_and_a_new_phase_replaces_the_old() {
        let mut curve = Curve::default();
        assert_eq!((curve.sensitivity(), curve.at(Khz(1000), 1.0).value), (None, 1.0));
        (0..50).for_each(|_| curve.learn(Khz(1500), 0.5, 0.05, 0.0));
        assert!((curve.at(Khz(1000), 1.0).value - 0.1).abs() < 0.01);
        (0..2).for_each(|_| curve.learn(Khz(1500), 0.5, 0.5, 0.0));
        assert!((curve.at(Khz(1000), 1.0).value - 1.0).abs() < 0.01);
    }

    #[test]
    fn a_span_that_passed_for_exact_is_outweighed_once_the_task_proves_noisy() {
        let mut curve = Curve::default();
        curve.learn(Khz(1900), 0.1, 0.2, 0.0);
        (0..100).for_each(|_| curve.learn(Khz(1700), 0.2, 0.05, 0.01));
        assert!((curve.at(Khz(1500), 0.3).value - 0.075).abs() < 0.02);
    }

    #[test]
    fn a_spoilt_first_span_is_overturned_before_the_curve_is_confirmed() {
        let mut curve = Curve::default();
        curve.learn(Khz(1500), 0.5, 0.6, 0.0);
        assert_eq!(curve.sensitivity(), Some(1.0));
        while !curve.is_confirmed() {
            curve.learn(Khz(1500), 0.5, 0.05, 0.0);
        }
        assert!((curve.sensitivity().unwrap() - 0.1).abs() < 0.01);
    }

    #[test]
    fn a_clock_that_did_not_slow_shows_no_sensitivity() {
        let mut curve = Curve::default();
        (0..50).for_each(|_| curve.learn(Khz(1500), 0.0, 0.0, 0.0));
        assert_eq!(curve.sensitivity(), None);
    }
}
