//! The cap's ceiling on one domain. The speed that it wants lies between two steps, so it takes
//! them in turn, by error diffusion.

use super::claim::{Claim, Pressure};
use crate::budget::clock::{Clock, LIFTED};
use crate::budget::domain::DomainState;
use crate::budget::power::modelled_draw;
use crate::budget::tuning::TUNING;
use crate::{Khz, Seconds};

/// A ceiling's speed as a share of the full speed.
fn speed(clock: &Clock, ceiling: Khz) -> f64 {
    (ceiling.hz() / clock.top_hz).min(1.0)
}

/// What one busy CPU draws under a ceiling, in the model's units.
pub fn draw(clock: &Clock, ceiling: Khz) -> f64 {
    modelled_draw(speed(clock, ceiling))
}

/// The steps on either side of a share of the full speed.
fn neighbours(clock: &Clock, wanted: f64) -> [Khz; 2] {
    let steps = clock.slower_steps();
    let above = steps.partition_point(|&step| speed(clock, step) <= wanted);
    [above.saturating_sub(1), above].map(|at| steps.get(at).copied().unwrap_or(LIFTED))
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub ceiling: Khz,
    /// A running mean of the busy CPUs.
    pub busy: f64,
    /// The neediest claim of this cycle, and of the last.
    claims: [Option<Claim>; 2],
    /// The claim of work that is not known yet.
    pub usual: Claim,
    /// The share of the full speed that the hardware's own power limit would allow for good.
    pub sustained: f64,
    /// Whether this cycle's probe has been allowed to go on.
    pub is_lifted_for_long: bool,
    /// The running in this cycle of work that is too brief to have a claim of its own.
    pub brief: Seconds,
    /// The speed that the cap wants, and the running at full speed that was had beyond that.
    wanted: f64,
    surplus: Seconds,
}

impl Default for Limit {
    fn default() -> Self {
        Self {
            ceiling: LIFTED,
            busy: 0.0,
            claims: [None; 2],
            usual: Claim::new(TUNING.cap_plain_budget, 1.0),
            sustained: 1.0,
            is_lifted_for_long: false,
            brief: Seconds::ZERO,
            wanted: 1.0,
            surplus: Seconds::ZERO,
        }
    }
}

impl Limit {
    pub fn begin_cycle(&mut self) {
        self.is_lifted_for_long = false;
        self.claims = [None, self.claims[0]];
        self.brief = Seconds::ZERO;
    }

    pub fn claim(&mut self, claim: Claim) {
        self.claims[0] = Some(self.claims[0].map_or(claim, |other| other.neediest(claim)));
    }

    pub fn observe(&mut self, clock: &Clock, busy: f64, span: Seconds, weight: f64) {
        self.busy += (busy - self.busy) * weight;
        self.surplus += span * busy.min(1.0) * (speed(clock, self.ceiling) - self.wanted);
    }

    fn speed_under(&self, clock: &Clock, pressure: Pressure) -> f64 {
        let claim = self.claims.into_iter().flatten().reduce(Claim::neediest);
        let slowest = clock.slower_steps().first().map_or(1.0, |&step| speed(clock, step));
        claim.unwrap_or(self.usual).speed(pressure, self.sustained).max(slowest)
    }

    /// What the domain would draw under this pressure, in the model's units.
    pub fn draw(&self, domain: &DomainState, pressure: Pressure) -> f64 {
        let clock = &domain.clock;
        let wanted = self.speed_under(clock, pressure).min(speed(clock, domain.granted));
        let [low, high] = neighbours(clock, wanted).map(|step| speed(clock, step));
        let share = if high > low { (wanted - low) / (high - low) } else { 0.0 };
        self.busy * (modelled_draw(low) * (1.0 - share) + modelled_draw(high) * share)
    }

    /// A write costs time, so unless one comes `anyway`, a ceiling that is near enough stays.
    pub fn choose(&mut self, clock: &Clock, pressure: Pressure, anyway: bool) {
        self.wanted = self.speed_under(clock, pressure);
        let [low, high] = neighbours(clock, self.wanted);
        let most = TUNING.cap_period * (speed(clock, high) - speed(clock, low));
        let most = most.max(TUNING.cap_dither * 2.0);
        self.surplus = self.surplus.clamp(-most, most);
        let miss = (speed(clock, self.ceiling) - self.wanted).abs();
        if self.wanted == 1.0 {
            (self.ceiling, self.surplus) = (LIFTED, Seconds::ZERO);
        } else if self.wanted <= speed(clock, low) {
            (self.ceiling, self.surplus) = (low, Seconds::ZERO);
        } else if anyway || miss > TUNING.cap_near || self.surplus.0.abs() > TUNING.cap_dither.0 {
            let aim = self.wanted - self.surplus / TUNING.cap_period;
            let nearer_high = speed(clock, high) - aim < aim - speed(clock, low);
            self.ceiling = if nearer_high { high } else { low };
        }
    }
}
