//! Which CPUs are online, and which have been offline since some earlier time.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use seeker_core::{CpuId, CpuSet};
use serde::{Deserialize, Serialize};

use crate::sysfs::{self, CPU_DIR};

/// One of the kernel's lists of CPUs, such as `online`.
pub fn cpu_list(name: &str) -> CpuSet {
    sysfs::read(Path::new("/").join(CPU_DIR).join(name)).unwrap_or_default()
}

/// A mark in the history of hotplug, which needs no process to be watching.
///
/// The kernel makes a CPU's `topology` folder anew each time that the CPU comes online, and sysfs
/// gives out inode numbers in rising order. This is the highest number among those folders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation(u64);

impl Generation {
    fn of(cpu: CpuId) -> Option<Self> {
        let folder = Path::new("/").join(CPU_DIR).join(format!("cpu{cpu}/topology"));
        folder.metadata().ok().map(|facts| Self(facts.ino()))
    }

    pub fn now(online: &CpuSet) -> Self {
        online.iter().filter_map(Self::of).max().unwrap_or_default()
    }

    /// Whether `cpu` has come online since this mark.
    pub fn precedes(self, cpu: CpuId) -> bool {
        Self::of(cpu).is_some_and(|generation| generation > self)
    }
}
