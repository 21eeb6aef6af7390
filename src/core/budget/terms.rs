//! What some work was promised, and whom it may be grouped with.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::setting::LIFTED;
use super::settings::Settings;
use crate::cgroup::{is_slurm_job, pod_uid};
use crate::{Hint, Khz, Reason, Slowdown, Task};

/// The budget by which work that has none takes its share of a power cap.
pub const PLAIN_CAP_WEIGHT: f64 = 0.05;

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    pub budget: Slowdown,
    /// False under a cap alone, for work with no rule.
    pub has_budget: bool,
    /// Whether a rule gave it less than the default. However brief or rare it is, someone asked for
    /// it to be looked after.
    pub is_strict: bool,
    pub hint: Option<Hint>,
    /// The budget that an administrator gave it. A job's own choice earns it nothing under a cap.
    pub cap_weight: f64,
    /// Its program and cgroup. Work on different terms is never in one group.
    pub group: u64,
    pub job: JobKey,
}

impl Terms {
    /// For work whose thread is not known. `ruled` is its budget, if an administrator gave that.
    pub fn of_work(own: Option<Slowdown>, ruled: Option<Slowdown>, settings: &Settings) -> Self {
        let (default, budget) = (settings.max_slowdown, own.unwrap_or(settings.max_slowdown));
        let usual = if settings.has_default { default.fraction() } else { PLAIN_CAP_WEIGHT };
        Self {
            budget,
            has_budget: settings.has_default || own.is_some(),
            is_strict: default.is_looser_than(budget) || own == Some(Slowdown::NONE),
            cap_weight: ruled.map_or(usual, Slowdown::fraction),
            ..Self::default()
        }
    }

    pub fn of(task: &Task, settings: &Settings) -> Self {
        let hint =
            task.hint.filter(|_| task.budget.unwrap_or(settings.max_slowdown) != Slowdown::NONE);
        let terms = Self { hint, ..Self::of_work(task.budget, task.ruled, settings) };
        let job = JobKey::of(task);
        let job = JobKey { id: hash((job.id, terms.budget.fraction().to_bits())), ..job };
        Self { job, ..terms.grouped(&task.cgroup, &task.program) }
    }

    pub fn grouped(self, cgroup: &[u8], program: &[u8]) -> Self {
        let terms = (
            self.budget.fraction().to_bits(),
            self.budget.is_latency(),
            self.hint.map(|it| it as u8),
        );
        Self { group: hash((cgroup, program, terms)), ..self }
    }

    /// Terms that keep both promises.
    pub fn and(self, other: Self) -> Self {
        let cap_weight = self.cap_weight.min(other.cap_weight);
        Self { budget: self.budget.and(other.budget), cap_weight, ..self }
    }

    /// The step that they fix among these, whatever an account holds.
    pub fn fixed(&self, steps: &[Khz]) -> Option<(Khz, Reason)> {
        match self.hint {
            _ if !self.has_budget => Some((LIFTED, Reason::Unbudgeted)),
            _ if self.budget == Slowdown::NONE => Some((LIFTED, Reason::Protected)),
            Some(Hint::High) => Some((LIFTED, Reason::Hinted)),
            Some(Hint::Mid) => Some((steps[steps.len() / 2], Reason::Hinted)),
            Some(Hint::Low) => Some((steps[0], Reason::Hinted)),
            Some(Hint::Ignore) | None => None,
        }
    }

    /// Whether it has asked for a low speed, and so given up its budget.
    pub fn is_waived(&self) -> bool {
        matches!(self.hint, Some(Hint::Low | Hint::Mid))
    }

    pub fn is_service(&self) -> bool {
        self.budget.is_latency() && self.hint.is_none()
    }

    /// Whether its speed is a matter of its budget alone, and that is of CPU time.
    pub fn is_plain(&self) -> bool {
        self.budget.fraction() > 0.0 && !self.budget.is_latency() && self.hint.is_none()
    }
}

/// Slurm gives each rank of a step a cgroup of its own, and Kubernetes each container of a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobKey {
    /// A hash of the step or the pod, or else of the user and the cgroup.
    pub id: u64,
    /// A Slurm step may have ranks on other nodes.
    pub is_step: bool,
}

impl JobKey {
    fn of(task: &Task) -> Self {
        let (path, mut start, mut parent) = (&task.cgroup[..], 0, &[][..]);
        let mut pod = None;
        for name in path.split(|&byte| byte == b'/') {
            let (above, whole) = (&path[..start], &path[..start + name.len()]);
            if name.starts_with(b"step_") && is_slurm_job(parent, above) {
                // The path above the job may hold the node's name.
                return Self { id: hash((parent, name)), is_step: true };
            }
            // Slurm itself may run in a pod, so the search goes on.
            pod = pod.or(pod_uid(name, above).map(|_| whole));
            start += name.len() + 1;
            parent = name;
        }
        let id = pod.map_or_else(|| hash((task.uid, path)), hash);
        Self { id, is_step: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CpuSet, Tid};

    fn key(path: String) -> JobKey {
        JobKey::of(&Task { cgroup: path.into(), ..Task::new(Tid(1), b"", CpuSet::default()) })
    }

    #[test]
    fn a_step_is_the_same_on_every_node() {
        let on =
            |node| key(format!("/system.slice/{node}_slurmstepd.scope/job_7/step_0/user/task_0"));
        assert_eq!(on("n1"), on("n2"));
    }

    #[test]
    fn the_ranks_of_a_step_and_the_containers_of_a_pod_are_one_job() {
        // In each, # tells ranks apart and @ jobs.
        for (path, is_one, is_step) in [
            ("/system.slice/slurmstepd.scope/job_7/step_@/user/task_#", true, true),
            ("/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV50@/step_0/user/task_#", true, true),
            ("/slurm/uid_1000/job_@/step_batch/task_#", true, true),
            ("/kubepods/burstable/pod@-f3/container#", true, false),
            (
                "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod@.slice/#",
                true,
                false,
            ),
            ("/kubepods/pod1/a/slurmstepd.scope/job_@/step_0/user/task_#", true, true),
            ("/system.slice/podman@/#", false, false),
            ("/ci/job_@/step_1/#", false, false),
        ] {
            let of = |job, rank| key(path.replace('@', job).replace('#', rank));
            assert_eq!(
                (of("1", "1") == of("1", "2"), of("1", "1").is_step),
                (is_one, is_step),
                "{path}"
            );
            assert_ne!(of("1", "1"), of("2", "1"), "{path}");
        }
    }
}
