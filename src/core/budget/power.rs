//! What each step saves in power, learnt from the energy counter.
//!
//! The counter covers the whole machine, but a probe changes many clocks at once while the work
//! stays the same. The step in power across each such change feeds a Kalman filter over the watts
//! that one busy CPU saves at each speed.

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
/// The seconds over which what was learnt fades, since other work draws other power.
const MEMORY: f64 = 600.0;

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
        + if a == b { 0.015_f64.powi(2) } else { 0.0 }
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
    /// Of `savings`, in units of `top_watts / busy`.
    covariance: Vec<f64>,
    prior: Vec<f64>,
    /// The variance of a step in power, as a share of `top_watts`.
    noise: f64,
    gain: Vec<f64>,
    now: Load,
    before: Load,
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
        let prior: Vec<_> = (0..rungs * rungs).map(|at| prior(at / rungs, at % rungs)).collect();
        let load = Load { slowed: vec![0.0; rungs], ..Load::default() };
        Self {
            savings: (0..rungs).map(|rung| BUSY_WATTS * shape(rung)).collect(),
            covariance: prior.clone(),
            prior,
            noise: 0.05 * 0.05,
            gain: vec![0.0; rungs],
            now: load.clone(),
            before: load,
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

    /// Ends a reading in which a share `delay` of the busy time was delay, and which began with a
    /// change of speeds if `changed`. Returns the energy saved on the work done in it.
    pub fn close(
        &mut self,
        seconds: f64,
        energy: Option<Joules>,
        delay: f64,
        changed: bool,
    ) -> Joules {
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
            if changed {
                self.learn();
            }
        }
        std::mem::swap(&mut self.now, &mut self.before);
        self.now.busy = 0.0;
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

    fn learn(&mut self) {
        let (Some(now), Some(before)) = (self.now.watts, self.before.watts) else { return };
        let busy = self.now.busy;
        let unsteadiness = (self.before.busy / busy - 1.0).abs();
        if unsteadiness > 0.3 || self.top_watts <= 0.0 {
            return;
        }
        let rungs = self.savings.len();
        let moved = self.now.slowed.iter().zip(&self.before.slowed).map(|(a, b)| (a - b) / busy);
        let moved = moved.enumerate().filter(|&(_, share)| share != 0.0);
        let mut surprise = before - now;
        self.gain.fill(0.0);
        for (rung, share) in moved.clone() {
            surprise -= share * busy * self.savings[rung];
            let row = &self.covariance[rung * rungs..][..rungs];
            self.gain.iter_mut().zip(row).for_each(|(gain, entry)| *gain += share * entry);
        }
        let doubt: f64 = moved.map(|(rung, share)| share * self.gain[rung]).sum();
        let variance = doubt + self.noise + unsteadiness.powi(2);
        // The work itself may have changed at that moment.
        let limit = 4.0 * variance.sqrt();
        let surprise = (surprise / self.top_watts).clamp(-limit, limit);
        self.noise += (surprise.powi(2) * self.noise / variance - self.noise) / 32.0;
        self.noise = self.noise.max(0.005 * 0.005);
        for (rung, row) in self.covariance.chunks_mut(rungs).enumerate() {
            let weight = self.gain[rung] / variance;
            self.savings[rung] += weight * surprise * self.top_watts / busy;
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
            self.anchor.map_or(0.0, |_| self.covariance[rung * (self.savings.len() + 1)]);
        let share = (1.0 - self.savings[rung] * self.busy / whole).max(0.05);
        (share, variance.max(0.0).sqrt() * self.top_watts / whole)
    }
}
