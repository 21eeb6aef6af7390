//! What the long lifts show that probes miss, as a share of some *exposure*.
//!
//! Each length of lift starts from what the one before it found, and adds a step that is taken to be
//! small until its evidence says otherwise. So the longest length that disagrees is believed.

use derive_more::{Add, AddAssign, Mul, Sub};

use crate::budget::model::LEAST_NOISE;
use crate::budget::schedule::LONG_LIFTS;
use crate::comparison::{Comparison, Evidence};
use crate::statistics::{Estimate, Interval, SURE_ERRORS};

/// The weight that earlier lifts of a length keep at each new one.
const MEMORY: f64 = 0.99;
/// Windows that do not cover a program's rhythm are biased, since a lift changes how its time is
/// shared among its phases. That is taken to be this much of the square of their roughness, and does not average out.
const ROUGH_BIAS: f64 = 0.3;
/// The standard errors that are charged on top.
const MARGIN_ERRORS: f64 = 2.0;

/// An amount as it is reported, and as it is charged.
#[derive(Clone, Copy, Debug, Default, Add, AddAssign, Sub, Mul)]
pub struct Bounds {
    pub reported: Interval,
    pub charged: f64,
}

/// What one length is thought to add, before its evidence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub estimate: Estimate,
    /// Whether its doubt is charged. What no lift has yet had the chance to show is repaid later.
    pub is_charged: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Length {
    evidence: Evidence,
    /// The share up to this length, and whether its doubt is charged.
    total: Step,
    /// What it adds to the bounds, and the exposure to which a revision of that still applies.
    step: Bounds,
    open: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Correction([Length; LONG_LIFTS]);

impl Correction {
    /// The share that a lift of this kind should show.
    pub fn expected(&self, kind: usize) -> f64 {
        self.0[kind].total.estimate.value
    }

    /// Each length keeps only what it showed beyond the one before, which follows a change sooner.
    pub fn add(&mut self, kind: usize, comparison: Comparison) {
        let shorter = kind.checked_sub(1).map_or(0.0, |shorter| self.expected(shorter));
        self.0[kind].evidence.add(comparison.beyond(shorter), MEMORY);
        self.0[kind].open *= MEMORY;
    }

    /// What each length adds, for use as another's prior.
    pub fn steps(&self) -> [Step; LONG_LIFTS] {
        let mut before = Estimate::default();
        self.0.map(|Length { total, .. }| {
            let last = std::mem::replace(&mut before, total.estimate);
            let variance = (before.variance - last.variance).max(0.0);
            Step { estimate: Estimate { value: before.value - last.value, variance }, ..total }
        })
    }

    /// Works the share out afresh, within its `range`. Returns what that changes of past exposure.
    pub fn revise(&mut self, prior: [Step; LONG_LIFTS], range: [f64; 2]) -> Bounds {
        let (mut total, mut bounds, mut revision) =
            (Estimate::default(), Bounds::default(), Bounds::default());
        let within = |share: f64| share.clamp(range[0], range[1]);
        for (length, Step { estimate: step, is_charged }) in self.0.iter_mut().zip(prior) {
            total = Estimate {
                value: total.value + step.value,
                variance: total.variance + step.variance,
            };
            if let Some(seen) = length.evidence.estimate() {
                let surprise = seen.value - step.value;
                // The windows of one lift may agree by chance.
                let fluke = surprise / length.evidence.count.powi(2);
                let bias = ROUGH_BIAS * length.evidence.roughness().powi(2);
                let noise = seen.variance + bias * bias + fluke * fluke + LEAST_NOISE.powi(2);
                let doubt = total.variance.max(surprise * surprise - SURE_ERRORS.powi(2) * noise);
                let trust = doubt / (doubt + noise);
                total = Estimate { value: total.value + trust * surprise, variance: trust * noise };
            }
            total.value = within(total.value);
            let is_charged = is_charged || length.evidence.count > 0.0;
            let margin = MARGIN_ERRORS * total.error();
            // What comes late does not go again, so a longer lift's noise gives nothing back.
            let charged = within(total.value + margin).max(bounds.charged);
            let charged = if is_charged { charged } else { bounds.charged };
            let step = Bounds { reported: total.interval().map(within), charged } - bounds;
            bounds += step;
            revision += (step - length.step) * length.open;
            (length.total, length.step) = (Step { estimate: total, is_charged }, step);
        }
        revision
    }

    pub fn share(&self) -> Bounds {
        self.0.iter().fold(Bounds::default(), |share, length| share + length.step)
    }

    /// What some new exposure comes to.
    pub fn expose(&mut self, exposure: f64) -> Bounds {
        self.0.iter_mut().for_each(|length| length.open += exposure);
        self.share() * exposure
    }

    pub fn is_tested(&self) -> bool {
        self.0.iter().any(|length| length.evidence.count > 0.0)
    }
}

/// A prior of no effect, with these standard errors. The shortest lifts come at once.
pub fn doubts(errors: [f64; LONG_LIFTS]) -> [Step; LONG_LIFTS] {
    std::array::from_fn(|kind| Step {
        estimate: Estimate { value: 0.0, variance: errors[kind].powi(2) },
        is_charged: kind == 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What an exposure of 1 is charged in the end, once each length has shown its share five times.
    fn charged(shares: &[f64], swing: f64) -> f64 {
        let (mut correction, prior) = (Correction::default(), doubts([0.1, 0.05, 0.05]));
        correction.revise(prior, [0.0, 1.0]);
        let mut sum = correction.expose(1.0).charged;
        for (kind, &gain) in shares.iter().enumerate().flat_map(|each| [each; 5]) {
            let roughness = swing;
            correction.add(
                kind,
                Comparison { gain, exposure: 1.0, whole_exposure: 1.0, swing, roughness },
            );
            sum += correction.revise(prior, [0.0, 1.0]).charged;
        }
        sum
    }

    #[test]
    fn the_longest_length_that_disagrees_is_believed_for_the_past_too() {
        for (case, shares, swing, want) in [
            ("nothing late", &[0.0, 0.0, 0.0][..], 0.0, 0.0..0.01),
            ("late by milliseconds", &[0.2, 0.2, 0.2], 0.0, 0.2..0.23),
            ("late by seconds", &[0.0, 0.0, 0.3], 0.0, 0.3..0.34),
            ("no long lift yet", &[0.1], 0.0, 0.1..0.12),
            ("too rough to tell", &[0.0, 0.0, 0.0], 1.0, 0.12..0.26),
        ] {
            assert!(
                want.contains(&(charged(shares, swing) + 1e-9)),
                "{case}: {}",
                charged(shares, swing)
            );
        }
    }
}
