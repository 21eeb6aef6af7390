//! What the journal holds. These types are its format on disk.

use std::path::{Path, PathBuf};

use seeker_core::{CpuSet, Khz, Tid};
use serde::{Deserialize, Serialize};

use crate::hotplug::Generation;
use crate::procfs::Ticks;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Governor(PathBuf),
    Ceiling(PathBuf),
    Mask(Tid),
    Saved(PathBuf),
    Limit(PathBuf),
}

/// One setting that seeker has changed, and what to put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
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
    /// Seeker's values that other programs may yet write back, the latest first.
    Saved {
        policy: PathBuf,
        values: Vec<SavedValue>,
    },
    /// An uncore's ceiling, a package's power limit or the limit on sampling, and seeker's values for it.
    Limit {
        file: PathBuf,
        original: u64,
        ours: Vec<u64>,
    },
}

impl Entry {
    pub fn key(&self) -> Key {
        match self {
            Self::Governor { policy, .. } => Key::Governor(policy.clone()),
            Self::Ceiling { policy, .. } => Key::Ceiling(policy.clone()),
            Self::Mask(narrowed) => Key::Mask(narrowed.tid),
            Self::Saved { policy, .. } => Key::Saved(policy.clone()),
            Self::Limit { file, .. } => Key::Limit(file.clone()),
        }
    }

    /// The folder of its cpufreq policy.
    pub fn policy(&self) -> Option<&Path> {
        match self {
            Self::Governor { policy, .. }
            | Self::Ceiling { policy, .. }
            | Self::Saved { policy, .. } => Some(policy),
            Self::Mask(_) | Self::Limit { .. } => None,
        }
    }

    pub fn narrowed(&self) -> Option<&Narrowed> {
        if let Self::Mask(narrowed) = self { Some(narrowed) } else { None }
    }
}

/// One thread whose mask is seeker's doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Narrowed {
    pub tid: Tid,
    pub born: Ticks,
    /// These three help to find the threads that inherited its mask.
    pub pid: Tid,
    pub session: Tid,
    pub since: Ticks,
    /// The mask to ask for when it is given back.
    pub original: CpuSet,
    /// The CPUs that it had, offline ones too, all of which it must have in the end.
    pub had: CpuSet,
    /// Seeker's mask for it, and while that is being set, the one before.
    pub given: Vec<CpuSet>,
    /// Tells which CPUs have been offline since it was narrowed. Version 1 has none.
    #[serde(default)]
    pub generation: Option<Generation>,
}

/// A governor or ceiling of seeker's that another program read before it wrote its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedValue {
    /// What it read, and what it would have read without seeker.
    pub entry: Entry,
    /// The program has written to this very file, so it has something to undo there.
    pub overwritten: bool,
    /// The file shows such a value already, so finding one there is no sign of a write.
    pub showing: bool,
    /// The file's time of modification then. A later one is such a sign, since a shell and Slurm
    /// truncate what they write to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<std::time::SystemTime>,
}
