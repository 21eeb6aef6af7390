//! The delay that probes miss.
//!
//! A probe is brief, so caches and memory that follow the clock late have not sped up by its end.
//! A task's rate at the end of a long lift or a control span, against its rate in the probe that
//! began it, shows the gain that was left out. That is taken to be a fixed share of the greatest
//! possible gain, ln(1 + stretch). Every span is charged that share.
//!
//! Where cores share the path to memory, it follows the fastest busy one. A second share is learnt for
//! that, from the spans in which no other clock was much faster. The larger charge counts.
//!
//! If a control span shows far more than the shorter lifts have, those were too short. They are then
//! made twice as long, and their evidence starts afresh.

use super::evidence::{Comparison, Recent, credible, is_clear};
use super::tuning::TUNING;
use crate::{Interval, Seconds};

/// The share of the greatest possible gain that probes miss, for one task or for all.
#[derive(Clone, Copy, Debug, Default)]
struct Bias {
    evidence: Recent,
    /// `None` while there is too little evidence.
    interval: Option<Interval>,
    /// Whether it has ever been clear and well known. The cause is in the hardware, and stays.
    is_proven: bool,
    /// The gain missed and the greatest gain in this cycle's checks, each times its weight.
    unlearnt: Comparison,
}

fn proves_a_bias(interval: Interval) -> bool {
    is_clear(interval)
        && interval.half_width() < TUNING.least_outlier
        && interval.mean > TUNING.least_proven
}

impl Bias {
    /// As far as it is charged.
    fn share(&self) -> Option<f64> {
        self.interval.map(|interval| match self.is_proven {
            // The bound rests on it, so it is rounded up.
            true => {
                let mean = interval.mean + TUNING.bias_margin * interval.half_width();
                credible(Interval::around(mean, interval.half_width()), TUNING.proven_share)
            }
            false if interval.half_width() > TUNING.widest_bias => {
                credible(interval, TUNING.likely_share).min(TUNING.most_vague_bias)
            }
            false => credible(interval, TUNING.likely_share),
        })
    }

    /// Checks that were too short can only have understated it, so a clear one stands.
    fn forget(&mut self) {
        if !self.interval.is_some_and(is_clear) {
            *self = Self { is_proven: self.is_proven, ..Self::default() };
        }
    }

    /// Counts all that was added as one check, since tasks that run together may vary together.
    fn learn(&mut self) {
        if self.unlearnt.whole == 0.0 {
            return;
        }
        self.evidence.add(std::mem::take(&mut self.unlearnt));
        self.interval = self.evidence.interval();
        self.is_proven |= self.interval.is_some_and(proves_a_bias);
    }
}

/// What all the tasks of a machine have shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Biases {
    /// Against [`SpanGains::most_gain`], and against [`SpanGains::shared_gain`].
    own_clock: Bias,
    shared: Bias,
    doublings: u8,
}

impl Biases {
    /// How long a check lets the caches and memory follow a clock.
    pub fn check_settling(&self) -> Seconds {
        TUNING.check_settling * f64::from(1 << self.doublings)
    }

    fn lengthen_checks(&mut self) {
        if self.doublings < TUNING.most_check_doublings {
            self.doublings += 1;
            self.own_clock.forget();
            self.shared.forget();
        }
    }

    pub fn share(&self) -> Option<f64> {
        [self.own_clock, self.shared].iter().filter_map(Bias::share).reduce(f64::max)
    }

    pub fn learn(&mut self) {
        self.own_clock.learn();
        self.shared.learn();
    }
}

/// A slowed span, in gains.
#[derive(Clone, Copy, Debug)]
pub struct SpanGains {
    /// What the probes measured, and the most that its clock could account for.
    pub gain: f64,
    pub most_gain: f64,
    /// The most that the fastest busy clock of the machine could account for.
    pub fastest_gain: f64,
    /// The same at the span's end, which is all that a check compares with.
    pub last_fastest_gain: f64,
}

impl SpanGains {
    /// That last, for the part of the task's time that does not follow its own clock.
    fn shared_gain(self) -> f64 {
        self.fastest_gain.min(self.most_gain) * (1.0 - self.gain / self.most_gain).clamp(0.0, 1.0)
    }

    /// The same at its end, if no other clock was much faster then.
    fn last_shared_gain(self) -> Option<f64> {
        let gain = Self { fastest_gain: self.last_fastest_gain, ..self }.shared_gain();
        (gain > self.most_gain / 2.0).then_some(gain)
    }
}

/// One task's correction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Correction {
    bias: Bias,
    /// The last span and the rate in the probe that ended it, until a long lift can check them.
    checkable: Option<(SpanGains, f64)>,
    /// Fading sums over its spans: base time × greatest possible gain, base time × shared gain, and
    /// the delay added to them.
    exposure: Seconds,
    shared_exposure: Seconds,
    surcharged: Seconds,
    /// The exposure at which it is next checked.
    due: Seconds,
    /// Whether the last check showed a bias that is not yet proven.
    is_suspect: bool,
    /// The machine's, when its `bias` was learnt.
    doublings: u8,
}

impl Correction {
    /// Its own bias, or the machine's as far as its own evidence allows. The machine's cannot take
    /// the span past what the clock accounts for.
    fn share(&self, span: SpanGains, machine: &Biases) -> f64 {
        let allowed = self.bias.interval.map_or(1.0, |interval| interval.high);
        let borrowed = machine.own_clock.share().unwrap_or(0.0).min(allowed);
        self.bias.share().unwrap_or(0.0).max(borrowed.min(1.0 - span.gain / span.most_gain))
    }

    /// What to add to a span's measured gain.
    pub fn added_gain(&self, span: SpanGains, machine: &Biases) -> f64 {
        let shared = machine.shared.share().unwrap_or(0.0) * span.shared_gain();
        (self.share(span, machine) * span.most_gain).max(shared)
    }

    /// Starts afresh if the checks have been lengthened.
    fn follow(&mut self, machine: &Biases) {
        if std::mem::replace(&mut self.doublings, machine.doublings) != machine.doublings {
            self.bias.forget();
            (self.due, self.is_suspect) = (Seconds::ZERO, true);
        }
    }

    /// The lift has ended, too soon for a check.
    pub fn interrupt(&mut self) {
        self.checkable = None;
    }

    /// The share of delay in a `span` of this `time`, which ended in a probe at `probe_rate`.
    pub fn correct(
        &mut self,
        span: SpanGains,
        time: Seconds,
        probe_rate: f64,
        machine: &Biases,
    ) -> f64 {
        let share_of = |gain: f64| -(-gain).exp_m1();
        let measured = share_of(span.gain);
        self.follow(machine);
        self.checkable = (span.most_gain > 0.0).then_some((span, probe_rate));
        if self.checkable.is_none() {
            return measured;
        }
        let corrected = share_of(span.gain + self.added_gain(span, machine));
        let base = time * (1.0 - (measured + corrected) / 2.0);
        self.exposure += base * span.most_gain;
        self.shared_exposure += base * span.shared_gain();
        self.surcharged += time * (corrected - measured);
        corrected
    }

    /// Whether the probe should go on until it has checked the last span. That comes each time the
    /// exposure has grown by a set factor, until the bias is known well. Where none is proven, it
    /// also ends once the control spans come as often. A check that shows a bias is repeated at once.
    pub fn wants_check(&self) -> bool {
        let is_due = (self.due < TUNING.last_check || self.bias.is_proven)
            && self.exposure > self.due.max(TUNING.first_check);
        self.checkable.is_some()
            && self.bias.interval.is_none_or(|interval| interval.half_width() > TUNING.notable_bias)
            && (self.is_suspect || is_due)
    }

    /// Takes in the `rate` in a lift of this `age`, which gives a gain with this standard `error`.
    /// Returns what past spans are now known to owe.
    pub fn check(&mut self, age: Seconds, rate: f64, error: f64, machine: &mut Biases) -> Seconds {
        let Some((span, probe_rate)) = self.checkable.take() else { return Seconds::ZERO };
        if self.exposure > self.due {
            self.due =
                (self.exposure * TUNING.check_growth).min(self.exposure + TUNING.longest_unchecked);
        }
        let missed = (rate / probe_rate).ln();
        self.is_suspect = false;
        if missed.abs() > span.most_gain + TUNING.gain_leeway {
            // The program has changed.
            return Seconds::ZERO;
        }
        let (known, most) = match span.last_shared_gain() {
            Some(shared_gain) => (machine.shared.interval, shared_gain),
            None => (self.bias.interval, span.most_gain),
        };
        let expected = known.map(|known| (known.high + TUNING.least_outlier) * most);
        let surely_missed = missed - TUNING.tolerance_noises * error;
        if age >= TUNING.control && expected.is_some_and(|expected| surely_missed > expected) {
            machine.lengthen_checks();
        }
        self.follow(machine);
        // The longer the lift, the more surely all has followed it.
        let weight = age.min(TUNING.control).0;
        let against = |most: f64| {
            let [part, whole, error] = [missed, most, error].map(|it| (weight * it) as f32);
            Comparison { part, whole, error }
        };
        self.bias.unlearnt += against(span.most_gain);
        machine.own_clock.unlearnt += against(span.most_gain);
        if let Some(shared_gain) = span.last_shared_gain() {
            machine.shared.unlearnt += against(shared_gain);
        }
        self.bias.learn();
        // One cause lies behind them all, and it may show clearly in only one.
        let mut all = [&mut self.bias, &mut machine.own_clock, &mut machine.shared];
        let is_proven = all.iter().any(|bias| bias.is_proven);
        all.iter_mut().for_each(|bias| bias.is_proven = is_proven);
        self.is_suspect = !is_proven && missed > (TUNING.notable_bias * span.most_gain).max(error);

        let due = self.due_in_all(span, machine);
        // With its evidence forgotten, nothing shows that it was charged too much.
        let due = if self.bias.interval.is_some() { due } else { due.max(self.surcharged) };
        let owed = due - self.surcharged;
        self.exposure = self.exposure * TUNING.bias_memory;
        self.shared_exposure = self.shared_exposure * TUNING.bias_memory;
        self.surcharged = due * TUNING.bias_memory;
        owed
    }

    /// What its past spans owe for a bias that other tasks' checks have proven since.
    pub fn take_arrears(&mut self, machine: &Biases) -> Seconds {
        let Some((span, _)) = self.checkable.filter(|_| machine.shared.is_proven) else {
            return Seconds::ZERO;
        };
        let owed = (self.due_in_all(span, machine) - self.surcharged).max(Seconds::ZERO);
        self.surcharged += owed;
        owed
    }

    fn due_in_all(&self, span: SpanGains, machine: &Biases) -> Seconds {
        let shared = self.shared_exposure * machine.shared.share().unwrap_or(0.0);
        (self.exposure * self.share(span, machine)).max(shared)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delay charged for ten seconds at half speed, which the probes say cost nothing.
    fn charged(late_rates: [f64; 10]) -> f64 {
        let (mut correction, mut machine, second) =
            (Correction::default(), Biases::default(), Seconds(1.0));
        let span = |rate| {
            let free = SpanGains {
                gain: 0.0,
                most_gain: 2f64.ln(),
                fastest_gain: 0.0,
                last_fastest_gain: 0.0,
            };
            let share = correction.correct(free, second, 1.0, &machine);
            share + correction.check(TUNING.control, rate, 0.0, &mut machine).0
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
