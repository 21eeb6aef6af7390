//! The control socket. Anyone may connect; the peer's credentials decide what it may do.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use seeker_control::server::Server;
use seeker_control::{Budgets, Client, Reply, Request, SOCKET};
use seeker_core::Tid;
use seeker_linux::{Fed, HintRequest, RuntimeDir};

use super::link::{InForce, Link};
use crate::budgets::{self, Population};

pub(super) const END: &[u8] = b"\n";

/// Removes the socket's file when dropped, unless another daemon has replaced it.
pub struct Socket {
    dir: RuntimeDir,
    inode: u64,
}

impl Socket {
    /// A governing daemon, which holds the lock, takes the socket over from any observer.
    pub fn serve(
        path: &Path,
        governing: bool,
        link: Link,
        population: Population,
    ) -> anyhow::Result<Self> {
        let dir = RuntimeDir::create(path)?;
        ensure!(
            governing || !Client::new(path).is_listening(),
            "another seekerd listens in {}",
            path.display()
        );
        let bind = || {
            let file = dir.anchored(SOCKET);
            _ = fs::remove_file(&file);
            let server = Server::new(UnixListener::bind(&file)?, END)?;
            // Connecting takes write permission, and every user may hint their own threads.
            fs::set_permissions(&file, Permissions::from_mode(0o666))?;
            let control = Control { link, population };
            server
                .spawn("seeker-control", move |stream, request| control.answer(stream, request))?;
            io::Result::Ok(file.metadata()?.ino())
        };
        let inode =
            bind().with_context(|| format!("cannot listen on {}", path.join(SOCKET).display()))?;
        Ok(Self { dir, inode })
    }

    /// The path of a file in its folder, unless another daemon has taken the socket over.
    pub fn beside(&self, name: &str) -> Option<PathBuf> {
        let is_ours = self.dir.anchored(SOCKET).metadata().is_ok_and(|it| it.ino() == self.inode);
        is_ours.then(|| self.dir.anchored(name))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(file) = self.beside(SOCKET) {
            _ = fs::remove_file(file);
        }
    }
}

struct Control {
    link: Link,
    population: Population,
}

pub(super) fn parse(request: &[u8]) -> Result<Request, &'static str> {
    serde_json::from_slice(request)
        .map_err(|_| "the daemon does not know that request; restart it after an upgrade")
}

impl Control {
    fn reply(&self, stream: &UnixStream, request: &[u8]) -> Result<Reply, String> {
        let request = parse(request)?;
        let peer = getsockopt(stream, PeerCredentials)
            .map_err(|error| format!("cannot tell who asks: {error}"))?;
        let is_owner = peer.uid() == 0 || peer.uid() == nix::unistd::geteuid().as_raw();
        let reply = match request {
            Request::Status => {
                let visible = |status: seeker_control::Status| {
                    if is_owner { status } else { status.for_user(peer.uid()) }
                };
                self.link.status().map(|status| Reply::Status(Box::new(visible(status))))
            }
            // Dropping a hint is always allowed.
            Request::Hint { hint: Some(_), .. } if self.link.in_force().no_hints => {
                return Err("the administrator has turned hints off".into());
            }
            Request::Hint { tid, hint, descendants } => {
                let checked = HintRequest::checked(
                    Tid(peer.pid() as u32),
                    peer.uid(),
                    tid,
                    hint,
                    descendants,
                );
                let checked =
                    checked.ok_or_else(|| format!("thread {tid} is not yours to hint"))?;
                self.link.hint(checked).then(|| Reply::Done(format!("thread {tid} is hinted")))
            }
            _ if !is_owner => return Err("only the daemon's owner may control it; use sudo".into()),
            Request::Stop => {
                // Held until the process ends, which is how the client knows that it has.
                std::mem::forget(stream.try_clone());
                Some(
                    self.link
                        .order(request)
                        .unwrap_or_else(|| Reply::Done("seekerd has stopped".into())),
                )
            }
            Request::Power { bmc_watts, gpu_watts } => {
                self.link.feed(Fed::now(bmc_watts, gpu_watts)).then(|| Reply::Done("taken".into()))
            }
            // A census is slow, so it is taken here and not in the loop.
            Request::Budgets => {
                let InForce { defaults, configured, jobs, ordered, .. } = self.link.in_force();
                let rules =
                    budgets::list([&configured, &jobs, &ordered], &self.population.census());
                Some(Reply::Budgets(Budgets { rules, ..defaults }))
            }
            Request::Budget { ref cgroup, budget: Some(_), .. } => {
                let mut reply = self.link.order(request.clone());
                if let Some(Reply::Done(done)) = &mut reply
                    && let Some(warning) =
                        budgets::unmatched_order(cgroup, &self.population.census())
                {
                    *done += &format!("; {warning}");
                }
                reply
            }
            _ => self.link.order(request),
        };
        reply.ok_or_else(|| "the daemon is stopping or too busy; try again".into())
    }

    fn answer(&self, stream: &UnixStream, request: &[u8]) -> Vec<u8> {
        let mut line =
            serde_json::to_vec(&self.reply(stream, request).unwrap_or_else(Reply::Refused))
                .unwrap_or_default();
        line.push(b'\n');
        line
    }
}
