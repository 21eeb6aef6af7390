//! Measures the whole machine in the same way whether it is governed or not.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use perf_event::events::Hardware;
use perf_event::{Builder, Counter, ReadFormat};
use seeker_control::{Client, Status};
use seeker_linux::Survey;
use seeker_linux::procfs::MachineTimes;

#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub seconds: f64,
    /// With the platform's, if its draw was stated.
    pub joules: Option<f64>,
    /// These two leave out the daemon's own.
    pub instructions: Option<f64>,
    pub cpu_seconds: f64,
}

/// Totals since the gauge was opened.
struct Mark {
    at: Instant,
    /// The daemon's energy, and the moment of its run that this is for.
    energy: Option<(f64, f64)>,
    /// For each CPU: its instructions, and the seconds for which its counter was enabled and counting.
    counts: Option<Vec<[f64; 3]>>,
    own_instructions: f64,
    own_seconds: f64,
    idle_seconds: f64,
}

pub struct Gauge {
    client: Client,
    counters: Vec<Counter>,
    /// Of the daemon's threads, whose instructions are no work.
    own: Vec<Counter>,
    last: Mark,
    /// The daemon's latest, and every problem that it has had at the end of a period.
    pub status: Status,
    pub problems: Vec<String>,
}

impl Gauge {
    pub fn open(client: Client) -> Result<Self> {
        let open = |cpu: seeker_core::CpuId| {
            let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            let mut builder = Builder::new(Hardware::INSTRUCTIONS);
            builder.one_cpu(cpu.0 as usize).any_pid().include_kernel().include_hv();
            builder
                .enabled(true)
                .read_format(times)
                .build()
                .with_context(|| format!("cannot count instructions on CPU {cpu}"))
        };
        let online = Survey::read(Path::new("/")).online;
        let mut counters = online.iter().map(open).collect::<Result<Vec<_>>>()?;
        let status = client.status()?;
        let mut own = Vec::new();
        for thread in std::fs::read_dir(format!("/proc/{}/task", status.pid))? {
            let mut builder = Builder::new(Hardware::INSTRUCTIONS);
            builder.observe_pid(thread?.file_name().to_string_lossy().parse()?);
            // A thread that has just ended has nothing more to count.
            own.extend(builder.include_kernel().include_hv().enabled(true).build().ok());
        }
        let last = Mark::new(&status, &mut counters, &mut own)?;
        Ok(Self { client, counters, own, last, status, problems: Vec::new() })
    }

    /// What has happened since the last call.
    pub fn take(&mut self) -> Result<Period> {
        self.status = self.client.status()?;
        for problem in &self.status.problems {
            if !self.problems.contains(problem) {
                self.problems.push(problem.clone());
            }
        }
        let then = std::mem::replace(
            &mut self.last,
            Mark::new(&self.status, &mut self.counters, &mut self.own)?,
        );
        let now = &self.last;
        let seconds = (now.at - then.at).as_secs_f64();
        // The daemon's total is as of its last tick, so it gives the power and not the energy.
        let watts =
            now.energy.zip(then.energy).map(|(now, then)| (now.0 - then.0) / (now.1 - then.1));
        // A counter that shared the hardware is scaled up to the whole period.
        let scaled = |(now, then): (&[f64; 3], &[f64; 3])| {
            (now[0] - then[0]) * (now[1] - then[1]) / (now[2] - then[2])
        };
        let counts = now.counts.as_ref().zip(then.counts.as_ref());
        let instructions = counts.map(|(now, then)| now.iter().zip(then).map(scaled).sum::<f64>());
        let instructions =
            instructions.map(|all| all - (now.own_instructions - then.own_instructions));
        Ok(Period {
            seconds,
            joules: watts.map(|watts| watts * seconds).filter(|&joules| joules > 0.0),
            instructions: instructions.filter(|&count| count.is_finite() && count > 0.0),
            cpu_seconds: (seconds * self.counters.len() as f64
                - (now.idle_seconds - then.idle_seconds)
                - (now.own_seconds - then.own_seconds))
                .max(0.0),
        })
    }
}

impl Mark {
    fn new(status: &Status, counters: &mut [Counter], own: &mut [Counter]) -> Result<Self> {
        let totals = &status.snapshot.totals;
        let joules =
            totals.measured_joules.map(|used| used + totals.platform_joules.unwrap_or_default());
        let read = |counter: &mut Counter| {
            let data = counter.read_full().ok()?;
            Some([
                data.count() as f64,
                data.time_enabled()?.as_secs_f64(),
                data.time_running()?.as_secs_f64(),
            ])
        };
        Ok(Self {
            at: Instant::now(),
            energy: joules.map(|joules| (joules.0, totals.seconds)),
            counts: counters.iter_mut().map(read).collect(),
            own_instructions: own
                .iter_mut()
                .map(|counter| counter.read())
                .sum::<std::io::Result<u64>>()? as f64,
            own_seconds: status.cpu_seconds,
            idle_seconds: MachineTimes::read()
                .context("cannot read the idle time in /proc/stat")?
                .total
                .idle
                .as_secs_f64(),
        })
    }
}
