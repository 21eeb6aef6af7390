//! One line of JSON each way over a Unix socket.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, getsockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;

const LONGEST_REPLY: u64 = 1 << 20;

/// A reply, or why the server refuses.
pub type Answer<T> = Result<T, String>;

/// Whether `uid` is root or runs this program.
pub fn is_privileged(uid: u32) -> bool {
    uid == 0 || uid == nix::unistd::geteuid().as_raw()
}

pub type Server = seeker_control::server::Server<UnixListener>;

pub fn listen(listener: UnixListener) -> io::Result<Server> {
    Server::new(listener, b"\n")
}

/// Answers the requests that have arrived. `answer` gets the asker's user id.
pub fn serve<Q: DeserializeOwned, A: Serialize>(
    server: &mut Server,
    mut answer: impl FnMut(u32, Q) -> anyhow::Result<A>,
) {
    let mut reply = |stream: &UnixStream, request: &[u8]| {
        answer(getsockopt(stream, PeerCredentials)?.uid(), serde_json::from_slice(request)?)
    };
    server.serve(|stream, request| {
        line(&reply(stream, request).map_err(|error| format!("{error:#}"))).unwrap_or_default()
    });
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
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
    line(request).and_then(|line| (&stream).write_all(&line)).map_err(Failure::Send)?;
    let mut reply = Vec::new();
    stream.take(LONGEST_REPLY).read_to_end(&mut reply).map_err(Failure::Receive)?;
    serde_json::from_slice(&reply).map_err(|_| Failure::BadReply)
}
