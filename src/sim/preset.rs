//! Models of six real machines. Their figures are published ones or estimates, not measurements.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use seeker_core::{CoreKind, CpuId, CpuSet, Khz, Watts};

use crate::power::PowerTable;
use crate::{ClockModel, Hardware, Node, PowerCurve, Quirks, ScenarioError, UncoreModel};

/// On a hybrid machine: the cycles that a small core takes for one, and its share of the power.
const SMALL_CYCLE_FACTOR: f64 = 1.4;
const SMALL_POWER: f64 = 0.3;
const WHOLE_MACHINE: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Skylake,
    SapphireRapids,
    EpycRome,
    HybridLaptop,
    RaspberryPi,
    Grace,
}

struct Model {
    mhz: Vec<u32>,
    per_domain: usize,
    /// The speeds of the small cores, in clusters of four, that are the later half of the CPUs.
    small_mhz: Option<Vec<u32>>,
    uncore_mhz: Option<Vec<u32>>,
    curve: PowerCurve,
    idle_per_cpu: Watts,
    /// The share of the fastest speed that the power limit leaves with every CPU computing.
    sustained: Option<f64>,
    ceiling_only: bool,
    energy_counter: bool,
    quirks: Quirks,
}

impl Preset {
    pub const ALL: [Self; 6] = [
        Self::Skylake,
        Self::SapphireRapids,
        Self::EpycRome,
        Self::HybridLaptop,
        Self::RaspberryPi,
        Self::Grace,
    ];

    pub(crate) const UNCORE_CLIMB: Duration = Duration::from_millis(10);

    pub fn name(self) -> &'static str {
        match self {
            Self::Skylake => "skylake",
            Self::SapphireRapids => "sapphire-rapids",
            Self::EpycRome => "epyc-rome",
            Self::HybridLaptop => "hybrid-laptop",
            Self::RaspberryPi => "raspberry-pi",
            Self::Grace => "grace",
        }
    }

    /// All but the power limit, which depends on the size of the machine.
    pub fn quirks(self) -> Quirks {
        self.model().quirks
    }

    /// Such a machine with these CPUs.
    pub fn hardware(self, cpus: &CpuSet) -> Hardware {
        let model = self.model();
        let cpus: Vec<_> = cpus.iter().collect();
        let big = if model.small_mhz.is_some() { 2 * cpus.len().div_ceil(4) } else { cpus.len() };
        let (big, small) = cpus.split_at(big.min(cpus.len()));
        let clock = |cpus: &[CpuId], mhz: &[u32], power: f64| {
            let steps: Vec<_> = mhz.iter().map(|mhz| Khz(mhz * 1000)).collect();
            let top_watts = Watts(model.curve.top_watts.0 * power);
            let watts = PowerCurve { top_watts, ..model.curve }.watts(&steps);
            ClockModel { watts, ..ClockModel::new(cpus.iter().copied().collect(), steps) }
        };
        let mut clocks: Vec<_> =
            big.chunks(model.per_domain).map(|cpus| clock(cpus, &model.mhz, 1.0)).collect();
        if let Some(mhz) = &model.small_mhz {
            clocks.extend(small.chunks(4).map(|cpus| ClockModel {
                kind: CoreKind(1),
                cycle_factor: SMALL_CYCLE_FACTOR,
                smt: false,
                ..clock(cpus, mhz, SMALL_POWER)
            }));
        }
        self.around(clocks)
    }

    pub(crate) fn curve(self) -> PowerCurve {
        self.model().curve
    }

    /// Such a machine, but for its clocks.
    pub(crate) fn around(self, clocks: Vec<ClockModel>) -> Hardware {
        let Model {
            uncore_mhz, idle_per_cpu, sustained, ceiling_only, energy_counter, quirks, ..
        } = self.model();
        let cpus: usize = clocks.iter().map(|clock| clock.cpus.len()).sum();
        let fixed = Watts(idle_per_cpu.0 * cpus as f64);
        let draw = |clock: &ClockModel, level| {
            let table = PowerTable::new(clock, quirks.boost);
            let shared = if clock.smt && cpus > 1 { 1.0 + quirks.smt_contention } else { 1.0 };
            clock.cpus.len() as f64 * table.look_up(table.speed_at(level)).1.0 / shared
        };
        let limit = |level| fixed.0 + clocks.iter().map(|clock| draw(clock, level)).sum::<f64>();
        let quirks = Quirks { power_limit: sustained.map(limit).map(Watts), ..quirks };
        Hardware {
            uncore: uncore_mhz.map(|mhz| UncoreModel {
                steps: mhz.iter().map(|mhz| Khz(mhz * 1000)).collect(),
                power_share: 0.8,
                memory_share: 0.4,
                climb: Self::UNCORE_CLIMB,
            }),
            fixed,
            node: Node {
                counter_is_the_meter: self == Self::Grace,
                meter: (self == Self::Grace).then_some(quirks.energy_step),
                ..Node::default()
            },
            ceiling_only,
            energy_counter,
            noise: 0.01,
            quirks,
            ..Hardware::new(clocks)
        }
    }

    fn model(self) -> Model {
        let us = Duration::from_micros;
        let range = |low: u32, high: u32| (low..=high).step_by(100).collect();
        let curve = |top_watts, knee, least_voltage, leakage| PowerCurve {
            top_watts: Watts(top_watts),
            knee,
            least_voltage,
            leakage,
        };
        let x86 = Quirks {
            tick_cost: us(40),
            read_cost: us(2),
            sample_cost: us(2),
            energy_step: us(976),
            sheds: true,
            ..Quirks::default()
        };
        // A core's two threads have a cpufreq policy each, so a domain takes two writes.
        let xeon = Model {
            mhz: range(1200, 4000),
            per_domain: 2,
            small_mhz: None,
            uncore_mhz: Some(range(1200, 2400)),
            curve: curve(9.0, 0.45, 0.64, 0.15),
            idle_per_cpu: Watts(1.0),
            sustained: Some(3.3 / 4.0),
            ceiling_only: true,
            energy_counter: true,
            quirks: Quirks {
                lag: us(250),
                lag_spread: us(500),
                write_cost: us(40),
                reference_rate: 2.7 / 4.0,
                memory_share: 0.15,
                memory_lag: us(10_000),
                memory_cpus: 56,
                smt_contention: 0.6,
                stall_power: 0.7,
                ..x86.clone()
            },
        };
        match self {
            Self::Skylake => xeon,
            Self::SapphireRapids => Model {
                mhz: range(800, 3800),
                uncore_mhz: Some(range(800, 2500)),
                curve: curve(7.0, 0.5, 0.68, 0.25),
                sustained: Some(3.0 / 3.8),
                quirks: Quirks {
                    lag: us(300),
                    lag_spread: us(1200),
                    ramp: us(500),
                    write_cost: us(50),
                    reference_rate: 2.0 / 3.8,
                    energy_step: us(1500),
                    memory_share: 0.04,
                    memory_cpus: 112,
                    stall_power: 0.6,
                    ..xeon.quirks
                },
                ..xeon
            },
            Self::EpycRome => Model {
                mhz: vec![1500, 2000, 2250],
                uncore_mhz: None,
                curve: curve(1.6, 0.7, 0.85, 0.2),
                idle_per_cpu: Watts(0.7),
                sustained: Some(3.0 / 3.4),
                ceiling_only: false,
                quirks: Quirks {
                    lag: us(400),
                    lag_spread: us(1000),
                    write_cost: us(18),
                    boost: 3.4 / 2.25,
                    memory_share: 0.06,
                    memory_lag: us(1000),
                    memory_cpus: 8,
                    smt_contention: 0.55,
                    stall_power: 0.55,
                    ..x86
                },
                ..xeon
            },
            Self::HybridLaptop => Model {
                mhz: range(400, 4800),
                per_domain: WHOLE_MACHINE,
                small_mhz: Some(range(400, 3600)),
                uncore_mhz: None,
                curve: curve(14.0, 0.3, 0.52, 0.1),
                idle_per_cpu: Watts(0.3),
                sustained: Some(0.65),
                quirks: Quirks {
                    lag: us(1000),
                    lag_spread: us(1000),
                    ramp: us(4000),
                    write_cost: us(60),
                    reference_rate: 1.6 / 4.8,
                    memory_share: 0.08,
                    memory_lag: us(3000),
                    memory_cpus: WHOLE_MACHINE,
                    voltage_cpus: WHOLE_MACHINE,
                    smt_contention: 0.6,
                    stall_power: 0.6,
                    ..x86
                },
                ..xeon
            },
            // It has no RAPL, only a meter of the module.
            Self::Grace => Model {
                mhz: range(400, 3400),
                per_domain: 1,
                uncore_mhz: None,
                curve: curve(3.0, 0.5, 0.7, 0.15),
                idle_per_cpu: Watts(1.2),
                sustained: Some(3.1 / 3.4),
                ceiling_only: false,
                quirks: Quirks {
                    lag: us(500),
                    lag_spread: us(1500),
                    write_cost: us(30),
                    energy_step: Duration::from_secs(1),
                    memory_share: 0.05,
                    memory_lag: us(5000),
                    memory_cpus: 72,
                    stall_power: 0.6,
                    ..x86
                },
                ..xeon
            },
            Self::RaspberryPi => Model {
                mhz: range(600, 2400),
                per_domain: WHOLE_MACHINE,
                small_mhz: None,
                uncore_mhz: None,
                curve: curve(1.3, 0.62, 0.8, 0.1),
                idle_per_cpu: Watts(0.75),
                sustained: None,
                ceiling_only: false,
                energy_counter: false,
                quirks: Quirks {
                    lag: us(350),
                    tick_cost: us(150),
                    read_cost: us(6),
                    write_cost: us(400),
                    sample_cost: us(4),
                    stall_power: 0.5,
                    ..Quirks::default()
                },
            },
        }
    }
}

impl FromStr for Preset {
    type Err = ScenarioError;
    fn from_str(name: &str) -> Result<Self, ScenarioError> {
        let found = Self::ALL.into_iter().find(|preset| name.eq_ignore_ascii_case(preset.name()));
        found.ok_or_else(|| {
            ScenarioError(format!("a preset is one of {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
