//! The file that `seeker doctor --measure` writes, for sending in.
//!
//! Its only text is the names of the processor, the driver and the governor, so it can name no host
//! or user. It is stored: a new field needs a default.

use seeker_control::{RestSource, Status};
use seeker_core::budget::Calibration;
use seeker_core::{Covers, CpuSet, Seconds, Watts};
use seeker_linux::Survey;
use serde::{Deserialize, Serialize};

use super::case::Case;
use super::sweep::Kind;

pub const FORMAT: u32 = 1;

/// Field names are public through `--json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub version: String,
    pub keeps_promise: bool,
    /// The problems themselves may name programs and paths.
    pub problem_count: usize,
    pub seconds: f64,
    pub processor: Option<String>,
    pub kernel: String,
    pub driver: Option<String>,
    pub governor: Option<String>,
    /// Whether the driver has a table of speeds.
    pub has_table: bool,
    /// What all the watts cover; `None` with no meter.
    pub saving_covers: Option<Covers>,
    pub idle_watts: Option<Watts>,
    pub kinds: Vec<Kind>,
    /// In each pinned case.
    pub threads: usize,
    pub cases: Vec<Case>,
    pub calibration: Calibration,
    pub costs: Option<Costs>,
}

/// What a daemon found, beyond its calibration.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Costs {
    /// Its own CPU time for each tick.
    pub tick_seconds: Seconds,
    /// The rest of the machine, if a meter showed that.
    pub rest_watts: Option<Watts>,
}

impl Costs {
    fn of(status: &Status) -> Self {
        let node = &status.snapshot.node;
        Self {
            tick_seconds: Seconds(status.cpu_seconds / status.snapshot.totals.ticks.max(1) as f64),
            rest_watts: (node.rest_source == RestSource::Measured).then_some(node.rest_watts),
        }
    }
}

/// The numbers at the start of a kernel's release. Whoever builds a kernel names the rest.
fn numbers(release: &str) -> String {
    release.chars().take_while(|&it| it.is_ascii_digit() || it == '.').collect()
}

fn processor(cpuinfo: &str) -> Option<String> {
    let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
    // Arm's kernels give only the number of a design.
    let named = fields.find(|(key, _)| ["model name", "CPU part"].contains(&key.trim()));
    named.map(|(_, name)| name.trim().into())
}

impl Record {
    pub fn new(
        survey: &Survey,
        saving_covers: Option<Covers>,
        idle_watts: Option<Watts>,
        kinds: Vec<Kind>,
        threads: usize,
    ) -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let policy = survey.policies.first();
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            keeps_promise: false,
            problem_count: 0,
            seconds: 0.0,
            processor: processor(&read("/proc/cpuinfo")),
            kernel: numbers(&read("/proc/sys/kernel/osrelease")),
            driver: policy.and_then(|policy| policy.driver.clone()),
            governor: policy.and_then(|policy| policy.governor.clone()),
            has_table: policy.is_some_and(|policy| !policy.table.is_empty()),
            saving_covers,
            idle_watts,
            kinds,
            threads,
            cases: Vec::new(),
            calibration: Calibration::default(),
            costs: None,
        }
    }

    /// With the daemon's `status` at the end of that case.
    pub fn add(&mut self, case: Case, status: &Status) {
        self.cases.push(case);
        let calibration = status.snapshot.totals.calibration.unwrap_or_default();
        if calibration.lifts >= self.calibration.lifts {
            self.calibration = calibration;
        }
        self.costs = Some(Costs::of(status));
    }

    pub fn stuck_cpus(&self) -> CpuSet {
        self.kinds.iter().flat_map(|kind| kind.stuck_cpus.iter()).collect()
    }
}

#[test]
fn neither_a_kernels_builder_nor_a_boards_serial_number_is_named() {
    assert_eq!(numbers("6.12.4-anna-node7+\n"), "6.12.4");
    assert_eq!(processor("Serial\t: 10000000\nCPU part\t: 0xd08\n").as_deref(), Some("0xd08"));
    assert_eq!(processor("model\t: 85\nmodel name\t: Xeon: Gold\n").as_deref(), Some("Xeon: Gold"));
}
