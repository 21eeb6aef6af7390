//! The least energy that slows no task by more than its budget.
//!
//! Time is cut into *cycles* of under 200 ms (`calendar`). Each begins with a *probe*, a few
//! milliseconds with every ceiling lifted, and each domain then holds one step until the next.
//! A task's instruction rate in the probes, against its rate just before and after them, shows
//! what the step cost it (`span`). That cost is charged to its `account`, which its budget fills,
//! and teaches its `curve` of delay against speed. From that curve and the machine's `power`
//! curve comes the `mix` of two steps that spends the task's income on the least energy.
//! Tasks that may wait for each other form a `team`, which spends that income in step.
//!
//! Only the accounts keep the promise. The curves may be wrong: that wastes energy, not time.

mod account;
mod calendar;
mod clock;
mod curve;
mod gather;
mod governor;
mod margin;
mod market;
mod mix;
mod power;
mod span;
mod steadiness;
mod strangers;
mod team;
mod tenant;

use std::time::Duration;

pub(crate) use self::calendar::PROBE;
use crate::{Policy, SettingsError, Slowdown, Topology, Watts};

/// The shortest phase of a task that the promise covers, in seconds.
const PHASE: f64 = 0.2;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// For tasks with no budget of their own.
    pub max_slowdown: Slowdown,
    pub quantum: Duration,
    /// The draw that the energy counter does not see.
    pub platform_watts: Option<Watts>,
}

impl Settings {
    pub fn new(max_slowdown: Slowdown) -> Self {
        Self { max_slowdown, quantum: Duration::from_millis(25), platform_watts: None }
    }
}

pub fn build(settings: &Settings, topology: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
    if settings.quantum.is_zero() {
        return Err(SettingsError("--quantum must be above 0 ms".into()));
    }
    if settings.platform_watts.is_some_and(|watts| !(watts.0.is_finite() && watts.0 >= 0.0)) {
        return Err(SettingsError("--platform-watts must be a number, 0 or more".into()));
    }
    Ok(Box::new(governor::Governor::new(settings, topology)))
}
