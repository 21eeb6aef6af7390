//! Seeker's decisions, free of I/O and clocks.
//!
//! Internal to seeker: this API may change in any release.
//!
//! A [`Policy`] turns each [`Reading`] of a machine into a [`Plan`].

#![forbid(unsafe_code)]

pub mod budget;
pub mod classic;
mod cpuset;
mod plan;
mod policy;
mod prefetch;
mod reading;
mod task;
mod topology;
mod units;

pub use cpuset::{CpuId, CpuSet, MAX_CPUS};
pub use plan::{Judgement, Move, Mutation, Plan, Reason, Settlement, State};
pub use policy::{Policy, PolicySettings, SettingsError};
pub use reading::{Counts, CpuLoad, Reading, Sample, Untracked};
pub use task::{Hint, MAX_TASKS, Task, TaskId, Tasks, Tid};
pub use topology::{CoreKind, Domain, DomainId, Knob, Topology};
pub use units::{Joules, Khz, Moment, Slowdown, Watts};
