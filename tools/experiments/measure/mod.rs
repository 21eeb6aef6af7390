//! `seeker doctor --measure`: whether seeker keeps its promise on this machine, on known work.

mod bench;
mod case;
mod model;
mod record;
mod sweep;
mod verdict;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use nix::sched::sched_getaffinity;
use nix::unistd::Pid;
use seeker_control::{Client, Request};
use seeker_core::{CpuSet, Knob};
use seeker_linux::{Scope, Survey};
use seeker_synth_bench::load::{self, Work};
use seeker_toolkit::{OutputFile, progress, warn, write_file};

use self::bench::Bench;
use self::case::Case;
pub use self::model::Model;
use self::record::Record;
pub use self::verdict::Measurement;
use crate::daemon::Daemon;

const BUDGET: f64 = 0.05;
/// A power limit lets work run faster for about a second after a rest.
const WARMING: Duration = Duration::from_secs(2);

/// Writes its file to `output`, or else to a new name in the current folder.
pub fn measure(output: Option<&Path>) -> Result<Measurement> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let path = output.map_or_else(|| format!("seeker-machine-{now}.json").into(), PathBuf::from);
    // A file that cannot be written is refused before the minutes are spent.
    drop(OutputFile::create(&path)?);

    let (start, survey) = (Instant::now(), Survey::read(Path::new("/")));
    let topology = survey.topology(&Scope { cpus: None, knob: Knob::Ceiling });
    let allowed = sched_getaffinity(Pid::from_raw(0)).context("cannot read this task's CPUs")?;
    let cpus = topology.cpus().iter().filter(|cpu| allowed.is_set(cpu.index()) == Ok(true));
    let cpus: CpuSet = cpus.collect();
    cpus.first().context("this task may run on no CPU that seeker governs; leave its cpuset")?;

    let mut bench = Bench::start()?;
    let idle_watts = sweep::idle_watts(&mut bench)?;
    warn(format_args!("seeker: measuring for about three minutes; Ctrl-C restores the machine"));
    let bar = progress::steps("measuring", 1 + 2 * Work::ALL.len() as u64);
    let (kinds, designs): (Vec<_>, Vec<_>) =
        sweep::kinds(&mut bench, &topology, &cpus)?.into_iter().unzip();
    // On a full machine seeker's own time could use up the budget, and nothing would be slowed.
    let but_one = |threads: Vec<CpuSet>| threads[usize::from(threads.len() > 1)..].to_vec();
    // Across two designs, the kernel's choice of core would vary the time more than seeker does.
    let (placed, roaming) =
        (but_one(load::pinned(&cpus)), but_one(vec![designs[0].clone(); designs[0].len()]));
    let mut record = Record::new(&survey, bench.covers(), idle_watts, kinds, placed.len());

    let (mut problems, mut max_slowdown) = (Vec::new(), None);
    if record.stuck_cpus().is_empty() {
        // One daemon serves every case, since a new one slows little until it knows the machine.
        let budget = format!("{}%", 100.0 * BUDGET);
        let daemon = Daemon::start(&["--max-slowdown", &budget].map(OsString::from))?;
        let client = Client::new(&seeker_control::runtime_dir());
        client.order(&Request::Pause)?;
        let mut cases = Work::ALL.into_iter().flat_map(|work| [(work, true), (work, false)]);
        let ran = cases.try_for_each(|(work, pinned)| {
            bar.inc(1);
            let threads = if pinned { &placed } else { &roaming };
            let (case, status) = Case::run(&mut bench, &client, work, threads, pinned)?;
            record.add(case, &status);
            max_slowdown = status.max_slowdown;
            problems.extend(status.problems);
            Ok(())
        });
        daemon.stop().and(ran)?;
    }
    problems.sort();
    problems.dedup();
    (record.seconds, record.problem_count) = (start.elapsed().as_secs_f64(), problems.len());
    let measurement = Measurement::new(record, max_slowdown, problems, &path);
    write_file(&path, serde_json::to_string_pretty(&measurement.record)? + "\n")?;
    Ok(measurement)
}
