//! Keeps each second's mean power under the cap, as a leaky bucket.
//!
//! The *debt* is the energy drawn beyond a target just under the cap, counted in seconds at the
//! target. The mean power of any second is the target plus that second's change in the debt. So it
//! is enough to keep the debt within a narrow band, whatever the power does from tick to tick.

use crate::budget::tuning::TUNING;
use crate::{Joules, Seconds, Watts};

#[derive(Debug)]
pub struct Regulator {
    cap: Watts,
    pub platform: Watts,
    debt: Seconds,
    /// Running means over the last few ticks: the counter's watts, and the model's draw.
    recent: Option<(Watts, f64)>,
    /// The counter's watts over about a second.
    drawn: Option<Watts>,
    unmetered: Seconds,
    /// The share of the model's rise that the counter has shown in lifts, up to the usual.
    lift_share: f64,
}

impl Regulator {
    pub fn new(cap: Watts, platform: Watts) -> Self {
        let (debt, unmetered) = (Seconds::ZERO, Seconds::ZERO);
        Self {
            cap,
            platform,
            debt,
            recent: None,
            drawn: None,
            unmetered,
            lift_share: TUNING.cap_clock_share,
        }
    }

    pub fn cap(&self) -> Watts {
        self.cap
    }

    /// What was drawn under another cap is not owed under this one.
    pub fn set(&mut self, cap: Watts) {
        if cap != self.cap {
            (self.cap, self.debt) = (cap, Seconds::ZERO);
        }
    }

    fn over_target(&self, counted: Watts) -> f64 {
        (counted.0 + self.platform.0) / (self.cap.0 * TUNING.cap_target)
    }

    /// The weight of a reading in the running means.
    pub fn weight(&self, span: Seconds) -> f64 {
        self.recent.map_or(1.0, |_| 1.0 - (-(span / TUNING.cap_smoothing)).exp())
    }

    /// Takes in a reading, in which the model of the clocks drew `modelled`. A lift has no `weight`.
    pub fn observe(&mut self, span: Seconds, energy: Option<Joules>, modelled: f64, weight: f64) {
        let Some(watts) = energy.map(|energy| Watts(energy.0 / span.0)) else {
            self.unmetered += span;
            return;
        };
        self.unmetered = Seconds::ZERO;
        self.debt += span * (self.over_target(watts) - 1.0);
        self.debt = self.debt.clamp(-TUNING.cap_credit, TUNING.cap_most_debt);
        let recent = self.recent.get_or_insert((watts, modelled));
        if weight == 0.0 && recent.1 > 0.0 && recent.0.0 > 0.0 {
            // Least mean squares, so that a reading counts by how long and how high its lift was.
            // Lifts differ, and the dearest would break the cap, so more power is believed at once.
            let rise = (modelled / recent.1 - 1.0).max(0.0);
            let error = watts.0 / recent.0.0 - 1.0 - self.lift_share * rise;
            let memory = if error > 0.0 { TUNING.window } else { TUNING.lift_power_memory };
            let gain = (span / memory).min(1.0) * rise / (1.0 + rise * rise);
            self.lift_share = (self.lift_share + gain * error).clamp(0.0, TUNING.cap_clock_share);
        }
        recent.0.0 += (watts.0 - recent.0.0) * weight;
        recent.1 += (modelled - recent.1) * weight;
        let drawn = self.drawn.get_or_insert(watts);
        drawn.0 += (watts.0 - drawn.0) * (2.0 * (span / TUNING.cap_window)).min(1.0);
    }

    pub fn is_metered(&self) -> bool {
        self.recent.is_some() && self.unmetered == Seconds::ZERO
    }

    /// For how long there has been no reading of energy.
    pub fn unmetered(&self) -> Seconds {
        self.unmetered
    }

    pub fn drawn(&self) -> Option<Watts> {
        let drawn = self.drawn.filter(|_| self.unmetered < TUNING.cap_window)?;
        Some(Watts(drawn.0 + self.platform.0))
    }

    /// The power over the target, if the model's draw were `modelled`. Only the change from the
    /// present is taken from the model, so its errors slow the loop and leave no offset.
    pub fn predict(&self, modelled: f64) -> f64 {
        self.over_target(self.watts_at(modelled, TUNING.cap_clock_share))
    }

    /// The debt that it would add in `length` to draw so much `more` than lately, by the model.
    pub fn debt_of(&self, more: f64, length: Seconds) -> Seconds {
        self.debt_at(self.recent.map_or(0.0, |recent| recent.1) + more, length)
    }

    /// The same for a lift to the draw `modelled`. That is too far from the present to trust the model.
    pub fn debt_at(&self, modelled: f64, length: Seconds) -> Seconds {
        length * (self.over_target(self.watts_at(modelled, self.lift_share)) - 1.0)
    }

    /// Whether the counter would probably show more than `limit`, at a draw far from the present.
    pub fn would_pass(&self, limit: Watts, modelled: f64) -> bool {
        self.watts_at(modelled, TUNING.usual_clock_share) > limit
    }

    fn watts_at(&self, modelled: f64, clock_share: f64) -> Watts {
        let Some((watts, recent)) = self.recent else { return Watts(0.0) };
        let change = if recent > 0.0 { modelled / recent - 1.0 } else { 0.0 };
        Watts(watts.0 * (1.0 + clock_share * change))
    }

    /// The power over the target that repays the debt in good time.
    pub fn allowed(&self) -> f64 {
        1.0 - self.debt / TUNING.cap_repayment
    }

    /// The debt that probes may still add.
    pub fn room(&self) -> Seconds {
        TUNING.cap_probe_debt - self.debt
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lifts_that_draw_less_than_the_model_says_come_to_be_afforded() {
        let (mut regulator, probe) = (Regulator::new(Watts(13.0), Watts(0.0)), Seconds(0.009));
        let mut see = |span: Seconds, watts: f64, modelled, weight| {
            regulator.observe(span, Some(Joules(watts * span.0)), modelled, weight);
            regulator.debt_at(5.0, probe)
        };
        assert!(see(TUNING.cap_period, 12.8, 1.0, 1.0) > TUNING.cap_probe_debt);
        let learnt = (0..30).map(|_| see(probe, 25.6, 5.0, 0.0)).min_by(|a, b| a.0.total_cmp(&b.0));
        assert!((learnt.unwrap() / probe - 1.0).abs() < 0.05, "{learnt:?}");
        assert!(
            see(probe, 64.0, 5.0, 0.0) > TUNING.cap_probe_debt,
            "a dear one is believed at once"
        );
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(200))]
        #[test]
        fn the_power_settles_at_the_target_however_wrong_the_model_is(
            fixed in 0.0..0.8, exponent in 0.5..1.6_f64, depth in 0.3..0.95,
        ) {
            let truth = |modelled: f64| 100.0 * (fixed + (1.0 - fixed) * modelled.powf(exponent));
            let (cap, span) = (truth(depth), TUNING.cap_period);
            let (mut regulator, mut modelled) = (Regulator::new(Watts(cap), Watts(0.0)), 1.0);
            let mut watts = Vec::new();
            for _ in 0..80 {
                watts.push(truth(modelled));
                let energy = Joules(truth(modelled) * span.0);
                regulator.observe(span, Some(energy), modelled, regulator.weight(span));
                let mut choices = (1..=1000).map(|part| f64::from(part) / 1000.0);
                let fits = |&draw: &f64| regulator.predict(draw) <= regulator.allowed();
                modelled = choices.rfind(fits).unwrap_or(0.001);
            }
            for second in watts.windows(40) {
                let mean = second.iter().sum::<f64>() / 40.0 / cap;
                prop_assert!((0.92..1.02).contains(&mean), "{mean}");
            }
            prop_assert!((watts[79] / cap - TUNING.cap_target).abs() < 0.005);
        }
    }
}
