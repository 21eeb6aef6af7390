//! The files in the runtime folder that outlast the daemon, though not a reboot.
//!
//! Each has a version. A new field needs only a default; any other change needs a new version.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use seeker_core::{Slowdown, Watts};
use seeker_status::Books;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Mode;
use crate::caps::Caps;

const VERSION: u32 = 1;
/// Holds a file for each running job, whose fields include those of a `Holding`.
/// The batch system's hook writes them, and the daemon reads them.
pub const JOBS: &str = "jobs";
pub const ACCOUNTS: &str = "accounts.json";
pub const ORDERS: &str = "orders.json";

/// The books, with what a report needs to say about the daemon that kept them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Accounts {
    pub mode: Mode,
    /// When the books were begun, and the end of the time that they cover.
    pub since_unix_seconds: u64,
    pub until_unix_seconds: f64,
    pub has_budgets: bool,
    pub is_audited: bool,
    pub power_cap_watts: Option<Watts>,
    pub books: Books,
}

impl Accounts {
    /// Brings those of a daemon that has gone up to the present, if that was lately.
    pub fn bridged(mut self) -> Self {
        let gap = unix_time().as_secs_f64() - self.until_unix_seconds;
        self.books.bridge(Duration::try_from_secs_f64(gap).unwrap_or_default());
        self
    }
}

/// What has been ordered through the socket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    pub simulated: bool,
    pub budgets: Vec<OrderedBudget>,
    pub caps: Caps,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderedBudget {
    pub cgroup: String,
    pub budget: Slowdown,
    pub latency: bool,
    /// Whether the work chose it for itself.
    #[serde(default)]
    pub chosen: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let Versioned { version, state: serde::de::IgnoredAny } = serde_json::from_slice(&bytes)?;
    if version != VERSION {
        let why = format!("it is of version {version}, and this release reads {VERSION}");
        return Err(io::Error::other(why));
    }
    Ok(Some(serde_json::from_slice::<Versioned<T>>(&bytes)?.state))
}

/// Replaces the file in one step, so that a kill leaves the old or the new.
pub fn write(path: &Path, state: &impl Serialize) -> io::Result<()> {
    let (draft, mut options) = (path.with_extension("draft"), OpenOptions::new());
    let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(&serde_json::to_vec(&Versioned { version: VERSION, state })?)?;
    std::fs::rename(draft, path)
}

/// The finished files in a folder, in order; none if it is missing.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        files.filter(|it| it.extension().is_some_and(|it| it == "json")).collect();
    files.sort();
    files
}
