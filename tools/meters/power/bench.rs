//! `seeker power bench`: the back ends and the timers, measured side by side.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use seeker_core::Joules;
use seeker_linux::meters::{Channel, EnergyMeter, Scope};

use super::backends::{Backend, Sources};
use crate::output::{Column, Destination};
use crate::ticker::{self, RunLength, Ticker};

const COLUMNS: &[Column] = &[
    Column::text("subject", 12),
    Column::text("measure", 12),
    Column::number("value", 12, 3),
    Column::text("unit", 0),
];

/// Drift is the median lateness of this many last wake-ups, so that one late one is not taken for it.
const LAST_WAKES: usize = 101;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  seeker power bench\n  seeker power bench --duration 60s --format csv"
)]
pub struct Options {
    /// The timers' rate
    #[arg(long, value_name = "RATE", value_parser = ticker::hertz, default_value = "1000")]
    hz: Duration,
    /// How long to measure
    #[arg(long, value_name = "TIME", value_parser = ticker::seconds, default_value = "5s")]
    duration: Duration,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    destination: Destination,
}

/// A measure, its value and its unit.
type Figure = (&'static str, Option<f64>, &'static str);

/// Waits for the next tick, and returns the periods that the timer says have passed.
type Wait<'a> = Box<dyn FnMut() -> Result<u64> + 'a>;

#[derive(Clone, Copy)]
enum Method {
    Timerfd,
    Posix,
    Sleep,
}

impl Method {
    fn start(self, period: Duration, stop: &AtomicBool) -> Result<Wait<'_>> {
        Ok(match self {
            Self::Timerfd => {
                let mut clock = Ticker::start(period, RunLength::default())?;
                Box::new(move || {
                    let tick = clock.wait(None, &[])?;
                    stop.fetch_or(tick.is_some_and(|tick| tick.last), Ordering::Relaxed);
                    Ok(tick.map_or(0, |tick| 1 + tick.missed))
                })
            }
            Self::Posix => {
                let alarm = SigevNotify::SigevSignal { signal: Signal::SIGALRM, si_value: 0 };
                let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(alarm))?;
                timer.set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty())?;
                Box::new(move || {
                    SigSet::from(Signal::SIGALRM).wait()?;
                    Ok(1 + timer.overruns() as u64)
                })
            }
            Self::Sleep => Box::new(move || {
                std::thread::sleep(period);
                Ok(1)
            }),
        })
    }

    fn measure(self, period: Duration, stop: &AtomicBool) -> Result<Vec<Figure>> {
        let cpu_time = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
        let mut wait = self.start(period, stop)?;
        let (start, cpu_before) = (Instant::now(), cpu_time()?);
        let (mut periods, mut lateness) = (0, Vec::new());
        while !stop.load(Ordering::Relaxed) {
            periods += wait()?;
            lateness.push(start.elapsed().as_secs_f64() - period.as_secs_f64() * periods as f64);
        }
        let cpu = (cpu_time()? - cpu_before).as_secs_f64();
        let wakes = lateness.len() as f64;
        let jitter: Vec<_> = lateness.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        let drift = quantile(&lateness[lateness.len().saturating_sub(LAST_WAKES)..], 0.5);
        Ok(vec![
            ("rate", Some(wakes / start.elapsed().as_secs_f64()), "Hz"),
            ("missed", Some(periods as f64 - wakes), "ticks"),
            ("drift", drift.map(|seconds| seconds * 1e3), "ms"),
            ("jitter_p50", quantile(&jitter, 0.5).map(|seconds| seconds * 1e6), "us"),
            ("jitter_p99", quantile(&jitter, 0.99).map(|seconds| seconds * 1e6), "us"),
            ("cpu", (wakes > 0.0).then(|| cpu / wakes * 1e6), "us per tick"),
        ])
    }
}

fn quantile(values: &[f64], share: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() as f64 * share) as usize).copied()
}

/// Reads every meter often enough not to miss a wrap, and returns the energy that each saw.
fn watch(meters: &mut [EnergyMeter], time: Duration, stop: &AtomicBool) -> Vec<Option<Joules>> {
    let waits = meters.iter().filter_map(EnergyMeter::longest_wait);
    let pause = waits.fold(Duration::from_millis(100), Duration::min);
    meters.iter_mut().for_each(|meter| _ = meter.take());
    let start = Instant::now();
    while start.elapsed() < time && !stop.load(Ordering::Relaxed) {
        meters.iter_mut().for_each(EnergyMeter::keep_up);
        std::thread::sleep(pause.min(time.saturating_sub(start.elapsed())));
    }
    let energies = meters.iter_mut().map(|meter| meter.take().total()).collect();
    stop.store(true, Ordering::Relaxed);
    meters.iter_mut().for_each(crate::pass_on_notes);
    energies
}

fn microseconds_per_read(meter: &mut EnergyMeter) -> Option<f64> {
    let (start, mut reads) = (Instant::now(), 0.0);
    while reads == 0.0 || start.elapsed() < Duration::from_millis(100) {
        meter.keep_up();
        reads += 1.0;
    }
    let readable = meter.channels().iter().all(Channel::is_readable);
    readable.then(|| start.elapsed().as_secs_f64() / reads * 1e6)
}

fn judge(
    meter: &mut EnergyMeter,
    energy: Option<Joules>,
    reference: Option<Joules>,
    time: Duration,
) -> Vec<Figure> {
    let moved = |energy: &Joules| energy.0 > 0.0;
    let (energy, reference) = (energy.filter(moved), reference.filter(moved));
    let counted = meter.channels().iter().filter(|channel| channel.scope != Scope::Overlapping);
    let range = counted.filter_map(|channel| Some(channel.range()?.0)).reduce(f64::min);
    let power = energy.and_then(|energy| energy.over(time));
    vec![
        ("read", microseconds_per_read(meter), "us"),
        ("energy", energy.map(|energy| energy.0), "J"),
        ("agreement", energy.zip(reference).map(|(a, b)| a.0 / b.0 * 100.0), "% of the first"),
        ("wrap", range.zip(power).map(|(range, power)| range / power.0), "s at this power"),
    ]
}

pub fn run(options: &Options) -> Result<ExitCode> {
    ticker::hold_signals()?;
    SigSet::from(Signal::SIGALRM).thread_block()?;
    let open = |&backend| {
        let meter = options.sources.probe(backend);
        meter.inspect_err(|error| note!("skipping {}: {error}", Backend::name(backend))).ok()
    };
    let mut meters: Vec<_> = Backend::value_variants()
        .iter()
        .filter(|it| it.stands_for_machine())
        .filter_map(open)
        .collect();
    let mut output = options.destination.open(COLUMNS)?;

    let methods =
        [("timerfd", Method::Timerfd), ("posix-timer", Method::Posix), ("sleep", Method::Sleep)];
    let (start, stop) = (Instant::now(), &AtomicBool::new(false));
    let (energies, timers) = std::thread::scope(|scope| {
        let threads = methods.map(|(_, how)| scope.spawn(move || how.measure(options.hz, stop)));
        (watch(&mut meters, options.duration, stop), threads.map(|thread| thread.join().ok()))
    });
    let time = start.elapsed();

    let mut subjects = Vec::new();
    for (meter, &energy) in meters.iter_mut().zip(&energies) {
        subjects.push((meter.backend(), judge(meter, energy, energies[0], time)));
    }
    for ((name, _), figures) in methods.into_iter().zip(timers) {
        subjects.push((name, figures.context("a timer's thread failed")??));
    }
    for (subject, figures) in subjects {
        for (measure, value, unit) in figures {
            output.row(&[subject.into(), measure.into(), value.into(), unit.into()])?;
        }
    }
    output.finish()?;
    Ok(ExitCode::SUCCESS)
}
