//! What each step saves in power, learnt from the energy counter.
//!
//! The counter covers the whole machine, but a probe changes many clocks at once while the work
//! stays the same. A Kalman filter follows the *level*, the draw with every clock at the top, which
//! wanders with the work, and the watts that one busy CPU saves at each speed, which hardly do.

use super::calendar::PROBE;
use super::clock::Clock;
use crate::{Joules, Khz, Topology, Watts};

/// Speeds are told apart to this many parts of the top step, for each kind of core.
const RUNGS: usize = 64;
/// Without a counter, a busy CPU is taken to draw this at the top speed.
const BUSY_WATTS: f64 = 6.0;
/// Without a counter or `--platform-watts`, the fixed draw is taken to be this for each CPU.
const FIXED_WATTS: f64 = 2.0;
/// Until the counter shows otherwise, busy CPUs are taken to draw this share of what it sees.
const DYNAMIC_SHARE: f64 = 0.7;
/// A reading whose squared error passes this many variances is not noise.
const OUTLIER: f64 = 16.0;
/// The seconds over which what was learnt fades, since other work draws other power.
const MEMORY: f64 = 1800.0;

/// The share of a busy CPU's power saved at a rung, if power goes as `f·V²` and the voltage falls
/// half as fast as the clock.
fn shape(rung: usize) -> f64 {
    let speed = (rung % RUNGS) as f64 / RUNGS as f64;
    1.0 - speed * (0.5 + 0.5 * speed).powi(2)
}

/// How two rungs' savings may stray from [`shape`] together, as shares of the machine's power:
/// in scale, by a turbo range, by a bend in the curve, and each alone.
fn prior(a: usize, b: usize) -> f64 {
    if a / RUNGS != b / RUNGS {
        return 0.0;
    }
    let apart = a.abs_diff(b) as f64 / RUNGS as f64;
    0.4_f64.powi(2) * shape(a) * shape(b)
        + 0.03_f64.powi(2)
        + 0.03_f64.powi(2) * (-(apart / 0.15).powi(2)).exp()
        + if a == b { 0.01_f64.powi(2) } else { 0.0 }
}

fn rung(clock: &Clock, hz: f64) -> usize {
    let top = clock.steps[clock.steps.len() - 1].hz();
    usize::from(clock.kind.0) * RUNGS + ((hz / top * RUNGS as f64).round() as usize).min(RUNGS - 1)
}

/// How busy the machine was in one reading, in CPUs.
#[derive(Clone, Debug, Default)]
struct Load {
    busy: f64,
    /// The part of `busy` below the top speed, by rung.
    slowed: Vec<f64>,
    watts: Option<f64>,
}

#[derive(Debug)]
pub struct Power {
    /// By rung, the watts that one busy CPU saves.
    savings: Vec<f64>,
    level: f64,
    /// Of `savings`, in units of `top_watts / busy`, and then of `level`, in units of `top_watts`.
    covariance: Vec<f64>,
    prior: Vec<f64>,
    /// The variance of a brief and of a long reading, and what a second adds to that of `level`.
    noise: [f64; 2],
    wander: f64,
    last_surprise: f64,
    gain: Vec<f64>,
    now: Load,
    busy_before: f64,
    /// Running means: the busy CPUs, and what the counter would show with all at the top.
    busy: f64,
    top_watts: f64,
    /// `top_watts / busy` when the load last changed much; `None` until the counter is read.
    anchor: Option<f64>,
    platform: Option<Watts>,
    cpus: f64,
}

impl Power {
    pub fn new(topology: &Topology, platform: Option<Watts>) -> Self {
        let kinds = topology.domains().iter().map(|domain| usize::from(domain.kind.0) + 1).max();
        let rungs = kinds.unwrap_or(1) * RUNGS;
        let size = rungs + 1;
        let entry = |(a, b): (usize, usize)| if a.max(b) < rungs { prior(a, b) } else { 0.0 };
        let prior: Vec<_> = (0..size * size).map(|at| entry((at / size, at % size))).collect();
        let load = Load { slowed: vec![0.0; rungs], ..Load::default() };
        Self {
            savings: (0..rungs).map(|rung| BUSY_WATTS * shape(rung)).collect(),
            covariance: prior.clone(),
            prior,
            level: 0.0,
            noise: [0.03 * 0.03; 2],
            wander: 1e-3,
            last_surprise: 0.0,
            gain: vec![0.0; rungs + 1],
            now: load,
            busy_before: 0.0,
            busy: 0.0,
            top_watts: 0.0,
            anchor: None,
            platform,
            cpus: topology.cpus().len() as f64,
        }
    }

    /// Counts `busy` CPUs of a domain that ran at `hz` into the current reading.
    pub fn add(&mut self, clock: &Clock, busy: f64, hz: f64, tolerance: f64) {
        self.now.busy += busy;
        let asked = clock.ceiling().hz().min(clock.top_hz);
        let hz = if (hz / asked - 1.0).abs() < tolerance { asked } else { hz };
        if hz < clock.top_hz && (hz == asked || hz < clock.top_hz * (1.0 - tolerance)) {
            self.now.slowed[rung(clock, hz)] += busy;
        }
    }

    /// Ends a reading in which a share `delay` of the busy time was delay. Returns the energy
    /// saved on the work done in it.
    pub fn close(&mut self, seconds: f64, energy: Option<Joules>, delay: f64) -> Joules {
        self.now.watts = energy.map(|energy| energy.0 / seconds);
        let spared: f64 = self.now.slowed.iter().zip(&self.savings).map(|(n, w)| n * w).sum();
        let modelled = self.now.busy * BUSY_WATTS
            + if self.platform.is_some() { 0.0 } else { self.cpus * FIXED_WATTS };
        let top_watts = match (self.now.watts, self.anchor) {
            (Some(watts), _) => watts + spared,
            (None, Some(_)) => self.top_watts,
            (None, None) => modelled,
        };
        // Slowing a nearly idle machine is not on offer, so its draw says nothing.
        if self.now.busy > 0.1 {
            self.follow(seconds, top_watts);
            self.learn(seconds);
        }
        self.busy_before = std::mem::take(&mut self.now.busy);
        self.now.slowed.fill(0.0);
        Joules((spared - (top_watts + self.platform_watts()) * delay) * seconds)
    }

    fn platform_watts(&self) -> f64 {
        self.platform.map_or(0.0, |watts| watts.0)
    }

    fn follow(&mut self, seconds: f64, top_watts: f64) {
        let first = self.busy == 0.0 || (self.anchor.is_none() && self.now.watts.is_some());
        let weight = if first { 1.0 } else { (seconds / 0.5).min(1.0) };
        self.busy += (self.now.busy - self.busy) * weight;
        self.top_watts += (top_watts - self.top_watts) * weight;
        let unit = self.top_watts / self.busy;
        if self.now.watts.is_none() || unit <= 0.0 {
            return;
        }
        match self.anchor {
            Some(anchor) if (0.7..1.4).contains(&(unit / anchor)) => return,
            Some(_) => self.fade(0.5),
            None => {
                self.level = self.top_watts;
                let watts = DYNAMIC_SHARE * self.top_watts / self.busy.max(1.0);
                (0..)
                    .zip(&mut self.savings)
                    .for_each(|(rung, saving)| *saving = watts * shape(rung));
            }
        }
        self.anchor = Some(unit);
    }

    pub fn age(&mut self, seconds: f64) {
        self.fade((seconds / MEMORY).min(1.0));
    }

    fn fade(&mut self, share: f64) {
        for (covariance, prior) in self.covariance.iter_mut().zip(&self.prior) {
            *covariance += (prior - *covariance) * share;
        }
    }

    fn learn(&mut self, seconds: f64) {
        let Some(watts) = self.now.watts.filter(|_| self.top_watts > 0.0) else { return };
        let (busy, rungs) = (self.now.busy, self.savings.len());
        let (size, level) = (rungs + 1, self.covariance.len() - 1);
        let unsteadiness = (self.busy_before / busy - 1.0).abs().min(10.0);
        self.covariance[level] += self.wander * seconds + unsteadiness.powi(2);

        let slowed = self.now.slowed.iter().enumerate().filter(|(_, cpus)| **cpus > 0.0);
        let mut expected = self.level;
        self.gain.copy_from_slice(&self.covariance[rungs * size..]);
        for (rung, cpus) in slowed.clone() {
            expected -= cpus * self.savings[rung];
            let row = &self.covariance[rung * size..][..size];
            self.gain.iter_mut().zip(row).for_each(|(gain, entry)| *gain -= cpus / busy * entry);
        }
        let doubt =
            slowed.fold(self.gain[rungs], |sum, (at, cpus)| sum - cpus / busy * self.gain[at]);
        // RAPL moves about once a millisecond, so a brief reading is much the coarser.
        let noise = &mut self.noise[usize::from(seconds > 2.0 * PROBE.as_secs_f64())];
        let (mut variance, surprise) =
            (doubt.max(0.0) + *noise, (watts - expected) / self.top_watts);
        let oddity = surprise.powi(2) / variance;
        *noise = (*noise * (1.0 + (oddity.min(OUTLIER) - 1.0) / 32.0)).clamp(0.003 * 0.003, 1.0);
        if oddity > OUTLIER {
            // The work itself has changed.
            let jump = surprise.powi(2);
            self.covariance[level] += jump;
            self.gain[rungs] += jump;
            variance += jump;
        }
        // Surprises run in streaks if the level is followed too slowly, and alternate if too fast.
        let streak = surprise * std::mem::replace(&mut self.last_surprise, surprise) > 0.0;
        self.wander = (self.wander * if streak { 1.1 } else { 1.0 / 1.1 }).clamp(1e-6, 1.0);

        let correction = surprise * self.top_watts / variance;
        self.level += self.gain[rungs] * correction;
        let savings = self.savings.iter_mut().zip(&self.gain);
        savings.for_each(|(saving, gain)| *saving += gain * correction / busy);
        for (row, weight) in self.covariance.chunks_mut(size).zip(&self.gain) {
            let weight = weight / variance;
            row.iter_mut().zip(&self.gain).for_each(|(entry, gain)| *entry -= weight * gain);
        }
    }

    /// The power at `step` as a share of that at the top, with its standard error. Each busy CPU
    /// answers for an equal part of the fixed draw, which is why finishing early can win.
    pub fn at(&self, clock: &Clock, step: Khz) -> (f64, f64) {
        let (rung, whole) = (rung(clock, step.hz()), self.top_watts + self.platform_watts());
        if whole <= 0.0 {
            return (1.0, 0.0);
        }
        let variance =
            self.anchor.map_or(0.0, |_| self.covariance[rung * (self.savings.len() + 2)]);
        let share = (1.0 - self.savings[rung] * self.busy / whole).max(0.05);
        (share, variance.max(0.0).sqrt() * self.top_watts / whole)
    }
}
