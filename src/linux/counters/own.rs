//! CPU time of the user's own processes, from `/proc`: all that an unprivileged observer can know.

use std::collections::HashMap;
use std::time::Duration;

use seeker_core::{CpuId, Tid};

use super::records::Thread;
use crate::procfs::{self, Stat, Ticks};

/// `/proc` is costly to walk, and counts only in hundredths of a second.
pub const PERIOD: Duration = Duration::from_millis(500);

#[derive(Debug)]
struct Process {
    born: Ticks,
    cpu_time: Ticks,
    threads: HashMap<(Tid, Ticks), Ticks>,
}

#[derive(Debug, Default)]
pub struct OwnProcesses {
    known: HashMap<Tid, Process>,
    scanned: Option<Duration>,
}

impl OwnProcesses {
    /// Reports each thread that has run since the last scan, if one is due.
    pub fn scan(&mut self, now: Duration, mut ran: impl FnMut(CpuId, Thread, Duration)) {
        if self.scanned.is_some_and(|scanned| now < scanned + PERIOD) {
            return;
        }
        let first = self.scanned.replace(now).is_none();
        let user = nix::unistd::geteuid().as_raw();
        let mut earlier = std::mem::take(&mut self.known);
        for pid in procfs::ids_in("/proc").filter(|&pid| procfs::owner(pid) == Some(user)) {
            let stat = std::fs::read(format!("/proc/{pid}/stat"))
                .ok()
                .and_then(|bytes| Stat::parse(&bytes));
            let Some(Stat { born, cpu_time, .. }) = stat else { continue };
            let before = match earlier.remove(&pid).filter(|process| process.born == born) {
                Some(process) if process.cpu_time == cpu_time => {
                    self.known.insert(pid, process);
                    continue;
                }
                process => process.map(|process| process.threads).unwrap_or_default(),
            };
            let mut threads = HashMap::new();
            for (tid, stat) in
                procfs::threads_of(pid).filter_map(|tid| Some((tid, Stat::of_thread(tid)?)))
            {
                let then = before.get(&(tid, stat.born)).copied().unwrap_or_default();
                if !first && stat.cpu_time > then {
                    ran(stat.cpu, Thread { pid, tid }, Ticks(stat.cpu_time.0 - then.0).duration());
                }
                threads.insert((tid, stat.born), stat.cpu_time);
            }
            self.known.insert(pid, Process { born, cpu_time, threads });
        }
    }
}
