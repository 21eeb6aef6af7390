//! One request and one answer per connection, for many connections on one thread.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use seeker_control::MAX_REQUEST_BYTES;

/// Past this many, the oldest is dropped. A proper client is done in one turn, so is never that.
const MAX_CLIENTS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) trait Service: Send + 'static {
    type Listener: AsFd;
    type Stream: Read + Write + AsFd;
    /// What ends a request.
    const END: &[u8];

    fn listener(&self) -> &Self::Listener;
    /// Neither this nor the stream may block.
    fn accept(&self) -> io::Result<Self::Stream>;
    fn answer(&self, stream: &Self::Stream, request: &[u8]) -> Vec<u8>;
}

enum Stage {
    Asking(Vec<u8>),
    Hearing(io::Cursor<Vec<u8>>),
}

pub(super) struct Client<S: Service> {
    stream: S::Stream,
    stage: Stage,
    deadline: Instant,
}

impl<S: Service> Client<S> {
    pub fn new(stream: S::Stream) -> Self {
        Self { stream, stage: Stage::Asking(Vec::new()), deadline: Instant::now() + PATIENCE }
    }

    /// Goes as far as it can. `WouldBlock` means that there is more to come.
    pub fn advance(&mut self, service: &S) -> io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            match &mut self.stage {
                Stage::Asking(request) => {
                    let length = self.stream.read(&mut buffer)?;
                    let unsearched = request.len().saturating_sub(S::END.len());
                    request.extend_from_slice(&buffer[..length]);
                    if request.len() > MAX_REQUEST_BYTES || request.is_empty() {
                        return Ok(());
                    }
                    if length == 0
                        || request[unsearched..].windows(S::END.len()).any(|part| part == S::END)
                    {
                        self.stage =
                            Stage::Hearing(io::Cursor::new(service.answer(&self.stream, request)));
                    }
                }
                Stage::Hearing(answer) => {
                    let rest = &answer.get_ref()[answer.position() as usize..];
                    if rest.is_empty() {
                        return Ok(());
                    }
                    let written = self.stream.write(rest)?;
                    answer.set_position(answer.position() + written as u64);
                }
            }
        }
    }

    fn stays(&mut self, service: &S) -> bool {
        self.advance(service).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && Instant::now() < self.deadline
    }
}

pub(super) fn spawn<S: Service>(name: &str, service: S) -> io::Result<()> {
    let serve = move || {
        let mut clients = VecDeque::new();
        loop {
            turn(&service, &mut clients);
        }
    };
    std::thread::Builder::new().name(name.into()).spawn(serve).map(drop)
}

fn turn<S: Service>(service: &S, clients: &mut VecDeque<Client<S>>) {
    let wanted = |stage: &Stage| {
        if matches!(stage, Stage::Asking(_)) { PollFlags::POLLIN } else { PollFlags::POLLOUT }
    };
    let mut fds = vec![PollFd::new(service.listener().as_fd(), PollFlags::POLLIN)];
    fds.extend(
        clients.iter().map(|client| PollFd::new(client.stream.as_fd(), wanted(&client.stage))),
    );
    // After a failure, trying every client finds out as much.
    _ = poll(
        &mut fds,
        if clients.is_empty() { PollTimeout::NONE } else { PollTimeout::from(1000u16) },
    );
    clients.retain_mut(|client| client.stays(service));
    for _ in 0..MAX_CLIENTS / 4 {
        match service.accept() {
            Ok(stream) => {
                let mut client = Client::new(stream);
                if client.stays(service) {
                    clients.push_back(client);
                }
                clients.drain(..clients.len().saturating_sub(MAX_CLIENTS));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            // Out of descriptors, perhaps: do not spin.
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}
