//! The few files of `/proc` that seeker reads, as bytes: a task's name need not be text.
//!
//! A task can vanish at any step, so a reading that fails is simply absent.

mod times;

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};
use rustix::time::ClockId;
use seeker_core::{CpuId, CpuSet, Tid};
use serde::{Deserialize, Serialize};

pub use self::times::{CpuTimes, MachineTimes};
use crate::waiter::read_clock;

const PF_KTHREAD: u64 = 0x0020_0000;
const PF_NO_SETAFFINITY: u64 = 0x0400_0000;

/// A time in the kernel's clock ticks. A task's birth, since boot, tells it from others with its id.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Ticks(pub u64);

impl Ticks {
    fn per_second() -> u64 {
        sysconf(SysconfVar::CLK_TCK).ok().flatten().map_or(100, |rate| rate as u64)
    }

    pub fn since_boot() -> Self {
        let now = read_clock(ClockId::Boottime);
        Self(now.as_millis() as u64 * Self::per_second() / 1000)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0 * 1000 / Self::per_second())
    }
}

/// A `stat` file of a process or a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: Vec<u8>,
    /// A zombie, which runs no more.
    pub ended: bool,
    pub parent: Tid,
    /// Its process group.
    pub group: Tid,
    pub session: Tid,
    pub kernel_thread: bool,
    /// An ordinary task: not the kernel's, and not real-time.
    pub movable: bool,
    /// With those of waited-for children.
    pub minor_faults: u64,
    pub major_faults: u64,
    pub cpu_time: Ticks,
    pub threads: u64,
    pub born: Ticks,
    pub cpu: CpuId,
}

impl Stat {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let open = bytes.iter().position(|&byte| byte == b'(')?;
        let close = bytes.iter().rposition(|&byte| byte == b')')?;
        let mut fields = [""; 39];
        let rest = std::str::from_utf8(&bytes[close + 1..]).ok()?;
        fields
            .iter_mut()
            .zip(rest.split_ascii_whitespace())
            .for_each(|(field, text)| *field = text);
        // As proc_pid_stat(5) numbers them.
        let field = |number: usize| fields[number - 3].parse::<u64>().ok();
        let id = |number: usize| u32::try_from(field(number)?).ok();
        let flags = field(9)?;
        let fair =
            matches!(field(41)? as i32, libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_IDLE);
        Some(Self {
            name: bytes.get(open + 1..close)?.to_vec(),
            ended: matches!(fields[0], "Z" | "X"),
            parent: Tid(id(4)?),
            group: Tid(id(5)?),
            session: Tid(id(6)?),
            kernel_thread: flags & PF_KTHREAD != 0,
            movable: fair && flags & (PF_KTHREAD | PF_NO_SETAFFINITY) == 0,
            minor_faults: field(10)?.saturating_add(field(11)?),
            major_faults: field(12)?.saturating_add(field(13)?),
            cpu_time: Ticks(field(14)?.saturating_add(field(15)?)),
            threads: field(20)?,
            born: Ticks(field(22)?),
            cpu: CpuId(id(39)?),
        })
    }

    /// One thread's own figures. `/proc/TID/stat` would add up all the threads of its process.
    pub fn of_thread(tid: Tid) -> Option<Self> {
        Self::parse(&thread_file(tid, "stat")?)
    }
}

fn thread_file(tid: Tid, name: &str) -> Option<Vec<u8>> {
    let file = fs::File::open(format!("/proc/{tid}/task/{tid}/{name}")).ok()?;
    // These files state no size, so `fs::read` would ask for one, and then creep up from 32 bytes.
    let mut bytes = Vec::with_capacity(1024);
    file.take(u64::MAX).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Whether `tid` is still the thread that was born then.
pub fn lives(tid: Tid, born: Ticks) -> bool {
    Stat::of_thread(tid).is_some_and(|stat| stat.born == born && !stat.ended)
}

/// The ids in `/proc`, or in a process's `task` folder.
pub fn ids_in(dir: impl AsRef<Path>) -> impl Iterator<Item = Tid> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Tid))
}

pub fn threads_of(pid: Tid) -> impl Iterator<Item = Tid> {
    ids_in(format!("/proc/{pid}/task"))
}

/// The processes that any thread of `pid` has started.
pub fn children(pid: Tid) -> impl Iterator<Item = Tid> {
    let lists =
        threads_of(pid).filter_map(|tid| String::from_utf8(thread_file(tid, "children")?).ok());
    lists.flat_map(|list| Vec::from_iter(list.split_whitespace().flat_map(str::parse).map(Tid)))
}

/// A thread's effective user.
pub fn owner(tid: Tid) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{tid}")).ok()?.uid())
}

pub fn name(tid: Tid) -> Option<Vec<u8>> {
    Some(thread_file(tid, "comm")?.strip_suffix(b"\n")?.to_vec())
}

/// One line's value from a thread's `status`.
pub fn status_field(tid: Tid, key: &str) -> Option<String> {
    let status = thread_file(tid, "status")?;
    // The name is the first line, with its line breaks escaped, so it cannot forge another.
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

/// A thread's mask, offline CPUs included.
pub fn whole_mask(tid: Tid) -> Option<CpuSet> {
    status_field(tid, "Cpus_allowed_list")?.parse().ok()
}

/// The online CPUs of a thread's cpuset, where there are cpusets.
pub fn cpuset(tid: Tid) -> Option<CpuSet> {
    let path = String::from_utf8(thread_file(tid, "cpuset")?).ok()?;
    let path = path.trim_end_matches('\n');
    let unified = fs::read_to_string(format!("/sys/fs/cgroup{path}/cpuset.cpus.effective"));
    let legacy =
        |_| fs::read_to_string(format!("/sys/fs/cgroup/cpuset{path}/cpuset.effective_cpus"));
    unified.or_else(legacy).ok()?.parse().ok()
}

/// Whether no cpuset but the machine's own holds a thread.
pub fn in_root_cpuset(tid: Tid) -> bool {
    thread_file(tid, "cpuset").is_none_or(|path| path == b"/\n")
}

pub fn cgroup(tid: Tid) -> Option<Vec<u8>> {
    parse_cgroup(&thread_file(tid, "cgroup")?).map(<[u8]>::to_vec)
}

/// The path in the unified hierarchy, or on a machine with the legacy ones, the deepest path.
/// Where there are both, Slurm keeps its jobs only in the legacy ones.
pub fn parse_cgroup(bytes: &[u8]) -> Option<&[u8]> {
    let lines = || bytes.split(|&byte| byte == b'\n');
    let unified = lines().find_map(|line| line.strip_prefix(b"0::")).filter(|&path| path != b"/");
    let paths = || lines().filter_map(|line| line.splitn(3, |&byte| byte == b':').nth(2));
    let is_slurms = |path: &&[u8]| path.starts_with(b"/slurm/") || path.starts_with(b"/slurm_");
    let job = paths().filter(is_slurms).max_by_key(|path| path.len());
    job.or(unified).or_else(|| paths().max_by_key(|path| path.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TAIL: &str = ") S 7 8 9 0 -1 4194304 100 5 2 1 30 12 0 0 20 0 3 0 5000 1 2 3 4 5 6 7 8 9 0 0 0 0 0 0 17 6 0 0 0\n";

    proptest! {
        #![proptest_config(seeker_testkit::seeded(256))]
        #[test]
        fn no_name_disturbs_the_other_fields(name in prop::collection::vec(prop::sample::select(b"a) R(\n\"\\\xff1".to_vec()), 0..16)) {
            let stat = Stat::parse(&[b"42 (", &name[..], TAIL.as_bytes()].concat()).unwrap();
            prop_assert_eq!(stat.name, name);
            prop_assert_eq!((stat.parent, stat.born, stat.cpu_time, stat.cpu), (Tid(7), Ticks(5000), Ticks(42), CpuId(6)));
            prop_assert!(stat.movable);
        }
    }

    #[test]
    fn a_cut_off_file_is_no_reading() {
        for text in ["", "42 (a", "42 (a) S 7 8", ") ("] {
            assert_eq!(Stat::parse(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn the_cgroup_is_found_in_either_hierarchy() {
        assert_eq!(parse_cgroup(b"3:cpu:/a/long/one\n0::/a:b\n"), Some(&b"/a:b"[..]));
        assert_eq!(
            parse_cgroup(b"3:cpuset:/slurm/job_7\n1:name=systemd:/x\n0::/\n"),
            Some(&b"/slurm/job_7"[..])
        );
        assert_eq!(
            parse_cgroup(b"6:freezer:/slurm/uid_5/job_7\n0::/system.slice/slurmd.service\n"),
            Some(&b"/slurm/uid_5/job_7"[..])
        );
        assert_eq!(parse_cgroup(b"0::/\n"), Some(&b"/"[..]));
    }
}
