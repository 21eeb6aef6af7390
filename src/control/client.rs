//! Asking a running daemon.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::socket::UnixAddr;

use crate::socket::{self, Failure};
use crate::stored::Accounts;
use crate::{Budgets, MAX_REQUEST_BYTES, Reply, Request, Status};

/// The socket's name in the runtime folder.
pub const SOCKET: &str = "control.sock";
/// Long enough for the largest machine to be restored.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where the socket, the lock and the journal are.
pub fn runtime_dir() -> PathBuf {
    std::env::var_os("SEEKER_RUNTIME_DIR")
        .filter(|dir| !dir.is_empty())
        .map_or_else(|| "/run/seeker".into(), PathBuf::from)
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "no daemon is running: nothing listens on {}; start seekerd, or name its folder in SEEKER_RUNTIME_DIR",
        socket.display()
    )]
    NoDaemon { socket: PathBuf },
    #[error("the daemon at {} did not answer: {cause}; see its messages, and try again", socket.display())]
    NoAnswer { socket: PathBuf, cause: io::Error },
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug)]
pub struct Client {
    dir: PathBuf,
    pub patience: Duration,
}

impl Client {
    pub fn new(runtime_dir: &Path) -> Self {
        Self { dir: runtime_dir.to_owned(), patience: PATIENCE }
    }

    /// The socket by way of its open folder, since its own path may be only 107 bytes long.
    fn address(&self) -> io::Result<(File, UnixAddr)> {
        let dir = File::open(&self.dir)?;
        let address = UnixAddr::new(&*format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()))?;
        Ok((dir, address))
    }

    pub fn is_listening(&self) -> bool {
        self.address().and_then(|(_dir, address)| socket::connect(&address, self.patience)).is_ok()
    }

    fn exchange(&self, request: &Request) -> io::Result<Reply> {
        let (_dir, address) = self.address()?;
        match socket::ask(&address, request, self.patience) {
            // A daemon that is told to stop hangs up by exiting, perhaps before it has replied.
            Err(Failure::NoReply) if *request == Request::Stop => {
                Ok(Reply::Done("seekerd has stopped".into()))
            }
            outcome => Ok(outcome?),
        }
    }

    fn ask<T>(
        &self,
        request: &Request,
        expected: impl FnOnce(Reply) -> Option<T>,
    ) -> Result<T, ClientError> {
        // The daemon would hang up on it without a word.
        if serde_json::to_vec(request).is_ok_and(|line| line.len() >= MAX_REQUEST_BYTES) {
            let why = format!(
                "the request is past the limit of {MAX_REQUEST_BYTES} bytes; shorten the name"
            );
            return Err(ClientError::Refused(why));
        }
        let socket = self.dir.join(SOCKET);
        match self.exchange(request) {
            Ok(Reply::Refused(why)) => Err(ClientError::Refused(why)),
            Ok(reply) => expected(reply)
                .ok_or(ClientError::NoAnswer { socket, cause: ErrorKind::InvalidData.into() }),
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Err(ClientError::NoDaemon { socket })
            }
            Err(cause) => Err(ClientError::NoAnswer { socket, cause }),
        }
    }

    /// Returns what the daemon says it has done.
    pub fn order(&self, request: &Request) -> Result<String, ClientError> {
        self.ask(request, |reply| if let Reply::Done(what) = reply { Some(what) } else { None })
    }

    pub fn budgets(&self) -> Result<Budgets, ClientError> {
        self.ask(&Request::Budgets, |reply| {
            if let Reply::Budgets(budgets) = reply { Some(budgets) } else { None }
        })
    }

    /// Has the daemon read the jobs' files again. The accounts still hold the jobs that have gone.
    pub fn follow_jobs(&self) -> Result<Accounts, ClientError> {
        self.ask(&Request::Jobs, |reply| {
            if let Reply::Accounts(accounts) = reply { Some(*accounts) } else { None }
        })
    }

    pub fn status(&self) -> Result<Status, ClientError> {
        self.ask(&Request::Status, |reply| {
            if let Reply::Status(status) = reply { Some(*status) } else { None }
        })
    }
}
