//! Seeker's decisions, free of I/O and clocks.
//!
//! Internal to seeker: this API may change in any release.
//!
//! A [`Policy`] turns each [`Reading`] of a machine into a [`Plan`].

#![forbid(unsafe_code)]

mod alarm;
mod audit;
pub mod budget;
pub mod cgroup;
pub mod classic;
pub mod comparison;
mod cpuset;
mod node;
mod plan;
mod policy;
mod reading;
pub mod statistics;
mod task;
mod time_range;
mod topology;
mod units;
mod waiting;

pub use alarm::PowerAlarm;
pub use audit::{Audit, Lost, Pairs, Saved};
pub use cpuset::{CpuId, CpuSet, MAX_CPUS};
pub use node::{Covers, NodeMeter, Rest};
pub use plan::{Judgement, Move, Mutation, Plan, Reason, Settlement, State};
pub use policy::{Policy, PolicySettings, SettingsError};
pub use reading::{Counts, CpuLoad, Reading, Sample, Untracked};
pub use statistics::Interval;
pub use task::{Hint, MAX_TASKS, Task, TaskId, Tasks, Tid};
pub use time_range::{TimeRange, parse_time};
pub use topology::{CoreKind, Domain, DomainId, Knob, Topology, Uncore};
pub use units::{Joules, Khz, Moment, Seconds, Slowdown, Watts};
pub use waiting::{Rank, RankWindow, Waited, Waiting};
