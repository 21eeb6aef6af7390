//! The right to change the machine, and the duty to change it back.

mod journal;
mod lock;
mod runtime;

use std::fs::File;
use std::path::{Path, PathBuf};

pub(crate) use journal::{Debt, Journal, Key};
pub use runtime::RuntimeDir;

use crate::sysfs::FileError;
use crate::{affinity, cpufreq};

#[derive(Debug, thiserror::Error)]
pub enum CustodyError {
    #[error(
        "{holder} is controlling the clocks already; end it first (for seekerd, with `seeker stop`)"
    )]
    Locked { holder: String },
    #[error(
        "{} is not safe as the runtime folder: {why}; name a folder that only you can write to \
         with --runtime-dir or SEEKER_RUNTIME_DIR", path.display()
    )]
    Unsafe { path: PathBuf, why: &'static str },
    #[error("{} {why}; check the governors and limits with `seeker doctor`, then delete that file", path.display())]
    Unreadable { path: PathBuf, why: String },
    #[error("{0}{hint}", hint = if .0.error.kind() == std::io::ErrorKind::PermissionDenied { "; run it with sudo" } else { "" })]
    File(FileError),
}

impl From<FileError> for CustodyError {
    fn from(error: FileError) -> Self {
        Self::File(error)
    }
}

/// What came of one debt.
#[derive(Debug)]
pub(crate) enum Outcome {
    Restored,
    /// Its task has ended.
    Void,
    /// Somebody else has changed the setting, and their choice stands.
    Superseded(String),
    /// Restored as far as it can be while a CPU is offline.
    Pending(Debt),
    Failed(String),
}

impl Outcome {
    pub fn failed(error: FileError) -> Self {
        match error.error.kind() {
            std::io::ErrorKind::NotFound => {
                Self::Superseded(format!("{} is gone", error.path.display()))
            }
            _ if error.is_offline() => Self::Failed(format!("{error}, as its CPUs are offline")),
            _ => Self::Failed(error.to_string()),
        }
    }
}

#[derive(Debug, Default)]
pub struct Restored {
    pub restored: usize,
    /// Settings left as somebody else has made them.
    pub superseded: Vec<String>,
    /// Masks that lack an offline CPU. They stay in the journal.
    pub pending: usize,
    /// These stay in the journal too.
    pub failed: Vec<String>,
}

impl Restored {
    /// What the operator should know beyond the count, a line each.
    pub fn remarks(&self) -> Vec<String> {
        let superseded = self.superseded.iter().map(|what| format!("{what}; left as it is"));
        let pending = (self.pending > 0).then(|| {
            format!(
                "{} threads lack an offline CPU; run `seeker restore` when it is back",
                self.pending
            )
        });
        let failed = self
            .failed
            .iter()
            .map(|why| format!("not restored: {why}; `seeker restore` tries again"));
        superseded.chain(pending).chain(failed).collect()
    }
}

/// The lock and the journal. Dropping it restores the machine, so a panic does too.
#[derive(Debug)]
pub struct Custody {
    pub(crate) journal: Journal,
    /// Whether to leave the changes in place, for `seeker restore` to undo.
    leave: bool,
    _lock: File,
}

impl Custody {
    /// Needs no privilege, and makes nothing.
    pub fn is_anything_owed(runtime_dir: &Path) -> bool {
        runtime_dir.join(journal::NAME).try_exists().unwrap_or(true)
    }

    /// Takes the lock in the name of `program`, and reads what earlier runs still owe.
    pub fn acquire(runtime_dir: &Path, program: &str) -> Result<Self, CustodyError> {
        let dir = RuntimeDir::create(runtime_dir)?;
        let lock = lock::take(&dir, program)?;
        Ok(Self { journal: Journal::open(dir)?, leave: false, _lock: lock })
    }

    /// Gives back everything in the journal. What cannot be given back stays there.
    pub fn restore(&mut self) -> Restored {
        let debts: Vec<Debt> = self.journal.debts().cloned().collect();
        let mut outcomes = cpufreq::restore(&debts);
        outcomes.extend(affinity::restore(&debts));
        let restored = self.journal.conclude(outcomes);
        // If this fails the old journal stays, and paying its debts again is harmless.
        _ = self.journal.rewrite();
        restored
    }

    pub fn restore_on_drop(&mut self, restore: bool) {
        self.leave = !restore;
    }
}

impl Drop for Custody {
    fn drop(&mut self) {
        if !self.leave {
            self.restore();
        }
    }
}

#[cfg(test)]
mod tests;
