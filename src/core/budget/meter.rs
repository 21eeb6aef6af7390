//! Measures what a slowed span cost a task, from the probes at both its ends.
//!
//! At each end, a window in the probe is compared with the slow window beside it. If the task did
//! r instructions a second in the slow one and R in the probe, its *gain* is g = ln(R/r), and a
//! share 1 − e^−g of the slow time was delay. A phase outlasts a cycle, so a span holds at most
//! one change of phase, and the costlier end bounds all of it.

use super::promise::Measured;
use super::tuning::TUNING;
use crate::{Moment, Seconds};

/// Some of any span was work. Noise at a very slow step could otherwise say that none was.
const MOST_SHARE: f64 = 0.95;

/// A task's speed in one reading.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// Instructions a second.
    pub rate: f64,
    pub hz: f64,
    pub length: Seconds,
}

impl Window {
    /// Whether it is about as long as a probe's, and so compares fairly with one.
    pub fn is_brief(self) -> bool {
        self.length < TUNING.window * 3.0
    }

    /// Whether it is near enough to the top to serve as a probe for `slow`. The rest of the way is
    /// taken to gain in proportion. Gains diminish as a clock rises, so that errs on the safe side.
    pub fn is_probe_for(self, slow: Self, top_hz: f64) -> bool {
        self.hz - slow.hz > TUNING.least_lift * (top_hz - slow.hz).max(0.0)
    }

    /// The gain over `slow`, scaled to a span whose clock was slower by `stretch`.
    fn gain(self, slow: Self, stretch: f64) -> Option<f64> {
        let scale = stretch / (self.hz / slow.hz - 1.0);
        let gain = (self.rate / slow.rate).ln();
        // Delay is in proportion to the stretch. A loss is noise, which scales as it is.
        let scaled = if gain > 0.0 { (gain.exp_m1() * scale).ln_1p() } else { gain * scale };
        (0.0..TUNING.most_extrapolation).contains(&scale).then_some(scaled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// Time beyond base time, as a fraction of it. `None` if this span itself showed nothing.
    pub extra: Option<f64>,
    pub measured: Measured,
    /// The rate that the closing probe would have shown, had that end given the gain charged.
    pub top_rate: f64,
}

/// The slowed windows since the last probe.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    /// The probe, when it ended, and the shortest phase that the promise then covered.
    opening: Option<(Window, Moment, Seconds)>,
    first: Option<Window>,
    last: Option<Window>,
    windows: u32,
    /// The greatest rise and the greatest fall from one window to the next, as fractions.
    rise: f64,
    fall: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Meter {
    span: Span,
    /// How far the rate goes both up and down in a span, as a running mean. A change of phase
    /// goes only one way, so it does not count.
    noise: f64,
    noisy_spans: f64,
    /// Running means over past spans: the gain, and the most that the clock could have caused.
    gain: f64,
    most_gain: f64,
    /// The mean squared error of those gains, and the spans that it covers.
    variance: f64,
    spans: f64,
    /// The ends so far, and those among them that were not believed. Old ones fade.
    ends: f64,
    doubted: f64,
    /// The spans in a row of which neither end was believed.
    spoilt: u32,
}

impl Meter {
    pub fn open(&mut self, probe: Window, now: Moment, phase: Seconds) {
        self.span = Span { opening: Some((probe, now, phase)), ..Span::default() };
    }

    /// Ends the span with nothing to open the next.
    pub fn abandon(&mut self) {
        self.span = Span::default();
    }

    pub fn probed_since(&self, moment: Moment) -> bool {
        self.span.opening.is_some_and(|(_, opened, _)| opened > moment)
    }

    pub fn last(&self) -> Option<Window> {
        self.span.last
    }

    /// The variance of one span's gain.
    pub fn variance(&self) -> f64 {
        self.variance
    }

    /// The share of ends that were believed. A few are assumed at first.
    fn believed(&self) -> f64 {
        1.0 - self.doubted / (self.ends + TUNING.assumed_ends)
    }

    pub fn add(&mut self, window: Window) {
        let span = &mut self.span;
        // A brief window and a long one differ even in a steady rhythm.
        let alike = |last: &Window| (0.5..2.0).contains(&(window.length / last.length));
        if let Some(last) = span.last.replace(window).filter(alike) {
            let change = 2.0 * (window.rate - last.rate) / (window.rate + last.rate);
            span.rise = span.rise.max(change);
            span.fall = span.fall.max(-change);
        }
        span.first.get_or_insert(window);
        span.windows += 1;
    }

    /// How far a whole phase could have hidden since the last probe, from 0 to 1.
    pub fn unseen(&self, now: Moment) -> f64 {
        let late = |(_, opened, phase)| 2.0 * (Seconds::from(now - opened) / phase - 1.0);
        self.span.opening.map_or(1.0, late).clamp(0.0, 1.0)
    }

    /// Judges the span that `closing` ends, in which the clock was slower by `stretch`.
    pub fn judge(&mut self, closing: Window, stretch: f64, now: Moment) -> Option<Verdict> {
        let span = self.span;
        if span.windows >= TUNING.least_noise_windows {
            self.noisy_spans = (self.noisy_spans + 1.0).min(TUNING.noise_spans);
            let swing = span.rise.min(span.fall).min(TUNING.most_noise);
            self.noise += (swing - self.noise) / self.noisy_spans;
        }
        let ends =
            [span.opening?.0.gain(span.first?, stretch)?, closing.gain(span.last?, stretch)?];
        let most = stretch.ln_1p();
        let known = self.most_gain > 0.0;
        let usual = most * if known { (self.gain / self.most_gain).max(0.0) } else { 0.5 };
        let tolerance = TUNING.least_tolerance + TUNING.tolerance_noises * self.noise;
        let combined = self.combine(ends, usual, most, tolerance);
        self.spoilt = if combined.is_some() { 0 } else { self.spoilt + 1 };
        // Covered work never spoils both ends. Ranks that spin at a barrier now and then do.
        let stand_in = (known && self.spoilt <= TUNING.most_spoilt).then_some((usual, 0.0));
        let (gain, error) = combined.or(stand_in)?;
        self.gain += (gain - self.gain) / TUNING.usual_spans;
        self.most_gain += (most - self.most_gain) / TUNING.usual_spans;

        // 1 − e^−g is concave, so noise in g would lower its mean. Its tangent has no such bias.
        let touch = usual.clamp(gain - tolerance, gain + tolerance);
        let slope = (-touch).exp();
        let share = (1.0 - slope * (1.0 - (gain - touch))).min(MOST_SHARE);
        let unseen = self.unseen(now);
        let share = share * (1.0 - unseen) + stretch / (1.0 + stretch) * unseen;
        // An end that was not believed hides its own noise, and repeats the error of the others.
        let error = error / self.believed();
        self.spans = (self.spans + 1.0).min(TUNING.noise_spans);
        self.variance += (error * error - self.variance) / self.spans;
        // Ends that disagree may show a passing spin. A new phase will show at both next time.
        let [nearer, further] = if (ends[0] - usual).abs() < (ends[1] - usual).abs() {
            ends
        } else {
            [ends[1], ends[0]]
        };
        let typical = (known && further - nearer > tolerance).then(|| nearer.min(gain).exp_m1());
        let extra = combined.map(|_| typical.unwrap_or((1.0 + gain - touch) / slope - 1.0));
        let excess = Some(gain - ends[1]).filter(|excess| excess.abs() < TUNING.gain_leeway);
        let top_rate = closing.rate * excess.unwrap_or(0.0).exp();
        Some(Verdict { top_rate, extra, measured: Measured { share, error: error * slope } })
    }

    /// One gain for the span, and its standard error. The clock alone cannot gain over `most`.
    fn combine(
        &mut self,
        ends: [f64; 2],
        usual: f64,
        most: f64,
        tolerance: f64,
    ) -> Option<(f64, f64)> {
        // An end far outside 0 to `most` fell on a change in the program. The range that is believed
        // is centred on the task's usual gain, so that leaving such ends out favours neither side.
        let reach = (most * (1.0 + TUNING.sibling_gain) - usual).max(usual) + TUNING.gain_leeway;
        let believed = ends.map(|end| ((end - usual).abs() < reach).then_some(end));
        let keep = 1.0 - 1.0 / TUNING.usual_spans;
        self.ends = self.ends * keep + 2.0;
        self.doubted =
            self.doubted * keep + believed.iter().filter(|end| end.is_none()).count() as f64;
        let [opening, closing] = match believed {
            // Where such changes are the rule, the few ends that are left would only confirm `usual`.
            _ if tolerance > reach && self.believed() < TUNING.least_believed => {
                ends.map(|end| end.clamp(usual - reach, usual + reach))
            }
            [Some(opening), Some(closing)] => [opening, closing],
            [Some(only), None] | [None, Some(only)] => {
                // Within noise it is no better than the usual gain, and is met half way.
                let error = (only - usual).clamp(-tolerance, tolerance) / 2.0;
                return Some((only - error, error.abs()));
            }
            // Two changes in the program would hardly be alike, so this is delay.
            [None, None]
                if ends[0] > usual && (ends[0] - ends[1]).abs() < TUNING.least_tolerance =>
            {
                ends
            }
            [None, None] => return None,
        };
        let gap = (opening - closing).abs();
        Some(match gap > tolerance {
            true => (opening.max(closing), 0.0),
            false => ((opening + closing) / 2.0, gap / 2.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The share of delay in a span at half speed, from its four rates, if it lasted `ms`.
    fn share(rates: [f64; 4], ms: u64) -> Option<f64> {
        let (mut meter, length) = (Meter::default(), TUNING.window);
        meter.open(Window { rate: rates[0], hz: 2.0, length }, Moment::default(), Seconds(0.2));
        rates[1..3].iter().for_each(|&rate| meter.add(Window { rate, hz: 1.0, length }));
        let now = Moment(Duration::from_millis(ms));
        Some(meter.judge(Window { rate: rates[3], hz: 2.0, length }, 1.0, now)?.measured.share)
    }

    proptest::proptest! {
        #![proptest_config(seeker_testkit::seeded(300))]
        #[test]
        fn however_wild_the_rates_some_of_a_span_was_work(
            spans in proptest::collection::vec((proptest::array::uniform7(0.05..20.0), 0.02..8.0_f64), 1..30),
        ) {
            let (mut meter, length, now) = (Meter::default(), TUNING.window, Moment::default());
            for ([opening, closing, slow @ ..], stretch) in spans {
                let probe = |rate| Window { rate, hz: 1.0 + stretch, length };
                meter.open(probe(opening), now, Seconds(0.2));
                slow.into_iter().for_each(|rate| meter.add(Window { rate, hz: 1.0, length }));
                let share = meter.judge(probe(closing), stretch, now).map(|it| it.measured.share);
                proptest::prop_assert!(share.is_none_or(|share| share.is_finite() && share < 1.0));
            }
        }
    }

    #[test]
    fn a_span_is_charged_by_its_costlier_believable_end() {
        for (case, rates, ms, want) in [
            ("steady", [10.0, 9.0, 9.0, 10.0], 170, 0.1),
            ("a new phase within it", [10.0, 9.0, 30.0, 60.0], 170, 0.5),
            ("a new phase at its start", [99.0, 9.0, 9.0, 10.0], 170, 0.102),
            ("a sibling that competes less at full speed", [21.5, 10.0, 9.0, 10.0], 170, 0.535),
            ("more than any clock explains, at both ends", [40.0, 10.0, 10.0, 40.0], 170, 0.75),
            ("so long that a phase could hide", [10.0, 9.0, 9.0, 10.0], 300, 0.5),
        ] {
            assert!((share(rates, ms).unwrap() - want).abs() < 1e-3, "{case}");
        }
        assert_eq!(share([99.0, 9.0, 9.0, 1.0], 170), None);
    }
}
