//! The meters' sampling clock: absolute deadlines, until a count, a duration or a signal.

use std::os::fd::BorrowedFd;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use seeker_core::{Moment, Tid, TimeRange};
use seeker_linux::{Interrupts, Waiter, procfs};

const TIMES: TimeRange = TimeRange { shortest: Duration::from_millis(1), ..TimeRange::ANY };

/// When to stop.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct RunLength {
    /// Stop after this long: 10, 1.5s, 2min
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub duration: Option<Duration>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    TIMES.parse(text)
}

/// Reads a rate as its period.
pub fn hertz(text: &str) -> Result<Duration, String> {
    let rate = text.parse::<f64>().ok().filter(|rate| (0.001..=1000.0).contains(rate));
    rate.map(|rate| Duration::from_secs_f64(1.0 / rate))
        .ok_or_else(|| "write a rate from 0.001 to 1000, like 100 or 2.5".into())
}

fn signals() -> SigSet {
    // A held signal arrives even if it is ignored, which would defeat `nohup`.
    let ignored = procfs::status_field(Tid(std::process::id()), "SigIgn");
    let ignored = ignored.and_then(|mask| u128::from_str_radix(&mask, 16).ok()).unwrap_or(0);
    let hangup = Some(Signal::SIGHUP).filter(|&signal| ignored >> (signal as u8 - 1) & 1 == 0);
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGCHLD].into_iter().chain(hangup).collect()
}

/// Keeps for a clock the signals that end a run. Every thread must do this, or inherit it.
pub fn hold_signals() -> Result<()> {
    Ok(signals().thread_block()?)
}

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    /// The deadlines that passed unserved since the tick before.
    pub missed: u64,
    pub last: bool,
}

pub struct Ticker {
    waiter: Waiter,
    interrupts: Arc<Interrupts>,
    interval: Duration,
    span: RunLength,
    unix_start: Duration,
    /// The deadline of the next tick, unless the run ends first.
    due: Duration,
    served: u64,
    child: Option<Child>,
}

impl Ticker {
    pub fn start(interval: Duration, span: RunLength) -> Result<Self> {
        let interrupts = Interrupts::catch_only(signals())?;
        Ok(Self {
            waiter: Waiter::new(&interrupts)?,
            interrupts,
            interval,
            span,
            unix_start: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            due: interval,
            served: 0,
            child: None,
        })
    }

    pub fn elapsed(&self) -> Duration {
        self.waiter.now().0
    }

    /// Nanoseconds since 1970. They follow the monotonic clock, so they never step.
    pub fn stamp(&self, elapsed: Duration) -> u64 {
        (self.unix_start + elapsed).as_nanos() as u64
    }

    /// Starts a command, whose end is then the last tick.
    pub fn follow(&mut self, command: &mut Command) -> Result<()> {
        let child = Interrupts::spare(command).spawn();
        self.child =
            Some(child.with_context(|| format!("cannot run {:?}", command.get_program()))?);
        Ok(())
    }

    pub fn child_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.as_mut().map(Child::wait).transpose()?)
    }

    /// Waits for the next tick, but returns without one after `patience` or when an input is ready.
    pub fn wait(
        &mut self,
        patience: Option<Duration>,
        inputs: &[BorrowedFd],
    ) -> Result<Option<Tick>> {
        let deadline = self.span.duration.map_or(self.due, |end| end.min(self.due));
        let wake = patience.map_or(deadline, |patience| deadline.min(self.elapsed() + patience));
        if !self.waiter.wait(Moment(wake), inputs)? && self.take_signal()? {
            return Ok(Some(Tick { missed: 0, last: true }));
        }
        let now = self.elapsed();
        Ok((now >= deadline).then(|| self.tick(now)))
    }

    fn tick(&mut self, now: Duration) -> Tick {
        let (late, interval) = (now.saturating_sub(self.due).as_nanos(), self.interval.as_nanos());
        self.due = now - Duration::from_nanos((late % interval) as u64) + self.interval;
        self.served += 1;
        let out_of_time = self.span.duration.is_some_and(|end| now >= end);
        let last = out_of_time || self.span.count == Some(self.served);
        Tick { missed: (late / interval) as u64, last }
    }

    /// Whether the signal ends the run.
    fn take_signal(&mut self) -> Result<bool> {
        let Some((signal, from_kernel)) = self.interrupts.next_signal() else { return Ok(false) };
        let Some(child) = &mut self.child else { return Ok(signal != Signal::SIGCHLD) };
        // What the terminal sends has reached the child already.
        if signal != Signal::SIGCHLD && !from_kernel {
            kill(Pid::from_raw(child.id() as i32), signal)?;
        }
        Ok(child.try_wait()?.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_bad_time_or_rate_is_refused() {
        for text in ["2,5", "2,5s", "", "0", "-1", "NaN", "inf", "1e30", "1us"] {
            assert!(seconds(text).is_err() && hertz(text).is_err(), "{text}");
        }
    }

    #[test]
    fn deadlines_that_pass_unserved_are_counted() {
        let mut clock = Ticker::start(MS, RunLength { count: Some(2), duration: None }).unwrap();
        std::thread::sleep(20 * MS);
        let first = clock.wait(None, &[]).unwrap().unwrap();
        assert!(u128::from(first.missed) < clock.elapsed().as_millis());
        assert!(first.missed >= 18 && !first.last, "{first:?}");
        assert!(clock.wait(None, &[]).unwrap().unwrap().last);
    }

    #[test]
    fn a_run_shorter_than_the_interval_ends_on_time() {
        let mut clock =
            Ticker::start(TIMES.longest, RunLength { duration: Some(5 * MS), count: None })
                .unwrap();
        assert!(clock.wait(Some(60_000 * MS), &[]).unwrap().unwrap().last);
        assert!(clock.elapsed() >= 5 * MS);
    }
}
