//! The pair of steps that one task would like, if it had its package to itself.

use super::surface::Surface;
use super::{Steps, UncoreStep};
use crate::budget::clock::{Clock, LIFTED};
use crate::budget::curve::Estimate;
use crate::budget::domain::Tick;
use crate::budget::mix::{Mix, Offer, Setting};
use crate::budget::planner::{Means, Prices};
use crate::budget::tuning::TUNING;
use crate::{Khz, Reason};

#[derive(Clone, Debug)]
pub struct Preference {
    pub surface: Surface,
    /// The uncore's step that it had to take in this cycle, if its account could not cover a slower one.
    pub held_to: Option<UncoreStep>,
    mix: Mix<Steps>,
}

impl Default for Preference {
    fn default() -> Self {
        Self {
            surface: Surface::default(),
            held_to: None,
            mix: Mix::only(Steps::LIFTED, Reason::Unmeasured),
        }
    }
}

impl Preference {
    /// Chooses afresh among the uncore's `steps`, and returns the pair for this cycle.
    pub fn plan(
        &mut self,
        means: Means,
        steps: &[UncoreStep],
        prices: &mut Prices,
        clock: &Clock,
        tick: &Tick,
    ) -> Steps {
        let last = self.mix.cheap;
        let stretch = clock.worst_stretch(last.core, last.uncore);
        let allowed = means.allowed(stretch, self.surface.at(last, clock).value, tick).max(0.0);
        // Only steps near the last are priced, which bounds the cost and tries the far ones by degrees.
        let at = steps.partition_point(|&step| step < self.held_to.unwrap_or(last.uncore));
        let near =
            at.saturating_sub(TUNING.uncore_reach)..steps.len().min(at + TUNING.uncore_reach);
        let mut offers = std::mem::take(&mut prices.pairs);
        offers.clear();
        for &uncore in steps[near].iter().chain([&UncoreStep::LIFTED]) {
            let saved = prices.power.saved_by_uncore(uncore);
            for &core in clock.slower_steps().iter().chain([&LIFTED]) {
                let (pair, power) = (Steps { core, uncore }, prices.power.at(clock, core));
                let power = Estimate {
                    value: power.value - saved.value,
                    error: power.error.hypot(saved.error),
                };
                offers.push(prices.offer(pair, self.surface.at(pair, clock), power));
            }
        }
        offers.pop();
        self.mix = match means.team {
            None => Mix::best(&offers, allowed),
            // Members on other packages may not slow theirs in the same cycles.
            Some(_) => {
                let within = |offer: &&Offer<Steps>| {
                    offer.energy < 1.0 && self.surface.at(offer.step, clock).value <= allowed
                };
                let best =
                    offers.iter().filter(within).min_by(|a, b| a.energy.total_cmp(&b.energy));
                Mix::only(best.map_or(Steps::LIFTED, |offer| offer.step), Reason::Budget)
            }
        };
        prices.pairs = offers;
        self.mix.step(tick.draw)
    }

    /// The core's step that goes with the uncore's in this cycle, if the plan foresaw that one.
    pub fn core_step(&self, clock: &Clock, draw: f64) -> Option<(Khz, Reason)> {
        let (mix, pair) = (&self.mix, self.mix.step(draw));
        if self.held_to.is_some() && pair.uncore.stretch() > clock.stretch(pair.core) {
            // What it does not spend on the core covers that sooner.
            return Some((LIFTED, Reason::Budget));
        }
        let uses_uncore = [mix.cheap, mix.quick].iter().any(|it| it.uncore != UncoreStep::LIFTED);
        (uses_uncore && pair.uncore == clock.uncore).then_some((pair.core, mix.reason))
    }
}
