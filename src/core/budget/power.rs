//! What each step saves in power, learnt from the energy counter.
//!
//! The counter covers the whole machine, but a probe changes many clocks at once while the work
//! stays the same. Each reading is taken to be
//!
//! ```text
//! watts = level − Σ over speeds (busy CPUs at that speed × saving at that speed) + noise
//! ```
//!
//! A Kalman filter follows the *level*, the draw with every clock at the top, which wanders with
//! the work, and the savings, which hardly do. An uncore has savings of its own, for each package.

use super::clock::{Clock, LIFTED};
use super::curve::Estimate;
use super::tuning::TUNING;
use super::uncore::UncoreStep;
use crate::{Joules, Khz, Rest, Seconds, Topology};

/// Speeds are told apart to this many parts of the top step, for each kind of core.
const BINS: usize = 64;

/// The prior: the share of a busy CPU's power that is saved in a bin, if power goes as f·V² and
/// the voltage falls half as fast as the clock.
fn shape(bin: usize) -> f64 {
    1.0 - modelled_draw((bin % BINS) as f64 / BINS as f64)
}

/// The prior's power at a share of the top speed, as a share of that at the top.
pub fn modelled_draw(speed: f64) -> f64 {
    speed * (0.5 + 0.5 * speed).powi(2)
}

/// How two bins' savings may stray from [`shape`] together: in scale, by a turbo range, by a bend
/// in the curve, and each alone.
fn prior(a: usize, b: usize) -> f64 {
    if a / BINS != b / BINS {
        return 0.0;
    }
    let apart = a.abs_diff(b) as f64 / BINS as f64 / TUNING.bend_width;
    TUNING.scale_doubt.powi(2) * shape(a) * shape(b)
        + TUNING.bend_doubt.powi(2) * (1.0 + (-apart * apart).exp())
        + if a == b { TUNING.step_doubt.powi(2) } else { 0.0 }
}

fn bin(clock: &Clock, hz: f64) -> usize {
    let top = clock.top_step().hz();
    usize::from(clock.kind.0) * BINS + ((hz / top * BINS as f64).round() as usize).min(BINS - 1)
}

fn core_bins(topology: &Topology) -> usize {
    BINS * topology.domains().iter().map(|domain| usize::from(domain.kind.0) + 1).max().unwrap_or(1)
}

/// Those of the cores, and then any of the uncores.
fn bins(topology: &Topology) -> usize {
    core_bins(topology) + if topology.uncores().is_empty() { 0 } else { BINS }
}

#[derive(Debug)]
pub struct Power {
    /// By bin, the watts that one busy CPU saves, or one uncore.
    savings: Vec<f64>,
    core_bins: usize,
    uncores: f64,
    /// Whether an uncore was still following a change in this reading, so that its draw is unknown.
    is_unsteady: bool,
    level: f64,
    /// Of `savings`, in units of `top_watts / busy`, and then of `level`, in units of `top_watts`.
    covariance: Vec<f64>,
    prior: Vec<f64>,
    /// The variance of a brief and of a long reading, and what a second adds to that of `level`.
    noise: [f64; 2],
    wander: f64,
    last_residual: f64,
    gain: Vec<f64>,
    /// The busy CPUs: in this reading, the part of those in each bin, and in the reading before.
    busy_now: f64,
    slowed: Vec<f64>,
    busy_before: f64,
    /// Running means: the busy CPUs, and what the counter would show with all at the top.
    busy: f64,
    top_watts: f64,
    /// `top_watts / busy` when the load last changed much; `None` until the counter is read.
    unit: Option<f64>,
    pub rest: Rest,
}

impl Power {
    pub fn new(topology: &Topology) -> Self {
        let (bins, size) = (bins(topology), bins(topology) + 1);
        let (core_bins, cpus) = (core_bins(topology), topology.cpus().len() as f64);
        let uncores = topology.uncores().len() as f64;
        let entry = |(a, b): (usize, usize)| match a.max(b) {
            bin if bin < core_bins => prior(a, b),
            bin if bin < bins => prior(a, b) * TUNING.uncore_doubt.powi(2),
            _ => 0.0,
        };
        let uncore_watts = TUNING.fixed_watts.0 * cpus / uncores * TUNING.uncore_power_share;
        let watts = |bin| if bin < core_bins { TUNING.busy_watts.0 } else { uncore_watts };
        let prior: Vec<_> = (0..size * size).map(|at| entry((at / size, at % size))).collect();
        Self {
            savings: (0..bins).map(|bin| watts(bin) * shape(bin)).collect(),
            core_bins,
            uncores,
            is_unsteady: false,
            level: 0.0,
            covariance: prior.clone(),
            prior,
            noise: [TUNING.first_power_noise.powi(2); 2],
            wander: TUNING.first_power_noise.powi(2),
            last_residual: 0.0,
            gain: vec![0.0; size],
            busy_now: 0.0,
            slowed: vec![0.0; bins],
            busy_before: 0.0,
            busy: 0.0,
            top_watts: 0.0,
            unit: None,
            rest: Rest::default(),
        }
    }

    pub fn adapt(&mut self, topology: &Topology) {
        if (core_bins(topology), topology.uncores().len() as f64) != (self.core_bins, self.uncores)
        {
            *self = Self::new(topology);
        }
    }

    /// Counts `busy` CPUs of a domain that ran at `hz` into the current reading.
    pub fn add(&mut self, clock: &Clock, busy: f64, hz: f64) {
        self.busy_now += busy;
        if hz < clock.top_hz && clock.pace != super::clock::Pace::Full {
            self.slowed[bin(clock, hz)] += busy;
        }
    }

    fn uncore_bin(&self, step: UncoreStep) -> usize {
        self.core_bins + ((step.speed * BINS as f64).round() as usize).min(BINS - 1)
    }

    /// Counts an uncore into the current reading, with its step if it was at that throughout.
    pub fn add_uncore(&mut self, step: Option<UncoreStep>) {
        self.is_unsteady |= step.is_none();
        if let Some(bin) = step.filter(|step| step.khz != LIFTED).map(|it| self.uncore_bin(it)) {
            self.slowed[bin] += 1.0;
        }
    }

    /// Ends a reading. Returns the energy saved, less that of the `delay` and of seeker's `own` time.
    pub fn close(
        &mut self,
        span: Seconds,
        energy: Option<Joules>,
        delay: Seconds,
        own: Seconds,
    ) -> Joules {
        let watts = energy.map(|energy| energy.0 / span.0);
        let spared: f64 =
            self.slowed.iter().zip(&self.savings).map(|(cpus, each)| cpus * each).sum();
        let top_watts = match (watts, self.unit) {
            (Some(watts), _) => watts + spared,
            (None, Some(_)) => self.top_watts,
            (None, None) => self.busy_now * TUNING.busy_watts.0,
        };
        // The draw says nothing of the work if the machine was nearly idle, or seeker was much of it.
        let telling = own / span < TUNING.most_own_power * self.busy_now;
        let is_steady = !std::mem::take(&mut self.is_unsteady);
        if telling && is_steady && self.busy_now > TUNING.light_domain / 2.0 {
            self.follow(span, top_watts, watts.is_some());
            watts.filter(|_| self.top_watts > 0.0).inspect(|&watts| self.learn(span, watts));
        }
        // The prior may be far too hopeful, so only what is a standard error short of it is claimed.
        let unit = self.unit.unwrap_or(0.0);
        let slowed = self.slowed.iter().enumerate().filter(|(_, cpus)| **cpus > 0.0);
        let unit = |bin| if bin < self.core_bins { unit } else { self.top_watts / self.uncores };
        let doubt: f64 = slowed.map(|(bin, cpus)| cpus * self.error(bin) * unit(bin)).sum();
        let busy = std::mem::take(&mut self.busy_now);
        if telling || own == Seconds::ZERO {
            self.busy_before = busy;
        }
        self.slowed.fill(0.0);
        Joules(
            (spared - doubt).max(0.0) * span.0
                - (self.top_watts + self.rest.audited.0) / self.busy.max(1.0) * (delay + own).0,
        )
    }

    fn whole_watts(&self) -> f64 {
        self.top_watts + self.rest.priced.0
    }

    fn error(&self, bin: usize) -> f64 {
        self.unit.map_or(0.0, |_| self.covariance[bin * (self.savings.len() + 2)].max(0.0).sqrt())
    }

    fn follow(&mut self, span: Seconds, top_watts: f64, measured: bool) {
        let first = self.busy == 0.0 || (self.unit.is_none() && measured);
        let weight = if first { 1.0 } else { (span / TUNING.load_memory).min(1.0) };
        self.busy += (self.busy_now - self.busy) * weight;
        self.top_watts += (top_watts - self.top_watts) * weight;
        let unit = self.top_watts / self.busy;
        match self.unit {
            _ if !measured || unit <= 0.0 => return,
            Some(before) if (unit / before).ln().abs() < TUNING.changed_rate => return,
            Some(_) => self.fade(0.5),
            None => {
                self.level = self.top_watts;
                let watts = TUNING.busy_power_share * self.top_watts / self.busy.max(1.0);
                let uncore = TUNING.uncore_power_share * self.top_watts / self.uncores;
                for (bin, saving) in self.savings.iter_mut().enumerate() {
                    *saving = shape(bin) * if bin < self.core_bins { watts } else { uncore };
                }
            }
        }
        self.unit = Some(unit);
    }

    pub fn age(&mut self, time: Seconds) {
        self.fade((time / TUNING.power_memory).min(1.0));
    }

    fn fade(&mut self, share: f64) {
        for (covariance, prior) in self.covariance.iter_mut().zip(&self.prior) {
            *covariance += (prior - *covariance) * share;
        }
    }

    /// The usual update. With H the row of the equation above, P the covariance and R the noise:
    /// S = HPHᵀ + R, the state moves by PHᵀ × residual ÷ S, and P loses PHᵀHP ÷ S.
    fn learn(&mut self, span: Seconds, watts: f64) {
        let (busy, bins) = (self.busy_now, self.savings.len());
        let (size, level) = (bins + 1, self.covariance.len() - 1);
        self.covariance[level] += self.wander * span.0 + (self.busy_before / busy - 1.0).powi(2);

        let slowed = self.slowed.iter().enumerate().filter(|(_, cpus)| **cpus > 0.0);
        let all = |bin| if bin < self.core_bins { busy } else { self.uncores };
        let mut expected = self.level;
        self.gain.copy_from_slice(&self.covariance[bins * size..]);
        for (bin, cpus) in slowed.clone() {
            expected -= cpus * self.savings[bin];
            let row = &self.covariance[bin * size..][..size];
            self.gain
                .iter_mut()
                .zip(row)
                .for_each(|(gain, entry)| *gain -= cpus / all(bin) * entry);
        }
        let doubt =
            slowed.fold(self.gain[bins], |sum, (bin, cpus)| sum - cpus / all(bin) * self.gain[bin]);
        // An energy counter moves in steps, so a brief reading is much the coarser.
        let noise = &mut self.noise[usize::from(span > TUNING.window * 2.0)];
        let mut variance = doubt.max(0.0) + *noise;
        let residual = (watts - expected) / self.top_watts;
        let (oddity, outlier) = (residual.powi(2) / variance, TUNING.tolerance_noises.powi(2));
        *noise *= 1.0 + (oddity.min(outlier) - 1.0) / TUNING.noise_spans;
        *noise = noise.clamp(TUNING.finest_span.powi(2), 1.0);
        if oddity > outlier {
            // The work itself has changed.
            self.covariance[level] += residual.powi(2);
            self.gain[bins] += residual.powi(2);
            variance += residual.powi(2);
        }
        // Residuals run in streaks if the level is followed too slowly, and alternate if too fast.
        let streak = residual * std::mem::replace(&mut self.last_residual, residual) > 0.0;
        self.wander *= if streak { TUNING.wander_step } else { 1.0 / TUNING.wander_step };
        self.wander = self.wander.clamp(TUNING.least_wander, 1.0);

        let correction = residual * self.top_watts / variance;
        self.level += self.gain[bins] * correction;
        for (bin, (saving, gain)) in self.savings.iter_mut().zip(&self.gain).enumerate() {
            *saving += gain * correction / all(bin);
        }
        for (row, weight) in self.covariance.chunks_mut(size).zip(&self.gain) {
            let weight = weight / variance;
            row.iter_mut().zip(&self.gain).for_each(|(entry, gain)| *entry -= weight * gain);
        }
    }

    /// The share of all the power that the busy CPUs draw.
    pub fn busy_share(&self) -> f64 {
        (self.savings[0] * self.busy / self.whole_watts().max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    /// The power at `step` as a share of that at the top. Each busy CPU answers for an equal part
    /// of the fixed draw, which is why finishing early can win.
    pub fn at(&self, clock: &Clock, step: Khz) -> Estimate {
        let saved = self.saved(step, bin(clock, step.hz()), self.busy);
        Estimate { value: (1.0 - saved.value).max(0.0), ..saved }
    }

    /// The share of the power that is saved with every uncore at `step`.
    pub fn saved_by_uncore(&self, step: UncoreStep) -> Estimate {
        self.saved(step.khz, self.uncore_bin(step), self.uncores)
    }

    /// The same, with so many CPUs or uncores at `step`, which is in `bin`.
    fn saved(&self, step: Khz, bin: usize, count: f64) -> Estimate {
        let whole = self.whole_watts();
        if whole <= 0.0 || step == LIFTED {
            return Estimate { value: 0.0, error: 0.0 };
        }
        let trust = if self.unit.is_some() { 1.0 } else { TUNING.unmetered_trust };
        Estimate {
            value: trust * self.savings[bin] * count / whole,
            error: self.error(bin) * self.top_watts / whole,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::clock::Pace;
    use crate::{CoreKind, Domain, Knob};

    #[test]
    fn a_saving_far_from_the_prior_is_learnt_while_the_level_drifts() {
        let steps = vec![Khz(1_000_000), Khz(2_000_000)];
        let domain =
            Domain { cpus: "0".parse().unwrap(), kind: CoreKind(0), steps, knob: Knob::Ceiling };
        let mut clock = Clock::new(&domain);
        clock.pace = Pace::Slowed;
        let mut power = Power::new(&Topology::new(vec![domain]));
        for tick in 0..400 {
            let (hz, saved) = if tick % 8 == 0 { (2e9, 0.0) } else { (1e9, 5.0) };
            power.add(&clock, 1.0, hz);
            let watts = 46.0 + f64::from(tick) / 100.0 - saved;
            power.close(Seconds(0.025), Some(Joules(watts * 0.025)), Seconds::ZERO, Seconds::ZERO);
        }
        assert!((power.at(&clock, Khz(1_000_000)).value - 0.9).abs() < 0.005);
    }
}
