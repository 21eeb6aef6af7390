//! The one step, or two in turn, that does a task's work on the least energy in the time allowed.

use super::clock::LIFTED;
use crate::{Khz, Reason};

/// What the knobs can be set to.
pub trait Setting: Copy + PartialEq {
    const LIFTED: Self;
}

impl Setting for Khz {
    const LIFTED: Self = LIFTED;
}

/// A step's price per unit of work, against 0 extra time and 1 energy at the top.
#[derive(Clone, Copy, Debug)]
pub struct Offer<S = Khz> {
    pub step: S,
    pub extra: f64,
    pub energy: f64,
}

fn top<S: Setting>() -> Offer<S> {
    Offer { step: S::LIFTED, extra: 0.0, energy: 1.0 }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix<S = Khz> {
    pub cheap: S,
    pub quick: S,
    /// The share of the time to spend at `cheap`.
    pub share: f64,
    pub reason: Reason,
}

impl<S: Setting> Mix<S> {
    pub fn only(step: S, reason: Reason) -> Self {
        Self { cheap: step, quick: step, share: 1.0, reason }
    }

    /// Walks the lower hull of `offers`, slowest first, until it has spent `allowed` extra time.
    pub fn best(offers: &[Offer<S>], allowed: f64) -> Self {
        let mut here = top();
        while let Some(next) = best_bargain(offers, here) {
            if next.extra > allowed {
                let share = Mix::time_share(here.extra, next.extra, allowed);
                return Self { cheap: next.step, quick: here.step, share, reason: Reason::Budget };
            }
            here = next;
        }
        let slowest = offers.first().is_none_or(|offer| offer.step == here.step);
        Self::only(here.step, if slowest { Reason::Slowest } else { Reason::Energy })
    }

    pub fn step(&self, draw: f64) -> S {
        if draw < self.share { self.cheap } else { self.quick }
    }
}

impl Mix {
    /// The share of the time to spend at the slower of two steps, whose extra times are `quick` and
    /// `slow`, for a mean of `allowed`. A share w = (allowed − quick) ÷ (slow − quick) of the work
    /// is done there, and takes w(1 + slow) of the whole time, 1 + allowed.
    pub fn time_share(quick: f64, slow: f64, allowed: f64) -> f64 {
        (allowed - quick) / (slow - quick) * (1.0 + slow) / (1.0 + allowed)
    }

    /// The same, with any quicker step that takes less energy in place of either of its own.
    pub fn or_cheaper(self, offers: &[Offer]) -> Self {
        let least_energy = |slowest: Khz| {
            let within =
                offers.iter().filter(|offer| offer.step >= slowest).copied().chain([top()]);
            within.min_by(|a, b| a.energy.total_cmp(&b.energy)).map_or(LIFTED, |offer| offer.step)
        };
        let [cheap, quick] = [self.cheap, self.quick].map(least_energy);
        let reason = if cheap == self.cheap { self.reason } else { Reason::Energy };
        Self { cheap, quick, reason, ..self }
    }
}

/// The offer that saves the most energy over `here` for each second that it adds.
fn best_bargain<S: Setting>(offers: &[Offer<S>], here: Offer<S>) -> Option<Offer<S>> {
    let (mut best, mut best_saved, mut best_added) = (None, 0.0, 1.0);
    for offer in offers {
        let (saved, added) = (here.energy - offer.energy, (offer.extra - here.extra).max(1e-9));
        if saved * best_added > best_saved * added {
            (best, best_saved, best_added) = (Some(*offer), saved, added);
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeker_testkit::seeded(500))]
        #[test]
        fn no_pair_of_steps_within_the_allowance_is_cheaper(
            prices in prop::collection::vec((0.0..0.5, 0.5..1.3), 0..12),
            allowed in 0.0..0.3,
        ) {
            let offer = |(step, (extra, energy))| Offer { step: Khz(step), extra, energy };
            let offers: Vec<_> = (1..).zip(prices).map(offer).collect();
            let all = || offers.iter().copied().chain([top()]);
            let mix = Mix::best(&offers, allowed);
            let [cheap, quick] = [mix.cheap, mix.quick].map(|s| all().find(|o| o.step == s).unwrap());
            let works = [mix.share / (1.0 + cheap.extra), (1.0 - mix.share) / (1.0 + quick.extra)];
            let work = works[0] / (works[0] + works[1]);
            prop_assert!(work * cheap.extra + (1.0 - work) * quick.extra <= allowed + 1e-9);
            let energy = work * cheap.energy + (1.0 - work) * quick.energy;
            for (a, b) in all().filter(|a| a.extra <= allowed).flat_map(|a| all().map(move |b| (a, b))) {
                let work = if b.extra > allowed { (allowed - a.extra) / (b.extra - a.extra) } else { 1.0 };
                prop_assert!(energy <= work * b.energy + (1.0 - work) * a.energy + 1e-6);
            }
        }
    }
}
