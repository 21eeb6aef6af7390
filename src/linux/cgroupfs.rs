//! The cgroups that exist.

use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

pub const MOUNT: &str = "/sys/fs/cgroup";

pub fn is_unified(mount: &Path) -> bool {
    mount.join("cgroup.controllers").exists()
}

/// Each cgroup's inode number, and its path from `/`. Users can make cgroups, so take only so many.
/// The shallowest come first, so that no deep tree can crowd them out.
pub fn walk(mount: &Path) -> impl Iterator<Item = (u64, PathBuf)> {
    let top = mount.metadata().map(|facts| (facts.ino(), PathBuf::from("/")));
    let mut found = std::collections::VecDeque::from_iter(top);
    std::iter::from_fn(move || {
        let (inode, path) = found.pop_front()?;
        let entries = mount.join(path.strip_prefix("/").unwrap_or(&path)).read_dir();
        let entries = entries.into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        found.extend(folders.map(|entry| (entry.ino(), path.join(entry.file_name()))));
        Some((inode, path))
    })
}
