//! What a simulated machine is made of.

use seeker_core::{CoreKind, CpuId, CpuSet, Khz, Topology, Watts};
use serde::Deserialize;

use crate::Vices;

/// The machine's own governor, which picks a speed under seeker's ceiling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Governor {
    /// Every 10 ms: the top speed above 80 % load, else a speed in proportion to the load.
    #[default]
    Ondemand,
    Performance,
}

/// CPUs that share a clock.
#[derive(Clone, Debug, PartialEq)]
pub struct ClockModel {
    pub cpus: CpuSet,
    pub kind: CoreKind,
    /// Rising, and never empty.
    pub steps: Vec<Khz>,
    /// What one busy CPU draws at each step.
    pub watts: Vec<Watts>,
    /// The cycles that this kind of core takes for each cycle of [`Work`](crate::Work).
    pub cycle_factor: f64,
    /// Whether CPUs 2n and 2n + 1 are threads of one core, under [`Vices::smt_contention`].
    pub smt: bool,
}

impl ClockModel {
    /// A clock whose CPUs draw C·f·V², the voltage rising with the speed to 1.1 V at the top.
    pub fn new(cpus: CpuSet, steps: Vec<Khz>) -> Self {
        const FARADS: f64 = 3e-9;
        let top = steps.last().map_or(1.0, |top| top.hz());
        let volts = |step: &Khz| 0.55 + 0.55 * step.hz() / top;
        let watts = steps.iter().map(|step| Watts(FARADS * step.hz() * volts(step).powi(2)));
        Self {
            cpus,
            kind: CoreKind(0),
            watts: watts.collect(),
            steps,
            cycle_factor: 1.0,
            smt: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    pub clocks: Vec<ClockModel>,
    /// What the machine draws when idle.
    pub fixed: Watts,
    /// The driver has no `userspace` governor.
    pub ceiling_only: bool,
    pub governor: Governor,
    pub energy_counter: bool,
    /// The greatest relative error of a reading of instructions or energy.
    pub noise: f64,
    pub vices: Vices,
}

impl Hardware {
    /// An idle draw of 1.25 W per CPU, a table driver, exact counters and no vices.
    pub fn new(clocks: Vec<ClockModel>) -> Self {
        let cpus: usize = clocks.iter().map(|clock| clock.cpus.len()).sum();
        Self {
            clocks,
            fixed: Watts(1.25 * cpus as f64),
            ceiling_only: false,
            governor: Governor::default(),
            energy_counter: true,
            noise: 0.0,
            vices: Vices::default(),
        }
    }

    /// `domains` clocks of `width` CPUs each.
    pub fn uniform(domains: u32, width: u32, mhz: &[u32]) -> Self {
        let steps: Vec<_> = mhz.iter().map(|mhz| Khz(mhz * 1000)).collect();
        let cpus = |domain| (domain * width..(domain + 1) * width).map(CpuId).collect();
        Self::new((0..domains).map(|domain| ClockModel::new(cpus(domain), steps.clone())).collect())
    }

    pub fn of(topology: &Topology) -> Self {
        let clocks = topology.domains().iter().map(|domain| ClockModel {
            kind: domain.kind,
            ..ClockModel::new(domain.cpus.clone(), domain.steps.clone())
        });
        Self::new(clocks.collect())
    }

    pub fn cpus(&self) -> CpuSet {
        self.clocks.iter().flat_map(|clock| clock.cpus.iter()).collect()
    }
}
