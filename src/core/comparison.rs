//! The one comparison: how much faster is some work with the ceiling lifted?
//!
//! A lift has three windows of equal length: before it (rate a), inside it (c) and after it (b). Its
//! two *edges* have the gains ln(c/a) and ln(c/b). If the lift does nothing, they are mirror images
//! for any stationary program, so any odd function of them has a mean of zero.
//!
//! A change of phase makes an edge wild. It is clipped and never dropped, which is Huber's estimate:
//! the clipped residuals sum to zero. That makes it a ratio, with the gains of all edges over the
//! exposures of those that were not clipped. Energy is compared in the same way.

use derive_more::{AddAssign, Mul};

use crate::statistics::{Estimate, Z95, student};

/// How far beyond what its clock can explain noise may carry an edge before it is clipped.
const LEEWAY: f64 = 0.1;

/// An edge should have a `gain` of some share of its `exposure`. That share is what is estimated.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub gain: f64,
    pub exposure: f64,
}

/// The mean of one lift's edges. Those of several tasks in one lift can be added, with weights.
#[derive(Clone, Copy, Debug, Default, AddAssign, Mul)]
pub struct Comparison {
    pub gain: f64,
    /// Of the edges that were not clipped, and of all.
    pub exposure: f64,
    pub whole_exposure: f64,
    /// The difference between the two edges, which no lift causes, and the size of that.
    pub swing: f64,
    pub roughness: f64,
}

impl Comparison {
    /// The clocks can explain a gain of at most `most`, and the share is thought to be `expected`.
    pub fn of(edges: [Option<Edge>; 2], expected: f64, most: f64) -> Option<Self> {
        let (reach, count) = (most + LEEWAY, edges.iter().flatten().count() as f64);
        let mut sum = Self::default();
        let residuals = edges.map(|edge| {
            let Edge { gain, exposure } = edge?;
            let residual = gain - expected * exposure;
            let is_wild = residual.abs() > reach;
            sum.gain += if is_wild { reach.copysign(residual) } else { gain };
            sum.exposure += if is_wild { 0.0 } else { exposure };
            sum.whole_exposure += exposure;
            Some(residual.clamp(-reach, reach))
        });
        let swing = match residuals {
            [Some(first), Some(second)] => first - second,
            [Some(only), None] | [None, Some(only)] => only,
            [None, None] => return None,
        };
        Some(Self { swing, roughness: swing.abs(), ..sum * (1.0 / count) })
    }

    /// What is left once this `share` is allowed for.
    pub fn beyond(self, share: f64) -> Self {
        Self { gain: self.gain - share * self.exposure, ..self }
    }
}

/// Some comparisons, as the sums of a ratio estimator: y is a gain and x an exposure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    pub count: f64,
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
    swings: f64,
    roughness: f64,
}

impl Evidence {
    /// All that it held before gets the weight `keep`.
    pub fn add(&mut self, comparison: Comparison, keep: f64) {
        let Comparison { gain: y, exposure: x, swing, roughness, .. } = comparison;
        self.count = self.count * keep + 1.0;
        self.x = self.x * keep + x;
        self.y = self.y * keep + y;
        self.roughness = self.roughness * keep + roughness;
        let keep = keep * keep;
        self.xx = self.xx * keep + x * x;
        self.xy = self.xy * keep + x * y;
        self.yy = self.yy * keep + y * y;
        self.swings = self.swings * keep + swing * swing;
    }

    /// The share. Its variance is widened as Student's t is, so that it can pass for a normal one.
    ///
    /// The swings show the noise from the first lift on: with three windows alike, the mean of the
    /// edges has three quarters of their variance. The spread between lifts may show more.
    pub fn estimate(&self) -> Option<Estimate> {
        let value = (self.x > 0.0).then(|| self.y / self.x)?;
        let between = self.yy - 2.0 * value * self.xy + value * value * self.xx;
        let squares = (0.75 * self.swings + between) * self.count / (2.0 * self.count - 1.0);
        let squares = squares.max(between * self.count / (self.count - 1.0).max(1.0));
        let widening = student(2.0 * self.count + 1.0) / Z95;
        Some(Estimate { value, variance: squares * (widening / self.x).powi(2) })
    }

    /// How far the windows differ for no reason, as a share of the exposure.
    pub fn roughness(&self) -> f64 {
        self.roughness / self.x
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean rate from `start` for `length` of a program that repeats these spans and rates.
    fn rate(phases: &[(f64, f64)], start: f64, length: f64) -> f64 {
        let period: f64 = phases.iter().map(|phase| phase.0).sum();
        let done = |time: f64| {
            let (mut left, turns) = (time % period, (time / period).floor());
            let each = phases.iter().map(|&(span, rate)| {
                let within = left.min(span);
                left -= within;
                (turns * span + within) * rate
            });
            each.sum::<f64>()
        };
        (done(start + length) - done(start)) / length
    }

    #[test]
    fn the_interval_holds_the_true_gain_of_any_program_even_if_that_is_none() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut holds = |truth: f64| {
            let scale = (8.0 * random.f64() - 4.0).exp();
            let phase = |_| (scale * (0.2 + random.f64()), (2.0 * random.f64()).exp());
            let phases: Vec<_> = (0..3).map(phase).collect();
            let mut evidence = Evidence::default();
            for _ in 0..100 {
                let start = 1e4 * random.f64();
                let [a, c, b] = [0.0, 1.0, 2.0].map(|at| rate(&phases, start + at, 1.0));
                let edge =
                    |outer: f64| Some(Edge { gain: (c / outer).ln() + truth, exposure: 1.0 });
                let expected = evidence.estimate().map_or(0.0, |it| it.value.clamp(0.0, 0.5));
                evidence.add(Comparison::of([edge(a), edge(b)], expected, 0.5).unwrap(), 1.0);
            }
            let interval = evidence.estimate().unwrap().interval().widened(1e-9);
            (interval.low..=interval.high).contains(&truth)
        };
        for truth in [0.0, 0.1] {
            let held = (0..400).filter(|_| holds(truth)).count();
            assert!(held >= 372, "{held} of 400 at {truth}");
        }
    }

    #[test]
    fn a_wild_edge_is_clipped_and_not_dropped() {
        let edges = [9.0, 0.2].map(|gain| Some(Edge { gain, exposure: 1.0 }));
        let Comparison { gain, exposure, .. } = Comparison::of(edges, 0.0, 0.3).unwrap();
        assert!((gain - 0.3).abs() < 1e-12 && exposure == 0.5);
    }
}
