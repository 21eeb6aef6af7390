//! How some work's time follows the two clocks.
//!
//! Time per instruction is close to a/f + b, so extra time is close to the work's *sensitivity* times
//! the clock's stretch. Measured sweeps bend, a slower core hides some of a slower uncore, and the top
//! step may stand apart, so each has a term too.

use std::sync::LazyLock;

use crate::budget::calendar::LIFT_MEMORY;
use crate::budget::setting::{Stretch, delay_share};
use crate::statistics::{Estimate, Regression, RunningMean, dot};

const TERMS: usize = 6;
type Weights = [f64; TERMS];

/// The mean and the standard error of each term's weight. They span the measured sweeps.
const TERM_PRIORS: [(f64, f64); TERMS] =
    [(0.6, 0.5), (0.0, 0.15), (0.3, 0.3), (0.0, 0.15), (0.0, 0.15), (0.0, 0.004)];
static PRIOR: LazyLock<Regression<TERMS>> = LazyLock::new(|| {
    let variance = |a: usize, b| if a == b { TERM_PRIORS[a].1.powi(2) } else { 0.0 };
    Regression::new(TERM_PRIORS.map(|(mean, _)| mean), variance)
});
/// The share of its first doubt that comes back at each probe, since work drifts.
const DRIFT: f64 = 1e-4;
/// The usual size of a probe's surprise: at first, and at least.
const FIRST_NOISE: f64 = 0.02;
pub const LEAST_NOISE: f64 = 0.002;
/// A surprise of this many times the usual size is clipped. Two in a row, the same way, show other work.
const CHANGE: f64 = 4.0;
/// The stretch at which its sensitivity is given, and at which a dip tries it.
pub const TELLING_STRETCH: f64 = 0.35;

/// The slower and the faster side of each edge of a probe.
pub type Edges = [Option<[Stretch; 2]>; 2];

fn terms(Stretch { core, uncore }: Stretch) -> Weights {
    let [core_share, uncore_share] = [core, uncore].map(delay_share);
    let is_slowed = (core.max(uncore) / (TELLING_STRETCH / 10.0)).min(1.0);
    [core, core * core_share, uncore, uncore * uncore_share, core_share * uncore_share, is_slowed]
}

#[derive(Clone, Debug)]
pub struct Response {
    fit: Regression<TERMS>,
    /// The probes of this work.
    pub probes: u32,
    noise: RunningMean,
    /// What was clipped from the last surprise.
    excess: f64,
}

impl Default for Response {
    fn default() -> Self {
        Self {
            fit: PRIOR.clone(),
            probes: 0,
            noise: RunningMean { value: FIRST_NOISE, weight: 1.0 },
            excess: 0.0,
        }
    }
}

impl Response {
    pub fn is_known(&self) -> bool {
        self.probes > 0
    }

    /// Whether the last probe was far from what was expected, and the one before it was not.
    pub fn is_surprised(&self) -> bool {
        self.excess != 0.0
    }

    /// The extra time, as a fraction of base time. Noise may carry it a little past what can be.
    pub fn extra(&self, stretch: Stretch) -> f64 {
        let worst = stretch.worst();
        if worst == 0.0 {
            0.0
        } else {
            dot(&self.fit.weights, &terms(stretch)).clamp(-delay_share(worst), 2.0 * worst)
        }
    }

    pub fn estimate(&self, stretch: Stretch) -> Estimate {
        Estimate { value: self.extra(stretch), ..self.fit.at(&terms(stretch)) }
    }

    /// The share of its time at full speed that scales with the clock, as it shows at this stretch or more.
    pub fn sensitivity(&self, stretch: f64) -> Option<f64> {
        let core = stretch.max(TELLING_STRETCH);
        self.is_known().then(|| (self.extra(Stretch { core, uncore: 0.0 }) / core).clamp(0.0, 1.0))
    }

    /// Takes in the gain that a probe has `seen` beyond the prediction. Returns whether it now knows work that it did not.
    pub fn learn(&mut self, edges: Edges, seen: f64) -> bool {
        let (slopes, before) = self.gain(edges);
        let (noise, doubt) =
            (self.noise.value.max(LEAST_NOISE).powi(2), self.fit.at(&slopes).variance);
        let reach = CHANGE * (noise + doubt).sqrt();
        let mut surprise = seen.clamp(-reach, reach);
        let excess = seen - surprise;
        self.noise.add(surprise.abs() * (noise / (noise + doubt)).sqrt(), 1.0, LIFT_MEMORY);
        if excess * std::mem::replace(&mut self.excess, excess) > 0.0 {
            (self.fit, self.probes, self.excess) = (PRIOR.clone(), 0, 0.0);
            surprise = seen + before - self.gain(edges).1;
        }
        self.fit.forget(&PRIOR, DRIFT);
        // A standard deviation is a quarter more than a mean size.
        self.fit.learn(&self.gain(edges).0, surprise, 1.57 * noise);
        self.probes = self.probes.saturating_add(1);
        self.probes == 1
    }

    /// The mean gain that it predicts for a probe's edges, and how each weight moves that.
    fn gain(&self, edges: Edges) -> (Weights, f64) {
        let (mut slopes, mut gain) = ([0.0; TERMS], 0.0);
        let count = edges.iter().flatten().count() as f64;
        for (stretch, sign) in
            edges.into_iter().flatten().flat_map(|sides| sides.into_iter().zip([1.0, -1.0]))
        {
            let (extra, weight) = (self.extra(stretch), sign / count);
            gain += weight * extra.ln_1p();
            slopes
                .iter_mut()
                .zip(terms(stretch))
                .for_each(|(slope, term)| *slope += weight * term / (1.0 + extra));
        }
        (slopes, gain)
    }
}
