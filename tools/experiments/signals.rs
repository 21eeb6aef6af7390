//! Waits that a signal cuts short.

use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Once there is one, a signal ends a wait and not the program, which has a machine to give back.
pub struct Interruptions(Receiver<()>);

/// Calls `relay` for each signal that would have ended the program, for as long as it succeeds.
pub fn relay<E: Send + 'static>(
    mut relay: impl FnMut() -> Result<(), E> + Send + 'static,
) -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || signals.forever().try_for_each(|_| relay()));
    Ok(())
}

impl Interruptions {
    pub fn new() -> Result<Self> {
        let (sender, receiver) = channel();
        relay(move || sender.send(())).map(|()| Self(receiver))
    }

    /// Waits until the `deadline`, and says whether a signal came first.
    pub fn come_before(&self, deadline: Instant) -> bool {
        self.0.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok()
    }
}
