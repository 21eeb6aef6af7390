//! Messages for the operator. A stopped terminal or a full pipe must not hold up the loop.

use std::io::{self, Write};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

const BACKLOG: usize = 2048;
const PATIENCE: Duration = Duration::from_secs(2);

/// Prints at once, and does not panic if standard error is closed.
pub fn say(message: impl std::fmt::Display) {
    _ = io::stderr().write_all(format!("seekerd: {message}\n").as_bytes());
}

pub struct Console {
    /// `None` only while it is dropped.
    messages: Option<Sender<String>>,
    printed: Receiver<()>,
}

impl Console {
    pub fn start() -> io::Result<Self> {
        let ((messages, queue), (done, printed)) = (bounded::<String>(BACKLOG), bounded(0));
        std::thread::Builder::new().name("seeker-console".into()).spawn(move || {
            queue.iter().for_each(say);
            drop(done);
        })?;
        Ok(Self { messages: Some(messages), printed })
    }

    /// Past the backlog a message is dropped; the log has it too.
    pub fn tell(&self, message: String) {
        self.messages.as_ref().map(|messages| messages.try_send(message));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.messages = None;
        _ = self.printed.recv_timeout(PATIENCE);
    }
}
