//! Real machines' measured tables, real programs' rhythms, and LULESH's kernels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use seeker_core::Watts;
use seeker_experiments::evaluate::{self, Conditions, Workload};
use seeker_sim::{Phase, Preset, Rhythm, Work};

use super::{between, pick, some_budget};
use crate::Case;

/// The steps over which the kernels' totals were taken.
const LULESH_STEPS: f64 = 300.0;

pub struct Data {
    tables: Vec<Vec<Workload>>,
    rhythms: Vec<Arc<Rhythm>>,
    /// In the order of a step, each with its calls in one.
    kernels: Vec<(Workload, usize)>,
}

fn files(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(prefix) && name.ends_with(".csv")
    });
    paths.sort();
    Ok(paths)
}

impl Data {
    pub fn read(folder: &Path) -> Result<Self> {
        let workloads = |path: &PathBuf| evaluate::workloads(path, Watts(0.0));
        let mut tables = files(&folder.join("dvfs"), "")?;
        let others = ["servers/lulesh", "uncore/haswell-node", "uncore/icelake-socket"];
        tables.extend(others.map(|name| folder.join(name).with_extension("csv")));
        let traces = files(&folder.join("traces"), "npb-")?;

        let path = folder.join("servers/lulesh-kernels.csv");
        let mut places = BTreeMap::new();
        for row in csv::Reader::from_path(&path)?.deserialize() {
            let row: BTreeMap<String, String> = row?;
            let (order, calls): (u32, f64) = (row["order"].parse()?, row["calls"].parse()?);
            places.insert(row["workload"].clone(), (order, (calls / LULESH_STEPS).ceil() as usize));
        }
        let mut kernels = workloads(&path)?;
        kernels.sort_by_key(|kernel| places[&kernel.name]);
        Ok(Self {
            tables: tables.iter().map(workloads).collect::<Result<_>>()?,
            rhythms: traces
                .iter()
                .map(|it| Ok(evaluate::rhythm(it)?.into()))
                .collect::<Result<_>>()?,
            kernels: kernels.into_iter().map(|it| (it.clone(), places[&it.name].1)).collect(),
        })
    }
}

fn replayed(rng: &mut Rng, workload: &Workload, rhythm: Option<Arc<Rhythm>>) -> Case {
    let preset = pick(rng, &[None, None, Some(Preset::Skylake), Some(Preset::SapphireRapids)]);
    let (duration, copies) = (Duration::from_secs(300), pick(rng, &[1, 1, 4]));
    let conditions = Conditions { rhythm, duration, seed: 0, copies, barrier: None, preset };
    let mut case = Case::new(conditions.scenario(workload)).with_budget(some_budget(rng));
    case.settings.uncore = true;
    case.best = Some(workload.oracle(case.settings.max_slowdown).saving);
    case.lasting(duration.as_secs())
}

fn some_workload<'a>(rng: &mut Rng, data: &'a Data) -> &'a Workload {
    let table = &data.tables[rng.usize(..data.tables.len())];
    &table[rng.usize(..table.len())]
}

pub fn table(rng: &mut Rng, data: &Data) -> Case {
    let workload = some_workload(rng, data);
    replayed(rng, workload, None)
}

/// A rate that swings two- to fourfold, faster than the probes come: square, ramped or at random.
fn rough_rhythm(rng: &mut Rng) -> Rhythm {
    let (period_ms, swing, shape) =
        (between(rng, 15.0..75.0), between(rng, 1.0..3.0), rng.usize(..3));
    let span = |row| {
        let along = (f64::from(row) * 8.0 / period_ms).fract();
        (0.008, 1.0 + swing * [along.round(), along, rng.f64()][shape])
    };
    Rhythm::new(&(0..5000).map(span).collect::<Vec<_>>()).expect("it has instructions")
}

pub fn rhythm(rng: &mut Rng, data: &Data) -> Case {
    let real = data.rhythms.get(rng.usize(..data.rhythms.len() + 2)).cloned();
    let rhythm = real.unwrap_or_else(|| rough_rhythm(rng).into());
    let workload = some_workload(rng, data);
    replayed(rng, workload, Some(rhythm))
}

/// Kernels that follow each other and are each called often take turns, as in the program's loops.
pub fn kernels(rng: &mut Rng, data: &Data) -> Case {
    let sweeps = data.kernels.iter().map(|(kernel, _)| kernel);
    let widest = sweeps.max_by_key(|kernel| kernel.grid.points.len()).expect("there are kernels");
    let mut case = Case { best: None, ..replayed(rng, widest, None) };
    let (top, job) = (widest.grid.top(), &mut case.scenario.jobs[0]);
    job.phases.clear();
    for together in data.kernels.chunk_by(|a, b| a.1 > 1 && b.1 > 1) {
        let turns = together.iter().map(|&(_, calls)| calls).min().unwrap_or(1);
        for (kernel, _) in together.iter().cycle().take(turns * together.len()) {
            let own = kernel.grid.top();
            let work =
                Work { cycles: 0.0, stall_ns: 1e9 / (top.khz.hz() * own.ipc.unwrap_or(1.0)) };
            let seconds = own.seconds / LULESH_STEPS / turns as f64;
            job.phases.push(Phase::Counted(work, seconds * 1e9 / work.stall_ns));
            job.grids.push(kernel.grid.clone().into());
        }
    }
    (job.jitter, job.barrier) = (0.02, job.copies > 1);
    case
}
