//! Notices a job whose processes are not in the cgroups that the hook named for it.
//!
//! A job may rightly run nothing, so the sign is Slurm's work that belongs to no job meanwhile.

use std::time::Duration;

use crate::recorder::escaped;
use crate::rules::lineage;

/// Far more than slurmd itself takes to start a job.
const SUSPICIOUS: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Strays {
    run_time: Duration,
    /// Where they last ran.
    cgroup: Vec<u8>,
}

/// Without `proctrack/cgroup`, a job's processes stay in slurmd's own cgroup.
fn is_slurms(cgroup: &[u8]) -> bool {
    lineage(cgroup).any(|path| {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        name.starts_with(b"step_") || name == b"slurmd.service"
    })
}

impl Strays {
    /// Takes in work that no job holds.
    pub fn add(&mut self, cgroup: &[u8], run_time: Duration) {
        if is_slurms(cgroup) {
            self.run_time += run_time;
            cgroup.clone_into(&mut self.cgroup);
        }
    }

    /// `unseen` is a job that has run nothing.
    pub fn problem(&self, unseen: &str) -> Option<String> {
        (self.run_time >= SUSPICIOUS).then(|| {
            format!(
                "job {unseen} has no process where seeker looks, so its budget and bill may not apply: \
                 {} is busy, and is no job's; use ProctrackType=proctrack/cgroup, or set `cgroups` in \
                 /etc/seeker/slurm.conf",
                escaped(&self.cgroup)
            )
        })
    }
}
