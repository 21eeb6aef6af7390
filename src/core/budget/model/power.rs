//! What each speed saves in power, learnt from the energy counter.
//!
//! The counter covers the whole machine, but a lift, or a new cycle, changes many clocks at once while
//! the work stays the same. So the change in power is the sum, over the speeds, of the change in the busy
//! CPUs at that speed times what one of them saves there. Savings are in *units* of what one busy CPU is
//! thought to draw at full speed. A probe is too short for this, since the counter moves in steps.

use std::sync::LazyLock;

use super::counter::Counter;
use crate::budget::calendar::LIFT_MEMORY;
use crate::budget::machine::{Clock, Machine};
use crate::budget::schedule::{LONG_LIFTS, Role, Stage};
use crate::budget::setting::Stretch;
use crate::comparison::{Comparison, Edge};
use crate::statistics::{Regression, RunningMean, SURE_ERRORS, dot};
use crate::{Covers, Reading, Seconds, Watts};

/// A saving is known at this many speeds, and is a straight line between them. There is one such
/// curve for the first kind of core, one for all others, and one for the uncores.
const KNOTS: usize = 10;
const TERMS: usize = 3 * KNOTS;
const UNCORE: usize = 2;
type Weights = [f64; TERMS];

/// What an idle CPU is thought to draw, in units: by RAPL, and by a meter of the whole node.
const IDLE_DRAW: [f64; 2] = [0.3, 1.0];
/// What an uncore is thought to draw for each of its CPUs.
const UNCORE_DRAW: f64 = 0.25;
/// How far a curve may stray from that: in scale, and by a bend of the given width.
/// These are standard errors that span the measured sweeps.
const SCALE_DOUBT: f64 = 0.4;
const BEND_DOUBT: f64 = 0.03;
const BEND_WIDTH: f64 = 0.3;
/// Without a counter: the unit, which is a server core's, and the share of a saving that is counted
/// on, since real voltages have a floor.
const UNMETERED_UNIT: Watts = Watts(6.0);
const UNMETERED_TRUST: f64 = 0.5;
/// The error of a comparison as a share of the power, until it is known.
const FIRST_NOISE: f64 = 0.05;
/// A smaller share of the energy is not worth slowing anything for, nor stopping for if it is lost.
pub const LEAST_SAVING: f64 = 0.004;
/// The time over which the load is averaged, and over which what was learnt fades.
const LOAD_MEMORY: Seconds = Seconds(1.0);
const MEMORY: Seconds = Seconds(3600.0);

/// The power at a share of the top speed, as a share of that at the top, if it goes as f·V² and the
/// voltage falls half as fast as the clock.
pub fn modelled_draw(speed: f64) -> f64 {
    speed * (0.5 + 0.5 * speed).powi(2)
}

static PRIOR: LazyLock<Regression<TERMS>> = LazyLock::new(|| {
    let speed = |term: usize| (term % KNOTS) as f64 / KNOTS as f64;
    let size = |term: usize| if term / KNOTS == UNCORE { UNCORE_DRAW } else { 1.0 };
    let weights = std::array::from_fn(|term| size(term) * (1.0 - modelled_draw(speed(term))));
    Regression::new(weights, |a, b| {
        let scale = if a / KNOTS == UNCORE { 2.0 * SCALE_DOUBT } else { SCALE_DOUBT };
        let bend = (-((speed(a) - speed(b)) / BEND_WIDTH).powi(2)).exp();
        let together = scale * scale * weights[a] * weights[b] + BEND_DOUBT * BEND_DOUBT * bend;
        if a / KNOTS == b / KNOTS { together } else { 0.0 }
    })
});

/// The two knots of a curve on either side of a stretch, with their weights. Full speed saves nothing.
fn knots(curve: usize, stretch: f64) -> [(usize, f64); 2] {
    let place = KNOTS as f64 / (1.0 + stretch);
    let below = (place as usize).min(KNOTS - 1);
    let share = place - below as f64;
    let above = if below + 1 < KNOTS { (below + 1, share) } else { (below, 0.0) };
    [(below, 1.0 - share), above].map(|(knot, weight)| (curve * KNOTS + knot, weight))
}

fn along(values: &Weights, curve: usize, stretch: f64) -> f64 {
    knots(curve, stretch).iter().map(|&(term, weight)| values[term] * weight).sum()
}

fn curve_of(clock: &Clock) -> usize {
    usize::from(clock.kind.0 > 0)
}

/// The energy of one cycle, in joules.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spared {
    pub used: f64,
    /// What the ceilings spared by the model that was learnt, and by the one that it began from.
    pub modelled: f64,
    pub exposure: f64,
    /// What seeker's own running took on CPUs that had no work.
    pub own: f64,
    /// What a second of delay costs on a CPU that would have rested afterwards, and on one that would not.
    pub prices: [f64; 2],
}

/// The integrals over one window.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draw {
    time: f64,
    joules: f64,
    busy: f64,
    /// The CPUs at each knot, whatever held them there.
    terms: Weights,
    /// The units that seeker's ceilings spared, by what was learnt and by the prior.
    spared: [f64; 2],
}

impl Draw {
    fn add(&mut self, other: &Self, weight: f64) {
        self.time += other.time * weight;
        self.joules += other.joules * weight;
        self.busy += other.busy * weight;
        self.terms.iter_mut().zip(other.terms).for_each(|(own, other)| *own += other * weight);
        self.spared = [0, 1].map(|at| self.spared[at] + other.spared[at] * weight);
    }

    /// Its means, less those `inside` a lift.
    fn against(&self, inside: &Self) -> Option<Self> {
        let mut edge = Self::default();
        edge.add(self, 1.0 / self.time);
        edge.add(inside, -1.0 / inside.time);
        (self.time > 0.0 && inside.time > 0.0).then_some(edge)
    }
}

#[derive(Debug, Default)]
pub struct Power {
    pub counter: Counter,
    fit: Regression<TERMS>,
    /// Before, inside and after a long lift.
    pub windows: [Draw; 3],
    /// Between the lifts: in the last cycle, and in this one.
    runs: [Draw; 2],
    /// The variance of a comparison, for each long lift and then for two cycles.
    noise: [RunningMean; LONG_LIFTS + 1],
    /// The busy CPUs, and what the counter would show with all at full speed.
    pub busy: RunningMean,
    pub top_watts: RunningMean,
    unit: f64,
    /// The share of the node's power that each knot is hoped to save, with every busy CPU there.
    hopes: Weights,
    cycle: Spared,
}

impl Power {
    pub fn new() -> Self {
        Self { fit: PRIOR.clone(), unit: UNMETERED_UNIT.0, ..Self::default() }
    }

    pub fn observe(&mut self, reading: &Reading, machine: &Machine, role: Role) {
        self.counter.observe(reading);
        let (span, cpus) = (Seconds::from(reading.span), machine.topology.cpus().len() as f64);
        // During a pause no CPU is counted, so the counter's power is no one's.
        if cpus == 0.0 {
            return;
        }
        let mut now = Draw { time: 1.0, ..Draw::default() };
        let mut add = |curve, count: f64, seen, charged| {
            knots(curve, seen)
                .into_iter()
                .for_each(|(term, weight)| now.terms[term] += count * weight);
            now.spared[0] += count * along(&self.fit.weights, curve, charged);
            now.spared[1] += count * along(&PRIOR.weights, curve, charged);
        };
        let mut busy = 0.0;
        for clock in machine.clocks.iter().filter(|clock| clock.pace.busy > 0.0) {
            add(curve_of(clock), clock.pace.busy, clock.pace.seen.core, clock.pace.charged.core);
            busy += clock.pace.busy;
        }
        for package in &machine.packages {
            add(UNCORE, cpus / machine.packages.len() as f64, package.stretch, package.stretch);
        }
        let trust = if self.counter.watts.is_some() { 1.0 } else { UNMETERED_TRUST };
        let spared = now.spared.map(|units| units * self.unit);
        let memory = LOAD_MEMORY.max(self.counter.step * 4.0).0;
        self.busy.add(busy, span.0, memory);
        let top_watts =
            self.counter.watts.map_or(busy * UNMETERED_UNIT.0, |watts| watts.0 + spared[0]);
        self.top_watts.add(top_watts, span.0, memory);
        let idle = IDLE_DRAW[usize::from(reading.energy_covers != Covers::Package)];
        let unit = self.top_watts.value / (self.busy.value + idle * cpus);
        self.unit =
            if self.counter.watts.is_some() && unit > 0.0 { unit } else { UNMETERED_UNIT.0 };

        let used = reading.energy.map(|energy| energy.0 + reading.rest.audited.0 * span.0);
        self.cycle.used += used.unwrap_or(0.0);
        self.cycle.modelled += spared[0] * trust * span.0;
        self.cycle.exposure += spared[1] * span.0;
        let Some(watts) = self.counter.watts.filter(|_| span > Seconds::ZERO) else { return };
        let own: f64 = reading.cpus.iter().map(|load| load.own.as_secs_f64()).sum();
        (now.joules, now.busy) = (watts.0, busy + own / span.0);

        self.runs[1].add(&now, span.0 * f64::from(role.stage == Stage::Run));
        role.window.into_iter().for_each(|at| self.windows[at].add(&now, span.0));
    }

    /// Learns from a long lift whose windows were `gap` apart. Returns by what share of the prior's
    /// saving the counter showed more than the model said was spared.
    pub fn compare_long(&mut self, kind: usize, gap: Seconds, expected: f64) -> Option<Comparison> {
        let windows = self.windows;
        let (top_watts, unit) = (self.top_watts.value, self.unit);
        let edge = |outer: &Draw| {
            let edge = outer.against(&windows[1]).filter(|_| gap >= self.counter.step * 3.0)?;
            let saved = (edge.busy - edge.spared[0]) * unit - edge.joules;
            Some(Edge { gain: saved / top_watts, exposure: edge.spared[1] * unit / top_watts })
        };
        let edges = [edge(&windows[0]), edge(&windows[2])];
        let comparison = Comparison::of(edges, expected, 1.0)?;
        self.learn(&windows, kind);
        Some(comparison)
    }

    fn learn(&mut self, windows: &[Draw; 3], kind: usize) {
        let [Some(first), Some(second)] = [0, 2].map(|at| windows[at].against(&windows[1])) else {
            return;
        };
        let mut mean = Draw::default();
        [first, second].iter().for_each(|edge| mean.add(edge, 0.5));
        // As shares of the power.
        let scale = self.unit / self.top_watts.value;
        let terms = mean.terms.map(|count| count * scale);
        let predicted = self.fit.at(&terms);
        let residual = (mean.busy - mean.joules / self.unit) * scale - predicted.value;
        let noise = self.noise[kind].besides(FIRST_NOISE.powi(2));
        let reach = SURE_ERRORS * (noise + predicted.variance).sqrt();
        if dot(&terms, &terms) > 0.0 && residual.is_finite() {
            let residual = residual.clamp(-reach, reach);
            self.fit.learn(&terms, residual, noise);
            let seen = residual * residual * noise / (noise + predicted.variance);
            self.noise[kind].add(seen.max((FIRST_NOISE / 20.0).powi(2)), 1.0, LIFT_MEMORY);
        }
    }

    /// Ends a cycle of this `length`, in which seeker ran for `own` on CPUs that had no work.
    pub fn close(&mut self, length: Seconds, own: Seconds, reading: &Reading) -> Spared {
        let [last, this] = self.runs;
        if self.counter.step.0 < last.time.min(this.time) / 4.0 {
            self.learn(&[last, this, last], LONG_LIFTS);
        }
        self.runs = [this, Draw::default()];
        self.fit.forget(&PRIOR, (length / MEMORY).min(1.0));
        let whole = (self.top_watts.value + reading.rest.audited.0) / self.busy.value.max(1.0);
        let busy_cpu = self.fit.weights[0] * self.unit;
        let prices = [(busy_cpu / 2.0).clamp(0.0, whole), whole];
        Spared { own: own.0 * busy_cpu, prices, ..std::mem::take(&mut self.cycle) }
    }

    /// Works out the hopes that [`Self::at`] gives. Each busy CPU answers for an equal part of the
    /// fixed draw, which is why finishing early can win.
    pub fn price(&mut self, reading: &Reading, cpus: usize, optimism: f64) {
        let whole = (self.top_watts.value + reading.rest.priced.0).max(f64::MIN_POSITIVE);
        let is_metered = self.counter.watts.is_some();
        self.hopes = std::array::from_fn(|term| {
            let saved = self.fit.at(&std::array::from_fn(|other| f64::from(other == term)));
            let hope = if is_metered {
                saved.value + optimism * saved.error()
            } else {
                saved.value * UNMETERED_TRUST
            };
            let count = if term / KNOTS == UNCORE { cpus as f64 } else { self.busy.value };
            hope * count * self.unit / whole
        });
    }

    /// The node's power at some stretch, as a share of that at full speed.
    pub fn at(&self, clock: &Clock, stretch: Stretch) -> f64 {
        let saved = along(&self.hopes, curve_of(clock), stretch.core)
            + along(&self.hopes, UNCORE, stretch.uncore);
        (1.0 - saved).max(0.0)
    }

    /// The share of the node's power that one more busy CPU takes.
    pub fn share_of_one_cpu(&self) -> f64 {
        self.hopes[0].clamp(0.0, 1.0) / self.busy.value.max(1.0)
    }
}
