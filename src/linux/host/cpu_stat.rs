//! Each cgroup's running time by the kernel's own accounts, for when the counters are released.
//!
//! A cgroup's `cpu.stat` covers all below it, and keeps the time of children that were removed.
//! So its own time is what its children do not explain, and the last moments of a removed child
//! can still be found in its parent.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// The most cgroups read in one walk. The time of the rest goes to their parents.
const MOST_CGROUPS: usize = 16_384;

type Accounted = Vec<(Arc<[u8]>, Duration)>;

/// One cgroup at the last reading.
#[derive(Debug, Default)]
struct Node {
    /// Tells a cgroup from an earlier one of the same name.
    inode: u64,
    usage: Duration,
    /// The time that went to it alone in that reading.
    own: Duration,
    children: BTreeMap<PathBuf, Node>,
}

impl Node {
    /// Reads the cgroup `path` and all below it, while there is `room`.
    fn read(root: &Path, path: &Path, room: &mut usize) -> Option<Self> {
        *room = room.checked_sub(1)?;
        let folder = root.join(path.strip_prefix("/").ok()?);
        let inode = folder.metadata().ok()?.ino();
        let entries = folder.read_dir().ok()?.flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let paths: Vec<_> = folders.map(|entry| path.join(entry.file_name())).collect();
        let read = |path: PathBuf| Self::read(root, &path, room).map(|node| (path, node));
        let children = paths.into_iter().filter_map(read).collect();
        // Read after its children's, so that it holds all of theirs. Before Linux 5.8 the root has none.
        let usage = usage(&folder).or((path == Path::new("/")).then_some(Duration::ZERO))?;
        Some(Self { inode, usage, own: Duration::ZERO, children })
    }

    /// Lists what has run since `before`. Returns the time of this cgroup and all below it.
    fn since(&mut self, mut before: Self, path: &Path, all: &mut Accounted) -> Duration {
        let total = self.usage.saturating_sub(before.usage);
        let mut rest = total;
        for (path, child) in &mut self.children {
            let earlier = before.children.remove(path).filter(|old| old.inode == child.inode);
            rest = rest.saturating_sub(child.since(earlier.unwrap_or_default(), path, all));
        }
        // The rest is shared with the removed children, as they and it were running before.
        let removed: Vec<_> =
            before.children.iter().map(|(path, old)| (path, old.lately())).collect();
        let weights = before.own + removed.iter().map(|&(_, lately)| lately).sum();
        self.own = rest;
        for &(path, lately) in &removed {
            let share = match weights.is_zero() {
                true => rest / removed.len() as u32,
                false => rest.mul_f64(lately.div_duration_f64(weights)),
            };
            self.own = self.own.saturating_sub(share);
            list(path, share, all);
        }
        list(path, self.own, all);
        total
    }

    fn lately(&self) -> Duration {
        self.own + self.children.values().map(Self::lately).sum()
    }
}

fn list(path: &Path, time: Duration, all: &mut Accounted) {
    all.extend((!time.is_zero()).then(|| (path.as_os_str().as_bytes().into(), time)));
}

fn usage(folder: &Path) -> Option<Duration> {
    let text = std::fs::read_to_string(folder.join("cpu.stat")).ok()?;
    let micros = text.lines().find_map(|line| line.strip_prefix("usage_usec "))?;
    micros.parse().ok().map(Duration::from_micros)
}

#[derive(Debug)]
pub(super) struct CpuStat {
    root: PathBuf,
    top: Node,
}

impl CpuStat {
    /// `None` unless `root` is the unified hierarchy.
    pub fn open(root: &Path) -> Option<Self> {
        let top = root.join("cgroup.controllers").exists().then(|| Self::walk(root))??;
        Some(Self { root: root.to_owned(), top })
    }

    fn walk(root: &Path) -> Option<Node> {
        Node::read(root, Path::new("/"), &mut { MOST_CGROUPS })
    }

    /// Adds what each cgroup has run since the last call.
    pub fn read(&mut self, all: &mut Accounted) {
        if let Some(top) = Self::walk(&self.root) {
            let before = std::mem::replace(&mut self.top, top);
            self.top.since(before, Path::new("/"), all);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn time_is_counted_once_and_a_removed_cgroup_keeps_its_last_moments() {
        let root = tempfile::tempdir().unwrap();
        let set = |seconds: &[(&str, u64)]| {
            for (path, seconds) in seconds {
                let folder = root.path().join(path);
                fs::create_dir_all(&folder).unwrap();
                fs::write(folder.join("cpu.stat"), format!("usage_usec {seconds}000000\n"))
                    .unwrap();
            }
        };
        set(&[("", 100), ("s", 50), ("s/a", 20), ("s/a/step", 20)]);
        assert!(CpuStat::open(root.path()).is_none());
        fs::write(root.path().join("cgroup.controllers"), "").unwrap();
        let mut stat = CpuStat::open(root.path()).unwrap();
        let mut read = || {
            let mut all = Vec::new();
            stat.read(&mut all);
            let show = |(path, time): &(Arc<[u8]>, _)| format!("{}={time:?}", path.escape_ascii());
            all.iter().map(show).collect::<Vec<_>>().join(" ")
        };
        set(&[("", 106), ("s", 55), ("s/a", 22), ("s/a/step", 22), ("s/new", 3)]);
        assert_eq!(read(), "/s/a/step=2s /s/new=3s /=1s");
        fs::remove_dir_all(root.path().join("s/a")).unwrap();
        set(&[("", 111), ("s", 60), ("s/new", 4)]);
        assert_eq!(read(), "/s/new=1s /s/a=4s");
    }
}
