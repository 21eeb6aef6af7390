//! Hears other programs read and write a policy's files.
//!
//! That tells a program's cap from a thermal one, which no reading can. Without inotify, or for a
//! program with another sysfs, the periodic check finds only the writes that seeker has not overwritten.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

use super::{GOVERNOR, MAX_FREQ, MIN_FREQ, SETSPEED, own};

/// A program's writes are judged together once it has paused for this long. By then the kernel's
/// work item has applied a new limit too.
pub const SETTLE: Duration = Duration::from_millis(100);
/// Writes that never pause are judged after this long.
const LONGEST_BURST: Duration = Duration::from_secs(1);
/// Any user can read the files without end, so one look takes at most this many batches of 256.
const MOST_BATCHES: usize = 64;
/// A read of 4,096 bytes has room for this many events, however long their names. So one that gives
/// fewer has emptied the queue.
const LEAST_FULL_BATCH: usize = 15;

/// The writes of other programs to one policy, in quick succession.
#[derive(Clone, Debug)]
pub(super) struct Burst {
    /// Each file with its number of events, in order of their last event.
    files: Vec<(&'static str, u32)>,
    began: Instant,
    latest: Instant,
    /// Whether the writes may have failed, so that only changed values count. `None` until known.
    pub doubtful: Option<bool>,
    /// Seeker has lifted its ceiling, which would hide a new floor.
    pub lifted: bool,
}

impl Burst {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { files: Vec::new(), began: now, latest: now, doubtful: None, lifted: false }
    }

    pub fn add(&mut self, file: &'static str) {
        let events = self.events(file).saturating_add(1);
        self.remove(file);
        self.files.push((file, events));
        self.latest = Instant::now();
    }

    pub fn remove(&mut self, file: &str) {
        self.files.retain(|&(other, _)| other != file);
    }

    /// A write is one event, and so is opening the file with `O_TRUNC`.
    pub fn events(&self, file: &str) -> u32 {
        self.files.iter().find(|&&(other, _)| other == file).map_or(0, |&(_, events)| events)
    }

    pub fn wrote(&self, file: &str) -> bool {
        self.events(file) > 0
    }

    pub fn wrote_only(&self, file: &str) -> bool {
        self.files.iter().all(|&(other, _)| other == file)
    }

    /// Whether it set a speed after its last choice of governor.
    pub fn ends_with_a_speed(&self) -> bool {
        let last = self.files.iter().rfind(|(file, _)| [GOVERNOR, SETSPEED].contains(file));
        last.is_some_and(|&(file, _)| file == SETSPEED)
    }

    pub fn has_settled(&self) -> bool {
        self.latest.elapsed() >= SETTLE || self.began.elapsed() >= LONGEST_BURST
    }

    pub fn wait_again(&mut self) {
        self.began = Instant::now();
        self.latest = self.began;
    }
}

/// One queue of events, and the path and name of the file that each of its watches is on.
#[derive(Debug)]
struct Queue {
    inotify: Option<Inotify>,
    files: HashMap<WatchDescriptor, (PathBuf, &'static str)>,
    /// The kernel has refused a watch.
    is_full: bool,
}

impl Queue {
    fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        Self { is_full: inotify.is_none(), inotify, files: HashMap::new() }
    }

    fn watch(&mut self, path: &Path, event: AddWatchFlags) -> Option<WatchDescriptor> {
        let watch = self.inotify.as_ref()?.add_watch(path, event);
        self.is_full |= watch == Err(nix::Error::ENOSPC);
        watch.ok()
    }

    fn add(&mut self, policy: &Path, files: &[&'static str], event: AddWatchFlags) {
        for &file in files {
            let path = policy.join(file);
            if let Some(watch) = self.watch(&path, event) {
                self.files.insert(watch, (path, file));
            }
        }
    }

    fn drain(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        let mut inotify = self.inotify.as_ref();
        let batches = std::iter::from_fn(move || {
            let batch = inotify?.read_events().ok()?;
            inotify = inotify.filter(|_| batch.len() >= LEAST_FULL_BATCH);
            Some(batch)
        });
        let events = batches.take(MOST_BATCHES).flatten();
        events
            .filter(|event| !event.mask.contains(AddWatchFlags::IN_IGNORED))
            .filter_map(|event| self.files.get(&event.wd))
            .map(|(path, file)| (path.as_path(), *file))
    }
}

#[derive(Debug)]
pub(super) struct Watch {
    writes: Queue,
    /// A queue apart, so that no flood of reads can push a write out.
    reads: Queue,
    /// The writes that have yet to be judged, by policy.
    pub bursts: BTreeMap<PathBuf, Burst>,
}

impl Watch {
    pub fn new() -> Self {
        Self { writes: Queue::new(), reads: Queue::new(), bursts: BTreeMap::new() }
    }

    pub fn add(&mut self, policy: &Path) {
        let modify = AddWatchFlags::IN_MODIFY;
        self.writes.add(policy, &[GOVERNOR, SETSPEED, MAX_FREQ, MIN_FREQ], modify);
        // inotify merges like events that are neighbours. The folder's events keep them apart.
        self.writes.watch(policy, modify);
        self.reads.add(policy, &[GOVERNOR, MAX_FREQ], AddWatchFlags::IN_CLOSE_NOWRITE);
    }

    /// Adds to `bursts` the writes of other programs since the last call.
    pub fn hear_writes(&mut self) {
        let mut own = own::take_writes();
        for (path, file) in self.writes.drain() {
            if let Some(at) = own.iter().position(|written| written == path) {
                own.remove(at);
            } else if let Some(policy) = path.parent() {
                self.bursts.entry(policy.to_owned()).or_insert_with(Burst::new).add(file);
            }
        }
    }

    /// Whether another program has written to a policy, and that is yet to be judged.
    pub fn is_disturbed(&mut self, policy: &Path) -> bool {
        self.hear_writes();
        self.bursts.contains_key(policy)
    }

    /// The policies and files that other programs have read since the last call.
    pub fn reads(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        self.reads.drain().filter_map(|(path, file)| Some((path.parent()?, file)))
    }

    pub fn problem(&self) -> Option<String> {
        let text = "inotify is used up, so seeker cannot hear other programs set CPU speeds, and may \
                    overwrite their caps; raise fs.inotify.max_user_instances and max_user_watches, \
                    and restart seekerd";
        (self.writes.is_full || self.reads.is_full).then(|| text.into())
    }

    /// Becomes readable at the next write.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.writes.inotify.as_ref().map(AsFd::as_fd)
    }
}
