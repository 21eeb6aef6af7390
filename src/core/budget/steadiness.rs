//! How steady a task's instruction rate is, and the sharper measure that a steady task allows.
//!
//! A probe and its flank are both brief, so their ratio is noisy. If the probes differ only by
//! that noise, then their long-run mean against a whole span's rate is far more exact. This
//! teaches the curve only: an unchanged rate does not prove an unchanged phase.

use super::curve::FINEST;
use super::span::Span;

/// The spans and the probes that the running means cover.
const MEMORY: f64 = 32.0;
/// A reading's standard deviation over the mean [`Span::wobble`], if readings are independent.
const DEVIATION_PER_WOBBLE: f64 = 0.6;
/// The variance of a measure by flanks, in readings' variances: 1 if those are independent, and
/// more under the bursts of real programs.
const FLANKS: f64 = 1.8;
/// Probes may scatter this much more than readings do by chance alone, in variance.
const CHANCE: f64 = 1.5;
/// A variance this many times another is a different level of noise.
const MISRATED: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Steadiness {
    /// The mean wobble of its spans.
    pub wobble: f64,
    spans: f64,
    /// The variance of a reading, as the curve's evidence was weighed.
    rated: f64,
    /// The mean rate in its probes, and their relative variance.
    top_rate: f64,
    scatter: f64,
    probes: f64,
}

impl Steadiness {
    /// Takes in a [`Span::wobble`]. Returns how many times greater the variance of readings has
    /// proved since it last said so, once that is a lot: a few calm spans can pass for exact ones.
    pub fn see_span(&mut self, wobble: f64) -> Option<f64> {
        self.spans = (self.spans + 1.0).min(MEMORY);
        self.wobble += (wobble.min(0.3) - self.wobble) / self.spans;
        let variance = self.reading_variance();
        let factor = (variance + FINEST) / (self.rated + FINEST);
        if !(1.0 / MISRATED..MISRATED).contains(&factor) {
            self.rated = variance;
        }
        (factor >= MISRATED).then_some(factor)
    }

    fn reading_variance(&self) -> f64 {
        (DEVIATION_PER_WOBBLE * self.wobble).powi(2)
    }

    pub fn see_probe(&mut self, rate: f64) {
        self.probes = (self.probes + 1.0).min(2.0 * MEMORY);
        let before = self.top_rate;
        self.top_rate += (rate - before) / self.probes;
        let square = (rate - before) * (rate - self.top_rate) / self.top_rate.powi(2);
        self.scatter += (square - self.scatter) / self.probes.min(MEMORY);
    }

    /// The better measure of a span's extra time, with its variance. Its flanks showed `extra`.
    pub fn sharpen(&self, span: &Span, extra: f64) -> (f64, f64) {
        let reading = self.reading_variance();
        let wander = (self.scatter - CHANCE * reading).max(0.0);
        let (extra, variance) = span
            .mean_rate()
            .map(|(rate, readings)| {
                let variance = reading / readings + self.scatter.max(reading) / self.probes;
                (self.top_rate / rate - 1.0, variance + wander)
            })
            .filter(|&(_, variance)| variance < reading)
            .unwrap_or((extra, FLANKS * reading));
        (extra, variance * (1.0 + extra.max(0.0)).powi(2))
    }
}
