//! The loop's state, as `seeker status` and the exit summary show it.
//!
//! Field names are public through `--json`. Slowdowns, budgets and shares are fractions,
//! and names have been escaped.

use seeker_core::budget::Calibration;
use seeker_core::{
    Audit, CoreKind, CpuId, CpuSet, Hint, Joules, Khz, Knob, Reason, Slowdown, Tid, Watts,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub totals: Totals,
    /// Measured over the last second or so.
    pub watts: Option<Watts>,
    pub domains: Vec<DomainStatus>,
    /// The busiest first.
    pub tasks: Vec<TaskStatus>,
    pub cgroups: Vec<CgroupStatus>,
}

/// Since the run began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub seconds: f64,
    /// These two are `None` under a policy that makes no promise.
    pub audit: Option<Audit>,
    pub calibration: Option<Calibration>,
    pub measured_joules: Option<Joules>,
    pub estimated_saved_joules: Option<Joules>,
    pub estimated_worst_slowdown: Option<Worst>,
    pub tasks_seen: u64,
    pub speed_changes: u64,
    pub ticks: u64,
    pub late_ticks: u64,
}

/// The most slowed of the tasks that ran for a second or more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worst {
    pub slowdown: f64,
    pub tid: Tid,
    pub uid: u32,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DomainStatus {
    pub cpus: CpuSet,
    pub kind: CoreKind,
    pub knob: Knob,
    /// The speed asked for.
    pub khz: Khz,
    pub min_khz: Khz,
    pub top_khz: Khz,
    /// The mean speed while it ran, over the last second or so.
    pub measured_khz: Option<Khz>,
    /// The share of that time for which its CPUs ran.
    pub busy: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskStatus {
    pub tid: Tid,
    pub pid: Tid,
    pub uid: u32,
    pub name: String,
    pub cgroup: String,
    /// Where it last ran.
    pub cpu: Option<CpuId>,
    pub cpu_seconds: f64,
    /// This, `ipc` and `measured_khz` cover the last second or so.
    pub cpu_share: f64,
    pub ipc: Option<f64>,
    pub measured_khz: Option<Khz>,
    pub budget: Option<Slowdown>,
    /// Estimated, since it was first seen.
    pub slowdown: Option<f64>,
    /// Estimated: the share of its time that scales with the clock.
    pub sensitivity: Option<f64>,
    pub reason: Option<Reason>,
    pub hint: Option<Hint>,
}

/// The tasks directly in one cgroup, since the run began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CgroupStatus {
    pub path: String,
    pub cpu_seconds: f64,
    /// Its share of the measured energy, by cycles: an estimate.
    pub joules: Option<Joules>,
    /// Estimated.
    pub slowdown: Option<f64>,
    pub budget: Option<Slowdown>,
}

pub(crate) fn escaped(name: &[u8]) -> String {
    seeker_log::Name(name.to_vec()).to_string()
}
