//! What a simulated machine is made of.

use std::sync::Arc;
use std::time::Duration;

use seeker_core::{CoreKind, CpuId, CpuSet, Khz, Topology, Watts};
use serde::Deserialize;

use crate::{Grid, Node, PowerCurve, Preset, Quirks};

/// A step that hides a boost is listed at least this far above the next, as ACPI's tables do.
const BOOST_MARK: Khz = Khz(1000);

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
    /// Whether CPUs 2n and 2n + 1 are threads of one core, under [`Quirks::smt_contention`].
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

/// The clock of the caches and the memory controllers, which all the CPUs share.
#[derive(Clone, Debug, PartialEq)]
pub struct UncoreModel {
    /// Rising, and never empty.
    pub steps: Vec<Khz>,
    /// The share of the idle machine's draw that is the uncore's, at its top step.
    pub power_share: f64,
    /// The share of memory's latency, at its top step, that scales with it.
    pub memory_share: f64,
    /// How long it takes to follow a higher ceiling.
    pub climb: Duration,
}

impl UncoreModel {
    pub fn top(&self) -> Khz {
        self.steps[self.steps.len() - 1]
    }

    /// The share of the idle machine's draw that is spared at a step.
    pub(crate) fn spared(&self, step: Khz) -> f64 {
        let top_watts = Watts(self.power_share);
        let curve = PowerCurve { top_watts, knee: 0.55, least_voltage: 0.75, leakage: 0.3 };
        self.power_share - curve.watts(&[step, self.top()])[0].0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hardware {
    pub clocks: Vec<ClockModel>,
    pub uncore: Option<UncoreModel>,
    /// Measurements that take the place of the models of power and of memory's latency.
    pub grid: Option<Arc<Grid>>,
    /// What the machine draws when idle.
    pub fixed: Watts,
    pub node: Node,
    /// The driver has no `userspace` governor.
    pub ceiling_only: bool,
    pub governor: Governor,
    pub energy_counter: bool,
    /// The greatest relative error of a reading of instructions or energy.
    pub noise: f64,
    pub quirks: Quirks,
}

impl Hardware {
    /// An idle draw of 1.25 W per CPU, a table driver, exact counters and no quirks.
    pub fn new(clocks: Vec<ClockModel>) -> Self {
        let cpus: usize = clocks.iter().map(|clock| clock.cpus.len()).sum();
        Self {
            clocks,
            uncore: None,
            grid: None,
            fixed: Watts(1.25 * cpus as f64),
            node: Node::default(),
            ceiling_only: false,
            governor: Governor::default(),
            energy_counter: true,
            noise: 0.0,
            quirks: Quirks::default(),
        }
    }

    /// `domains` clocks of `width` CPUs each.
    pub fn uniform(domains: u32, width: u32, mhz: &[u32]) -> Self {
        let steps: Vec<_> = mhz.iter().map(|mhz| Khz(mhz * 1000)).collect();
        let cpus = |domain| (domain * width..(domain + 1) * width).map(CpuId).collect();
        Self::new((0..domains).map(|domain| ClockModel::new(cpus(domain), steps.clone())).collect())
    }

    /// The machine that a grid was measured on, with a clock for each of so many CPUs. The grid holds
    /// all that it did at steady speeds, so of a preset's quirks only those apply that concern a change
    /// of speed, the counters or the daemon's own cost.
    pub fn measured(grid: Grid, cpus: u32, preset: Option<Preset>) -> Self {
        let quirks = preset.map(Preset::quirks).unwrap_or_default();
        let (mut steps, top) = (grid.steps(|point| Some(point.khz)), grid.top().khz);
        if let [.., second, last] = &mut steps[..] {
            let listed = Khz((f64::from(top.0) / quirks.boost) as u32);
            *last = listed.max(Khz(second.0.saturating_add(BOOST_MARK.0))).min(top);
        }
        // Half a kilohertz more, so that the boost does not round to below the top point.
        let boost = (f64::from(top.0) + 0.5) / f64::from(steps[steps.len() - 1].0);
        let clock = |cpu| ClockModel::new(CpuSet::from_iter([CpuId(cpu)]), steps.clone());
        let mut uncore_steps = grid.steps(|point| point.uncore);
        uncore_steps.retain(|&step| Some(step) <= grid.top().uncore);
        let climb = preset.map_or(Duration::ZERO, |_| Preset::UNCORE_CLIMB);
        Self {
            uncore: (uncore_steps.len() > 1).then_some(UncoreModel {
                steps: uncore_steps,
                power_share: 0.0,
                memory_share: 0.0,
                climb,
            }),
            grid: Some(grid.into()),
            fixed: Watts(0.0),
            governor: Governor::Performance,
            quirks: Quirks {
                boost,
                memory_cpus: 1,
                voltage_cpus: 1,
                smt_contention: 0.0,
                stall_power: 1.0,
                ..quirks
            },
            ..Self::new((0..cpus).map(clock).collect())
        }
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
