//! Which job a task belongs to, by its cgroup.
//!
//! Slurm gives each rank of a step a cgroup of its own, and Kubernetes each container of a pod.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::team::TEAMS;
use crate::Task;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobKey {
    /// A hash of the step or the pod, or else of the user and the cgroup.
    pub id: u64,
    /// A Slurm step may have ranks on other nodes.
    pub is_step: bool,
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

/// `job_123`, or from Slurm 26.05 a SLUID such as `sEKNKTV3WPV500`.
fn is_slurm_job(name: &[u8]) -> bool {
    let is_base_32 = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    match name {
        [b'j', b'o', b'b', b'_', number @ ..] => number.iter().all(u8::is_ascii_digit),
        [b's', sluid @ ..] => !sluid.is_empty() && sluid.iter().all(is_base_32),
        _ => false,
    }
}

/// `podUID` under the kubelet's cgroupfs driver, and `kubepods-burstable-podUID.slice` under systemd.
fn is_pod(name: &[u8], above: &[u8]) -> bool {
    contains(above, b"kubepods") && (name.starts_with(b"pod") || contains(name, b"-pod"))
}

impl JobKey {
    /// A number below [`TEAMS`].
    pub fn team(self) -> usize {
        self.id as usize % TEAMS
    }

    pub fn of(task: &Task) -> Self {
        let hash = |user: Option<u32>, path: &[u8]| {
            let mut hasher = DefaultHasher::new();
            (user, path).hash(&mut hasher);
            hasher.finish()
        };
        let (path, mut start, mut parent) = (&task.cgroup[..], 0, &[][..]);
        let mut pod = None;
        for name in path.split(|&byte| byte == b'/') {
            let (above, whole) = (&path[..start], &path[..start + name.len()]);
            if name.starts_with(b"step_") && is_slurm_job(parent) && contains(above, b"slurm") {
                return Self { id: hash(None, whole), is_step: true };
            }
            // Slurm itself may run in a pod, so the search goes on.
            pod = pod.or(is_pod(name, above).then_some(whole));
            start += name.len() + 1;
            parent = name;
        }
        let id = pod.map_or_else(|| hash(Some(task.uid), path), |pod| hash(None, pod));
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
