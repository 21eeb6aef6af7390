//! What came of restoring.

use super::Entry;
use crate::sysfs::FileError;

/// What came of one entry.
#[derive(Debug)]
pub enum Outcome {
    Restored,
    /// Nothing is left to restore, as when its task has ended.
    Void,
    /// Somebody else has changed the setting, and their choice stands.
    Superseded(String),
    /// Done as far as it can be now. This entry holds the rest.
    Pending(Entry),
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
    /// Masks that lack an offline CPU. They stay in the journal, as do those below.
    pub pending: usize,
    /// Policies to which another program may yet write back a value of seeker's.
    pub saved: usize,
    pub failed: Vec<String>,
}

impl Restored {
    /// Adds a later try at all that this one left in the journal.
    #[must_use]
    pub(crate) fn then(mut self, later: Self) -> Self {
        self.superseded.extend(later.superseded);
        Self { restored: self.restored + later.restored, superseded: self.superseded, ..later }
    }

    /// What the operator should know beyond the count, a line each.
    pub fn remarks(&self) -> Vec<String> {
        let superseded = self.superseded.iter().map(|what| format!("{what}; left as it is"));
        let pending = (self.pending > 0).then(|| {
            format!(
                "{} threads lack an offline CPU; run `seeker restore` when it is back",
                self.pending
            )
        });
        let saved = (self.saved > 0).then(|| {
            format!(
                "another program may have saved seeker's governor or limit on {} cpufreq policies; \
                 if it writes that back while seekerd is not running, run `seeker restore`",
                self.saved
            )
        });
        let failed = self
            .failed
            .iter()
            .map(|why| format!("not restored: {why}; `seeker restore` tries again"));
        superseded.chain(pending).chain(saved).chain(failed).collect()
    }
}
