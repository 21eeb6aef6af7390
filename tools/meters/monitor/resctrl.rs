//! Monitoring groups in the resctrl file system.
//!
//! A group outlives the process that made it. Each of seeker's is therefore locked while it is in
//! use, and one with seeker's name and no lock was left by a crash.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::libc::{EACCES, EBUSY, ENOSPC, ESRCH};
use seeker_core::{CpuSet, Tid};
use seeker_log::Name;

use crate::procs::numbers;

const PREFIX: &str = "seeker-monitor-";
const LOCK_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Occupancy,
    Local,
    Total,
}

impl Feature {
    fn file(self) -> &'static str {
        match self {
            Self::Occupancy => "llc_occupancy",
            Self::Local => "mbm_local_bytes",
            Self::Total => "mbm_total_bytes",
        }
    }

    /// A group's count in each cache.
    fn read(self, group: &Path) -> BTreeMap<PathBuf, Count> {
        let mut caches = folders(&group.join("mon_data"));
        caches.retain(|cache| name_of(cache).starts_with("mon_L3_"));
        let count = |cache: &Path| match text(&cache.join(self.file())).trim() {
            "Unavailable" => Count::Absent,
            word => word.parse().map_or(Count::Unknown, Count::Bytes),
        };
        caches.into_iter().map(|cache| (cache.clone(), count(&cache))).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Count {
    Bytes(u64),
    /// The cache has no counter for the group, as where it has never run.
    Absent,
    /// The kernel says `Error` or `Unassigned`, or the count has gone back.
    Unknown,
}

impl Count {
    fn since(self, before: Option<Self>) -> Self {
        match (before, self) {
            (_, Self::Absent) if !matches!(before, Some(Self::Bytes(_))) => Self::Absent,
            (Some(Self::Bytes(before)), Self::Bytes(now)) => {
                now.checked_sub(before).map_or(Self::Unknown, Self::Bytes)
            }
            // A counter has come or gone in the interval, and so covers only a part of it.
            _ => Self::Unknown,
        }
    }
}

/// The sum over the caches that count. `None` if none does, or if one's count is unknown.
fn sum(counts: impl IntoIterator<Item = Count>) -> Option<u64> {
    let present = counts.into_iter().filter(|&count| count != Count::Absent);
    let bytes =
        present.map(|count| if let Count::Bytes(bytes) = count { Some(bytes) } else { None });
    bytes.reduce(|a, b| a?.checked_add(b?))?
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

fn cpus_in(group: &Path) -> CpuSet {
    text(&group.join("cpus_list")).parse().unwrap_or_default()
}

fn tasks_in(group: &Path) -> HashSet<Tid> {
    numbers(&text(&group.join("tasks"))).map(|tid| Tid(tid as u32)).collect()
}

fn is_ours(group: &Path) -> bool {
    let rest = name_of(group).strip_prefix(PREFIX).and_then(|rest| rest.split_once('-'));
    rest.is_some_and(|(pid, number)| pid.parse::<u32>().is_ok() && number.parse::<u32>().is_ok())
}

fn remove(group: &Path) -> io::Result<()> {
    // The kernel removes a group with its files; a copied tree does not.
    match fs::remove_dir(group) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => fs::remove_dir_all(group),
        other => other,
    }
}

#[derive(Clone, Debug)]
pub struct Resctrl(PathBuf);

impl Resctrl {
    pub fn open(sysroot: &Path) -> Result<Self> {
        let root = sysroot.join("sys/fs/resctrl");
        ensure!(
            root.join("info/L3_MON").is_dir(),
            "no cache monitoring in {}; on a processor with Intel RDT or AMD PQoS, \
             run `mount -t resctrl resctrl /sys/fs/resctrl`",
            root.display()
        );
        Ok(Self(root))
    }

    pub fn require(&self, features: &[Feature]) -> Result<()> {
        let offered = text(&self.0.join("info/L3_MON/mon_features"));
        if let Some(lacking) = features.iter().find(|f| !offered.lines().any(|l| l == f.file())) {
            bail!("this processor does not monitor {}; choose other --events", lacking.file());
        }
        let groups = self.0.join("mon_groups");
        nix::unistd::eaccess(&groups, nix::unistd::AccessFlags::W_OK)
            .map_err(|cause| self.explain("make groups in", &groups, cause.into()))
    }

    /// The lock that the kernel's manual asks of every program that changes resctrl.
    fn lock(&self) -> Result<File> {
        let (root, start) = (File::open(&self.0)?, Instant::now());
        while root.try_lock().is_err() {
            let path = self.0.display();
            ensure!(start.elapsed() < LOCK_WAIT, "another program locks {path}; see `lslocks`");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(root)
    }

    /// The control groups, with the default one last.
    fn controls(&self) -> Vec<PathBuf> {
        let mut controls = folders(&self.0);
        controls.retain(|folder| folder.join("mon_groups").is_dir());
        controls.push(self.0.clone());
        controls
    }

    fn monitors(&self) -> Vec<PathBuf> {
        self.controls().iter().flat_map(|control| folders(&control.join("mon_groups"))).collect()
    }

    fn short_name(&self, group: &Path) -> Name {
        let inner = group.strip_prefix(&self.0).unwrap_or(group).as_os_str().as_encoded_bytes();
        Name([b"/", inner].concat())
    }

    /// Each group that has CPUs. A monitoring group comes before the control group around it.
    pub fn cores(&self) -> Vec<(Name, CpuSet)> {
        let groups = self.monitors().into_iter().chain(self.controls());
        groups.map(|group| (self.short_name(&group), cpus_in(&group))).collect()
    }

    /// Removes seeker's abandoned groups, or with `all` those in use too, and counts them.
    pub fn sweep(&self, all: bool) -> Result<usize> {
        let _lock = self.lock()?;
        let mut groups = self.monitors();
        let abandoned = |group: &Path| File::open(group).is_ok_and(|file| file.try_lock().is_ok());
        groups.retain(|group| is_ours(group) && (all || abandoned(group)));
        for group in &groups {
            remove(group).map_err(|cause| self.explain("remove", group, cause))?;
        }
        Ok(groups.len())
    }

    fn explain(&self, verb: &str, path: &Path, cause: io::Error) -> anyhow::Error {
        let cure = match cause.raw_os_error() {
            Some(EACCES) => "run as root".into(),
            Some(ENOSPC) => "every monitoring id is in use, so ask for fewer groups".into(),
            Some(EBUSY) => "freed monitoring ids are still draining, so try again soon".into(),
            _ => format!("the kernel says {:?}", text(&self.0.join("info/last_cmd_status")).trim()),
        };
        anyhow!("cannot {verb} {}: {cause}; {cure}", path.display())
    }

    /// A task that has just ended is no failure.
    fn write(&self, path: &Path, value: impl std::fmt::Display) -> Result<()> {
        let file = File::options().append(true).create(true).open(path);
        match file.and_then(|mut file| file.write_all(format!("{value}\n").as_bytes())) {
            Err(cause) if cause.raw_os_error() != Some(ESRCH) => {
                Err(self.explain("write", path, cause))
            }
            _ => Ok(()),
        }
    }
}

/// One folder of a group, removed when dropped.
struct Folder {
    path: PathBuf,
    _in_use: File,
    /// Local and total bytes at the last reading.
    traffic: [BTreeMap<PathBuf, Count>; 2],
}

impl Folder {
    fn traffic(path: &Path) -> [BTreeMap<PathBuf, Count>; 2] {
        [Feature::Local, Feature::Total].map(|feature| feature.read(path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let (Err(error), true) = (remove(&self.path), self.path.exists()) {
            note!("cannot remove {}: {error}; run `seeker monitor reset`", self.path.display());
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub occupancy: Option<u64>,
    pub local: Option<u64>,
    pub total: Option<u64>,
}

/// Members stay in their control groups, so a group has a folder in each that it touches.
pub struct Group {
    resctrl: Resctrl,
    name: String,
    folders: BTreeMap<PathBuf, Folder>,
}

impl Group {
    pub fn new(resctrl: Resctrl, number: usize) -> Self {
        let name = format!("{PREFIX}{}-{number}", std::process::id());
        Self { resctrl, name, folders: BTreeMap::new() }
    }

    fn folder(&mut self, control: &Path) -> Result<PathBuf> {
        let path = control.join("mon_groups").join(&self.name);
        if !self.folders.contains_key(control) {
            fs::create_dir(&path).map_err(|cause| self.resctrl.explain("make", &path, cause))?;
            let in_use = File::open(&path)?;
            let locked = in_use.try_lock();
            let traffic = Folder::traffic(&path);
            self.folders
                .insert(control.into(), Folder { path: path.clone(), _in_use: in_use, traffic });
            locked.with_context(|| format!("cannot lock {}", path.display()))?;
        }
        Ok(path)
    }

    /// A CPU or a task is in one group at a time, so taking it would rob that group.
    fn refuse_if_taken(&self, what: &str, holds: impl Fn(&Path) -> bool) -> Result<()> {
        let mut others = self.resctrl.monitors().into_iter().filter(|g| name_of(g) != self.name);
        match others.find(|group| holds(group)) {
            None => Ok(()),
            Some(group) => bail!(
                "{what}: the group {} monitors that already; stop it, or ask only for perf events",
                self.resctrl.short_name(&group)
            ),
        }
    }

    pub fn add_cpus(&mut self, cpus: &CpuSet) -> Result<()> {
        let _lock = self.resctrl.lock()?;
        self.refuse_if_taken(&format!("cores {cpus}"), |group| cpus_in(group).intersects(cpus))?;
        for control in self.resctrl.controls() {
            let part = cpus_in(&control).intersection(cpus);
            if !part.is_empty() {
                let folder = self.folder(&control)?;
                self.resctrl.write(&folder.join("cpus_list"), part)?;
            }
        }
        Ok(())
    }

    pub fn add_threads(&mut self, pid: Tid, threads: &[Tid]) -> Result<()> {
        let _lock = self.resctrl.lock()?;
        let mut left: HashSet<_> = threads.iter().copied().collect();
        self.refuse_if_taken(&format!("process {pid}"), |g| !tasks_in(g).is_disjoint(&left))?;
        for control in self.resctrl.controls() {
            let part = if control == self.resctrl.0 { left.clone() } else { tasks_in(&control) };
            for tid in part.into_iter().filter(|tid| left.remove(tid)) {
                let folder = self.folder(&control)?;
                self.resctrl.write(&folder.join("tasks"), tid)?;
            }
        }
        Ok(())
    }

    /// Hands threads back to their control groups.
    pub fn remove_threads(&self, threads: &[Tid]) -> Result<()> {
        let _lock = self.resctrl.lock()?;
        for (control, folder) in &self.folders {
            let held = tasks_in(&folder.path);
            for tid in threads.iter().filter(|tid| held.contains(tid)) {
                self.resctrl.write(&control.join("tasks"), tid)?;
            }
        }
        Ok(())
    }

    /// The cache held now, and the traffic since the last call.
    pub fn read(&mut self) -> Result<Reading> {
        let (mut occupancy, mut moved) = (Vec::new(), [Vec::new(), Vec::new()]);
        for Folder { path, traffic, .. } in self.folders.values_mut() {
            ensure!(path.exists(), "{} was removed, so monitoring has ended", path.display());
            let before = std::mem::replace(traffic, Folder::traffic(path));
            for ((moved, now), before) in moved.iter_mut().zip(&*traffic).zip(before) {
                moved.extend(now.iter().map(|(cache, now)| now.since(before.get(cache).copied())));
            }
            occupancy.extend(Feature::Occupancy.read(path).into_values());
        }
        let [local, total] = moved.map(sum);
        Ok(Reading { occupancy: sum(occupancy), local, total })
    }
}
