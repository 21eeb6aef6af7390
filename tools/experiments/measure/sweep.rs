//! What the processors do under each ceiling, with no daemon.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use perf_event::events::Hardware;
use perf_event::{Builder, Counter};
use seeker_core::{CpuId, CpuSet, Domain, Khz, Knob, Topology, Watts};
use seeker_linux::Manual;
use seeker_linux::procfs::MachineTimes;
use seeker_synth_bench::load::{Order, Work, pinned};
use serde::{Deserialize, Serialize};

use super::WARMING;
use super::bench::Bench;
use crate::guardian::Guardian;

const POINT: Duration = Duration::from_secs(1);
/// Enough to find the knee of a curve of power.
const MOST_CEILINGS: usize = 9;
/// At its lowest ceiling a clock must take computing down to this share of its rate.
const FOLLOWING: f64 = 0.9;
/// The CPUs that an idle machine may keep busy: so many, and this share of them all.
const BACKGROUND: (f64, f64) = (0.25, 0.01);

/// Some pinned work under one ceiling.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Point {
    pub ceiling_khz: Khz,
    /// These two are means over its CPUs, by their counters.
    pub khz: Khz,
    pub instructions_per_second: f64,
    pub watts: Option<Watts>,
}

/// The CPUs of one design.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kind {
    pub cpus: usize,
    pub cpus_per_clock: usize,
    pub has_siblings: bool,
    pub steps_khz: Vec<Khz>,
    /// Computing with no ceiling, on one of them and on all.
    pub alone: Point,
    pub compute: Point,
    /// On all, from the highest ceiling down.
    pub memory: Vec<Point>,
    /// Those whose computing was hardly slower at the lowest ceiling, by the wall clock.
    pub stuck_cpus: CpuSet,
}

/// The power of the idle machine. Other work would spoil every figure, so that is refused.
pub fn idle_watts(bench: &mut Bench) -> Result<Option<Watts>> {
    let read = || MachineTimes::read().context("cannot read /proc/stat");
    let (before, start) = (read()?, Instant::now());
    let run = bench.run(&Order { work: Work::Compute, threads: Vec::new(), length: WARMING })?;
    let (idle, all) = (read()?.total.since(before.total).idle, before.cpus.len() as f64);
    let busy = all - idle.div_duration_f64(start.elapsed());
    ensure!(
        busy <= BACKGROUND.0 + BACKGROUND.1 * all,
        "--measure needs an idle machine, and other work keeps {busy:.1} CPUs busy; stop that work, \
         or use `seeker trial` on it"
    );
    Ok(run.watts)
}

/// Each design of core among the `cpus`, with its CPUs, the fastest first.
pub fn kinds(bench: &mut Bench, topology: &Topology, cpus: &CpuSet) -> Result<Vec<(Kind, CpuSet)>> {
    let mut designs = BTreeMap::<_, (&Domain, CpuSet)>::new();
    for domain in topology.domains().iter().filter(|domain| domain.cpus.intersects(cpus)) {
        let (_, all) = designs.entry(domain.kind).or_insert((domain, CpuSet::default()));
        all.unite(&domain.cpus.intersection(cpus));
    }
    let runtime_dir = seeker_control::runtime_dir();
    let manual = Manual::open_by(Knob::Ceiling, &runtime_dir, "seeker doctor --measure")?;
    // It outlasts the sweep, which gives the clocks back when it is dropped.
    let _guardian = Guardian::new([std::env::current_exe()?.into(), OsString::from("restore")])?;
    let mut sweep = Sweep { bench, manual };
    let kinds =
        designs.values().map(|(domain, cpus)| Ok((sweep.kind(domain, cpus)?, cpus.clone())));
    let mut kinds = kinds.collect::<Result<Vec<_>>>()?;
    let restored = sweep.manual.restore();
    ensure!(restored.failed.is_empty(), "{}; run `seeker restore`", restored.remarks().join("; "));
    kinds.sort_by_key(|(kind, _)| std::cmp::Reverse(kind.alone.khz));
    Ok(kinds)
}

struct Sweep<'a> {
    bench: &'a mut Bench,
    manual: Manual,
}

impl Sweep<'_> {
    fn kind(&mut self, domain: &Domain, cpus: &CpuSet) -> Result<Kind> {
        let (first, top) = (cpus.first().context("a clock has no CPU")?, domain.top());
        let (alone, _) = self.point(Work::Compute, &CpuSet::from_iter([first]), top, POINT)?;
        self.point(Work::Compute, cpus, top, WARMING)?;
        let (compute, fast) = self.point(Work::Compute, cpus, top, POINT)?;
        self.point(Work::Memory, cpus, top, WARMING)?;
        let memory =
            ceilings(&domain.steps).map(|khz| Ok(self.point(Work::Memory, cpus, khz, POINT)?.0));
        let memory = memory.collect::<Result<_>>()?;
        let (_, slow) = self.point(Work::Compute, cpus, domain.steps[0], POINT)?;
        let rates = cpus.iter().zip(slow.iter().zip(fast));
        let stuck = rates.filter(|&(_, (&slow, fast))| slow > FOLLOWING * fast);
        Ok(Kind {
            cpus: cpus.len(),
            cpus_per_clock: domain.cpus.len(),
            has_siblings: has_siblings(first),
            steps_khz: domain.steps.clone(),
            alone,
            compute,
            memory,
            stuck_cpus: stuck.map(|(cpu, _)| cpu).collect(),
        })
    }

    /// With each thread's steps a second.
    fn point(
        &mut self,
        work: Work,
        cpus: &CpuSet,
        ceiling_khz: Khz,
        length: Duration,
    ) -> Result<(Point, Vec<f64>)> {
        // Favoured cores have higher steps than the rest of their kind.
        let is_top = self.manual.topology().domain_of(cpus.first().unwrap_or_default());
        let is_top = is_top.is_none_or(|id| self.manual.topology()[id].top() <= ceiling_khz);
        self.manual.set_all(|steps| {
            let allowed = steps.iter().rfind(|&&step| is_top || step <= ceiling_khz);
            *allowed.unwrap_or(&steps[0])
        })?;
        let [mut cycles, mut instructions] =
            [open(Hardware::CPU_CYCLES, cpus)?, open(Hardware::INSTRUCTIONS, cpus)?];
        let mut marks = Vec::new();
        let order = Order { work, threads: pinned(cpus), length };
        let run = self.bench.run_marked(&order, || {
            marks.extend(read(&mut cycles).zip(read(&mut instructions)));
        })?;
        let rate = |now: (f64, f64), then: (f64, f64)| (now.0 - then.0) / (now.1 - then.1);
        let (then, now) = marks.first().zip(marks.get(1)).context("cannot read the counters")?;
        let (khz, instructions_per_second) =
            (Khz::from_hz(rate(now.0, then.0)), rate(now.1, then.1));
        ensure!(
            khz.0 > 0 && instructions_per_second > 0.0,
            "the counters of CPU {cpus} do not count; stop any profiler, and try again"
        );
        let point = Point { ceiling_khz, khz, instructions_per_second, watts: run.watts };
        Ok((point, run.steps_per_second))
    }
}

/// Some of the `steps`, spread evenly from the top to the bottom.
fn ceilings(steps: &[Khz]) -> impl Iterator<Item = Khz> {
    let count = steps.len().min(MOST_CEILINGS);
    (0..count).rev().map(move |n| steps[n * (steps.len() - 1) / (count - 1).max(1)])
}

fn has_siblings(cpu: CpuId) -> bool {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    std::fs::read_to_string(path).is_ok_and(|list| list.contains([',', '-']))
}

fn open(event: Hardware, cpus: &CpuSet) -> Result<Vec<Counter>> {
    let open = |cpu: CpuId| {
        let mut builder = Builder::new(event);
        builder.one_cpu(cpu.index()).any_pid().include_kernel().include_hv().enabled(true);
        builder.build().with_context(|| format!("cannot open a counter on CPU {cpu}"))
    };
    cpus.iter().map(open).collect()
}

/// The sum of the counts, and of the seconds for which they were counted.
fn read(counters: &mut [Counter]) -> Option<(f64, f64)> {
    counters.iter_mut().try_fold((0.0, 0.0), |(count, seconds), counter| {
        let data = counter.read_full().ok()?;
        Some((count + data.count() as f64, seconds + data.time_running()?.as_secs_f64()))
    })
}

#[test]
fn the_ceilings_run_from_the_top_step_to_the_bottom_one_without_repeats() {
    for count in 1..60 {
        let steps: Vec<_> = (1..=count).map(Khz).collect();
        let chosen: Vec<_> = ceilings(&steps).collect();
        assert!(chosen.is_sorted_by(|a, b| a > b) && chosen.len() <= MOST_CEILINGS);
        assert_eq!((chosen[0], chosen.last()), (Khz(count), Some(&Khz(1))));
    }
}
