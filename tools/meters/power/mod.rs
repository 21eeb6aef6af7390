//! `seeker power`: energy and power of each part of the machine.

mod backends;
mod bench;
mod ipmi;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::Result;
use seeker_core::{Joules, Watts};
use seeker_linux::meters::{Channel, EnergyMeter, Scope};
use seeker_log::Name;

use crate::clock::{self, Clock, Span};
use crate::output::{Cell, Column, Destination, Output};

/// Counters move about once a millisecond, so power over less than this is noise.
const POWER_WINDOW: Duration = Duration::from_millis(10);
/// As good as never.
const A_YEAR: Duration = Duration::from_secs(365 * 86_400);

const EXAMPLES: &str = "\
Examples:
  seeker power --duration 10s
  seeker power --hz 1000 --format csv --output power.csv
  seeker power -- make -j8
  seeker power --backend ipmi --volts PS0/V_OUT --amps PS0/I_OUT
  seeker power bench";

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Options {
    #[command(subcommand)]
    task: Option<Task>,
    /// Time between samples [default: 1s; with a command, only its start and end]
    #[arg(long, short, value_name = "TIME", value_parser = clock::seconds)]
    interval: Option<Duration>,
    /// Samples per second, up to 1000
    #[arg(long, value_name = "RATE", value_parser = clock::hertz, conflicts_with = "interval")]
    hz: Option<Duration>,
    /// Where to read energy [default: the first of these that works]
    #[arg(long)]
    backend: Option<backends::Backend>,
    #[command(flatten)]
    sources: backends::Sources,
    #[command(flatten)]
    span: Span,
    #[command(flatten)]
    destination: Destination,
    /// Measure the machine while this runs, and exit with its status
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["duration", "count"])]
    command: Vec<OsString>,
}

#[derive(Debug, clap::Subcommand)]
enum Task {
    /// Compare this machine's back ends, and three ways to keep time
    Bench(bench::Options),
}

const COLUMNS: &[Column] = &[
    Column::data("time_ns"),
    Column::number("elapsed_s", 10, 3),
    Column::text("domain", 18),
    Column::number("joules", 12, 3),
    Column::number("watts", 9, 2),
    Column::number("missed", 6, 0),
    Column::data("backend"),
];

/// One channel's recent readings.
#[derive(Default)]
struct Trail {
    zero: Option<Joules>,
    recent: VecDeque<(Duration, Joules)>,
    failing: bool,
}

impl Trail {
    /// The energy since the first reading, and the power since the last one a window or more ago.
    fn add(&mut self, now: Duration, reading: Joules) -> (Joules, Option<Watts>) {
        let energy = reading - *self.zero.get_or_insert(reading);
        let old_enough = |&&(then, _): &&(Duration, Joules)| now - then >= POWER_WINDOW;
        while self.recent.get(1).filter(old_enough).is_some() {
            self.recent.pop_front();
        }
        let base = self.recent.front().filter(old_enough);
        let power = base.and_then(|&(then, before)| (energy - before).over(now - then));
        self.recent.push_back((now, energy));
        (energy, power)
    }

    /// Reads a channel, and says so when it starts to fail.
    fn read(&mut self, channel: &mut Channel) -> Option<Joules> {
        let reading = channel.source.read();
        if let (Err(error), false) = (&reading, self.failing) {
            note!("{error}");
        }
        self.failing = reading.is_err();
        reading.ok()
    }
}

struct Recorder {
    meter: EnergyMeter,
    trails: Vec<Trail>,
    output: Output,
}

impl Recorder {
    /// Writes a row per channel, and returns the total if it is known.
    fn sample(&mut self, clock: &Clock, missed: u64) -> Result<Option<Joules>> {
        let (readings, now) = (self.read(), clock.elapsed());
        let mut counted = Vec::new();
        for ((channel, trail), reading) in
            self.meter.channels().iter().zip(&mut self.trails).zip(readings)
        {
            let (energy, power) = reading.map(|reading| trail.add(now, reading)).unzip();
            if channel.scope != Scope::Overlapping {
                counted.push(energy.map(|energy| energy.0));
            }
            self.output.row(&[
                clock.stamp(now).into(),
                now.into(),
                Name::from(&*channel.name).into(),
                energy.into(),
                Cell::from(power.flatten().map(|power| power.0)),
                missed.into(),
                self.meter.backend().into(),
            ])?;
        }
        self.output.end_sample()?;
        Ok(counted.into_iter().reduce(|a, b| Some(a? + b?)).flatten().map(Joules))
    }

    fn read(&mut self) -> Vec<Option<Joules>> {
        let channels = self.meter.channels_mut().iter_mut().zip(&mut self.trails);
        channels.map(|(channel, trail)| trail.read(channel)).collect()
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    if let Some(Task::Bench(options)) = options.task {
        return bench::run(&options);
    }
    let meter = options.sources.choose(options.backend)?;
    let patience = meter.longest_wait();
    let trails = meter.channels().iter().map(|_| Trail::default()).collect();
    let mut recorder = Recorder { meter, trails, output: options.destination.open(COLUMNS)? };

    let usual = if options.command.is_empty() { Duration::from_secs(1) } else { A_YEAR };
    let mut clock = Clock::start(options.interval.or(options.hz).unwrap_or(usual), options.span)?;
    recorder.sample(&clock, 0)?;
    if let Some((program, arguments)) = options.command.split_first() {
        clock.follow(Command::new(program).args(arguments))?;
    }
    let mut missed = 0;
    let total = loop {
        let Some(tick) = clock.wait(patience, &[])? else {
            recorder.read();
            continue;
        };
        missed += tick.missed;
        let total = recorder.sample(&clock, tick.missed)?;
        if tick.last {
            break total;
        }
    };
    let elapsed = clock.elapsed();
    recorder.output.finish()?;
    summarise(total, elapsed, missed, recorder.meter.backend());

    let status = clock.child_status()?;
    let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
    let failed = recorder.trails.iter().all(|trail| trail.failing);
    Ok(ExitCode::from(code.map_or(failed.into(), |code| code as u8)))
}

fn summarise(total: Option<Joules>, elapsed: Duration, missed: u64, backend: &str) {
    let seconds = elapsed.as_secs_f64();
    let energy = match total {
        Some(Joules(0.0)) => "the counters did not move".to_owned(),
        Some(Joules(joules)) => format!("{joules:.3} J, a mean of {:.2} W,", joules / seconds),
        None => "no total".to_owned(),
    };
    note!("{energy} in {seconds:.3} s, measured through {backend}; {missed} ticks missed");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_is_steady_though_the_counter_moves_out_of_step_with_the_samples() {
        let mut trail = Trail::default();
        for ms in 0..50u32 {
            // 20 W, seen as no step and a double step by turns.
            let reading = Joules(7.0 + f64::from(ms / 2) * 0.04);
            let (energy, power) = trail.add(Duration::from_millis(ms.into()), reading);
            assert_eq!(energy, reading - Joules(7.0));
            assert_eq!(power.map(|power| power.0.round()), (ms >= 10).then_some(20.0), "{ms}");
        }
        assert!(trail.recent.len() <= 11);
    }
}
