//! Measures the whole machine in the same way whether it is governed or not.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use perf_event::events::Hardware;
use perf_event::{Builder, Counter};
use seeker_control::{Client, Status};
use seeker_linux::procfs::MachineTimes;
use seeker_linux::{Survey, WorkCounter};

use super::periods::Period;

/// Totals since the gauge was opened.
struct Mark {
    at: Instant,
    /// The daemon's energy, and the moment of its run that this is for.
    energy: Option<(f64, f64)>,
    own_instructions: f64,
    own_seconds: f64,
    idle_seconds: f64,
    cpus: usize,
}

pub struct Gauge {
    client: Client,
    pub work: WorkCounter,
    /// Of the daemon's threads, whose instructions are no work.
    own: Vec<Counter>,
    last: Mark,
    /// The daemon's latest, and every problem that it has had at the end of a period.
    pub status: Status,
    pub problems: Vec<String>,
}

impl Gauge {
    pub fn open(client: Client) -> Result<Self> {
        let status = client.status()?;
        let libraries = status.options.get("wait-libraries").into_iter();
        let libraries: Vec<_> = libraries.flat_map(|it| it.split(',')).map(String::from).collect();
        let work = WorkCounter::open(&Survey::read(Path::new("/")).online, &libraries)
            .context("cannot count each CPU's instructions")?;
        let mut own = Vec::new();
        for thread in std::fs::read_dir(format!("/proc/{}/task", status.pid))? {
            let mut builder = Builder::new(Hardware::INSTRUCTIONS);
            builder.observe_pid(thread?.file_name().to_string_lossy().parse()?);
            // A thread that has just ended has nothing more to count.
            own.extend(builder.include_kernel().include_hv().enabled(true).build().ok());
        }
        let last = Mark::new(&status, &mut own)?;
        Ok(Self { client, work, own, last, status, problems: Vec::new() })
    }

    /// What has happened since the last call.
    pub fn take(&mut self) -> Result<Period> {
        self.status = self.client.status()?;
        for problem in self.status.problems.iter().cloned().chain(self.work.problem()) {
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
        let counted = self.work.take();
        let then = std::mem::replace(&mut self.last, Mark::new(&self.status, &mut self.own)?);
        let now = &self.last;
        let seconds = (now.at - then.at).as_secs_f64();
        // The daemon's total is as of its last tick, so it gives the power and not the energy.
        let watts =
            now.energy.zip(then.energy).map(|(now, then)| (now.0 - then.0) / (now.1 - then.1));
        let instructions =
            counted.map(|it| it.instructions - (now.own_instructions - then.own_instructions));
        Ok(Period {
            seconds,
            joules: watts.map(|watts| watts * seconds).filter(|&joules| joules > 0.0),
            instructions: instructions.filter(|&count| count.is_finite() && count > 0.0),
            waiting: counted.and_then(|it| it.waiting),
            cpu_seconds: (seconds * now.cpus as f64
                - (now.idle_seconds - then.idle_seconds)
                - (now.own_seconds - then.own_seconds))
                .max(0.0),
        })
    }
}

impl Mark {
    fn new(status: &Status, own: &mut [Counter]) -> Result<Self> {
        let totals = &status.snapshot.totals;
        let own_instructions = own.iter_mut().map(Counter::read).sum::<std::io::Result<u64>>()?;
        let times = MachineTimes::read().context("cannot read the idle time in /proc/stat")?;
        Ok(Self {
            at: Instant::now(),
            energy: totals.joules().map(|joules| (joules.0, totals.seconds)),
            own_instructions: own_instructions as f64,
            own_seconds: status.cpu_seconds,
            idle_seconds: times.total.idle.as_secs_f64(),
            cpus: times.cpus.len(),
        })
    }
}
