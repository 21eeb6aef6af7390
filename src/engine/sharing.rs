//! Shares one reading's energy among the work that used it.
//!
//! The processors' power is taken to be an idle part, and an active part that follows the *load*:
//! each CPU's running time, weighted by its speed. Work pays for the active part by
//! its load. The idle part belongs to all the CPUs alike, so work pays only for those that it is
//! on, and a task is charged about the same whether or not it has company.

use std::time::Duration;

use seeker_core::{Counts, Joules, Khz, Reading};

use crate::LoadPoint;

/// The active power at full load over the idle power, until the machine shows its own. Idle server
/// packages draw a quarter to a third of their most.
const USUAL_RISE: f64 = 2.5;
/// Loads are told apart to this many parts of the whole.
const LEVELS: usize = 8;
/// Over a narrower range of load than this, a line's slope is mostly noise.
const LEAST_RANGE: f64 = 0.1;
/// A level is believed once it has been seen for this long, which outlasts a slow meter's lag.
const LEAST_SECONDS: f64 = 3.0;
const MEMORY_SECONDS: f64 = 600.0;

/// Learns the rise from a straight line through the power at each level of load.
pub(crate) fn learn(points: &mut Vec<LoadPoint>, seen: LoadPoint) -> f64 {
    points.resize_with(LEVELS + 1, LoadPoint::default);
    let point = &mut points[((seen.load * LEVELS as f64).round() as usize).min(LEVELS)];
    point.seconds = (point.seconds + seen.seconds).min(MEMORY_SECONDS);
    let weight = (seen.seconds / point.seconds).min(1.0);
    point.load += (seen.load - point.load) * weight;
    point.watts += (seen.watts - point.watts) * weight;

    let known = points.iter().filter(|point| point.seconds >= LEAST_SECONDS);
    let mean = |of: &dyn Fn(&LoadPoint) -> f64| {
        known.clone().map(of).sum::<f64>() / known.clone().count() as f64
    };
    let (load, watts) = (mean(&|it| it.load), mean(&|it| it.watts));
    let variance = mean(&|it| (it.load - load).powi(2));
    let slope = mean(&|it| (it.load - load) * (it.watts - watts)) / variance;
    let idle = watts - slope * load;
    let is_sound = variance >= (LEAST_RANGE / 2.0).powi(2) && slope > 0.0 && idle > 0.0;
    if is_sound { slope / idle } else { USUAL_RISE }
}

/// The machine, as far as sharing needs it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub cpus: usize,
    /// That of its fastest CPU, if it has ever had one to govern.
    pub top: Option<Khz>,
    pub rise: f64,
}

impl Default for Shape {
    fn default() -> Self {
        Self { cpus: 1, top: None, rise: USUAL_RISE }
    }
}

impl Shape {
    /// In seconds of one CPU at the top speed. Work of no known speed is taken to have had that.
    fn effort(&self, work: &Counts) -> f64 {
        let seconds = work.time.as_secs_f64();
        match self.top.filter(|_| work.cycles > 0 && seconds > 0.0) {
            Some(top) => {
                // Power goes as a little over the square of the speed, since the voltage has a floor.
                let speed = work.cycles as f64 / top.hz() / seconds;
                seconds * speed.powi(2) * speed.sqrt().sqrt().sqrt()
            }
            None => seconds,
        }
    }
}

/// Some work's part of the counter's energy, and the part of that which is not for idling.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Charge {
    pub joules: Joules,
    pub active: Joules,
}

pub(crate) struct Shares {
    /// Of the CPUs that ran nothing.
    pub idle: Joules,
    /// Of work that is in no known cgroup: seeker's own, and that of CPUs that are not counted.
    pub other: Joules,
    /// Of all the work together.
    pub active: Joules,
    pub load: f64,
    shape: Shape,
    active_per_effort: f64,
    idle_per_second: f64,
}

impl Shares {
    /// `energy` is the counter's, and `processors` the part of it that is not GPUs'.
    pub fn of(reading: &Reading, energy: Joules, processors: Joules, shape: Shape) -> Self {
        let known = reading.samples.iter().map(|sample| &sample.total);
        let known = known.chain(reading.untracked.iter().map(|work| &work.total));
        let (mut known_time, mut known_effort) = (0.0, 0.0);
        for work in known {
            known_time += work.time.as_secs_f64();
            known_effort += shape.effort(work);
        }
        let accounted: Duration = reading.accounted.iter().map(|&(_, time)| time).sum();
        let other = (reading.busy().saturating_sub(accounted).as_secs_f64() - known_time).max(0.0);
        let (time, effort) = (other + accounted.as_secs_f64(), known_effort);
        let (time, effort) = (known_time + time, effort + time);

        // Counts may run a little over a reading's edges.
        let capacity = (reading.span.as_secs_f64() * shape.cpus as f64).max(time);
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let load = ratio(effort, capacity);
        let active = processors.0 * shape.rise * load / (1.0 + shape.rise * load);
        let (active_per_effort, idle_per_second) =
            (ratio(active, effort), ratio(energy.0 - active, capacity));
        Self {
            idle: Joules(energy.0 - active - idle_per_second * time),
            other: Joules((active_per_effort + idle_per_second) * other),
            active: Joules(active),
            load,
            shape,
            active_per_effort,
            idle_per_second,
        }
    }

    pub fn counted(&self, work: &Counts) -> Charge {
        let active = Joules(self.active_per_effort * self.shape.effort(work));
        Charge { joules: active + Joules(self.idle_per_second * work.time.as_secs_f64()), active }
    }

    pub fn timed(&self, time: Duration) -> Charge {
        self.counted(&Counts { time, ..Counts::default() })
    }
}
