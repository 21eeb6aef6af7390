//! The jobs and services of a run, from its cgroups' totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use seeker_core::{Audit, Interval};
use seeker_log::Cgroup;

/// When twice this many cgroups are held, the less busy half is let go.
const HELD: usize = 8192;

/// The cgroup of the Slurm job or the systemd service that `cgroup` lies in, or else itself.
pub fn job_of(cgroup: &str) -> &str {
    let ends = cgroup.match_indices('/').map(|(end, _)| end).chain([cgroup.len()]);
    let is_job = |path: &&str| {
        let (above, name) = path.rsplit_once('/').unwrap_or_default();
        seeker_core::cgroup::is_slurm_job(name.as_bytes(), above.as_bytes())
            || name.ends_with(".service")
    };
    ends.map(|end| &cgroup[..end]).rfind(is_job).unwrap_or(cgroup)
}

#[derive(Debug, Default)]
pub struct Job<'a> {
    pub path: &'a str,
    pub cpu_seconds: f64,
    pub joules: Option<f64>,
    /// Those of its busiest cgroup.
    pub measured_slowdown: Option<Interval>,
    pub estimated_slowdown: Option<f32>,
}

#[derive(Debug, Default)]
pub struct Jobs {
    /// The last totals and measured slowdown of each cgroup, by its escaped path.
    cgroups: BTreeMap<String, (Cgroup, Option<Interval>)>,
}

impl Jobs {
    pub fn note_totals(&mut self, totals: &Cgroup) {
        if self.cgroups.len() >= 2 * HELD {
            let mut all = Vec::from_iter(std::mem::take(&mut self.cgroups));
            all.sort_by_key(|(_, (totals, _))| Reverse(totals.run_time));
            self.cgroups.extend(all.into_iter().take(HELD));
        }
        let entry = self.cgroups.entry(totals.path.to_string());
        entry.and_modify(|it| it.0 = totals.clone()).or_insert_with(|| (totals.clone(), None));
    }

    /// A cgroup's audit always follows its totals.
    pub fn note_audit(&mut self, path: &str, audit: Audit) {
        if let Some((_, slowdown)) = self.cgroups.get_mut(path) {
            *slowdown = audit.slowdown;
        }
    }

    /// The busiest first.
    pub fn list(&self) -> Vec<Job<'_>> {
        let mut cgroups = Vec::from_iter(&self.cgroups);
        cgroups.sort_by_key(|(_, (totals, _))| Reverse(totals.run_time));
        let mut jobs = BTreeMap::new();
        for (cgroup, (totals, measured_slowdown)) in cgroups {
            let path = job_of(cgroup);
            let job = jobs.entry(path).or_insert(Job {
                path,
                measured_slowdown: *measured_slowdown,
                estimated_slowdown: totals.slowdown.filter(|it| it.is_finite()),
                ..Job::default()
            });
            job.cpu_seconds += totals.run_time.as_secs_f64();
            job.joules = job.joules.into_iter().chain(totals.joules).reduce(|a, b| a + b);
        }
        let mut jobs = Vec::from_iter(jobs.into_values());
        jobs.sort_by(|a, b| b.cpu_seconds.total_cmp(&a.cpu_seconds));
        jobs
    }
}

#[test]
fn a_cgroup_belongs_to_the_innermost_job_or_service_around_it() {
    for (job, below) in [
        ("/system.slice/slurmstepd.scope/job_12", "/step_0/user/task_3"),
        ("/system.slice/slurmstepd.scope/sEKNKTV3WPV500", "/step_0/user/task_3"),
        ("/system.slice/nginx.service", "/workers"),
        ("/user.slice/user@1000.service/app.slice/mail.service", ""),
        ("/batch.slice/night", ""),
        ("/", ""),
    ] {
        assert_eq!(job_of(&format!("{job}{below}")), job);
    }
}
