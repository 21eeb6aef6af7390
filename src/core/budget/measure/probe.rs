//! Measures what a slowed span cost, by the probe that ends it.
//!
//! The probe falls on the work at random, so it is a fair sample of the span, whatever was chosen
//! before it. A prediction only centres it: each span is charged what was predicted, plus all of the
//! probe's surprise. So the errors of the charges have a mean of zero, and add up as noise does.

use crate::Seconds;
use crate::budget::calendar::LIFT_MEMORY;
use crate::budget::model::Edges;
use crate::budget::schedule::Stage;
use crate::budget::setting::Stretch;
use crate::comparison::{Comparison, Edge};
use crate::statistics::RunningMean;

/// A smaller change of speed shows nothing.
const LEAST_EXPOSURE: f64 = 0.01;
/// The most that a probe's finding is scaled up to the span's, since its noise is scaled too.
const MOST_EXTRAPOLATION: f64 = 5.0;
/// The least share of the edges that is taken not to be clipped.
const LEAST_UNCLIPPED: f64 = 0.3;

/// Some work's speed in one reading.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// Instructions a second.
    pub rate: f64,
    pub stretch: Stretch,
}

/// What a probe showed beyond the prediction.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub edges: Edges,
    /// As a gain, and what that would have been if all time scaled with the clock.
    pub surprise: f64,
    exposure: f64,
    swing: f64,
}

/// The slowed running since the last probe, with the integrals of its greatest and its predicted gain.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    time: Seconds,
    most: Seconds,
    predicted: Seconds,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Meter {
    /// Before the lift, at its start and its end, and after it.
    windows: [Option<Window>; 4],
    span: Span,
    clipped: RunningMean,
}

impl Meter {
    /// Adds running at `stretch`, whose `extra` time is predicted.
    pub fn run_slowed(&mut self, time: Seconds, stretch: Stretch, extra: f64) {
        self.span.time += time;
        self.span.most += time * stretch.worst().ln_1p();
        self.span.predicted += time * extra.ln_1p();
    }

    pub fn see(&mut self, stage: Stage, window: Window) {
        match stage {
            Stage::Before => self.windows[0] = Some(window),
            Stage::Inside => self.windows[1..3].fill(Some(window)),
            Stage::Last => self.windows[2] = Some(window),
            Stage::After => self.windows[3] = Some(window),
            Stage::Hold => self.windows[2] = None,
            Stage::Run | Stage::Rising | Stage::Falling => {}
        }
    }

    /// Whether the probe that is under way is going to settle the span.
    pub fn will_settle(&self) -> bool {
        let exposure = |window: Option<Window>| window.map(|it| it.stretch.worst().ln_1p());
        let edge = exposure(self.windows[0]).zip(exposure(self.windows[1]));
        edge.is_some_and(|(outer, inner)| self.is_telling((outer - inner).abs() / 2.0))
    }

    fn is_telling(&self, exposure: f64) -> bool {
        exposure > LEAST_EXPOSURE
            && self.span.time * (exposure * MOST_EXTRAPOLATION) >= self.span.most
    }

    /// Ends the probe. `extra` is the prediction.
    pub fn compare(&mut self, extra: impl Fn(Stretch) -> f64) -> Option<Finding> {
        let [before, first, last, after] = std::mem::take(&mut self.windows);
        let mut pairs = [before.zip(first), after.zip(last)];
        let exposure = |(slow, fast): (Window, Window)| {
            slow.stretch.worst().ln_1p() - fast.stretch.worst().ln_1p()
        };
        // In a dip it is the inside that is slow.
        if pairs.into_iter().flatten().map(exposure).sum::<f64>() < 0.0 {
            pairs = pairs.map(|pair| pair.map(|(outer, inner)| (inner, outer)));
        }
        let edge = |(slow, fast): (Window, Window)| {
            let base = |window: Window| window.rate * (1.0 + extra(window.stretch));
            Edge { gain: (base(fast) / base(slow)).ln(), exposure: exposure((slow, fast)) }
        };
        let most = pairs.into_iter().flatten().map(exposure).fold(0.0, f64::max);
        let comparison = Comparison::of(pairs.map(|pair| pair.map(edge)), 0.0, most)?;
        let exposure = Some(comparison.whole_exposure).filter(|&it| self.is_telling(it))?;
        // One Newton step towards Huber's estimate: the edges that were clipped had a gain too.
        let surprise = comparison.gain / (1.0 - self.clipped.value).max(LEAST_UNCLIPPED);
        self.clipped.weight = self.clipped.weight.max(LIFT_MEMORY / 8.0);
        self.clipped.add(1.0 - comparison.exposure / exposure, 1.0, LIFT_MEMORY);
        let edges = pairs.map(|pair| pair.map(|(slow, fast)| [slow.stretch, fast.stretch]));
        Some(Finding { edges, surprise, exposure, swing: comparison.roughness })
    }

    /// What the span was predicted to cost.
    pub fn predicted(&self) -> Seconds {
        self.delay(None)
    }

    fn delay(&self, finding: Option<&Finding>) -> Seconds {
        let Span { time, most, predicted } = self.span;
        if time == Seconds::ZERO {
            return Seconds::ZERO;
        }
        let (most, predicted) = (most / time, predicted / time);
        let (surprise, swing) =
            finding.map_or((0.0, 0.0), |it| (it.surprise * most / it.exposure, it.swing));
        // The share of delay, 1 − e^−g, is concave, so noise in g would lower its mean. Its tangent
        // has no such bias. That touches at the prediction, unless the edges agree that it is wrong.
        let gain = predicted + surprise;
        let touch = predicted
            .clamp(gain - 2.0 * swing, gain + 2.0 * swing)
            .clamp(predicted.min(0.0), most.max(predicted));
        time * (1.0 - (-touch).exp() * (1.0 - (gain - touch)))
    }

    /// Ends the span. Returns its delay, and the variance of that.
    pub fn settle(&mut self, finding: Option<&Finding>) -> (Seconds, f64) {
        let (delay, predicted) = (self.delay(finding), self.predicted());
        self.span = Span::default();
        (delay, (delay - predicted).0.powi(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of delay in a span at half speed, from its probe's three rates.
    fn share(predicted: f64, rates: [f64; 3]) -> f64 {
        let (mut meter, halved) = (Meter::default(), Stretch { core: 1.0, uncore: 0.0 });
        meter.run_slowed(Seconds(1.0), halved, predicted);
        let stages =
            [(Stage::Before, halved), (Stage::Inside, Stretch::default()), (Stage::After, halved)];
        stages
            .into_iter()
            .zip(rates)
            .for_each(|((stage, stretch), rate)| meter.see(stage, Window { rate, stretch }));
        let finding = meter.compare(|stretch| predicted * stretch.core);
        meter.settle(finding.as_ref()).0.0
    }

    #[test]
    fn a_span_is_charged_what_its_probe_shows_whatever_was_predicted() {
        for predicted in [0.0, 0.3, 1.0] {
            for (rates, want) in [([9.0, 10.0, 9.0], 0.1), ([5.0, 10.0, 5.0], 0.5), ([7.0; 3], 0.0)]
            {
                assert!((share(predicted, rates) - want).abs() < 1e-9, "{predicted}: {rates:?}");
            }
        }
    }

    #[test]
    fn changes_of_phase_either_way_cancel() {
        let [up, down] = [[1.0, 30.0, 24.0], [24.0, 1.0, 0.8]].map(|rates| share(0.25, rates));
        assert!(((up + down) / 2.0 - 0.2).abs() < 1e-9 && up > 0.5, "{up} and {down}");
    }
}
