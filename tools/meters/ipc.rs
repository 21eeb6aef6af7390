//! One line of JSON each way over a Unix socket. No client can make the server wait.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, getsockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MOST_CLIENTS: usize = 64;
const LONGEST_REQUEST: usize = 16 << 10;
const LONGEST_REPLY: u64 = 1 << 20;

/// A reply, or why the server refuses.
pub type Answer<T> = Result<T, String>;

/// Whether `uid` is root or runs this program.
pub fn is_privileged(uid: u32) -> bool {
    uid == 0 || uid == nix::unistd::geteuid().as_raw()
}

struct Client {
    stream: UnixStream,
    request: Vec<u8>,
}

impl Client {
    /// Whether the request is all here.
    fn receive(&mut self) -> io::Result<bool> {
        let room = (LONGEST_REQUEST - self.request.len()) as u64;
        match (&self.stream).take(room).read_to_end(&mut self.request) {
            _ if self.request.ends_with(b"\n") => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

pub struct Server {
    listener: UnixListener,
    clients: VecDeque<Client>,
}

impl Server {
    pub fn new(listener: UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { listener, clients: VecDeque::new() })
    }

    /// What to wait on before the next `serve`.
    pub fn inputs(&self) -> Vec<BorrowedFd<'_>> {
        let streams = self.clients.iter().map(|client| client.stream.as_fd());
        streams.chain([self.listener.as_fd()]).collect()
    }

    /// Answers the requests that have arrived. `answer` gets the asker's user id.
    pub fn serve<Q: DeserializeOwned, A: Serialize>(
        &mut self,
        mut answer: impl FnMut(u32, Q) -> anyhow::Result<A>,
    ) {
        for stream in self.listener.incoming().take(MOST_CLIENTS).map_while(Result::ok) {
            if stream.set_nonblocking(true).is_ok() {
                self.clients.push_back(Client { stream, request: Vec::new() });
            }
        }
        self.clients.retain_mut(|client| {
            let complete = client.receive();
            if let (Ok(true), Ok(peer)) = (&complete, getsockopt(&client.stream, PeerCredentials)) {
                let request = serde_json::from_slice(&client.request).map_err(Into::into);
                let reply = request.and_then(|request| answer(peer.uid(), request));
                // A client that has left needs no reply.
                let _ = send(&client.stream, &reply.map_err(|error| format!("{error:#}")));
            }
            matches!(complete, Ok(false))
        });
        self.clients.drain(..self.clients.len().saturating_sub(MOST_CLIENTS));
    }
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

#[derive(Debug)]
pub enum Failure {
    Connect(io::Error),
    Send(io::Error),
    Receive(io::Error),
    BadReply,
}

fn connect(address: &UnixAddr, timeout: Duration) -> io::Result<UnixStream> {
    let socket =
        socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None);
    let stream = UnixStream::from(socket?);
    // This one bounds the wait for a place in a stalled server's queue too.
    stream.set_write_timeout(Some(timeout))?;
    stream.set_read_timeout(Some(timeout))?;
    socket::connect(stream.as_raw_fd(), address)?;
    Ok(stream)
}

pub fn ask<A: DeserializeOwned>(
    address: &UnixAddr,
    request: &impl Serialize,
    timeout: Duration,
) -> Result<Answer<A>, Failure> {
    let stream = connect(address, timeout).map_err(Failure::Connect)?;
    send(&stream, request).map_err(Failure::Send)?;
    let mut reply = Vec::new();
    stream.take(LONGEST_REPLY).read_to_end(&mut reply).map_err(Failure::Receive)?;
    serde_json::from_slice(&reply).map_err(|_| Failure::BadReply)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silent_and_flooding_clients_do_not_keep_another_from_its_answer() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("socket");
        let mut server = Server::new(UnixListener::bind(&path).unwrap()).unwrap();
        let double = |_, number: u32| Ok(number * 2);
        let mut rude = Vec::new();
        for n in 0..3 * MOST_CLIENTS {
            rude.push(UnixStream::connect(&path).unwrap());
            rude[n].write_all(&vec![b'1'; n % 3 * LONGEST_REQUEST * 3 / 4]).unwrap();
            server.serve(double);
        }
        assert_eq!(server.clients.len(), MOST_CLIENTS);

        let (mut polite, mut reply) = (UnixStream::connect(&path).unwrap(), String::new());
        for piece in ["2", "1\n"] {
            polite.write_all(piece.as_bytes()).unwrap();
            server.serve(double);
        }
        polite.read_to_string(&mut reply).unwrap();
        assert_eq!(reply, "{\"Ok\":42}\n");
    }
}
