//! The interface of a policy, and the list of them.

use std::time::Duration;

use crate::{DomainId, Khz, Knob, Plan, Reading, Slowdown, Topology, Watts, budget, classic};

/// A way to govern one [`Topology`].
pub trait Policy {
    /// The frequency of each of a domain's states: some of its steps, slowest first.
    fn frequencies(&self, domain: DomainId) -> &[Khz];

    /// Decides what to do until `plan.next`.
    ///
    /// The first reading has no samples, may come at any moment of a run, and may hold tasks
    /// that are not listed as described. None of them is narrowed.
    fn step(&mut self, reading: &Reading, plan: &mut Plan);

    /// Takes new settings or a changed machine, whose domains are all at their top speeds.
    /// Returns false if a new policy must be built instead.
    fn adapt(&mut self, _settings: &PolicySettings, _topology: &Topology) -> bool {
        false
    }

    /// What it has measured of the machine's response, if it measures that.
    fn calibration(&self) -> Option<budget::Calibration> {
        None
    }

    /// Changes its power cap, if it can keep one.
    fn set_power_cap(&mut self, _watts: Option<Watts>) {}

    fn power_cap(&self) -> Option<budget::CapStatus> {
        None
    }

    /// Why it is not governing at present.
    fn problem(&self) -> Option<String> {
        None
    }
}

/// An option that does not fit the machine. The text names the option and what it may be.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);

#[derive(Clone, Debug, PartialEq)]
pub enum PolicySettings {
    Classic(classic::Settings),
    Budget(budget::Settings),
}

impl PolicySettings {
    pub fn build(&self, topology: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
        match self {
            Self::Classic(settings) => classic::build(settings, topology),
            Self::Budget(settings) => budget::build(settings, topology),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Budget(_) => "budget",
        }
    }

    /// How it would rather set speeds.
    pub fn knob(&self) -> Knob {
        match self {
            Self::Classic(_) => Knob::Userspace,
            Self::Budget(_) => Knob::Ceiling,
        }
    }

    /// The bound that the policy puts on slowdown, if it puts one.
    pub fn max_slowdown(&self) -> Option<Slowdown> {
        match self {
            Self::Classic(_) => None,
            Self::Budget(settings) => Some(settings.max_slowdown),
        }
    }

    /// The same, unless tasks with no budget of their own have none, as under a power cap alone.
    pub fn default_budget(&self) -> Option<Slowdown> {
        self.max_slowdown().filter(|_| matches!(self, Self::Budget(it) if it.has_default))
    }

    pub fn power_cap(&self) -> Option<Watts> {
        match self {
            Self::Classic(_) => None,
            Self::Budget(settings) => settings.power_cap,
        }
    }

    pub fn quantum(&self) -> Duration {
        match self {
            Self::Classic(settings) => settings.quantum,
            Self::Budget(settings) => settings.quantum,
        }
    }

    /// The least time that it means to leave between readings.
    pub fn shortest_tick(&self) -> Duration {
        match self {
            Self::Classic(settings) => settings.quantum,
            Self::Budget(settings) => settings.shortest_tick(),
        }
    }
}
