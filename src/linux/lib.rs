//! The real machine: cpufreq, counters, affinity, energy and the journal.
//!
//! Internal to seeker: this API may change in any release.

mod affinity;
mod backstop;
pub mod cgroupfs;
mod counters;
mod cpufreq;
mod diagnosis;
mod host;
mod hotplug;
mod journal;
mod limit;
mod locked;
mod manual;
pub mod meters;
pub mod privileges;
mod problem;
pub mod procfs;
mod runtimes;
mod sample_rate;
mod surroundings;
mod sysfs;
pub mod uncore;
mod waiter;

pub use affinity::Masks;
pub use counters::{Cadence, WorkCounter};
pub use cpufreq::{Policy, Scope, Survey};
pub use diagnosis::Diagnosis;
pub use host::{Fed, HintRequest, Host, HostSettings};
pub use journal::{JournalError, Restored, RuntimeDir};
pub use locked::LockedJournal;
pub use manual::{Manual, ManualError};
pub use problem::{Problem, Severity};
pub use sysfs::FileError;
pub use waiter::{Interrupts, Waiter};

/// The checks that `fuzz/` runs.
#[cfg(fuzzing)]
pub mod fuzz {
    pub use crate::counters::fuzz::perf_record;
    pub use crate::journal::fuzz::journal;
}
