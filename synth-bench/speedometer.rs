//! Keeps one CPU busy, and measures how fast it runs.

use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sched::{self, sched_setaffinity};
use nix::unistd::Pid;
use perf_event::Counter;
use perf_event::events::Hardware;
use seeker_core::{CpuId, CpuSet, Khz};

use crate::report::Measurement;
use crate::work;

const BURST: u64 = 1 << 16;

pub struct Speedometer {
    /// `None` where there are no counters.
    cycles: Option<Counter>,
}

impl Speedometer {
    /// Moves the calling thread to one of `cpus`.
    pub fn on(cpus: &CpuSet) -> anyhow::Result<Self> {
        let cpu = cpus.iter().find(|&cpu| confine([cpu]).is_ok()).with_context(|| {
            format!("cannot run on CPU {cpus}; start outside any cpuset that leaves it out")
        })?;
        // Counting the whole CPU makes it harmless that other tasks run there too.
        let cycles = perf_event::Builder::new(Hardware::CPU_CYCLES)
            .any_pid()
            .one_cpu(cpu.index())
            .exclude_kernel(false)
            .exclude_hv(false)
            .enabled(true)
            .build()
            .ok();
        Ok(Self { cycles })
    }

    /// Works for `span` on a clock that was `asked` for a speed.
    pub fn run(&mut self, asked: Khz, span: Duration) -> anyhow::Result<Measurement> {
        let before = self.read()?;
        let pace = spin(span);
        let speed = before.zip(self.read()?).and_then(|(before, after)| {
            let cycles = after.0.checked_sub(before.0).filter(|&cycles| cycles > 0)?;
            Khz::of(cycles, after.1.checked_sub(before.1)?)
        });
        Ok(Measurement { asked, speed, pace })
    }

    /// The cycles so far, and the time for which they were counted.
    fn read(&mut self) -> std::io::Result<Option<(u64, Duration)>> {
        let counted = self.cycles.as_mut().map(Counter::read_full).transpose()?;
        Ok(counted.and_then(|counted| Some((counted.count(), counted.time_running()?))))
    }
}

/// Keeps the calling thread on these CPUs.
pub fn confine(cpus: impl IntoIterator<Item = CpuId>) -> nix::Result<()> {
    let mut mask = sched::CpuSet::new();
    cpus.into_iter().try_for_each(|cpu| mask.set(cpu.index()))?;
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
