//! `synth_bench verify`: sets each state, and measures what each clock then does.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::sched::{self, sched_setaffinity};
use nix::unistd::Pid;
use perf_event::events::Hardware;
use seeker_core::{CpuId, Domain, DomainId, Khz, classic};
use seeker_linux::{Interrupts, Manual};
use seeker_toolkit::warn;

use crate::report::{Clock, Measurement, Report};
use crate::work;

/// Long enough for a governor under a ceiling to see the load and answer it.
const WARM_UP: Duration = Duration::from_millis(100);
const SPAN: Duration = Duration::from_millis(100);
const BURST: u64 = 1 << 16;

pub fn run(states: usize) -> anyhow::Result<ExitCode> {
    // A signal must not end the program before the settings are back.
    let interrupts = Interrupts::catch()?;
    let mut manual = Manual::open(&seeker_control::runtime_dir(), "synth_bench verify")?;
    let report = measure(&mut manual, states, &interrupts);
    let restored = manual.restore();
    restored.remarks().iter().for_each(|remark| warn(format_args!("synth_bench: {remark}")));

    let report = report?;
    write!(std::io::stdout(), "{report}")?;
    report.verdict()?;
    Ok(if restored.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn measure(manual: &mut Manual, states: usize, interrupts: &Interrupts) -> anyhow::Result<Report> {
    let topology = manual.topology().clone();
    let policy = classic::build(&classic::Settings { states, ..<_>::default() }, &topology)?;
    let ids = || (0..topology.domains().len()).map(DomainId);
    let clock = |domain: &Domain| Clock { cpus: domain.cpus.clone(), states: Vec::new() };
    let mut clocks: Vec<_> = topology.domains().iter().map(clock).collect();

    for state in 0..ids().map(|id| policy.frequencies(id).len()).min().unwrap_or(0) {
        let speeds: Vec<_> = ids().map(|id| (id, policy.frequencies(id)[state])).collect();
        manual.set(&speeds)?;
        std::thread::scope(|scope| {
            let topology = &topology;
            let start =
                |&(id, asked): &(DomainId, Khz)| scope.spawn(move || run_on(&topology[id], asked));
            let threads: Vec<_> = speeds.iter().map(start).collect();
            threads.into_iter().zip(&mut clocks).try_for_each(|(thread, clock)| {
                clock.states.push(thread.join().expect("measuring does not panic")?);
                anyhow::Ok(())
            })
        })?;
        ensure!(interrupts.take().is_empty(), "interrupted");
    }
    Ok(Report(clocks))
}

fn pin(cpu: CpuId) -> nix::Result<()> {
    let mut mask = sched::CpuSet::new();
    mask.set(cpu.index())?;
    sched_setaffinity(Pid::from_raw(0), &mask)
}

/// Works for `span`, and returns the additions a second of its best burst: one that nothing
/// interrupted.
fn spin(span: Duration) -> f64 {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < span || best == Duration::MAX {
        let burst = Instant::now();
        work::add(BURST);
        best = best.min(burst.elapsed());
    }
    BURST as f64 / best.as_secs_f64()
}

fn run_on(domain: &Domain, asked: Khz) -> anyhow::Result<Measurement> {
    let cpu = domain.cpus.iter().find(|&cpu| pin(cpu).is_ok()).with_context(|| {
        format!("cannot run on CPU {}; start outside any cpuset that leaves it out", domain.cpus)
    })?;
    // Counting the whole CPU makes it harmless that other tasks run there too.
    let mut counter = perf_event::Builder::new(Hardware::CPU_CYCLES)
        .any_pid()
        .one_cpu(cpu.index())
        .exclude_kernel(false)
        .exclude_hv(false)
        .build()
        .ok();
    spin(WARM_UP);
    counter.as_mut().map(|counter| counter.enable()).transpose()?;
    let pace = spin(SPAN);
    let counted = counter.as_mut().map(|counter| counter.read_full()).transpose()?;
    let cycles = counted.filter(|counted| counted.count() > 0);
    let speed = cycles.and_then(|counted| Khz::of(counted.count(), counted.time_running()?));
    Ok(Measurement { asked, speed, pace })
}
