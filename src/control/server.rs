//! One request and one answer per connection, for many connections on one thread. No client can
//! make the server wait.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::MAX_REQUEST_BYTES;

/// Past this many, the oldest is dropped. A proper client is done in one turn, so is never that.
const MAX_CLIENTS: usize = 64;
/// A flood of new clients must not push out one that came just before it.
const ACCEPTS_PER_TURN: usize = MAX_CLIENTS / 4;
const PATIENCE: Duration = Duration::from_secs(5);

pub trait Listener: AsFd {
    type Stream: Read + Write + AsFd;

    fn unblock(&self) -> io::Result<()>;
    /// The stream does not block.
    fn next_stream(&self) -> io::Result<Self::Stream>;
}

impl Listener for UnixListener {
    type Stream = UnixStream;

    fn unblock(&self) -> io::Result<()> {
        self.set_nonblocking(true)
    }

    fn next_stream(&self) -> io::Result<UnixStream> {
        let (stream, _) = self.accept()?;
        stream.set_nonblocking(true).map(|()| stream)
    }
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    fn unblock(&self) -> io::Result<()> {
        self.set_nonblocking(true)
    }

    fn next_stream(&self) -> io::Result<TcpStream> {
        let (stream, _) = self.accept()?;
        stream.set_nonblocking(true).map(|()| stream)
    }
}

enum Stage {
    Asking(Vec<u8>),
    Hearing(io::Cursor<Vec<u8>>),
}

/// One client's request, and then its answer.
pub struct Exchange<S> {
    stream: S,
    /// What ends a request.
    end: &'static [u8],
    stage: Stage,
    deadline: Instant,
}

impl<S: Read + Write> Exchange<S> {
    pub fn new(stream: S, end: &'static [u8]) -> Self {
        Self { stream, end, stage: Stage::Asking(Vec::new()), deadline: Instant::now() + PATIENCE }
    }

    /// Goes as far as it can. `WouldBlock` means that there is more to come.
    pub fn advance(&mut self, mut answer: impl FnMut(&S, &[u8]) -> Vec<u8>) -> io::Result<()> {
        let (mut buffer, end) = ([0; 4096], self.end);
        loop {
            match &mut self.stage {
                Stage::Asking(request) => {
                    let length = self.stream.read(&mut buffer)?;
                    let unsearched = request.len().saturating_sub(end.len());
                    request.extend_from_slice(&buffer[..length]);
                    if request.len() > MAX_REQUEST_BYTES || request.is_empty() {
                        return Ok(());
                    }
                    if length == 0
                        || request[unsearched..].windows(end.len()).any(|part| part == end)
                    {
                        self.stage = Stage::Hearing(io::Cursor::new(answer(&self.stream, request)));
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

    fn goes_on(&mut self, answer: impl FnMut(&S, &[u8]) -> Vec<u8>) -> bool {
        self.advance(answer).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && Instant::now() < self.deadline
    }
}

/// Its descriptor is readable when [`Server::serve`] has something to do.
pub struct Server<L: Listener> {
    listener: L,
    end: &'static [u8],
    ready: Epoll,
    clients: VecDeque<Exchange<L::Stream>>,
}

impl<L: Listener> AsFd for Server<L> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ready.0.as_fd()
    }
}

impl<L: Listener> Server<L> {
    /// `end` is what ends a request.
    pub fn new(listener: L, end: &'static [u8]) -> io::Result<Self> {
        listener.unblock()?;
        let ready = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        ready.add(&listener, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        Ok(Self { listener, end, ready, clients: VecDeque::new() })
    }

    /// Takes every client as far as it can go without waiting.
    pub fn serve(&mut self, mut answer: impl FnMut(&L::Stream, &[u8]) -> Vec<u8>) {
        // Every client is tried below, so the events need only be cleared.
        _ = self.ready.wait(&mut [EpollEvent::empty(); MAX_CLIENTS + 1], PollTimeout::ZERO);
        self.clients.retain_mut(|client| client.goes_on(&mut answer));
        let any_change = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
        for _ in 0..ACCEPTS_PER_TURN {
            let mut client = match self.listener.next_stream() {
                Ok(stream) => Exchange::new(stream, self.end),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Out of descriptors, perhaps: do not spin.
                Err(_) => return std::thread::sleep(Duration::from_millis(10)),
            };
            if client.goes_on(&mut answer)
                && self.ready.add(&client.stream, EpollEvent::new(any_change, 0)).is_ok()
            {
                self.clients.push_back(client);
                self.clients.drain(..self.clients.len().saturating_sub(MAX_CLIENTS));
            }
        }
    }
}

impl<L: Listener<Stream: Send> + Send + 'static> Server<L> {
    /// Serves for ever, on a thread with this name.
    pub fn spawn(
        mut self,
        name: &str,
        mut answer: impl FnMut(&L::Stream, &[u8]) -> Vec<u8> + Send + 'static,
    ) -> io::Result<()> {
        let serve = move || {
            loop {
                // A silent client is dropped at a turn, so there must be one now and then.
                let timeout = (!self.clients.is_empty()).then_some(1000u16);
                _ = poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], timeout);
                self.serve(&mut answer);
            }
        };
        std::thread::Builder::new().name(name.into()).spawn(serve).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silent_and_flooding_clients_do_not_keep_another_from_a_long_answer() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("socket");
        let mut server = Server::new(UnixListener::bind(&path).unwrap(), b"\n").unwrap();
        let echo = |_: &UnixStream, request: &[u8]| request[..2].repeat(1 << 20);
        let mut rude = Vec::new();
        for n in 0..3 * MAX_CLIENTS {
            rude.push(UnixStream::connect(&path).unwrap());
            rude[n].write_all(&vec![b'1'; n % 3 * MAX_REQUEST_BYTES * 3 / 4]).unwrap();
            server.serve(echo);
        }
        assert_eq!(server.clients.len(), MAX_CLIENTS);

        server.spawn("echo", echo).unwrap();
        let (mut polite, mut reply) = (UnixStream::connect(&path).unwrap(), Vec::new());
        [b"2", b"\n"].iter().for_each(|&piece| polite.write_all(piece).unwrap());
        polite.read_to_end(&mut reply).unwrap();
        assert!(reply == b"2\n".repeat(1 << 20));
    }
}
