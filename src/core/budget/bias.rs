//! The delay that probes miss.
//!
//! A probe is brief, so caches and memory that follow the clock late have not sped up by its end.
//! A task's rate at the end of a long lift or a control span, against its rate in the probe that
//! began it, shows the gain that was left out. That is taken to be a fixed share of the greatest
//! possible gain, ln(1 + stretch). Every span is charged that share.

use super::evidence::{Recent, credible};
use super::promise::Measured;
use super::tuning::TUNING;
use crate::{Interval, Seconds};

/// The share of the greatest possible gain that probes miss, for one task or for all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bias {
    evidence: Recent,
    /// `None` while there is too little evidence.
    interval: Option<Interval>,
    /// The gain missed and the greatest gain in this cycle's checks, each times its weight.
    unlearnt: (f64, f64),
}

impl Bias {
    /// As far as it is charged.
    pub fn share(&self) -> Option<f64> {
        self.interval.map(credible)
    }

    fn add(&mut self, missed: f64, most: f64) {
        self.unlearnt = (self.unlearnt.0 + missed, self.unlearnt.1 + most);
    }

    /// Counts all that was added as one check, since tasks that run together may vary together.
    pub fn learn(&mut self) {
        let (missed, most) = std::mem::take(&mut self.unlearnt);
        if most == 0.0 {
            return;
        }
        self.evidence.add(missed, most);
        self.interval = self.evidence.interval();
    }
}

/// A settled span, kept until a long lift can check it.
#[derive(Clone, Copy, Debug)]
struct Checkable {
    probe_rate: f64,
    gain: f64,
    most_gain: f64,
}

/// One task's correction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Correction {
    bias: Bias,
    checkable: Option<Checkable>,
    /// Fading sums over its spans: base time × greatest possible gain, and the delay added to them.
    exposure: Seconds,
    surcharged: Seconds,
    /// The exposure at which it is next checked.
    due: Seconds,
}

impl Correction {
    /// What to add to a measured `gain`: by its own bias, or by the machine's as far as its own
    /// evidence allows. The machine's cannot take it past the `most` that the clock accounts for.
    pub fn added_gain(&self, gain: f64, most: f64, machine: &Bias) -> f64 {
        let own = self.bias.share().unwrap_or(0.0);
        let allowed = self.bias.interval.map_or(1.0, |interval| interval.high);
        let borrowed = machine.share().unwrap_or(0.0).min(allowed);
        (own * most).max((borrowed * most).min(most - gain))
    }

    /// The lift has ended, too soon for a check.
    pub fn interrupt(&mut self) {
        self.checkable = None;
    }

    /// Corrects the charge for a span of `time`, which ended in a probe at `probe_rate`.
    pub fn correct(
        &mut self,
        measured: Measured,
        time: Seconds,
        stretch: f64,
        probe_rate: f64,
        machine: &Bias,
    ) -> Measured {
        let (Measured { share, error }, most_gain) = (measured, stretch.ln_1p());
        let gain = -(-share).ln_1p();
        self.checkable = (most_gain > 0.0).then_some(Checkable { probe_rate, gain, most_gain });
        let added = self.added_gain(gain, most_gain, machine);
        let corrected = 1.0 - (1.0 - share) * (-added).exp();
        self.exposure += time * (1.0 - (share + corrected) / 2.0) * most_gain;
        self.surcharged += time * (corrected - share);
        Measured { share: corrected, error }
    }

    /// Whether the probe should go on until it has checked the last span. That comes each time the
    /// exposure has grown by a set factor, until the bias is known well or the control spans come as often.
    pub fn wants_check(&self) -> bool {
        self.checkable.is_some()
            && self.bias.interval.is_none_or(|interval| interval.half_width() > TUNING.notable_bias)
            && self.due < TUNING.last_check
            && self.exposure > self.due.max(TUNING.first_check)
    }

    /// Takes in the `rate` in a lift of this `age`. Returns what past spans are now known to owe.
    pub fn check(&mut self, age: Seconds, rate: f64, machine: &mut Bias) -> Seconds {
        let Some(span) = self.checkable.take() else { return Seconds::ZERO };
        if self.exposure > self.due {
            self.due = self.exposure * TUNING.check_growth;
        }
        let missed = (rate / span.probe_rate).ln();
        if missed.abs() > span.most_gain + TUNING.gain_leeway {
            // The program has changed.
            return Seconds::ZERO;
        }
        // The longer the lift, the more surely all has followed it.
        let weight = age.min(TUNING.control).0;
        for bias in [&mut *machine, &mut self.bias] {
            bias.add(weight * missed, weight * span.most_gain);
        }
        self.bias.learn();
        let share = self.added_gain(span.gain, span.most_gain, machine) / span.most_gain;
        let owed = self.exposure * share - self.surcharged;
        self.exposure = self.exposure * TUNING.bias_memory;
        self.surcharged = (self.surcharged + owed) * TUNING.bias_memory;
        owed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delay charged for ten seconds at half speed, which the probes say cost nothing.
    fn charged(late_rates: [f64; 10]) -> f64 {
        let (mut correction, mut machine, second) =
            (Correction::default(), Bias::default(), Seconds(1.0));
        let span = |rate| {
            let free = Measured { share: 0.0, error: 0.0 };
            let share = correction.correct(free, second, 1.0, 1.0, &machine).share;
            share + correction.check(TUNING.control, rate, &mut machine).0
        };
        late_rates.map(span).iter().sum()
    }

    #[test]
    fn a_steady_shortfall_is_charged_for_the_past_too_and_noise_is_not() {
        let truth = 10.0 * (1.0 - 1.0 / 1.15);
        assert!((0.98..1.1).contains(&(charged([1.15; 10]) / truth)));
        assert!(charged([1.2, 0.9, 1.1, 0.8, 1.3, 1.0, 0.9, 1.1, 0.8, 1.1]).abs() < 0.01);
    }
}
