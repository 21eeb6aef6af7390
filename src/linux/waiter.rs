//! Sleeping until an absolute deadline, or until something happens.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use seeker_core::Moment;

/// The time since boot, less any spent suspended. Samples are stamped with it too.
pub(crate) fn monotonic() -> Duration {
    nix::time::ClockId::CLOCK_MONOTONIC.now().map_or(Duration::ZERO, Duration::from)
}

#[derive(Debug)]
pub struct Waiter {
    timer: TimerFd,
    interruptions: [OwnedFd; 2],
    origin: Duration,
}

impl Waiter {
    /// A wait ends early while either of `interruptions` is readable.
    pub fn new(interruptions: [OwnedFd; 2]) -> nix::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        Ok(Self { timer, interruptions, origin: monotonic() })
    }

    /// Makes now the start of the run.
    pub fn restart(&mut self) {
        self.origin = monotonic();
    }

    pub(crate) fn moment(&self, monotonic: Duration) -> Moment {
        Moment(monotonic.saturating_sub(self.origin))
    }

    pub fn now(&self) -> Moment {
        self.moment(monotonic())
    }

    /// Waits for `deadline` or for one of `alarms`. Returns false if interrupted.
    pub fn wait(&self, deadline: Moment, alarms: &[BorrowedFd<'_>]) -> nix::Result<bool> {
        let at = Expiration::OneShot((self.origin + deadline.0).into());
        self.timer.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
        let watch = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut usual = [self.interruptions[0].as_fd(), self.interruptions[1].as_fd(), self.timer.as_fd()].map(watch);
        let mut all: Vec<PollFd<'_>>;
        let fds = if alarms.is_empty() {
            &mut usual[..]
        } else {
            all = usual.into_iter().chain(alarms.iter().copied().map(watch)).collect();
            &mut all[..]
        };
        match poll(fds, PollTimeout::NONE) {
            Ok(_) => Ok(fds[..2].iter().all(|fd| fd.any() == Some(false))),
            Err(Errno::EINTR) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
