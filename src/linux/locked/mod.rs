//! The lock that a program holds while it changes the machine, and restoring it afterwards.

mod lock;

use std::fs::File;
use std::path::Path;

use crate::journal::{self, Entry, Journal, JournalError, Restored, RuntimeDir};
use crate::{affinity, cpufreq, limit};

/// The lock and the journal. Dropping it restores the machine, so a panic does too.
#[derive(Debug)]
pub struct LockedJournal {
    pub(crate) journal: Journal,
    /// Whether to leave the changes in place, for `seeker restore` to undo.
    leave: bool,
    lock: File,
}

impl LockedJournal {
    /// Needs no privilege, and makes nothing.
    pub fn is_anything_owed(runtime_dir: &Path) -> bool {
        runtime_dir.join(journal::NAME).try_exists().unwrap_or(true)
    }

    /// Takes the lock in the name of `program`, and reads what earlier runs have left unrestored.
    pub fn acquire(runtime_dir: &Path, program: &str) -> Result<Self, JournalError> {
        let dir = RuntimeDir::create(runtime_dir)?;
        let lock = lock::take(&dir, program)?;
        Ok(Self { journal: Journal::open(dir)?, leave: false, lock })
    }

    /// Gives back everything in the journal. What cannot be given back stays there.
    pub fn restore(&mut self) -> Restored {
        let entries: Vec<Entry> = self.journal.entries().cloned().collect();
        let mut outcomes = limit::restore(&entries);
        outcomes.extend(cpufreq::restore(&entries));
        outcomes.extend(affinity::restore(&entries, &mut self.journal));
        let restored = self.journal.conclude(outcomes);
        // If this fails the old journal stays, and restoring its entries again is harmless.
        _ = self.journal.rewrite();
        restored
    }

    pub fn restore_on_drop(&mut self, restore: bool) {
        self.leave = !restore;
    }
}

impl Drop for LockedJournal {
    fn drop(&mut self) {
        if !self.leave {
            self.restore();
        }
        // Closing would not do: a child that another thread has just forked holds the file too.
        _ = self.lock.unlock();
    }
}

#[cfg(test)]
mod tests;
