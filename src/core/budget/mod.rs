//! The least energy that slows no task by more than its budget.
//!
//! Time is cut into *cycles* (`calendar`). Each begins with a *probe*, a few milliseconds with
//! every ceiling lifted, and each domain then holds one step until the next. The parts fall into
//! three groups, and the `governor` runs them all at each tick.
//!
//! **The promise.** Each task has an account (`promise`), which earns its budget, pays for its
//! delay, and refuses a step that it cannot cover. It knows no model.
//!
//! **Measurement** gives the charges. A task's `meter` compares its instruction rate in the probes
//! with its rate beside them. Each `clock` shows what speed was really had, and `calibration` fits
//! the probes to the machine. Longer lifts show the `bias` of the probes. The `auditor` compares
//! governed spans with control spans, which measures the whole effect. Only `useful` work is
//! measured: in a `parallel` job, waiting is not work.
//!
//! **Estimation** only chooses what to try, so an error there wastes energy and not time. A task's
//! `curve` of delay and the machine's `power` curve price each step. Its `planner` picks the `mix`
//! of two steps that spends its income best, in step with its `team`.
//!
//! Threads that switch often are measured together, where their program is `dominant` on a CPU. Work
//! under a latency budget is a `service`, which has a promise and a method of its own.
//!
//! A power `cap` puts a second ceiling on each clock, under the one that the budgets grant. The
//! `uncore` is a second knob, paid for from the same accounts. Idle clocks are held `spare`, or
//! the kernel would move each slowed task onto one.

mod auditor;
mod bias;
mod calendar;
mod calibration;
mod cap;
mod clock;
mod curve;
mod domain;
mod dominant;
mod evidence;
mod gather;
mod governor;
mod job;
mod median;
mod meter;
mod mix;
mod parallel;
mod planner;
mod power;
mod power_limit;
mod promise;
mod separate;
mod service;
mod spare;
mod task;
mod team;
mod tuning;
mod uncore;
mod unplanned;
mod useful;

use std::time::Duration;

pub use self::calibration::Calibration;
pub use self::cap::CapStatus;
pub use self::mix::Offer;
use self::tuning::TUNING;
use crate::{Policy, SettingsError, Slowdown, Topology, Watts};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// For tasks with no budget of their own.
    pub max_slowdown: Slowdown,
    /// False under a cap alone. `max_slowdown` is then 0 %, but protects nobody from the cap.
    pub has_default: bool,
    /// The most that the energy counter and the capped rest of the node may come to.
    pub power_cap: Option<Watts>,
    pub quantum: Duration,
    /// Whether to run control spans.
    pub audit: bool,
    /// Whether to lower the uncores too.
    pub uncore: bool,
}

impl Settings {
    pub fn new(max_slowdown: Slowdown) -> Self {
        Self {
            max_slowdown,
            has_default: true,
            power_cap: None,
            quantum: Duration::from_millis(25),
            audit: true,
            uncore: false,
        }
    }

    /// A cap, with no budget for the tasks that have none of their own.
    pub fn cap_alone(cap: Watts) -> Self {
        Self { has_default: false, power_cap: Some(cap), ..Self::new(Slowdown::NONE) }
    }

    /// The least time that the policy means to leave between readings.
    pub fn shortest_tick(&self) -> Duration {
        TUNING.window.into()
    }

    pub fn check(&self) -> Result<(), SettingsError> {
        if self.quantum.is_zero() {
            return Err(SettingsError("--quantum must be above 0 ms".into()));
        }
        Ok(())
    }
}

pub fn build(settings: &Settings, topology: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
    build_with_estimator(settings, topology, |_| {})
}

/// The same, with an estimator that may revise the price of every step. The promise holds
/// whatever it says.
pub fn build_with_estimator(
    settings: &Settings,
    topology: &Topology,
    revise: impl FnMut(&mut [Offer]) + 'static,
) -> Result<Box<dyn Policy>, SettingsError> {
    settings.check()?;
    Ok(Box::new(governor::Governor::new(settings, topology, Box::new(revise))))
}
