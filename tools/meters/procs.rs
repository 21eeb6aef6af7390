//! The meters' reader of processes. One can vanish at any step, so a failed reading is absent.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use seeker_core::{CpuSet, Tid};
use seeker_linux::procfs::{self, MachineTimes, Stat, Ticks};
use seeker_log::Name;

/// Bytes read and written, or received and sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub inward: u64,
    pub outward: u64,
}

impl Traffic {
    /// None if either count has fallen.
    pub fn since(self, earlier: Self) -> Option<Self> {
        let inward = self.inward.checked_sub(earlier.inward)?;
        Some(Self { inward, outward: self.outward.checked_sub(earlier.outward)? })
    }
}

impl std::ops::Add for Traffic {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let inward = self.inward.saturating_add(other.inward);
        Self { inward, outward: self.outward.saturating_add(other.outward) }
    }
}

#[derive(Clone, Debug)]
pub struct Procs(PathBuf);

/// The numbers on the lines of `text` that start with `key`, like `Rss:  12 kB`.
pub fn values<'a>(text: &'a [u8], key: &'a str) -> impl Iterator<Item = u64> + 'a {
    let rests = text.split(|&byte| byte == b'\n').filter_map(|l| l.strip_prefix(key.as_bytes()));
    rests.filter_map(|rest| str::from_utf8(rest).ok()).flat_map(numbers)
}

pub fn numbers(text: &str) -> impl Iterator<Item = u64> + '_ {
    text.split_ascii_whitespace().map_while(|word| word.parse().ok())
}

/// A live process's CPU time to the nanosecond, at a fraction of the cost of opening a file.
pub fn cpu_clock(pid: Tid) -> Option<Duration> {
    Some(clock_getcpuclockid(Pid::from_raw(pid.0.try_into().ok()?)).ok()?.now().ok()?.into())
}

impl Procs {
    pub fn new(sysroot: &Path) -> Self {
        Self(sysroot.join("proc"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether system calls know these processes by these ids: they are no copy, nor another namespace's.
    pub fn is_live(&self) -> bool {
        let own_id = std::process::id().to_string();
        fs::read_link(self.0.join("self")).is_ok_and(|link| link == Path::new(&own_id))
    }

    pub fn pids(&self) -> impl Iterator<Item = Tid> + use<> {
        procfs::ids_in(self.0.clone())
    }

    pub fn threads(&self, pid: Tid) -> impl Iterator<Item = Tid> + use<> {
        procfs::ids_in(self.0.join(format!("{pid}/task")))
    }

    pub fn file(&self, pid: Tid, name: &str) -> Option<Vec<u8>> {
        fs::read(self.0.join(format!("{pid}/{name}"))).ok()
    }

    /// Takes three system calls where `file` takes six, for what is read of every process.
    fn short_file<T>(&self, pid: Tid, name: &str, parse: fn(&[u8]) -> Option<T>) -> Option<T> {
        let mut bytes = [0; 2048];
        let mut file = File::open(self.0.join(format!("{pid}/{name}"))).ok()?;
        let length = file.read(&mut bytes).ok()?;
        parse(&bytes[..length])
    }

    pub fn stat(&self, pid: Tid) -> Option<Stat> {
        self.short_file(pid, "stat", Stat::parse)
    }

    /// The state of a process that has not ended. Its first thread may end before the others.
    pub fn living(&self, pid: Tid) -> Option<Stat> {
        self.stat(pid).filter(|stat| !stat.ended || stat.threads > 1)
    }

    /// Whether `pid` is still the process that was born then.
    pub fn lives(&self, pid: Tid, born: Ticks) -> bool {
        self.living(pid).is_some_and(|stat| stat.born == born)
    }

    pub fn disk(&self, pid: Tid) -> Option<Traffic> {
        self.short_file(pid, "io", |io| {
            let inward = values(io, "read_bytes:").next()?;
            Some(Traffic { inward, outward: values(io, "write_bytes:").next()? })
        })
    }

    /// The real, effective, saved and file-system users.
    pub fn users(&self, pid: Tid) -> Vec<u32> {
        let status = self.file(pid, "status").unwrap_or_default();
        values(&status, "Uid:").map(|uid| uid as u32).collect()
    }

    pub fn cgroup(&self, pid: Tid) -> Option<Name> {
        procfs::parse_cgroup(&self.file(pid, "cgroup")?).map(|path| Name(path.to_vec()))
    }

    /// The inodes of the sockets that a process holds.
    pub fn sockets(&self, pid: Tid) -> impl Iterator<Item = u32> + use<> {
        let entries = fs::read_dir(self.0.join(format!("{pid}/fd"))).into_iter().flatten();
        entries.flatten().filter_map(|entry| {
            let link = fs::read_link(entry.path()).ok()?;
            link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        })
    }

    /// The online CPUs, and the machine's time since boot that was neither idle nor stolen.
    pub fn load(&self) -> Option<(CpuSet, Duration)> {
        let MachineTimes { total, cpus } = MachineTimes::read_in(&self.0)?;
        Some((cpus.iter().map(|&(cpu, _)| cpu).collect(), total.busy()))
    }
}
