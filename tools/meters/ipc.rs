//! The meters' servers: one line of JSON each way over a Unix socket.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};

use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use seeker_control::socket::line;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
