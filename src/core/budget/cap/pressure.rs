//! How the slowdown that a cap forces is shared among payers.

use crate::budget::terms::PLAIN_CAP_WEIGHT;

/// Halving the range of the pressure this often finds a slowdown of 5 % to within 0.05 points.
const BISECTIONS: usize = 12;
/// It presses this share harder than it must, so that clocks whose claims differ only by noise take
/// each step together. Otherwise one of them would take a coarse step for all, and for ever.
const ALIKE: f64 = 0.06;
/// A lower sensitivity is within the noise, and would send a clock to its floor for nothing.
const LEAST_SENSITIVITY: f64 = 0.02;

/// How hard the cap presses. From 0 to 1 the slowdown of work with a budget grows without limit, and
/// from 1 to 2 so does that of the work which an administrator gave 0 %.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Pressure(f64);

impl Pressure {
    pub const NONE: Self = Self(0.0);
    pub const MOST: Self = Self(2.0);

    /// The least that `fits`. It falls only half of the way, since the model of power may be too flat.
    pub fn moved_to_fit(self, fits: impl Fn(Self) -> bool) -> Self {
        if fits(Self::NONE) {
            return Self::NONE;
        }
        let mut range = [Self::NONE.0, Self::MOST.0];
        for _ in 0..BISECTIONS {
            let middle = range[0].midpoint(range[1]);
            range[usize::from(fits(Self(middle)))] = middle;
        }
        let whole = range[1].ceil();
        let part = range[1] + 1.0 - whole;
        let least = whole - 1.0 + part * (1.0 + ALIKE) / (1.0 + part * ALIKE);
        Self(least.max(least.midpoint(self.0.min(whole))))
    }
}

/// The stretch of its clock that some work bears for each unit of slowdown.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Claim {
    /// The neediest claim is the least.
    gives_way: bool,
    stretch: f64,
}

impl Claim {
    pub fn new(weight: f64, sensitivity: f64) -> Self {
        let share = if weight > 0.0 { weight / PLAIN_CAP_WEIGHT } else { 1.0 };
        Self { gives_way: weight > 0.0, stretch: share / sensitivity.max(LEAST_SENSITIVITY) }
    }

    /// That which stretches its clock by this much.
    pub fn pressure(self, stretch: f64) -> Pressure {
        let part = stretch / (self.stretch + stretch);
        Pressure(if part > 0.0 { part + f64::from(!self.gives_way) } else { 0.0 })
    }

    pub fn stretch(self, pressure: Pressure) -> f64 {
        let part = (pressure.0 - f64::from(!self.gives_way)).clamp(0.0, 1.0);
        self.stretch * part / (1.0 - part).max(1e-9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slowdown_follows_the_weights_and_a_weight_of_nothing_gives_way_last() {
        let slowdown = |weight, pressure| Claim::new(weight, 1.0).stretch(pressure);
        let pressure = Claim::new(0.05, 1.0).pressure(0.1);
        assert!(
            (slowdown(0.05, pressure) - 0.1).abs() + (slowdown(0.2, pressure) - 0.4).abs() < 1e-9
        );
        assert_eq!(slowdown(0.0, Pressure(1.0)), 0.0);
        assert!(slowdown(1e-4, Pressure(1.0)) > 100.0 && slowdown(0.0, Pressure(1.1)) > 0.0);
        assert!(Claim::new(0.0, 0.1) < Claim::new(0.01, 1.0));
    }
}
