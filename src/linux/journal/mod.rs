//! What seeker has changed and must give back: JSON lines, appended before each change.
//!
//! The first line gives the version and the boot. For each setting, the last line counts.
//! Nothing is synced: only a reboot loses the file, and that resets the settings too.

mod entry;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod outcome;
mod runtime;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

pub use self::entry::{Entry, Key, Narrowed, SavedValue};
pub use self::error::JournalError;
pub use self::outcome::{Outcome, Restored};
pub use self::runtime::RuntimeDir;
use crate::sysfs::{self, FileError};

/// Version 2 added [`Entry::Saved`], and version 3 [`Entry::Limit`].
const VERSION: u32 = 3;
pub const NAME: &str = "journal";
const NEW_NAME: &str = "journal.new";
/// The file is written afresh when it has this many lines more than twice its entries.
const SPARE_LINES: usize = 2000;
/// Twenty times what the masks of the most tasks that seeker tracks would take.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    seeker_journal: u32,
    boot: String,
}

#[derive(Debug, Serialize, Deserialize)]
enum Line<D, K> {
    #[serde(rename = "owe")]
    Record(D),
    #[serde(rename = "settle")]
    Remove(K),
}

#[derive(Debug)]
pub struct Journal {
    dir: RuntimeDir,
    /// `None` while the file must be written afresh before anything is appended.
    file: Option<File>,
    entries: BTreeMap<Key, Entry>,
    unwritten: Vec<u8>,
    lines: usize,
}

fn boot_id() -> String {
    sysfs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

fn append(out: &mut Vec<u8>, line: &impl Serialize) {
    serde_json::to_writer(&mut *out, line).expect("sysfs paths are text");
    out.push(b'\n');
}

/// The entries in a journal, if it was written since `boot`.
fn parse(text: &str, boot: &str) -> Result<BTreeMap<Key, Entry>, String> {
    let mut entries = BTreeMap::new();
    // A line without its end was cut off, so the change that it announces was never made.
    let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let Some(first) = lines.next() else { return Ok(entries) };
    let header: Header = serde_json::from_str(first).map_err(|_| "is not a journal of seeker's")?;
    if header.boot != boot {
        return Ok(entries);
    }
    if header.seeker_journal > VERSION {
        return Err("was written by a newer seeker, whose `seeker restore` can read it".into());
    }
    for (number, line) in (2..).zip(lines) {
        match serde_json::from_str::<Line<Entry, Key>>(line)
            .map_err(|_| format!("is damaged at line {number}"))?
        {
            Line::Record(entry) => entries.insert(entry.key(), entry),
            Line::Remove(key) => entries.remove(&key),
        };
    }
    Ok(entries)
}

impl Journal {
    pub fn open(dir: RuntimeDir) -> Result<Self, JournalError> {
        let path = dir.path().join(NAME);
        let mut bytes = Vec::new();
        match dir.open(NAME, OFlag::O_RDONLY) {
            Ok(file) if file.metadata().is_ok_and(|facts| facts.len() > MAX_BYTES) => {
                let why = "is past the limit of 1 GiB, so it is not a journal of seeker's".into();
                return Err(JournalError::Unreadable { path, why });
            }
            Ok(mut file) => {
                _ = file.read_to_end(&mut bytes).map_err(FileError::on("read", &path))?
            }
            Err(error) if error.error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let entries = parse(&String::from_utf8_lossy(&bytes), &boot_id());
        let entries = entries.map_err(|why| JournalError::Unreadable { path, why })?;
        Ok(Self { dir, file: None, entries, unwritten: Vec::new(), lines: 0 })
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// Records an entry. [`Self::commit`] must succeed before the change is made.
    pub fn record(&mut self, entry: Entry) {
        if self.entries.insert(entry.key(), entry.clone()).as_ref() != Some(&entry) {
            self.push(Line::Record(&entry));
        }
    }

    pub fn remove(&mut self, key: &Key) {
        if self.entries.remove(key).is_some() {
            self.push(Line::Remove(key));
        }
    }

    fn push(&mut self, line: Line<&Entry, &Key>) {
        append(&mut self.unwritten, &line);
        self.lines += 1;
    }

    /// Removes the entries that are done with.
    pub fn conclude(&mut self, outcomes: Vec<(Key, Outcome)>) -> Restored {
        let mut report = Restored::default();
        for (key, outcome) in outcomes {
            if !matches!(outcome, Outcome::Failed(_) | Outcome::Pending(_)) {
                self.remove(&key);
            }
            match outcome {
                Outcome::Restored => report.restored += 1,
                Outcome::Void => {}
                Outcome::Superseded(what) => report.superseded.push(what),
                Outcome::Failed(why) => report.failed.push(why),
                Outcome::Pending(entry) => {
                    match entry {
                        Entry::Saved { .. } => report.saved += 1,
                        _ => report.pending += 1,
                    }
                    self.record(entry);
                }
            }
        }
        report
    }

    pub fn commit(&mut self) -> Result<(), FileError> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        // After a failed write the file may end in half a line, so it is not used again.
        let short = self.lines < SPARE_LINES + 2 * self.entries.len();
        let Some(mut file) = self.file.take().filter(|_| short) else { return self.rewrite() };
        file.write_all(&self.unwritten)
            .map_err(|error| FileError::on("write", &self.dir.path().join(NAME))(error))?;
        self.unwritten.clear();
        self.file = Some(file);
        Ok(())
    }

    /// Replaces the file in one step. With no entry there is no file.
    pub fn rewrite(&mut self) -> Result<(), FileError> {
        let path = self.dir.path().join(NAME);
        self.file = None;
        if self.entries.is_empty() {
            if let Err(error) = fs::remove_file(self.dir.anchored(NAME))
                && error.kind() != ErrorKind::NotFound
            {
                return Err(FileError::on("remove", &path)(error));
            }
        } else {
            let mut text = Vec::new();
            append(&mut text, &Header { seeker_journal: VERSION, boot: boot_id() });
            self.entries
                .values()
                .for_each(|entry| append(&mut text, &Line::<_, Key>::Record(entry)));
            let mut file =
                self.dir.open(NEW_NAME, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC)?;
            let replace = |()| fs::rename(self.dir.anchored(NEW_NAME), self.dir.anchored(NAME));
            file.write_all(&text).and_then(replace).map_err(FileError::on("write", &path))?;
            self.file = Some(file);
        }
        self.unwritten.clear();
        self.lines = self.entries.len();
        Ok(())
    }
}

#[cfg(test)]
mod tests;
