//! The loop's state, as `seeker status` and the exit summary show it.
//!
//! Field names are public through `--json`. Slowdowns, budgets and shares are fractions,
//! and names have been escaped.

use seeker_core::budget::{Calibration, CapStatus};
use seeker_core::{
    Audit, CoreKind, Covers, CpuId, CpuSet, Hint, Joules, Khz, Knob, Pairs, Reason, Slowdown, Tid,
    Watts,
};
use serde::{Deserialize, Serialize};

use crate::NodeStatus;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub totals: Totals,
    /// The energy counter's, over the last second or so.
    pub watts: Option<Watts>,
    pub node: NodeStatus,
    pub power_cap: Option<CapStatus>,
    pub domains: Vec<DomainStatus>,
    /// Those that are governed.
    pub uncores: Vec<UncoreStatus>,
    /// The busiest first.
    pub tasks: Vec<TaskStatus>,
    /// The few that have run most since the start, ended or not.
    pub busiest: Vec<BusyTask>,
    pub cgroups: Vec<CgroupStatus>,
}

/// Since the run began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub seconds: f64,
    /// `None` unless the run has control spans.
    pub audit: Option<Audit>,
    /// Whose energy each saving is a share of.
    pub saving_covers: Covers,
    /// The tasks' budgets, weighted by their running: what the audit's slowdown is held against.
    pub mean_budget: Option<f64>,
    /// `None` under a policy that makes no promise.
    pub calibration: Option<Calibration>,
    pub measured_joules: Option<Joules>,
    /// The parts of that which are in no cgroup's: for idling, and for work of no known cgroup.
    pub idle_joules: Option<Joules>,
    pub other_joules: Option<Joules>,
    /// What the rest of the machine adds to the counter's energy: given or measured.
    pub platform_joules: Option<Joules>,
    /// The part of those two that is GPUs'.
    pub gpu_joules: Option<Joules>,
    pub estimated_saved_joules: Option<Joules>,
    /// What has been added to that, and what taken from it. Neither falls, so both can be counters.
    #[serde(skip)]
    pub estimated_gain_and_loss: Option<[Joules; 2]>,
    pub estimated_worst_slowdown: Option<Worst>,
    pub tasks_seen: u64,
    pub speed_changes: u64,
    pub ticks: u64,
    pub late_ticks: u64,
}

impl Totals {
    /// What all that [`Self::saving_covers`] has used.
    pub fn joules(&self) -> Option<Joules> {
        Some(self.measured_joules? + self.platform_joules.unwrap_or_default())
    }

    /// As a share of what that would have used.
    pub fn estimated_saving(&self) -> Option<f64> {
        let saved = self.estimated_saved_joules?;
        let whole = self.joules()? + saved;
        (whole.0 > 0.0).then(|| saved.0 / whole.0)
    }
}

/// An audit, with the sums that let it be pooled with others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pooled {
    #[serde(flatten)]
    pub audit: Audit,
    pub sums: Pairs,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BusyTask {
    pub tid: Tid,
    pub uid: u32,
    pub name: String,
    pub cpu_seconds: f64,
    pub ipc: Option<f64>,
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
pub struct UncoreStatus {
    pub package: u32,
    pub cpus: CpuSet,
    /// Its ceiling now.
    pub khz: Khz,
    pub min_khz: Khz,
    pub top_khz: Khz,
    /// Its mean ceiling over the last second or so.
    pub mean_khz: Option<Khz>,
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
    /// This, `waiting`, `ipc` and `measured_khz` cover the last second or so.
    pub cpu_share: f64,
    /// The share of its CPU time that it spent in a parallel runtime, by its samples.
    pub waiting: Option<f64>,
    pub ipc: Option<f64>,
    pub measured_khz: Option<Khz>,
    pub budget: Option<Slowdown>,
    /// Whether that is a latency budget.
    pub latency: bool,
    /// Estimated, since it was first seen.
    pub slowdown: Option<f64>,
    /// Estimated: the share of its time that scales with the clock.
    pub sensitivity: Option<f64>,
    pub reason: Option<Reason>,
    pub hint: Option<Hint>,
    /// Whether its estimated delay under its present budget is past the promise.
    pub over_budget: bool,
    /// Whether the power cap has taken it past its budget. That does not count in `over_budget`.
    pub over_budget_by_cap: bool,
}

/// A task that runs for less of the time than this is left out of `seeker status` and `top`. Its
/// estimates are the worst case of a few brief wake-ups, which alarms and means little.
pub const QUIET_TASK: f64 = 0.01;

/// The tasks directly in one cgroup, since the run began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CgroupStatus {
    pub path: String,
    pub cpu_seconds: f64,
    /// The share of its tasks' CPU time that they spent in a parallel runtime.
    pub waiting: Option<f64>,
    /// Its share of the counter's energy, for its work and for the CPUs that it was on: an estimate.
    pub joules: Option<Joules>,
    /// Estimated.
    pub slowdown: Option<f64>,
    /// The estimated delay beyond its budget that the power cap has caused.
    pub cap_delay_seconds: f64,
    /// Its rule's, or else the one that it had when it last ran.
    pub budget: Option<Slowdown>,
    /// Whether that is a latency budget.
    pub latency: bool,
    /// Whether a rule covers it now.
    pub has_rule: bool,
    /// Its slowdown, and the machine's saving while it ran.
    pub audit: Option<Audit>,
    /// The same for it and all below it together, once there is a pair.
    pub subtree_audit: Option<Pooled>,
}
