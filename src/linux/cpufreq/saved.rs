//! Seeker's own values, come back through another program.
//!
//! Slurm's `--cpu-freq`, tuned and many scripts save a policy's settings, write their own, and
//! later write the saved ones back. What they saved was seeker's passing choice. So the journal
//! keeps that value beside the one that they would have saved without seeker, and when the first
//! is written back, seeker puts the second in its place.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use seeker_core::Khz;

use super::{GOVERNOR, MAX_FREQ, USERSPACE, limit, own};
use crate::journal::{Entry, Journal, Key, SavedValue};
use crate::sysfs::FileError;

/// Room for a few programs whose changes nest, such as a job step under a tuned profile.
const MOST_SAVED: usize = 4;

/// A program that saves a setting reads it just before it writes, though others may read it in
/// between. So the reads in this long before the last one all count.
pub(super) const READS_KEPT: Duration = Duration::from_secs(2);

/// A value that seeker has given back. A program that read it just before may write just after.
#[derive(Clone, Debug)]
pub(super) struct Released {
    pub entry: Entry,
    /// When another program last read it.
    pub read: Option<Instant>,
    /// Whether the file may still show it.
    pub is_shown: bool,
}

impl Released {
    pub fn if_just_read(self) -> Option<Entry> {
        self.read.is_some_and(|read| read.elapsed() < READS_KEPT).then_some(self.entry)
    }
}

/// What a policy's files show.
#[derive(Clone, Debug)]
pub(super) struct Shown {
    pub governor: String,
    pub cap: Khz,
}

impl Shown {
    pub fn read(policy: &Path) -> Result<Self, FileError> {
        Ok(Self { governor: own::read(policy.join(GOVERNOR))?, cap: limit::read(policy)? })
    }

    /// Whether the file that `entry` is about shows one of seeker's values.
    pub fn is_ours(&self, entry: &Entry) -> bool {
        match entry {
            Entry::Governor { .. } => self.governor == USERSPACE,
            Entry::Ceiling { ours, .. } => ours.contains(&self.cap),
            _ => false,
        }
    }

    /// Becomes what the files will show once `entry` is restored.
    pub fn restore(&mut self, entry: &Entry) {
        match entry {
            Entry::Governor { original, .. } => self.governor.clone_from(original),
            Entry::Ceiling { original, .. } => self.cap = *original,
            _ => {}
        }
    }
}

/// The file that a governor's or a ceiling's entry is about.
pub(super) fn file_of(entry: &Entry) -> &'static str {
    if matches!(entry, Entry::Governor { .. }) { GOVERNOR } else { MAX_FREQ }
}

fn modified(policy: &Path, value: &SavedValue) -> Option<SystemTime> {
    policy.join(file_of(&value.entry)).metadata().and_then(|facts| facts.modified()).ok()
}

/// Whether a file that shows `value` must have been written to since that was journalled.
pub(super) fn was_written(policy: &Path, value: &SavedValue) -> bool {
    !value.showing || value.modified.is_some_and(|then| modified(policy, value) != Some(then))
}

/// A refused write changes a file's time too. This keeps that from passing for a value written
/// back, should the daemon end before it can judge the write.
pub(super) fn excuse_refused_writes(policy: &Path, journal: &mut Journal) {
    let Saved(mut values) = Saved::of(journal.get(&Key::Saved(policy.to_owned())));
    let mut changed = false;
    for value in values.iter_mut().filter(|value| value.showing) {
        changed |= was_written(policy, value);
        value.modified = modified(policy, value);
    }
    if changed {
        journal.record(Entry::Saved { policy: policy.to_owned(), values });
        // A journal that cannot be written is reported at the next change of speed.
        _ = journal.commit();
    }
}

/// One policy's saved values, the latest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Saved(Vec<SavedValue>);

impl Saved {
    pub fn of(entry: Option<&Entry>) -> Self {
        match entry {
            Some(Entry::Saved { values, .. }) => Self(values.clone()),
            _ => Self::default(),
        }
    }

    /// Notes that another program may have saved seeker's value in `entry`.
    pub fn add(&mut self, mut entry: Entry, overwritten: bool) {
        // A value that it would have read without seeker too needs no correcting.
        let differs = match &mut entry {
            Entry::Governor { original, .. } => original != USERSPACE,
            Entry::Ceiling { policy, original, ours } => {
                let top = super::Policy::fastest_in(policy).unwrap_or(*original);
                ours.retain(|&khz| khz < top.min(*original));
                !ours.is_empty()
            }
            _ => false,
        };
        if differs {
            self.0.insert(0, SavedValue { entry, overwritten, showing: false, modified: None });
            self.0.truncate(MOST_SAVED);
        }
    }

    pub fn has(&self, file: &str) -> bool {
        self.0.iter().any(|value| file_of(&value.entry) == file)
    }

    /// Takes out the latest value that `shown` has in `file` and that `counts` as written back.
    pub fn take(
        &mut self,
        file: &str,
        shown: &Shown,
        counts: impl Fn(&SavedValue) -> bool,
    ) -> Option<Entry> {
        let is_back = |value: &SavedValue| {
            file_of(&value.entry) == file && shown.is_ours(&value.entry) && counts(value)
        };
        Some(self.0.remove(self.0.iter().position(is_back)?).entry)
    }

    /// A program that has twice passed a file over does not mean to restore it.
    pub fn age(&mut self, wrote: impl Fn(&str) -> bool) {
        self.0.retain_mut(|value| {
            value.overwritten |= wrote(file_of(&value.entry));
            value.overwritten
        });
    }

    /// The journal's entry, if any value is left, for files that now show `shown`.
    pub fn into_entry(mut self, policy: &Path, shown: &Shown) -> Option<Entry> {
        for value in &mut self.0 {
            value.showing = shown.is_ours(&value.entry);
            value.modified = modified(policy, value).filter(|_| value.showing);
        }
        (!self.0.is_empty()).then(|| Entry::Saved { policy: policy.to_owned(), values: self.0 })
    }
}
