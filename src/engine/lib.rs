//! Seeker's loop: sample, decide, act, record.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod machine;

pub use machine::{Machine, MachineError, Sampled};
