//! What seeker has changed and must give back: JSON lines, appended before each change.
//!
//! The first line gives the version and the boot. For each setting, the last line counts.
//! Nothing is synced: only a reboot loses the file, and that resets the settings too.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;

use nix::fcntl::OFlag;
use seeker_core::{Khz, Tid};
use serde::{Deserialize, Serialize};

use super::{CustodyError, Outcome, Restored, RuntimeDir};
use crate::affinity::Narrowed;
use crate::sysfs::{self, FileError};

const VERSION: u32 = 1;
pub(super) const NAME: &str = "journal";
const NEW_NAME: &str = "journal.new";
/// The file is written afresh when it has this many lines more than twice its debts.
const SPARE_LINES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Governor(PathBuf),
    Ceiling(PathBuf),
    Mask(Tid),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Debt {
    /// `speed` is the one that was set, if the original governor was `userspace` too.
    Governor {
        policy: PathBuf,
        original: String,
        tunables: Vec<(PathBuf, String)>,
        speed: Option<Khz>,
    },
    /// `ours` is what seeker's own requests read back as, the latest first.
    Ceiling {
        policy: PathBuf,
        original: Khz,
        ours: Vec<Khz>,
    },
    Mask(Narrowed),
}

impl Debt {
    pub fn key(&self) -> Key {
        match self {
            Self::Governor { policy, .. } => Key::Governor(policy.clone()),
            Self::Ceiling { policy, .. } => Key::Ceiling(policy.clone()),
            Self::Mask(narrowed) => Key::Mask(narrowed.tid),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    seeker_journal: u32,
    boot: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<D, K> {
    Owe(D),
    Settle(K),
}

#[derive(Debug)]
pub struct Journal {
    dir: RuntimeDir,
    /// `None` while the file must be written afresh before anything is appended.
    file: Option<File>,
    debts: BTreeMap<Key, Debt>,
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

/// The debts in a journal, if it was written since `boot`.
pub(super) fn parse(text: &str, boot: &str) -> Result<BTreeMap<Key, Debt>, String> {
    let mut debts = BTreeMap::new();
    // A line without its end was cut off, so the change that it announces was never made.
    let mut lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let Some(first) = lines.next() else { return Ok(debts) };
    let header: Header = serde_json::from_str(first).map_err(|_| "is not a journal of seeker's")?;
    if header.boot != boot {
        return Ok(debts);
    }
    if header.seeker_journal > VERSION {
        return Err("was written by a newer seeker, whose `seeker restore` can read it".into());
    }
    for (number, line) in (2..).zip(lines) {
        match serde_json::from_str::<Line<Debt, Key>>(line)
            .map_err(|_| format!("is damaged at line {number}"))?
        {
            Line::Owe(debt) => debts.insert(debt.key(), debt),
            Line::Settle(key) => debts.remove(&key),
        };
    }
    Ok(debts)
}

impl Journal {
    pub(super) fn open(dir: RuntimeDir) -> Result<Self, CustodyError> {
        let path = dir.path().join(NAME);
        let mut bytes = Vec::new();
        match dir.open(NAME, OFlag::O_RDONLY) {
            Ok(mut file) => {
                _ = file.read_to_end(&mut bytes).map_err(FileError::on("read", &path))?
            }
            Err(error) if error.error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let debts = parse(&String::from_utf8_lossy(&bytes), &boot_id());
        let debts = debts.map_err(|why| CustodyError::Unreadable { path, why })?;
        Ok(Self { dir, file: None, debts, unwritten: Vec::new(), lines: 0 })
    }

    pub fn debts(&self) -> impl Iterator<Item = &Debt> {
        self.debts.values()
    }

    pub fn get(&self, key: &Key) -> Option<&Debt> {
        self.debts.get(key)
    }

    /// Records a debt. [`Self::commit`] must succeed before the change is made.
    pub fn owe(&mut self, debt: Debt) {
        let key = debt.key();
        if self.debts.get(&key) != Some(&debt) {
            self.push(Line::Owe(&debt));
            self.debts.insert(key, debt);
        }
    }

    pub fn settle(&mut self, key: &Key) {
        if self.debts.remove(key).is_some() {
            self.push(Line::Settle(key));
        }
    }

    fn push(&mut self, line: Line<&Debt, &Key>) {
        append(&mut self.unwritten, &line);
        self.lines += 1;
    }

    /// Strikes out the debts that are no longer owed.
    pub fn conclude(&mut self, outcomes: Vec<(Key, Outcome)>) -> Restored {
        let mut report = Restored::default();
        for (key, outcome) in outcomes {
            if !matches!(outcome, Outcome::Failed(_) | Outcome::Pending(_)) {
                self.settle(&key);
            }
            match outcome {
                Outcome::Restored => report.restored += 1,
                Outcome::Void => {}
                Outcome::Superseded(what) => report.superseded.push(what),
                Outcome::Failed(why) => report.failed.push(why),
                Outcome::Pending(debt) => {
                    report.pending += 1;
                    self.owe(debt);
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
        let short = self.lines < SPARE_LINES + 2 * self.debts.len();
        let Some(mut file) = self.file.take().filter(|_| short) else { return self.rewrite() };
        file.write_all(&self.unwritten)
            .map_err(|error| FileError::on("write", &self.dir.path().join(NAME))(error))?;
        self.unwritten.clear();
        self.file = Some(file);
        Ok(())
    }

    /// Replaces the file in one step. With nothing owed there is no file.
    pub(super) fn rewrite(&mut self) -> Result<(), FileError> {
        let path = self.dir.path().join(NAME);
        self.file = None;
        if self.debts.is_empty() {
            if let Err(error) = fs::remove_file(self.dir.anchored(NAME))
                && error.kind() != ErrorKind::NotFound
            {
                return Err(FileError::on("remove", &path)(error));
            }
        } else {
            let mut text = Vec::new();
            append(&mut text, &Header { seeker_journal: VERSION, boot: boot_id() });
            self.debts.values().for_each(|debt| append(&mut text, &Line::<_, Key>::Owe(debt)));
            let mut file =
                self.dir.open(NEW_NAME, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC)?;
            let replace = |()| fs::rename(self.dir.anchored(NEW_NAME), self.dir.anchored(NAME));
            file.write_all(&text).and_then(replace).map_err(FileError::on("write", &path))?;
            self.file = Some(file);
        }
        self.unwritten.clear();
        self.lines = self.debts.len();
        Ok(())
    }
}
