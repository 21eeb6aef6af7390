//! Sleeping until an absolute deadline, or until something happens.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use seeker_core::Moment;

/// The signals that would end or freeze a process before it has restored the machine.
const CAUGHT: [Signal; 14] = {
    use Signal::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGIO,
        SIGPWR, SIGXCPU, SIGXFSZ, SIGTSTP,
    ]
};

const DEADLINE: u64 = 0;
const INTERRUPT: u64 = 1;

/// The time since boot, less any spent suspended. Samples are stamped with it too.
pub(crate) fn monotonic() -> Duration {
    read_clock(rustix::time::ClockId::Monotonic)
}

/// One before its epoch reads zero.
pub(crate) fn read_clock(clock: rustix::time::ClockId) -> Duration {
    rustix::time::clock_gettime(clock).try_into().unwrap_or_default()
}

/// What can cut a wait short: a signal, or another thread.
#[derive(Debug)]
pub struct Interrupts {
    signals: SignalFd,
    bell: EventFd,
}

impl Interrupts {
    /// From now on signals wait to be read. Threads inherit that, so call it before starting any.
    pub fn catch() -> nix::Result<Arc<Self>> {
        // With SIGTTOU blocked, a background job writes to its terminal without being frozen.
        SigSet::from(Signal::SIGTTOU).thread_block()?;
        Self::catch_only(CAUGHT.into_iter().collect())
    }

    /// The same, for a program that has nothing to restore.
    pub fn catch_only(caught: SigSet) -> nix::Result<Arc<Self>> {
        caught.thread_block()?;
        Ok(Arc::new(Self {
            signals: SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            bell: EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)?,
        }))
    }

    /// Lets a child receive signals as usual. Otherwise it inherits the block.
    #[allow(unsafe_code)]
    pub fn spare(command: &mut Command) -> &mut Command {
        // SAFETY: pthread_sigmask is async-signal-safe, and nothing is allocated.
        unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }
    }

    pub fn ring(&self) {
        // It fails only if it has been rung 2⁶⁴ times unheard.
        _ = self.bell.write(1);
    }

    /// Silences the bell, and returns the signals that have come.
    pub fn take(&self) -> Vec<Signal> {
        _ = self.bell.read();
        std::iter::from_fn(|| Some(self.next_signal()?.0)).take(CAUGHT.len()).collect()
    }

    /// One signal that has come, and whether the kernel sent it, as it does for a terminal.
    pub fn next_signal(&self) -> Option<(Signal, bool)> {
        let info = self.signals.read_signal().ok()??;
        Some((Signal::try_from(info.ssi_signo as i32).ok()?, info.ssi_code == libc::SI_KERNEL))
    }
}

#[derive(Debug)]
pub struct Waiter {
    timer: TimerFd,
    /// The timer and the interrupts, registered once: `poll` would do that at every tick.
    usual: Epoll,
    _interrupts: Arc<Interrupts>,
    origin: Duration,
}

impl Waiter {
    pub fn new(interrupts: &Arc<Interrupts>) -> nix::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let usual = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let Interrupts { signals, bell } = &**interrupts;
        for (fd, cause) in
            [(timer.as_fd(), DEADLINE), (signals.as_fd(), INTERRUPT), (bell.as_fd(), INTERRUPT)]
        {
            usual.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, cause))?;
        }
        Ok(Self { timer, usual, _interrupts: Arc::clone(interrupts), origin: monotonic() })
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
        // Setting the timer also clears its last expiry, so it need never be read.
        let at = Expiration::OneShot((self.origin + deadline.0).into());
        self.timer.set(at, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
        let mut events = [EpollEvent::empty(); 3];
        let ready = if alarms.is_empty() {
            self.usual.wait(&mut events, PollTimeout::NONE)
        } else {
            let fds = alarms.iter().copied().chain([self.usual.0.as_fd()]);
            let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            // This clears a perf ring's stale alarm, which is about work that has been read already.
            _ = poll(&mut fds, PollTimeout::ZERO);
            poll(&mut fds, PollTimeout::NONE)
                .and_then(|_| self.usual.wait(&mut events, PollTimeout::ZERO))
        };
        match ready {
            Ok(ready) => Ok(events[..ready].iter().all(|event| event.data() == DEADLINE)),
            // Being stopped and continued, as for a suspend, does this.
            Err(Errno::EINTR) => self.wait(deadline, alarms),
            Err(error) => Err(error),
        }
    }
}
