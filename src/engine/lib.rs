//! Seeker's loop: sample, decide, act, record.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod bills;
mod cgroups;
mod consumption;
mod engine;
mod full_speed;
mod ledger;
mod machine;
mod overrun;
mod recorder;
mod rest;
pub mod rules;
mod sharing;
mod speed_check;
mod speeds;
mod uncores;

pub use engine::{Engine, RunInfo};
pub use machine::{Machine, MachineError, Sampled};
pub use recorder::{NoLog, Recorder};
pub use rest::Platform;
pub use rules::{MAX_RULES, Rules, Subject};
pub use seeker_status::*;
