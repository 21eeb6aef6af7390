//! What a machine's sysfs says about its CPUs. Reading it changes nothing and needs no privilege.

use std::path::{Path, PathBuf};

use seeker_core::{CpuId, CpuSet, Domain, Knob, MAX_CPUS, Topology};

use super::{Policy, domains, kinds};
use crate::sysfs::{self, CPU_DIR};

/// Which CPUs to govern, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// By default, all but the isolated ones.
    pub cpus: Option<CpuSet>,
    /// Where there is no `userspace` governor, the ceiling serves instead.
    pub knob: Knob,
}

#[derive(Clone, Debug)]
pub struct Survey {
    pub online: CpuSet,
    /// CPUs that the administrator keeps free of disturbance: `isolcpus` and `nohz_full`.
    pub isolated: CpuSet,
    /// Those with an online CPU, in order of CPU.
    pub policies: Vec<Policy>,
    /// The CPUs of each NUMA node.
    pub nodes: Vec<CpuSet>,
    /// The CPUs that share a core.
    siblings: CpuSet,
}

impl Survey {
    pub fn read(root: &Path) -> Self {
        let dir = root.join(CPU_DIR);
        let list = |name: &str| sysfs::read::<CpuSet>(dir.join(name)).unwrap_or_default();
        let online = Some(list("online"))
            .filter(|cpus| !cpus.is_empty())
            .unwrap_or_else(|| online_by_folder(&dir));
        let mut isolated = list("isolated");
        isolated.unite(&list("nohz_full"));

        // Older kernels have a folder per CPU instead of one per policy.
        let named = sysfs::list(dir.join("cpufreq"))
            .into_iter()
            .filter(|path| numbered(path, "policy").is_some());
        let owned = online.iter().map(|cpu| (dir.join(format!("cpu{cpu}/cpufreq")), Some(cpu)));
        let (mut policies, mut covered) = (Vec::new(), CpuSet::default());
        for (path, owner) in named.map(|path| (path, None)).chain(owned) {
            let wanted = owner.is_none_or(|cpu| !covered.contains(cpu));
            let policy = wanted.then(|| Policy::read(&path, owner, &online)).flatten();
            if let Some(policy) = policy.filter(|policy| !policy.cpus.intersects(&covered)) {
                covered.unite(&policy.cpus);
                policies.push(policy);
            }
        }
        policies.sort_by_key(|policy| policy.cpus.first());

        let atoms = kinds::core_pmus(root).into_iter().find(|(pmu, _)| pmu.ends_with("cpu_atom"));
        let mut siblings = CpuSet::default();
        for policy in &mut policies {
            for cpu in policy.cpus.iter() {
                let core = list(&format!("cpu{cpu}/topology/thread_siblings_list"));
                policy.sharers.unite(&core);
                if core.len() > 1 {
                    siblings.insert(cpu);
                }
                // Intel's small cores have one clock per module.
                if atoms.as_ref().is_some_and(|(_, atoms)| atoms.contains(cpu)) {
                    policy.sharers.unite(&list(&format!("cpu{cpu}/topology/cluster_cpus_list")));
                }
            }
        }
        kinds::assign(root, &mut policies);
        let nodes = sysfs::list(root.join("sys/devices/system/node"));
        let nodes =
            nodes.iter().filter_map(|node| sysfs::read(node.join("cpulist")).ok()).collect();
        Self { online, isolated, policies, nodes, siblings }
    }

    /// The online CPUs that `scope` asks for.
    pub fn cpus_in(&self, scope: &Scope) -> CpuSet {
        let mut cpus = self.online.clone();
        match &scope.cpus {
            Some(chosen) => cpus.intersect(chosen),
            None => cpus.subtract(&self.isolated),
        }
        cpus
    }

    /// The policies that can be governed without slowing a CPU outside `scope`. A clock shared
    /// with a policy outside it does no harm, since the highest request wins.
    pub fn policies_in(&self, scope: &Scope) -> impl Iterator<Item = &Policy> {
        let cpus = self.cpus_in(scope);
        self.policies
            .iter()
            .filter(move |policy| policy.cpus.is_subset(&cpus) && !policy.all_steps().is_empty())
    }

    /// The domains that governing would give.
    pub fn topology(&self, scope: &Scope) -> Topology {
        let policies: Vec<_> =
            self.policies_in(scope).map(|policy| (policy, policy.knob(scope.knob))).collect();
        self.topology_of(domains::group(&policies).into_iter().map(|(domain, _)| domain).collect())
    }

    pub(super) fn topology_of(&self, domains: Vec<Domain>) -> Topology {
        let alone = self.policies.iter().filter(|policy| policy.cpus.len() == 1);
        let separate = alone.filter_map(|policy| policy.cpus.first()).collect();
        Topology::new(domains)
            .with_nodes(self.nodes.clone())
            .with_smt(self.siblings.clone(), &separate)
    }
}

fn numbered(path: &Path, prefix: &str) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()
}

fn online_by_folder(dir: &Path) -> CpuSet {
    let online = |path: PathBuf| {
        let off = sysfs::read::<u8>(path.join("online")).is_ok_and(|flag| flag == 0);
        numbered(&path, "cpu").filter(|&cpu| cpu < MAX_CPUS && !off).map(CpuId)
    };
    sysfs::list(dir).into_iter().filter_map(online).collect()
}

#[cfg(test)]
mod tests {
    use super::super::fake::Fake;
    use super::*;

    fn domains(fake: &Fake, cpus: Option<&str>) -> Vec<String> {
        let scope = Scope { cpus: cpus.map(|list| list.parse().unwrap()), knob: Knob::Userspace };
        fake.survey()
            .topology(&scope)
            .domains()
            .iter()
            .map(|domain| domain.cpus.to_string())
            .collect()
    }

    #[test]
    fn shared_clocks_chain_into_one_domain_and_gaps_keep_their_numbers() {
        let fake = Fake::new(6);
        fake.online("0-1,3-5");
        fake.set(0, "freqdomain_cpus", "0 4");
        fake.set(5, "freqdomain_cpus", "3 4 5");
        assert_eq!(domains(&fake, None), ["0,3-5", "1"]);
    }

    #[test]
    fn a_policy_that_reaches_outside_the_chosen_cpus_is_left_alone() {
        let fake = Fake::new(3);
        fake.set(1, "affected_cpus", "1 2");
        assert_eq!(domains(&fake, Some("0-1")), ["0"]);
    }

    #[test]
    fn isolated_cpus_are_governed_only_when_named() {
        let fake = Fake::new(2);
        std::fs::write(fake.root().join(CPU_DIR).join("isolated"), "1\n").unwrap();
        assert_eq!(domains(&fake, None), ["0"]);
        assert_eq!(domains(&fake, Some("0-1")), ["0", "1"]);
    }

    #[test]
    fn there_may_be_more_than_1024_cpus() {
        assert_eq!(domains(&Fake::new(1100), None).last().unwrap(), "1099");
    }
}
