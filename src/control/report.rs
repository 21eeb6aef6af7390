//! One run of a job on one node, or one day of what no job held there.

use seeker_core::{Audit, Covers, Interval, Pairs};
use serde::{Deserialize, Serialize};

use crate::Mode;

/// The folder, within that of the jobs' reports, for those of the unheld energy.
pub const UNHELD: &str = "unheld";

/// Field names are public, and every version must go on being read. Version 1 has no `version`,
/// and the first release's reports lack most of the rest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobReport {
    pub version: Option<u32>,
    pub cluster: Option<String>,
    /// Absent only if `unheld`.
    pub job: Option<u64>,
    #[serde(default)]
    pub unheld: bool,
    /// The second at which Slurm started the run, which all its nodes agree on. For the unheld
    /// energy, that at which the node's books were begun.
    pub run: Option<u64>,
    /// How many runs of the job came before it.
    pub restarts: Option<u32>,
    pub node: String,
    /// How many nodes the run had.
    pub nodes: Option<u32>,
    pub user: Option<String>,
    pub uid: Option<u32>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub mode: Option<Mode>,
    #[serde(default)]
    pub opted_out: bool,
    pub budget: Option<f64>,
    pub ended_unix_seconds: Option<u64>,
    pub wall_seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub cgroup_cpu_seconds: Option<f64>,
    pub coverage: Option<f64>,
    pub waiting: Option<f64>,
    /// The bill, which is the sum of the next three.
    pub estimated_joules: Option<f64>,
    pub active_joules: Option<f64>,
    pub shared_joules: Option<f64>,
    pub gpu_joules: Option<f64>,
    /// In version 1 it is the package.
    pub energy_covers: Option<Covers>,
    pub node_share: Option<f64>,
    /// The part of `wall_seconds` that the bill leaves out.
    pub unmetered_seconds: Option<f64>,
    pub mean_watts: Option<f64>,
    pub estimated_slowdown: Option<f64>,
    pub power_cap_watts: Option<f64>,
    pub cap_delay_seconds: Option<f64>,
    pub audit: Option<ReportedAudit>,
    pub saving_covers: Option<Covers>,
    #[serde(default)]
    pub remarks: Vec<String>,
}

impl JobReport {
    pub const VERSION: u32 = 2;
}

/// An [`Audit`], with the sums that let it be pooled with others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportedAudit {
    pub pairs: u64,
    pub slowdown: Option<Interval>,
    pub saving: Option<Interval>,
    pub sums: Pairs,
}

impl From<Pairs> for ReportedAudit {
    fn from(sums: Pairs) -> Self {
        let Audit { pairs, slowdown, saving, .. } = sums.audit();
        Self { pairs, slowdown, saving, sums }
    }
}
