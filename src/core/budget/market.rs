//! What each step would cost a task, in time and in energy.

use super::clock::Clock;
use super::curve::Curve;
use super::mix::Offer;
use super::power::Power;
use super::team::Teams;
use crate::Khz;

#[derive(Debug)]
pub struct Market {
    pub power: Power,
    /// See [`Cycle::daring`](super::calendar::Cycle::daring).
    pub daring: f64,
    pub teams: Teams,
    offers: Vec<Offer>,
}

impl Market {
    pub fn new(power: Power) -> Self {
        Self { power, daring: 0.0, teams: Teams::default(), offers: Vec::new() }
    }

    /// Each price is shaded by its error, so that a step which might be the best gets tried.
    pub fn offers(&mut self, curve: &Curve, clock: &Clock, slowest: Khz) -> &[Offer] {
        self.offers.clear();
        let below_top = &clock.steps[..clock.steps.len() - 1];
        let below_top = &below_top[below_top.partition_point(|&step| step < slowest)..];
        for &step in below_top.iter().take_while(|step| step.hz() < clock.top_hz * 0.995) {
            let time = curve.at(step, clock.stretch(step));
            let (power, power_error) = self.power.at(clock, step);
            // Hope about time is paid for from the budget, so there is less of it.
            let (time_hope, power_hope) =
                (0.5 * self.daring * time.error, 0.8 * self.daring * power_error);
            let extra = (time.extra - time_hope / 2.0).max(0.0);
            let energy = (1.0 + time.extra - time_hope) * (power - power_hope);
            self.offers.push(Offer { step, extra, energy });
        }
        &self.offers
    }
}
