//! What the host was asked for, and cannot see or do.

use seeker_core::CpuSet;

use super::Host;
use super::steering::Steering;
use crate::counters::Counters;
use crate::problem::Problem;
use crate::surroundings;

/// The problems that are found before they are asked for.
#[derive(Debug)]
pub(super) struct Known {
    process_ids: Option<Problem>,
    cgroup_paths: Option<Problem>,
    sysfs: Option<Problem>,
    /// Some of the CPUs that were named are not governed.
    pub left_out: Option<Problem>,
    pub has_rules: bool,
}

impl Known {
    /// This needs `CAP_SYS_PTRACE`.
    pub fn find() -> Self {
        Self {
            process_ids: surroundings::own_process_ids(),
            cgroup_paths: surroundings::own_cgroup_paths(),
            sysfs: surroundings::own_sysfs(),
            left_out: None,
            has_rules: false,
        }
    }
}

impl Host {
    /// What is wrong at present.
    pub fn problems(&self) -> Vec<String> {
        let (known, governs) = (&self.known, self.steering.is_some() && self.counters.is_some());
        let hidden = surroundings::hidden_tasks();
        let standing = [
            known.process_ids.as_ref(),
            hidden.as_ref(),
            known.cgroup_paths.as_ref().filter(|_| self.tracker.watches_cgroups),
            known.sysfs.as_ref().filter(|_| governs),
            known.left_out.as_ref().filter(|_| governs),
        ];
        let mut problems = Vec::from_iter(standing.into_iter().flatten().map(Problem::to_string));
        problems.extend(self.steering.iter().flat_map(Steering::problems));
        problems.extend(self.single_speeds().filter(|_| governs));
        problems.extend(self.counters.iter().flat_map(Counters::problems));
        problems.extend(self.idle_rules());
        problems.extend(self.runtimes.problem());
        problems.extend(self.energy.forbidden.iter().cloned());
        problems
    }

    fn single_speeds(&self) -> Option<String> {
        let fixed = self.topology.domains().iter().filter(|domain| domain.steps.len() == 1);
        let cpus: CpuSet = fixed.flat_map(|domain| domain.cpus.iter()).collect();
        (!cpus.is_empty()).then(|| {
            format!(
                "nothing is saved on CPU {cpus}, whose floor is its ceiling; lower the floor as \
                 `seeker doctor` says, or leave it out with --cpus"
            )
        })
    }

    fn idle_rules(&self) -> Option<String> {
        let counters = self.counters.as_ref()?;
        (self.known.has_rules && counters.is_hardware() && !counters.has_addresses()).then(|| {
            "these counters cannot tell tasks apart, so no budget applies but the default; make that \
             as strict as the strictest, or leave such tasks' CPUs out with --cpus"
                .into()
        })
    }
}
