//! What a task has shown of its delay at each pair of steps.
//!
//! With x the core's stretch and y the uncore's, extra time is close to a quadratic in the two: a
//! slower core hides some of a slower uncore. That is fitted by Bayesian least squares. As on a
//! [`Curve`](crate::budget::curve::Curve), a pair that was tried also has its own mean.

use super::Steps;
use crate::budget::clock::Clock;
use crate::budget::curve::{Drift, Estimate, irregularity};
use crate::budget::mix::Setting;
use crate::budget::tuning::TUNING;

/// The most pairs that a surface remembers.
const POINTS: usize = 32;
const TERMS: usize = 6;

type Terms = [f64; TERMS];

fn terms([x, y]: [f64; 2]) -> Terms {
    [1.0, x, y, x * x, y * y, x * y]
}

fn dot(a: &Terms, b: &Terms) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn stretches(steps: Steps, clock: &Clock) -> [f64; 2] {
    [clock.stretch(steps.core), steps.uncore.stretch()]
}

#[derive(Clone, Copy, Debug)]
struct Point {
    steps: Steps,
    stretches: [f64; 2],
    spans: f64,
    extra: f64,
}

#[derive(Clone, Debug)]
pub struct Surface {
    weights: Terms,
    covariance: [Terms; TERMS],
    /// The variance of one span's measure.
    span_variance: f64,
    drift: Drift,
    points: Vec<Point>,
}

impl Default for Surface {
    fn default() -> Self {
        let [core, uncore] = TUNING.first_sensitivities;
        let (slope, bend) = (TUNING.slope_doubt, TUNING.curvature_doubt);
        let errors = [TUNING.irregularity, slope, slope, bend, bend, bend];
        let row =
            |at: usize| std::array::from_fn(|to| if to == at { errors[at].powi(2) } else { 0.0 });
        Self {
            weights: [0.0, core, uncore, 0.0, 0.0, 0.0],
            covariance: std::array::from_fn(row),
            span_variance: 0.0,
            drift: Drift::default(),
            points: Vec::new(),
        }
    }
}

impl Surface {
    pub fn is_known(&self) -> bool {
        !self.points.is_empty()
    }

    /// The extra time at `steps`, as a fraction of base time.
    pub fn at(&self, steps: Steps, clock: &Clock) -> Estimate {
        if steps == Steps::LIFTED {
            return Estimate { value: 0.0, error: 0.0 };
        }
        let [x, y] = stretches(steps, clock);
        let (terms, own) = (terms([x, y]), irregularity(x.max(y)));
        let smooth = dot(&self.weights, &terms);
        let (value, variance) = match self.points.iter().find(|point| point.steps == steps) {
            Some(point) => {
                let variance = self.span_variance / point.spans;
                let trust = own / (own + variance);
                (smooth + trust * (point.extra - smooth), trust * variance)
            }
            None => (smooth, own + dot(&self.covariance.map(|row| dot(&row, &terms)), &terms)),
        };
        Estimate { value: value.clamp(0.0, x.max(y)), error: variance.sqrt() }
    }

    /// Takes in one span, measured with a variance of `noise`.
    pub fn learn(&mut self, steps: Steps, clock: &Clock, extra: f64, noise: f64) {
        let span_variance = noise + TUNING.finest_span.powi(2);
        let believed = self.drift.see(extra, self.at(steps, clock), span_variance);
        let mut points = believed.map_or(Vec::new(), |_| std::mem::take(&mut self.points));
        let extra = believed.unwrap_or(extra);
        // The latest is last, so that the one left longest untried is the first to go.
        let known = points.iter().position(|point| point.steps == steps);
        let before = known.map(|at| points.remove(at));
        let (spans, mean) = before.map_or((0.0, 0.0), |point| (point.spans, point.extra));
        let spans = (spans + 1.0).min(TUNING.curve_spans);
        let (stretches, extra) = (stretches(steps, clock), mean + (extra - mean) / spans);
        points.drain(..(points.len() + 1).saturating_sub(POINTS));
        points.push(Point { steps, stretches, spans, extra });
        *self = Self { span_variance, drift: self.drift, ..Self::default() };
        points.iter().for_each(|point| self.fit(point));
        self.points = points;
    }

    /// With H the point's terms, P the covariance and R the point's variance: S = HPHᵀ + R, the
    /// weights move by PHᵀ × residual ÷ S, and P loses PHᵀHP ÷ S.
    fn fit(&mut self, point: &Point) {
        let [x, y] = point.stretches;
        let terms = terms([x, y]);
        let gain = self.covariance.map(|row| dot(&row, &terms));
        let variance =
            dot(&gain, &terms) + irregularity(x.max(y)) + self.span_variance / point.spans;
        let residual = point.extra - dot(&self.weights, &terms);
        for ((weight, row), own) in self.weights.iter_mut().zip(&mut self.covariance).zip(gain) {
            *weight += own * residual / variance;
            row.iter_mut().zip(gain).for_each(|(entry, other)| *entry -= own * other / variance);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::UncoreStep;
    use super::*;
    use crate::{CoreKind, CpuSet, Domain, Khz, Knob};

    #[test]
    fn the_two_knobs_are_told_apart_and_a_new_phase_replaces_the_old() {
        let (cpus, steps) = (CpuSet::default(), vec![Khz(1200)]);
        let clock = Clock::new(&Domain { cpus, kind: CoreKind(0), steps, knob: Knob::Ceiling });
        let pair = |core: u32, uncore: u32| Steps {
            core: Khz(core),
            uncore: UncoreStep { khz: Khz(uncore), speed: f64::from(uncore) / 1200.0 },
        };
        let mut surface = Surface::default();
        let teach = |surface: &mut Surface, core: f64, uncore: f64| {
            for steps in [pair(1000, 1200), pair(1200, 800), pair(900, 600), pair(800, 1000)] {
                let [x, y] = stretches(steps, &clock);
                (0..4).for_each(|_| surface.learn(steps, &clock, core * x + uncore * y, 0.0));
            }
        };
        teach(&mut surface, 0.8, 0.05);
        assert!((surface.at(pair(1200, 700), &clock).value - 0.036).abs() < 0.02, "{surface:?}");
        (0..2).for_each(|_| teach(&mut surface, 0.05, 0.6));
        assert!((surface.at(pair(1200, 700), &clock).value - 0.43).abs() < 0.04, "{surface:?}");
    }
}
