//! A machine and its workload.

use std::io::Read;
use std::time::Duration;

use seeker_core::{CpuSet, Topology};

use crate::{Hardware, Job, Preset, Work, builtin, file, replay};

/// The most that a scenario file may hold.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Says what is wrong and where.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(pub(crate) String);

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub name: String,
    pub seed: u64,
    /// How long a run lasts unless told otherwise. It ends sooner if every task exits.
    pub length: Duration,
    /// The wall clock at the start, which decides when a budget probes.
    pub epoch: Duration,
    pub hardware: Hardware,
    pub jobs: Vec<Job>,
    /// Seeker governs only the clocks that lie wholly in this set. By default, all.
    pub governed: Option<CpuSet>,
}

impl Scenario {
    /// The built-in that `--simulate` runs when given none.
    pub const DEFAULT: &str = "mixed";

    pub fn new(hardware: Hardware, jobs: Vec<Job>) -> Self {
        let length = Duration::from_secs(30);
        Self {
            name: "custom".to_owned(),
            seed: 1,
            length,
            epoch: Duration::ZERO,
            hardware,
            jobs,
            governed: None,
        }
    }

    /// The names of the built-in scenarios.
    pub fn built_in() -> impl Iterator<Item = &'static str> {
        builtin::names()
    }

    /// A built-in scenario, or else the one in a file: TOML, or the log of a run to replay.
    pub fn load(source: &str) -> Result<Self, ScenarioError> {
        if let Some(text) = builtin::text(source) {
            return Self::parse(source, &text);
        }
        let unreadable = |cause: std::io::Error| {
            let names = Self::built_in().collect::<Vec<_>>().join(", ");
            ScenarioError(format!(
                "cannot read the scenario {source}: {cause}; \
                 name a TOML file, a seeker log, or one of {names}"
            ))
        };
        let mut bytes = Vec::new();
        let opened = std::fs::File::open(source).map_err(unreadable)?;
        (&opened).take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.starts_with(&seeker_log::MAGIC) {
            return replay::scenario(source, bytes.chain(opened));
        }
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(ScenarioError(format!("{source} is over a scenario's limit of 16 MiB")));
        }
        let text = String::from_utf8(bytes).map_err(|_| {
            ScenarioError(format!("{source} is neither a seeker log nor TOML saved as UTF-8"))
        })?;
        Self::parse(source, &text)
    }

    /// The scenario in some TOML text, which errors will call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, ScenarioError> {
        file::parse(name, text)
    }

    /// A task per CPU of `topology`: half compute-bound, half memory-bound.
    pub fn on(topology: &Topology) -> Self {
        let cpus = topology.cpus().len();
        let jobs = vec![
            Job::steady("compute", cpus / 2, Work::CPU),
            Job::steady("memory", cpus.div_ceil(2), Work::MEM),
        ];
        Self { name: Self::DEFAULT.to_owned(), ..Self::new(Hardware::of(topology), jobs) }
    }

    /// The same tasks, CPU numbers and governor, on the machine that a preset models.
    pub fn with_preset(self, preset: Preset) -> Self {
        let governor = self.hardware.governor;
        let hardware = Hardware { governor, ..preset.hardware(&self.hardware.cpus()) };
        Self { name: format!("{} on a model of {preset}", self.name), hardware, ..self }
    }

    pub fn duration(&self) -> Duration {
        self.length
    }

    /// Leaves the other CPUs to the machine's own governor, as `--cpus` does.
    pub fn restrict(self, cpus: &CpuSet) -> Result<Self, ScenarioError> {
        if !self.hardware.clocks.iter().any(|clock| clock.cpus.is_subset(cpus)) {
            let first = self.hardware.clocks.first().map(|clock| clock.cpus.clone());
            return Err(ScenarioError(format!(
                "CPUs {cpus} hold no whole clock domain of {}, whose CPUs are {} \
                 and whose first domain is {}",
                self.name,
                self.hardware.cpus(),
                first.unwrap_or_default()
            )));
        }
        Ok(Self { governed: Some(cpus.clone()), ..self })
    }
}
