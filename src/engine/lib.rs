//! Seeker's loop: sample, decide, act, record.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod cgroups;
mod engine;
mod full_speed;
mod ledger;
mod machine;
mod recorder;
pub mod rules;
mod sharing;
mod snapshot;
mod speed_check;
mod speeds;
mod standing;
mod wording;

pub use engine::{Engine, RunInfo};
pub use machine::{Machine, MachineError, Sampled};
pub use recorder::{NoLog, Recorder};
pub use rules::{MAX_RULES, Rules, Subject};
pub use snapshot::{
    BusyTask, CgroupStatus, Covers, DomainStatus, Pooled, Snapshot, TaskStatus, Totals, Worst,
};
pub use wording::{audit_text, interval_text};
