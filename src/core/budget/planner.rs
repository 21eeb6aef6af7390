//! Chooses the step that some work would like. Its account may still refuse.

use super::clock::{Clock, LIFTED};
use super::curve::{Curve, Estimate};
use super::domain::Tick;
use super::mix::{Mix, Offer};
use super::power::Power;
use super::promise::Account;
use super::team::Team;
use super::tuning::TUNING;
use super::uncore::Steps;
use crate::{Khz, Reason, Seconds};

pub type Estimator = Box<dyn FnMut(&mut [Offer])>;

/// What each step would cost, in time and in energy.
pub struct Prices {
    pub power: Power,
    /// How many standard errors of doubt a step is given the benefit of in this cycle.
    pub optimism: f64,
    /// The share of the machine's energy that seeker itself takes while it slows a clock.
    pub overhead: f64,
    revise: Estimator,
    /// Kept, so that no plan allocates.
    offers: Vec<Offer>,
    pub pairs: Vec<Offer<Steps>>,
}

impl Prices {
    pub fn new(power: Power, revise: Estimator) -> Self {
        Self { power, optimism: 0.0, overhead: 0.0, revise, offers: Vec::new(), pairs: Vec::new() }
    }

    /// A price is a lower confidence bound, so that a step which might be the best gets tried.
    pub fn offer<S>(&self, step: S, time: Estimate, power: Estimate) -> Offer<S> {
        let time_hope = self.optimism * TUNING.time_optimism * time.error;
        let power_hope = self.optimism * power.error;
        Offer {
            step,
            extra: (time.value - time_hope / 2.0).max(0.0),
            energy: (1.0 + time.value - time_hope) * (power.value - power_hope) + self.overhead,
        }
    }

    fn offers(&mut self, curve: &Curve, clock: &Clock) -> &[Offer] {
        self.offers.clear();
        for &step in clock.slower_steps() {
            let (time, power) = (curve.at(step, clock.stretch(step)), self.power.at(clock, step));
            self.offers.push(self.offer(step, time, power));
        }
        (self.revise)(&mut self.offers);
        &self.offers
    }
}

/// What a choice rests on, besides the curve.
#[derive(Clone, Copy)]
pub struct Means<'a> {
    pub account: &'a Account,
    /// The share of the time for which the work runs.
    pub share: f64,
    /// The delay that it suffers at any step, as a fraction of base time.
    pub overhead: f64,
    pub team: Option<Team>,
    /// Whether its waiting is seen.
    pub is_rank: bool,
}

impl Means<'_> {
    /// The extra time that it may plan for, if it last planned a step of this `stretch` and `extra`.
    pub fn allowed(self, stretch: f64, extra: f64, tick: &Tick) -> f64 {
        let income = (self.account.budget() - self.overhead).max(0.0) / tick.duty;
        let allowed = income + self.steering(stretch, extra, tick);
        let share = if self.is_rank { TUNING.rank_share } else { TUNING.team_share };
        self.team.map_or(allowed, |_| allowed.min(income * share))
    }

    /// What to add to the income, so that the slack comes to rest where it covers a whole cycle at
    /// that step: as expected, and at worst with the allowance.
    ///
    /// In long cycles that worst case is large, and saving up for it would make slow and quick plans
    /// alternate. So it is only kept, once the gentler steps that the account allows have earned it.
    fn steering(self, stretch: f64, extra: f64, tick: &Tick) -> f64 {
        let delay = |extra: f64| tick.phase * self.share.min(1.0) * (extra / (1.0 + extra));
        let reserve = delay(extra).max(delay(stretch) - tick.spare).min(tick.savings() / 2.0);
        let least = if tick.has_long_cycles() { delay(extra).min(reserve) } else { reserve };
        let horizon = TUNING.horizon.max(tick.phase * TUNING.horizon_cycles);
        let (budget, slack) = (self.account.budget(), self.account.slack());
        let is_free = self.team.is_none() || slack < Seconds::ZERO;
        let thrift = if is_free { TUNING.most_thrift } else { TUNING.team_thrift };
        let surplus = slack - slack.min(reserve).max(least);
        (surplus / horizon).clamp(-budget * thrift, budget * TUNING.most_haste)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Planner {
    mix: Mix,
    /// In a team: its extra time in the cycles when all keep within the budget.
    pub steady_extra: f64,
}

impl Default for Planner {
    fn default() -> Self {
        Self { mix: Mix::only(LIFTED, Reason::Unmeasured), steady_extra: 0.0 }
    }
}

impl Planner {
    pub fn step(&self, draw: f64) -> (Khz, Reason) {
        (self.mix.step(draw), self.mix.reason)
    }

    /// Chooses afresh. If `test`, it tries a gentle step even where the top seems best.
    pub fn plan(
        &mut self,
        means: Means,
        curve: &Curve,
        test: bool,
        prices: &mut Prices,
        clock: &Clock,
        tick: &Tick,
    ) {
        let stretch = clock.stretch(self.mix.cheap);
        let allowed = means.allowed(stretch, curve.at(self.mix.cheap, stretch).value, tick);
        (self.mix, self.steady_extra) = match means.team {
            None => (Mix::best(prices.offers(curve, clock), allowed.max(0.0)), 0.0),
            Some(team) => {
                let (limit, steady_extra) = team.limit(clock, curve, allowed);
                (limit.or_cheaper(prices.offers(curve, clock)), steady_extra)
            }
        };
        if test
            && self.mix.cheap == LIFTED
            && let Some(step) = gentlest_test(clock)
        {
            let offer = Offer { step, extra: clock.stretch(step), energy: 0.0 };
            self.mix = Mix { reason: self.mix.reason, ..Mix::best(&[offer], allowed.max(0.0)) };
        }
    }
}

/// The fastest step that is slow enough to show a task's sensitivity.
pub fn gentlest_test(clock: &Clock) -> Option<Khz> {
    clock
        .slower_steps()
        .iter()
        .copied()
        .rfind(|&step| clock.stretch(step) >= TUNING.telling_stretch)
}
