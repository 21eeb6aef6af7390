//! Runs the known work, and reads the meter meanwhile.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use seeker_core::{Covers, Watts};
use seeker_linux::meters::EnergyMeter;
use seeker_linux::meters::node::{self, SlowMeter};
use seeker_synth_bench::load::Order;
use serde::{Deserialize, Serialize};

use crate::daemon::program;
use crate::runner::open_meter;
use crate::signals::Interruptions;

/// By then every thread has started, and any clock has followed its ceiling.
const SETTLING: Duration = Duration::from_millis(250);

enum Meter {
    Counter(EnergyMeter),
    Slow(SlowMeter),
    None,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// Of each thread, by the wall clock.
    pub steps_per_second: Vec<f64>,
    pub watts: Option<Watts>,
}

/// Dropping it ends the work.
pub struct Bench {
    load: Child,
    answers: BufReader<ChildStdout>,
    meter: Meter,
    interruptions: Interruptions,
}

impl Bench {
    pub fn start() -> Result<Self> {
        let slow = || node::meters(Path::new("/")).into_iter().flatten().next().map(Meter::Slow);
        let meter = open_meter().ok().map(Meter::Counter).or_else(slow).unwrap_or(Meter::None);
        let interruptions = Interruptions::new()?;
        let mut command = Command::new(program("synth_bench"));
        command.arg("load").stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut load =
            command.spawn().context("cannot start synth_bench; install it beside seeker")?;
        let answers = BufReader::new(load.stdout.take().context("synth_bench has no pipe")?);
        let mut bench = Self { load, answers, meter, interruptions };
        bench.answer()?;
        Ok(bench)
    }

    pub fn covers(&self) -> Option<Covers> {
        match &self.meter {
            Meter::Counter(meter) => Some(meter.covers().unwrap_or_default()),
            Meter::Slow(meter) => Some(meter.covers),
            Meter::None => None,
        }
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "synth_bench ended before its work did");
        Ok(line)
    }

    fn sleep_until(&self, deadline: Instant) -> Result<()> {
        ensure!(!self.interruptions.come_before(deadline), "interrupted; nothing was written");
        Ok(())
    }

    /// The mean power from now until the `deadline`.
    fn watts_until(&mut self, deadline: Instant) -> Result<Option<Watts>> {
        let (start, mut readings) = (Instant::now(), Vec::new());
        let pace = match &mut self.meter {
            Meter::Counter(meter) => {
                meter.take();
                meter.longest_wait()
            }
            Meter::Slow(meter) => Some(meter.pace),
            Meter::None => None,
        };
        let mut next = start;
        while next < deadline {
            next = pace.map_or(deadline, |pace| deadline.min(next + pace));
            self.sleep_until(next)?;
            match &mut self.meter {
                Meter::Counter(meter) => meter.keep_up(),
                Meter::Slow(meter) => readings.extend(meter.read().ok().map(|watts| watts.0)),
                Meter::None => {}
            }
        }
        let watts = match &mut self.meter {
            Meter::Counter(meter) => {
                meter.take().total().and_then(|used| used.over(start.elapsed()))
            }
            _ => Some(Watts(readings.iter().sum::<f64>() / readings.len() as f64)),
        };
        Ok(watts.filter(|watts| watts.0 > 0.0))
    }

    /// Runs an order, or for longer if the meter is slow. The power is that of the settled work, and
    /// `mark` is called at each end of that.
    pub fn run_marked(&mut self, order: &Order, mut mark: impl FnMut()) -> Result<Run> {
        // A slow meter's reading may be the mean of a span that ended one span ago.
        let lag =
            if let Meter::Slow(meter) = &self.meter { 2 * meter.pace } else { Duration::ZERO };
        let order = Order { length: order.length + lag, ..order.clone() };
        let (line, start) = (serde_json::to_string(&order)? + "\n", Instant::now());
        let pipe = self.load.stdin.as_mut().context("synth_bench has no pipe")?;
        // A failure shows as the lack of an answer.
        _ = pipe.write_all(line.as_bytes());
        self.sleep_until(start + SETTLING + lag)?;
        mark();
        let watts = self.watts_until(start + order.length)?;
        mark();
        Ok(Run { steps_per_second: serde_json::from_str(&self.answer()?)?, watts })
    }

    pub fn run(&mut self, order: &Order) -> Result<Run> {
        self.run_marked(order, || ())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        _ = self.load.kill();
        _ = self.load.wait();
    }
}
