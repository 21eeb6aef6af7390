//! The classic options.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{CpuSet, SettingsError, State};

/// The most states. A round of the auction costs the square of their number.
pub const MAX_STATES: usize = 64;

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(3600);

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

/// Gives each variant its name, the original's number, and the word of the original's `load.sh`.
macro_rules! named {
    ($method:ident, $what:literal, $($variant:ident $name:literal $number:literal $old:literal),+) => {
        impl $method {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl FromStr for $method {
            type Err = SettingsError;
            fn from_str(text: &str) -> Result<Self, SettingsError> {
                let word = text.trim().to_ascii_lowercase();
                $(if [$name, $number, $old].contains(&word.as_str()) {
                    return Ok(Self::$variant);
                })+
                let all = [$(concat!($name, " (", $number, ")")),+].join(", ");
                Err(SettingsError(format!("a {} is one of {all}", $what)))
            }
        }

        impl fmt::Display for $method {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name),+ })
            }
        }
    };
}

named!(Scheduler, "scheduler",
    Ladder "ladder" "0" "ladder",
    Select "select" "1" "select",
    Adaptive "adaptive" "2" "aladder",
    Off "off" "3" "disable");

named!(Mutator, "mutator",
    Delta "delta" "0" "gd",
    Optimal "optimal" "1" "mdyn",
    Ondemand "ondemand" "2" "od",
    Conservative "conservative" "3" "cv",
    Static "static" "4" "disable");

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
    /// Starting states from CPU 0; CPUs past its end start in state 0. By default, all top states.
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

impl Settings {
    /// Checks all that does not depend on the machine.
    pub fn check(&self) -> Result<(), SettingsError> {
        let fault = if !(SHORTEST..=LONGEST).contains(&self.interval) {
            format!("--interval must be from 1 to {} ms", LONGEST.as_millis())
        } else if !(SHORTEST..=self.interval).contains(&self.quantum) {
            format!("--quantum must be from 1 ms to the interval, {} ms", self.interval.as_millis())
        } else if !(2..=MAX_STATES).contains(&self.states) {
            format!("--states must be from 2 to {MAX_STATES}")
        } else if self.allowed_states.as_ref().is_some_and(Vec::is_empty) {
            format!("--allowed-states must list a state from 0 to {}", self.states - 1)
        } else {
            return Ok(());
        };
        Err(SettingsError(fault))
    }

    /// Whether tasks are moved at all. The baselines imitate governors, which move none.
    pub(super) fn places(&self) -> bool {
        self.scheduler != Scheduler::Off
            && !matches!(self.mutator, Mutator::Ondemand | Mutator::Conservative)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_known_by_its_name_and_by_the_original_s_number() {
        for (number, &scheduler) in Scheduler::ALL.iter().enumerate() {
            assert_eq!(scheduler.to_string().parse(), Ok(scheduler));
            assert_eq!(number.to_string().parse(), Ok(scheduler));
        }
        for (number, &mutator) in Mutator::ALL.iter().enumerate() {
            assert_eq!(mutator.to_string().to_uppercase().parse(), Ok(mutator));
            assert_eq!(number.to_string().parse(), Ok(mutator));
        }
        assert_eq!(
            "4".parse::<Scheduler>().unwrap_err().0,
            "a scheduler is one of ladder (0), select (1), adaptive (2), off (3)"
        );
    }
}
