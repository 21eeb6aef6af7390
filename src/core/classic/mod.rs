//! The published seeker algorithms.

use std::time::Duration;

use crate::{CpuSet, Policy, SettingsError, State, Topology};

/// `FromStr` takes the names and the original's numbers; `Display` gives the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scheduler {
    #[default]
    Ladder,
    Select,
    Adaptive,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mutator {
    #[default]
    Delta,
    Optimal,
    Ondemand,
    Conservative,
    Static,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// By default, the number of domains.
    pub delta: Option<u32>,
    pub interval: Duration,
    pub quantum: Duration,
    pub scheduler: Scheduler,
    pub mutator: Mutator,
    pub states: usize,
    pub allowed_states: Option<Vec<State>>,
    pub base_state: State,
    /// Starting states from CPU 0. By default, all top states.
    pub init_layout: Option<Vec<State>>,
    /// Keep managed tasks on these CPUs.
    pub confine: Option<CpuSet>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            delta: None,
            interval: Duration::from_millis(1000),
            quantum: Duration::from_millis(200),
            scheduler: Scheduler::default(),
            mutator: Mutator::default(),
            states: 5,
            allowed_states: None,
            base_state: State(0),
            init_layout: None,
            confine: None,
        }
    }
}

pub fn build(_: &Settings, _: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
    todo!()
}
