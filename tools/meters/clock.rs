//! The meters' sampling clock: absolute deadlines, until a count, a duration or a signal.

use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::SignalFd;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::unistd::Pid;
use seeker_core::Tid;
use seeker_linux::procfs;

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);

/// When to stop.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Span {
    /// Stop after this long: 10, 1.5s, 2min
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub duration: Option<Duration>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
}

/// Reads a time, where a bare number counts in `unit`.
pub fn time_in(unit: Duration, text: &str) -> Result<Duration, String> {
    let time = match text.trim().parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    time.filter(|time| (SHORTEST..=LONGEST).contains(time))
        .ok_or_else(|| "write a time from 1ms to 10 years, like 2.5, 250ms or 1min".into())
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    time_in(Duration::from_secs(1), text)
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

pub struct Clock {
    timer: TimerFd,
    signals: SignalFd,
    interval: Duration,
    span: Span,
    /// The start, on the timer's clock, on Rust's, and in the calendar.
    origin: Duration,
    start: Instant,
    unix_start: Duration,
    passed: u64,
    served: u64,
    child: Option<Child>,
}

impl Clock {
    pub fn start(interval: Duration, span: Span) -> Result<Self> {
        hold_signals()?;
        let clock = Self {
            timer: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
            signals: SignalFd::with_flags(&signals(), nix::sys::signalfd::SfdFlags::SFD_CLOEXEC)?,
            interval,
            span,
            start: Instant::now(),
            origin: nix::time::ClockId::CLOCK_MONOTONIC.now()?.into(),
            unix_start: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            passed: 0,
            served: 0,
            child: None,
        };
        clock
            .arm(Expiration::IntervalDelayed((clock.origin + interval).into(), interval.into()))?;
        clock.cut_short()?;
        Ok(clock)
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Nanoseconds since 1970. They follow the monotonic clock, so they never step.
    pub fn stamp(&self, elapsed: Duration) -> u64 {
        (self.unix_start + elapsed).as_nanos() as u64
    }

    /// Starts a command, whose end is then the last tick.
    pub fn follow(&mut self, command: &mut Command) -> Result<()> {
        // The child would inherit held signals.
        signals().thread_unblock()?;
        let child = command.spawn();
        hold_signals()?;
        self.child =
            Some(child.with_context(|| format!("cannot run {:?}", command.get_program()))?);
        // Stands in for one that came before it was held.
        Ok(nix::sys::signal::raise(Signal::SIGCHLD)?)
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
        let all = [self.timer.as_fd(), self.signals.as_fd()].into_iter().chain(inputs.to_vec());
        let mut watched: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match ppoll(&mut watched, patience.map(Into::into), None) {
            Err(Errno::EINTR) => return Ok(None),
            other => other?,
        };
        let [due, signalled] = [0, 1].map(|i| watched[i].any() == Some(true));
        if signalled && self.take_signal()? {
            return Ok(Some(Tick { missed: 0, last: true }));
        }
        due.then(|| self.tick()).transpose()
    }

    fn tick(&mut self) -> Result<Tick> {
        let mut expiries = [0; 8];
        nix::unistd::read(&self.timer, &mut expiries)?;
        let expiries = u64::from_ne_bytes(expiries);
        self.passed += expiries;
        self.served += 1;
        let out_of_time = self.span.duration.is_some_and(|end| self.elapsed() >= end);
        self.cut_short()?;
        Ok(Tick { missed: expiries - 1, last: out_of_time || self.span.count == Some(self.served) })
    }

    /// Brings the next deadline forward to the end of the run, if that comes first.
    fn cut_short(&self) -> Result<()> {
        let next = self.interval.as_nanos() * u128::from(self.passed + 1);
        match self.span.duration {
            Some(end) if end.as_nanos() < next => {
                self.arm(Expiration::OneShot((self.origin + end).into()))
            }
            _ => Ok(()),
        }
    }

    fn arm(&self, expiration: Expiration) -> Result<()> {
        Ok(self.timer.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?)
    }

    /// Whether the signal ends the run.
    fn take_signal(&mut self) -> Result<bool> {
        let Some(info) = self.signals.read_signal()? else { return Ok(false) };
        let signal = Signal::try_from(info.ssi_signo as i32)?;
        let Some(child) = &mut self.child else { return Ok(signal != Signal::SIGCHLD) };
        // What the terminal sends has reached the child already.
        if signal != Signal::SIGCHLD && info.ssi_code != nix::libc::SI_KERNEL {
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
    fn times_are_read_or_refused_but_never_misread() {
        for text in ["2.5", " 2.5 ", "2500ms", "2.5s", "2s 500ms"] {
            assert_eq!(seconds(text), Ok(2500 * MS), "{text}");
        }
        for text in ["2,5", "2,5s", "", "0", "-1", "NaN", "inf", "1e30", "1us"] {
            assert!(seconds(text).is_err() && hertz(text).is_err(), "{text}");
        }
    }

    #[test]
    fn deadlines_that_pass_unserved_are_counted() {
        let mut clock = Clock::start(MS, Span { count: Some(2), duration: None }).unwrap();
        std::thread::sleep(20 * MS);
        let first = clock.wait(None, &[]).unwrap().unwrap();
        assert!(u128::from(first.missed) < clock.elapsed().as_millis());
        assert!(first.missed >= 18 && !first.last, "{first:?}");
        assert!(clock.wait(None, &[]).unwrap().unwrap().last);
    }

    #[test]
    fn a_run_shorter_than_the_interval_ends_on_time() {
        let mut clock =
            Clock::start(LONGEST, Span { duration: Some(5 * MS), count: None }).unwrap();
        assert!(clock.wait(Some(60_000 * MS), &[]).unwrap().unwrap().last);
        assert!(clock.elapsed() >= 5 * MS);
    }
}
