//! The path of the cgroup that a sample names, even if its thread has ended by now.
//!
//! In the unified hierarchy a cgroup's id is the inode number of its folder. The folders are listed
//! once, and the kernel then reports each new one. For the rest, a thread that still lives is asked.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use seeker_core::{Moment, Tid};

use crate::counters::{CgroupId, Events};
use crate::{cgroupfs, procfs};

/// The most paths kept. Past that, those not used lately are dropped.
const MOST_PATHS: usize = 16_384;
/// The most threads asked in one reading, so that a storm of them cannot hold up a tick.
const LOOKUPS_PER_READING: usize = 8;
/// How long a path counts as lately used, and how long a thread's own answer is believed.
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Cgroups {
    /// Where the unified hierarchy is mounted. Without it, the ids in samples mean nothing.
    root: Option<PathBuf>,
    by_id: HashMap<CgroupId, (Arc<[u8]>, Moment)>,
    by_thread: HashMap<(Tid, CgroupId), Option<Arc<[u8]>>>,
    lookups: usize,
    now: Moment,
    swept: Moment,
}

impl Cgroups {
    pub fn list(root: &Path) -> Self {
        let mut cgroups = Self::default();
        if cgroupfs::is_unified(root) {
            cgroups.root = Some(root.to_owned());
            for (inode, path) in cgroupfs::walk(root).take(MOST_PATHS) {
                cgroups.learn(CgroupId(inode), path.as_os_str().as_bytes().into());
            }
        }
        cgroups
    }

    fn learn(&mut self, id: CgroupId, path: Arc<[u8]>) {
        if self.root.is_some() && self.by_id.len() < MOST_PATHS {
            self.by_id.insert(id, (path, self.now));
        }
    }

    /// Starts a reading.
    pub fn hear(&mut self, events: &Events, now: Moment) {
        (self.now, self.lookups) = (now, LOOKUPS_PER_READING);
        if now - self.swept >= MEMORY {
            self.swept = now;
            self.by_thread.clear();
            if self.by_id.len() >= MOST_PATHS {
                self.by_id.retain(|_, &mut (_, used)| now - used < MEMORY);
            }
        }
        for (id, path) in &events.cgroups {
            self.learn(*id, Arc::clone(path));
        }
    }

    /// The path of the cgroup `id`, in which `tid` was sampled.
    pub fn path(&mut self, id: CgroupId, tid: Tid) -> Option<Arc<[u8]>> {
        if let Some((path, used)) = self.by_id.get_mut(&id) {
            *used = self.now;
            return Some(Arc::clone(path));
        }
        if let Some(answer) = self.by_thread.get(&(tid, id)) {
            return answer.clone();
        }
        self.lookups = self.lookups.checked_sub(1)?;
        let answer = procfs::cgroup(tid).map(Arc::<[u8]>::from);
        // The thread may have moved since it was sampled.
        match answer.as_ref().filter(|path| self.id_of(path) == Some(id)) {
            Some(path) => self.learn(id, Arc::clone(path)),
            None => _ = self.by_thread.insert((tid, id), answer.clone()),
        }
        answer
    }

    fn id_of(&self, path: &[u8]) -> Option<CgroupId> {
        let folder =
            self.root.as_ref()?.join(std::ffi::OsStr::from_bytes(path.strip_prefix(b"/")?));
        Some(CgroupId(folder.metadata().ok()?.ino()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No thread has this id.
    const ENDED: Tid = Tid(u32::MAX);

    fn path(cgroups: &mut Cgroups, id: u64, tid: Tid) -> Option<Vec<u8>> {
        cgroups.path(CgroupId(id), tid).map(|path| path.to_vec())
    }

    #[test]
    fn an_ended_threads_cgroup_is_known_whether_it_is_old_or_new() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("a/b")).unwrap();
        std::fs::write(root.path().join("cgroup.controllers"), "").unwrap();
        let mut cgroups = Cgroups::list(root.path());
        let made = vec![(CgroupId(u64::MAX), b"/new"[..].into())];
        cgroups.hear(&Events { cgroups: made, ..Events::default() }, Moment::default());
        for name in ["/", "/a", "/a/b"] {
            let id = root.path().join(&name[1..]).metadata().unwrap().ino();
            assert_eq!(path(&mut cgroups, id, ENDED), Some(name.into()));
        }
        assert_eq!(path(&mut cgroups, u64::MAX, ENDED), Some("/new".into()));
        assert_eq!(path(&mut cgroups, 0, ENDED), None);
    }

    #[test]
    fn without_the_unified_hierarchy_only_a_living_thread_can_tell() {
        let root = tempfile::tempdir().unwrap();
        let mut cgroups = Cgroups::list(root.path());
        cgroups.hear(&Events::default(), Moment::default());
        let me = Tid(std::process::id());
        assert_eq!(path(&mut cgroups, 1, me), Some(procfs::cgroup(me).unwrap()));
        assert_eq!(path(&mut cgroups, 1, ENDED), None);
    }
}
