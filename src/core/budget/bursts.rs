//! Tells when a clock is held by a limit on mean power.
//!
//! Slowing such a clock earns it a burst of speed that it could not keep up. Probes see that burst,
//! so they overstate the delay. And a clock that is slow and quick in turn burns in its bursts what
//! it saved, since the fastest speeds cost the most energy.

use super::tuning::TUNING;
use crate::Seconds;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Burst {
    pub hz: f64,
    pub sustained_hz: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Bursts {
    probe_hz: f64,
    /// A steady speed since the last probe that fell short of both that and the ceiling.
    held_hz: Option<f64>,
    /// For how long the speed has fallen short without a break.
    short_for: Seconds,
    /// With its age.
    last: Option<(Burst, Seconds)>,
}

/// `tolerance` is the noise in a measured speed, as a fraction.
fn is_well_below(hz: f64, other_hz: f64, tolerance: f64) -> bool {
    hz * (1.0 + TUNING.least_burst + tolerance) < other_hz
}

impl Bursts {
    pub fn new(top_hz: f64) -> Self {
        Self { probe_hz: top_hz, held_hz: None, short_for: Seconds::ZERO, last: None }
    }

    pub fn last(&self) -> Option<Burst> {
        self.last.map(|(burst, _)| burst)
    }

    pub fn age(&mut self, span: Seconds) {
        self.last = self.last.map(|(burst, age)| (burst, age + span));
        self.last.take_if(|(_, age)| *age > TUNING.burst_memory);
    }

    pub fn see_steady(&mut self, span: Seconds, hz: f64, ceiling_hz: f64, tolerance: f64) {
        let is_short = is_well_below(hz, self.probe_hz.min(ceiling_hz), tolerance);
        self.short_for = if is_short { self.short_for + span } else { Seconds::ZERO };
        // The machine's own governor is slow too, for a moment after each wake-up.
        if self.short_for >= TUNING.least_held {
            self.held_hz = Some(hz);
        }
    }

    pub fn see_probe(&mut self, hz: f64, tolerance: f64) {
        self.probe_hz = hz;
        self.short_for = Seconds::ZERO;
        if let Some(sustained_hz) =
            self.held_hz.take().filter(|&held| is_well_below(held, hz, tolerance))
        {
            self.last = Some((Burst { hz, sustained_hz }, Seconds::ZERO));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_limit_gives_bursts_and_a_thermal_cap_or_a_ceiling_does_not() {
        for (case, steady, ceiling, probe, want) in [
            ("a power limit", 2.0, 9.0, 3.0, Some(Burst { hz: 3.0, sustained_hz: 2.0 })),
            ("a thermal cap", 2.0, 9.0, 2.0, None),
            ("noise", 2.7, 9.0, 3.0, None),
            ("a ceiling", 2.0, 2.0, 3.0, None),
        ] {
            let mut bursts = Bursts::new(3.0);
            bursts.see_steady(TUNING.control, steady, ceiling, 0.1);
            bursts.see_probe(probe, 0.1);
            assert_eq!(bursts.last(), want, "{case}");
            bursts.age(TUNING.burst_memory * 2.0);
            assert_eq!(bursts.last(), None, "{case}");
        }
    }
}
