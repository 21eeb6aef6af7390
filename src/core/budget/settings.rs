//! What the user asks of the policy.

use std::time::Duration;

use super::calendar::WINDOW;
use crate::{SettingsError, Slowdown, Watts};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// For tasks with no budget of their own.
    pub max_slowdown: Slowdown,
    /// False under a cap alone. `max_slowdown` is then 0 %, but protects nobody from the cap.
    pub has_default: bool,
    /// The most that the energy counter and the capped rest of the node may come to.
    pub power_cap: Option<Watts>,
    pub quantum: Duration,
    /// Whether to report what the lifts show, and to stand down if that is a loss.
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
        WINDOW.into()
    }

    pub fn check(&self) -> Result<(), SettingsError> {
        match self.quantum.is_zero() {
            true => Err(SettingsError("--quantum must be above 0 ms".into())),
            false => Ok(()),
        }
    }
}
