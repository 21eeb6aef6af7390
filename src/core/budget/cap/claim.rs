//! How the slowdown that a cap forces is shared among tasks.

use crate::Seconds;
use crate::budget::promise::Charge;
use crate::budget::tuning::TUNING;

/// How hard the cap presses. From −1 to 0 the clocks fall to the speed that the hardware's own limit
/// would leave them anyway. From 0 to 1 the factor on the budgets grows without limit, and from 1
/// to 2 so does the slowdown of the tasks whose budget is 0 %.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Pressure(f64);

impl Pressure {
    pub const NONE: Self = Self(-1.0);
    pub const MOST: Self = Self(2.0);

    pub fn between([low, high]: [Self; 2]) -> Self {
        Self((low.0 + high.0) / 2.0)
    }

    /// The factors for tasks with a budget above 0 %, and for the rest.
    fn factors(self) -> [f64; 2] {
        [self.0.clamp(0.0, 1.0), (self.0 - 1.0).max(0.0)].map(|part| part / (1.0 - part).max(1e-9))
    }

    pub fn slowdown(self, budget: f64) -> f64 {
        Claim::new(budget, 1.0).stretch(self)
    }
}

/// The stretch of its clock that some work bears for each unit of the factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    protected: bool,
    stretch: f64,
}

impl Claim {
    pub fn new(budget: f64, sensitivity: f64) -> Self {
        let protected = budget == 0.0;
        let weight = if protected { 1.0 } else { budget / TUNING.cap_plain_budget };
        Self { protected, stretch: weight / sensitivity.clamp(TUNING.least_sensitivity, 1.0) }
    }

    pub fn neediest(self, other: Self) -> Self {
        if (!self.protected, self.stretch) < (!other.protected, other.stretch) {
            self
        } else {
            other
        }
    }

    /// Its share of the full speed, on a machine that could keep up only the share `sustained`.
    pub fn speed(self, pressure: Pressure, sustained: f64) -> f64 {
        let free = if self.protected { 1.0 } else { (-pressure.0).max(0.0) };
        (sustained + (1.0 - sustained) * free) / (1.0 + self.stretch(pressure))
    }

    fn stretch(self, pressure: Pressure) -> f64 {
        self.stretch * pressure.factors()[usize::from(self.protected)]
    }
}

/// One task's part in the cap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    /// Its delay beyond what the cap asked of it, as when it has changed phase on a slow clock.
    excess: Seconds,
    /// The cycles for which its delay is still put down to the cap. It is settled a cycle late.
    held_cycles: u8,
}

impl Share {
    pub fn is_held(self) -> bool {
        self.held_cycles > 0
    }

    pub fn hold(&mut self) {
        self.held_cycles = 2;
    }

    pub fn end_cycle(&mut self) {
        self.held_cycles = self.held_cycles.saturating_sub(1);
    }

    /// Takes in a charge, while the cap asked it for `slowdown`.
    pub fn book(&mut self, charge: Charge, slowdown: f64) {
        let excess = self.excess + charge.delay - (charge.time - charge.delay) * slowdown;
        let most = TUNING.cap_horizon * slowdown.min(1.0) * TUNING.cap_most_relief;
        self.excess = excess.clamp(Seconds::ZERO, most);
    }

    /// Its claim, eased so as to make up for the excess.
    pub fn claim(self, budget: f64, sensitivity: f64, slowdown: f64) -> Claim {
        let relief = self.excess / TUNING.cap_horizon / slowdown.max(f64::MIN_POSITIVE);
        let claim = Claim::new(budget, sensitivity);
        Claim { stretch: claim.stretch * (1.0 - relief.min(TUNING.cap_most_relief)), ..claim }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slowdown_follows_the_budgets_and_a_budget_of_nothing_gives_way_last() {
        let pressure = Pressure(0.25);
        assert!((pressure.slowdown(0.2) / pressure.slowdown(0.05) - 4.0).abs() < 1e-9);
        assert_eq!(Pressure(1.0).slowdown(0.0), 0.0);
        assert!(Pressure(1.0).slowdown(1e-4) > 100.0 && Pressure(1.1).slowdown(0.0) > 0.0);
        let (protected, strict) = (Claim::new(0.0, 0.1), Claim::new(0.01, 1.0));
        assert_eq!([protected.neediest(strict), strict.neediest(protected)], [protected; 2]);
    }
}
