//! The least energy that slows no task by more than its budget.

use std::time::Duration;

use crate::{Policy, SettingsError, Slowdown, Topology, Watts};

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

pub fn build(_: &Settings, _: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
    todo!()
}
