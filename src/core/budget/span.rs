//! Measures what a slowed stretch of a task's time cost it, from the probes at both ends.

use super::PHASE;
use crate::{Counts, Khz, Moment};

/// Less running than this gives no rate, in seconds.
const SHORTEST: f64 = 0.0005;
/// The least share of the way to the top speed that a probe must have come.
const BRIDGE: f64 = 0.7;
/// How far noise may carry a gain beyond what a change of clock could cause.
const SLACK: f64 = 0.05;

/// A task's speed in one reading.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// Instructions a second.
    pub work: f64,
    pub hz: f64,
}

impl Rate {
    pub fn of(clean: &Counts) -> Option<Self> {
        let time = clean.time.as_secs_f64();
        (time >= SHORTEST && clean.instructions > 0 && clean.cycles > 0).then(|| Self {
            work: clean.instructions as f64 / time,
            hz: clean.cycles as f64 / time,
        })
    }
}

/// What is known of a task and its clock when a span is judged.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub top_hz: f64,
    /// See [`Jitter::tolerance`](super::clock::Jitter::tolerance).
    pub clock_tolerance: f64,
    /// The extra time that the task's curve expects at the span's step, as a fraction.
    pub expected: f64,
    /// The task's usual [`Span::wobble`].
    pub noise: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// Time taken beyond base time, as a fraction of base time.
    pub extra: f64,
    /// The seconds of delay to charge.
    pub delay: f64,
    /// The variance of `delay`.
    pub variance: f64,
    /// The share of its two ends that were taken at face value.
    pub credence: f64,
}

/// The slowed readings of one task between two probes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub time: f64,
    cycles: f64,
    /// The delay already charged for it, on expectation.
    pub booked: f64,
    /// The ceiling of its first reading.
    pub step: Option<Khz>,
    opening: Option<(Rate, Moment)>,
    first: Option<Rate>,
    last: Option<Rate>,
    /// The greatest rise and the greatest fall from one reading to the next, as fractions.
    rise: f64,
    fall: f64,
    /// How many readings gave a rate, and the sum of those.
    rates: u32,
    rate_sum: f64,
}

impl Span {
    pub fn after(probe: Rate, now: Moment) -> Self {
        Self { opening: Some((probe, now)), ..Self::default() }
    }

    pub fn opened(&self) -> Option<Moment> {
        self.opening.map(|(_, opened)| opened)
    }

    pub fn add(&mut self, total: &Counts, rate: Option<Rate>, step: Khz, booked: f64) {
        self.time += total.time.as_secs_f64();
        self.cycles += total.cycles as f64;
        self.booked += booked;
        self.step.get_or_insert(step);
        let Some(rate) = rate else { return };
        if let Some(last) = self.last.replace(rate) {
            let change = 2.0 * (rate.work - last.work) / (rate.work + last.work);
            (self.rise, self.fall) = (self.rise.max(change), self.fall.max(-change));
        }
        self.first.get_or_insert(rate);
        self.rates += 1;
        self.rate_sum += rate.work;
    }

    /// The mean of its readings' rates, and how many those are.
    pub fn mean_rate(&self) -> Option<(f64, f64)> {
        let readings = f64::from(self.rates);
        (self.rates > 0).then(|| (self.rate_sum / readings, readings))
    }

    /// The delay if all its time was bound by the clock.
    pub fn worst(&self, top_hz: f64) -> f64 {
        (self.time - self.cycles / top_hz).max(0.0)
    }

    /// The extra time if all of it was bound by the clock, as a fraction of base time.
    pub fn stretch(&self, top_hz: f64) -> f64 {
        if self.cycles > 0.0 { (top_hz * self.time / self.cycles - 1.0).max(0.0) } else { 0.0 }
    }

    /// Whether a reading at `hz` is near enough to the top to end it. The gain from there on is
    /// taken to be in proportion. Gains diminish as a clock rises, so that errs on the safe side.
    pub fn is_bridged_by(&self, hz: f64, top_hz: f64) -> bool {
        self.last.is_some_and(|last| bridges(last.hz, hz, top_hz))
    }

    /// For a task that now runs at `hz`, far slower: a span that opens with this one's last reading.
    pub fn sequel(&self, hz: f64, top_hz: f64) -> Option<Self> {
        let last = self.last.filter(|last| bridges(hz, last.hz, top_hz))?;
        Some(Self::after(last, self.opened()?))
    }

    /// How much the rate went both up and down. A span holds at most one change between phases
    /// that the promise covers, and one change goes one way, so this measures everything else.
    pub fn wobble(&self) -> Option<f64> {
        (self.rates >= 4).then(|| self.rise.min(self.fall))
    }

    /// How far a whole phase could have hidden between the probes, from 0 to 1.
    pub fn unseen(&self, now: Moment) -> f64 {
        let late = |(_, opened)| ((now - opened).as_secs_f64() - PHASE) / (PHASE / 2.0);
        self.opening.map_or(1.0, late).clamp(0.0, 1.0)
    }

    /// Compares each probe with the slow reading beside it. `None` if they show nothing.
    pub fn judge(&self, closing: Rate, now: Moment, context: &Context) -> Option<Verdict> {
        let stretch = self.stretch(context.top_hz);
        let gains = [
            gain(self.opening?.0, self.first?, stretch, context)?,
            gain(closing, self.last?, stretch, context)?,
        ];
        // A gain that no change of clock could cause is a change in the program. The window is
        // centred on the expected gain, so that leaving those out favours neither side.
        let expected = context.expected.ln_1p();
        let reach = (stretch.ln_1p() - expected).max(expected) + SLACK;
        let tolerance = 0.005 + 4.0 * context.noise;
        let credible = gains.map(|x| ((x - expected).abs() < reach).then_some(x));
        let [opening, closing] = match credible {
            // Where such changes are the rule, leaving them out would let a wrong expectation
            // select the readings that confirm it.
            _ if tolerance > reach => gains.map(|x| x.clamp(expected - reach, expected + reach)),
            [Some(opening), Some(closing)] => [opening, closing],
            [Some(only), None] | [None, Some(only)] => [only, expected],
            [None, None] => return None,
        };
        // Ends that disagree lie in different phases, and the costlier may fill the span.
        let (gain, error) = match (opening - closing).abs() {
            gap if gap > tolerance => (opening.max(closing), 0.0),
            gap => ((opening + closing) / 2.0, gap / 2.0),
        };
        // Noise must pass through a straight line, or it would not average out.
        let anchor = expected.clamp(gain - tolerance, gain + tolerance);
        let (factor, noise) = (anchor.exp(), gain - anchor);
        let measured = self.time * (1.0 - (1.0 - noise) / factor);
        let unseen = self.unseen(now);
        let extra = match credible {
            // The expectation stood in for one end. It may be charged, but is nothing to learn from.
            [Some(only), None] | [None, Some(only)] if tolerance < expected - only => only.exp_m1(),
            _ => factor * (1.0 + noise) - 1.0,
        };
        Some(Verdict {
            extra,
            delay: measured * (1.0 - unseen) + self.worst(context.top_hz) * unseen,
            // Neighbouring spans share a probe, and so half as much error again.
            variance: 1.5 * (self.time * error / factor).powi(2),
            credence: credible.iter().flatten().count() as f64 / 2.0,
        })
    }
}

/// Whether a reading at `quick` may stand for a probe, beside one at `slow`.
fn bridges(slow: f64, quick: f64, top_hz: f64) -> bool {
    quick - slow > BRIDGE * (top_hz - slow).max(0.0)
}

/// The logarithm of how much faster the task ran in a probe, for a clock `stretch` slower.
fn gain(probe: Rate, slow: Rate, stretch: f64, context: &Context) -> Option<f64> {
    let (work, clock) = (probe.work / slow.work, probe.hz / slow.hz);
    if (clock / (1.0 + stretch) - 1.0).abs() < 1.5 * context.clock_tolerance {
        return Some(work.ln());
    }
    // One of the two readings was not at the speed it stands for: scale, but not far.
    let scale = stretch / (clock - 1.0);
    (0.0..3.0).contains(&scale).then(|| (1.0 + (work - 1.0) * scale).max(0.01).ln())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_probe_spoilt_by_the_start_of_a_program_does_not_teach_that_it_is_sensitive() {
        let rate = |work, hz| Rate { work, hz };
        let mut span = Span::after(rate(3e9, 2.2e9), Moment::default());
        let total =
            Counts { time: Duration::from_millis(100), cycles: 200_000_000, ..<_>::default() };
        span.add(&total, Some(rate(1e9, 2e9)), Khz(2_000_000), 0.0);
        let context = Context { top_hz: 2.2e9, clock_tolerance: 0.01, expected: 0.1, noise: 0.0 };
        let verdict = span.judge(rate(1e9, 2.2e9), Moment::default(), &context).unwrap();
        assert!(verdict.extra == 0.0 && verdict.delay > 0.009, "{verdict:?}");
    }
}
