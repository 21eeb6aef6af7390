//! The slack that an account holds back, in case its delay was measured too low.

use super::span::Verdict;

/// The promise's allowance for measuring error, as a share of base time, less some for the bursts
/// of real programs, whose errors have long tails.
const MEASURING_ERROR: f64 = 0.0035;
/// The standard errors of measurement that must fit in that allowance or be held back.
const CONFIDENCE: f64 = 3.5;

/// The errors of all the spans judged so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Margin {
    variance: f64,
    spans: f64,
    /// The sum of each [`Verdict::credence`].
    credence: f64,
}

impl Margin {
    pub fn add(&mut self, verdict: &Verdict) {
        self.variance += verdict.variance;
        self.spans += 1.0;
        self.credence += verdict.credence;
    }

    /// For work whose base time is `base`. Both are in seconds.
    pub fn seconds(&self, base: f64) -> f64 {
        // A reading that was not believed hides its own noise, and repeats the error of the rest.
        let error = self.variance.sqrt() * (self.spans + 1.0) / (self.credence + 1.0);
        (CONFIDENCE * error - MEASURING_ERROR * base).max(0.0)
    }
}
