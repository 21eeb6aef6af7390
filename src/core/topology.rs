//! The clock domains that a policy governs.

use serde::{Deserialize, Serialize};

use crate::{CpuId, CpuSet, Khz};

/// A position in [`Topology::domains`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct DomainId(pub usize);

/// A design of core, numbered from 0. IPC and frequencies do not compare across kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CoreKind(pub u8);

/// How a domain's speed is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Knob {
    /// The `userspace` governor: the domain runs at the speed asked for.
    Userspace,
    /// `scaling_max_freq`: the machine's own governor picks a speed up to the one asked for.
    Ceiling,
}

impl std::fmt::Display for Knob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Userspace => "the userspace governor",
            Self::Ceiling => "scaling_max_freq",
        })
    }
}

/// CPUs that share a clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    /// Online, and never empty.
    pub cpus: CpuSet,
    pub kind: CoreKind,
    /// Rising, and never empty. The last is the top speed: with turbo the clock may run
    /// faster or slower than that figure, so measure it.
    pub steps: Vec<Khz>,
    pub knob: Knob,
}

impl Domain {
    pub fn top(&self) -> Khz {
        *self.steps.last().expect("a domain has a step")
    }
}

/// The clock of one package's caches, mesh and memory controllers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uncore {
    pub package: u32,
    /// The online CPUs that it serves.
    pub cpus: CpuSet,
    /// Rising, and never empty.
    pub steps: Vec<Khz>,
}

impl Uncore {
    pub fn top(&self) -> Khz {
        *self.steps.last().expect("an uncore has a step")
    }
}

/// A snapshot. When the machine changes, a new one is made.
///
/// CPUs that are offline, left out by `--cpus` or yielded to another program are in no domain.
/// There may be no domain at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    domains: Vec<Domain>,
    cpus: CpuSet,
    by_cpu: Vec<Option<DomainId>>,
    nodes: Vec<CpuSet>,
    uncores: Vec<Uncore>,
    siblings: CpuSet,
    parkable: CpuSet,
}

impl Topology {
    pub fn new(domains: Vec<Domain>) -> Self {
        let cpus: CpuSet = domains.iter().flat_map(|domain| domain.cpus.iter()).collect();
        let mut by_cpu = vec![None; cpus.end()];
        for (id, domain) in domains.iter().enumerate() {
            domain.cpus.iter().for_each(|cpu| by_cpu[cpu.index()] = Some(DomainId(id)));
        }
        Self { domains, cpus, by_cpu, ..Self::default() }
    }

    /// The same, on a machine whose NUMA nodes have these CPUs.
    pub fn with_nodes(self, nodes: Vec<CpuSet>) -> Self {
        Self { nodes, ..self }
    }

    /// The same, with those of these uncores that serve only its CPUs. The work on any other CPU
    /// is in no account.
    pub fn with_uncores(self, mut uncores: Vec<Uncore>) -> Self {
        uncores.retain(|uncore| !uncore.cpus.is_empty() && uncore.cpus.is_subset(&self.cpus));
        Self { uncores, ..self }
    }

    /// The same, where these `siblings` each share a core, and the `separate` CPUs can each have a
    /// ceiling of their own.
    pub fn with_smt(self, siblings: CpuSet, separate: &CpuSet) -> Self {
        Self { parkable: siblings.intersection(separate), siblings, ..self }
    }

    pub fn siblings(&self) -> &CpuSet {
        &self.siblings
    }

    /// The siblings that a [`Plan`](crate::Plan::parked) can park.
    pub fn parkable(&self) -> &CpuSet {
        &self.parkable
    }

    pub fn uncores(&self) -> &[Uncore] {
        &self.uncores
    }

    /// A number shared by the CPUs that are beside the same memory.
    pub fn node_of(&self, cpus: &CpuSet) -> usize {
        self.nodes.iter().position(|node| node.intersects(cpus)).unwrap_or(self.nodes.len())
    }

    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    pub fn cpus(&self) -> &CpuSet {
        &self.cpus
    }

    pub fn domain_of(&self, cpu: CpuId) -> Option<DomainId> {
        self.by_cpu.get(cpu.index()).copied().flatten()
    }
}

impl std::ops::Index<DomainId> for Topology {
    type Output = Domain;
    fn index(&self, id: DomainId) -> &Domain {
        &self.domains[id.0]
    }
}
