//! Whether the hardware's own power limit explains a clock that did not follow a lift.
//!
//! Under that limit the best ceiling is often the very speed that the limit allows, so a lift
//! changes nothing. Such a clock is at its full speed, and is not stuck.

use super::domain::DomainState;
use super::tuning::TUNING;
use crate::{Reading, Seconds};

#[derive(Clone, Copy, Debug, Default)]
pub struct PowerLimit {
    /// A running mean of the draw, as a share of the limit. It is zero where either is unknown.
    used: f64,
}

/// A domain's speed in the last reading, as a share of its top step.
fn level(domain: &DomainState) -> Option<f64> {
    Some(domain.total.speed()?.hz() / domain.clock.top_step().hz())
}

impl PowerLimit {
    pub fn observe(&mut self, reading: &Reading) {
        let span = Seconds::from(reading.span);
        let Some((energy, limit)) = reading.energy.zip(reading.power_limit) else {
            self.used = 0.0;
            return;
        };
        if span > Seconds::ZERO {
            let used = energy.0 / span.0 / limit.0;
            self.used += (used - self.used) * (span / TUNING.control).min(1.0);
        }
    }

    /// Ends the lifts that have had their time, and that the limit holds back. A limit slows every
    /// clock alike, so it is no excuse for one that is behind another.
    pub fn end_held_lifts(&self, domains: &mut [DomainState], tolerance: f64) {
        let overdue = |domain: &DomainState| domain.clock.stuck_for() > Some(TUNING.longest_stuck);
        if self.used < TUNING.at_power_limit || !domains.iter().any(overdue) {
            return;
        }
        let least = domains.iter().filter_map(level).fold(0.0, f64::max) * (1.0 - tolerance);
        for domain in domains {
            if overdue(domain) && level(domain) >= Some(least) {
                domain.clock.end_lift_short();
            }
        }
    }
}
