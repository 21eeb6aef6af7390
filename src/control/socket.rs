//! The client of every socket of seeker's: one line of JSON out, and JSON back until it hangs up.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for the status of the largest machine.
const MAX_REPLY_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub enum Failure {
    Connect(io::Error),
    Send(io::Error),
    Receive(io::Error),
    /// The server hung up without a word.
    NoReply,
    BadReply(serde_json::Error),
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Connect(error) | Failure::Send(error) | Failure::Receive(error) => error,
            Failure::NoReply => io::ErrorKind::UnexpectedEof.into(),
            Failure::BadReply(error) => error.into(),
        }
    }
}

pub fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

pub fn connect(address: &UnixAddr, timeout: Duration) -> io::Result<UnixStream> {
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
) -> Result<A, Failure> {
    let stream = connect(address, timeout).map_err(Failure::Connect)?;
    line(request).and_then(|line| (&stream).write_all(&line)).map_err(Failure::Send)?;
    let mut reply = Vec::new();
    match stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply).map_err(Failure::Receive)? {
        0 => Err(Failure::NoReply),
        _ => serde_json::from_slice(&reply).map_err(Failure::BadReply),
    }
}
