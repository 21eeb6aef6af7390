//! Grouping policies that share a clock.

use seeker_core::{CpuSet, Domain, Knob};

use super::Policy;

/// Each domain, in order of CPU, with the positions of its policies.
/// A domain has its fastest policy's steps, and the userspace knob only if all its policies do.
pub(super) fn group(policies: &[(&Policy, Knob)]) -> Vec<(Domain, Vec<usize>)> {
    let mut groups: Vec<(CpuSet, Vec<usize>)> = Vec::new();
    for (index, (policy, _)) in policies.iter().enumerate() {
        let (mut sharers, mut members) = (policy.sharers.clone(), vec![index]);
        for (more, others) in groups.extract_if(.., |(other, _)| other.intersects(&policy.sharers))
        {
            sharers.unite(&more);
            members.extend(others);
        }
        groups.push((sharers, members));
    }
    let domain = |(_, members): (CpuSet, Vec<usize>)| {
        let all = || members.iter().map(|&index| policies[index]);
        let steps =
            all().map(|(policy, _)| policy.steps()).max_by_key(|steps| steps.last().copied())?;
        let domain = Domain {
            cpus: all().flat_map(|(policy, _)| policy.cpus.iter()).collect(),
            kind: policies[members[0]].0.kind,
            knob: if all().all(|(_, knob)| knob == Knob::Userspace) {
                Knob::Userspace
            } else {
                Knob::Ceiling
            },
            steps,
        };
        (!domain.steps.is_empty()).then_some((domain, members))
    };
    let mut domains: Vec<_> = groups.into_iter().filter_map(domain).collect();
    domains.sort_by_key(|(domain, _)| domain.cpus.first());
    domains
}
