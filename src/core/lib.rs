//! Seeker's decisions, free of I/O and clocks.
//!
//! Internal to seeker: this API may change in any release.
//!
//! A [`Policy`] turns each [`Reading`] of a machine into a [`Plan`].

#![forbid(unsafe_code)]

mod audit;
pub mod budget;
pub mod classic;
mod cpuset;
mod node;
mod plan;
mod policy;
mod ratio;
mod reading;
mod task;
mod time_range;
mod topology;
mod units;
mod waiting;

pub use audit::{Audit, Pairs, Progress};
pub use cpuset::{CpuId, CpuSet, MAX_CPUS};
pub use node::{Covers, NodeMeter, Rest};
pub use plan::{Judgement, Move, Mutation, Pair, Plan, Reason, Settlement, State};
pub use policy::{Policy, PolicySettings, SettingsError};
pub use ratio::{Interval, Ratio};
pub use reading::{Counts, CpuLoad, Reading, Sample, Untracked};
pub use task::{Hint, MAX_TASKS, Task, TaskId, Tasks, Tid};
pub use time_range::{TimeRange, parse_time};
pub use topology::{CoreKind, Domain, DomainId, Knob, Topology, Uncore};
pub use units::{Joules, Khz, Moment, Seconds, Slowdown, Watts};
pub use waiting::{Rank, RankWindow, Waited, Waiting};
