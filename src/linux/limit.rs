//! A limit that is one number in one file: an uncore's ceiling, or a package's power limit.
//!
//! Nothing announces another program's writes to these, so the file is read before each of seeker's.

use std::path::Path;

use crate::journal::{Entry, Journal, Key, Outcome};
use crate::sysfs::{self, Attribute, FileError};

/// Why a limit is no longer seeker's to set.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("another program wrote {0}")]
    ToRival(String),
    #[error("{0}")]
    Refused(String),
}

impl From<FileError> for Lost {
    fn from(error: FileError) -> Self {
        Self::Refused(error.to_string())
    }
}

#[derive(Debug)]
pub(crate) struct Limit {
    file: Attribute,
    pub original: u64,
    /// What seeker last wrote, and before that. Another program may have saved either.
    ours: Vec<u64>,
    /// What the file held when another program was found to have written it.
    theirs: Option<u64>,
}

impl Limit {
    pub fn open(path: &Path, journal: &Journal) -> Result<Self, FileError> {
        let file = Attribute::open_to_write(path)?;
        let found = file.read()?;
        let original = match journal.get(&Key::Limit(path.to_owned())) {
            Some(Entry::Limit { original, ours, .. }) if ours.contains(&found) => *original,
            _ => found,
        };
        Ok(Self { file, original, ours: vec![found], theirs: None })
    }

    fn record(&self, journal: &mut Journal) {
        let (file, ours) = (self.file.path().to_owned(), self.ours.clone());
        journal.record(Entry::Limit { file, original: self.original, ours });
    }

    /// Fails if the file holds anything but what seeker left there.
    pub fn check(&mut self, journal: &mut Journal) -> Result<(), Lost> {
        let found = self.file.read()?;
        if self.theirs.is_none() && self.ours.first() != Some(&found) {
            self.theirs = Some(found);
            self.ours.retain(|&value| value != found);
            self.record(journal);
        }
        self.theirs.map_or(Ok(()), |_| Err(Lost::ToRival(self.file.path().display().to_string())))
    }

    /// Lowers the limit to `value`, or lifts it as far as the original.
    pub fn set(&mut self, value: u64, journal: &mut Journal) -> Result<(), Lost> {
        self.check(journal)?;
        let (value, before) = (value.min(self.original), self.ours[0]);
        if value == before {
            return Ok(());
        }
        self.ours = vec![value, before];
        self.record(journal);
        let written = journal.commit().and_then(|()| self.file.write(value));
        if written.is_err() || self.file.read::<u64>()? == before {
            self.ours.reverse();
            written?;
            return Err(Lost::Refused(format!("{} ignores writes", self.file.path().display())));
        }
        Ok(())
    }

    /// Whether another program's value is in force: one that is neither the original, nor seeker's
    /// own that it has saved and written back.
    pub fn is_theirs(&self) -> bool {
        let is_theirs = |found| found != self.original && !self.ours.contains(&found);
        self.theirs.is_some() && self.file.read().is_ok_and(is_theirs)
    }

    /// Gives it back, unless it is another program's. What fails stays in the journal.
    pub fn release(self, journal: &mut Journal) {
        let entry = journal.get(&Key::Limit(self.file.path().to_owned())).cloned();
        journal.conclude(restore(entry.as_slice()));
    }
}

/// Restores those of `entries` that are such limits.
pub(crate) fn restore(entries: &[Entry]) -> Vec<(Key, Outcome)> {
    let put_back = |file: &Path, original: u64, ours: &[u64]| match sysfs::read(file)? {
        found if found == original => Ok(Outcome::Void),
        found if ours.contains(&found) => sysfs::write(file, original).map(|()| Outcome::Restored),
        found => Ok(Outcome::Superseded(format!("{} is now {found}", file.display()))),
    };
    let outcome = |entry: &Entry| {
        let Entry::Limit { file, original, ours } = entry else { return None };
        Some((entry.key(), put_back(file, *original, ours).unwrap_or_else(Outcome::failed)))
    };
    entries.iter().filter_map(outcome).collect()
}
