//! Each process's CPU time and disk traffic since the last reading.

use std::collections::HashMap;
use std::time::Duration;

use seeker_core::Tid;
use seeker_linux::procfs::Ticks;
use seeker_log::Name;

use super::share::Activity;
use crate::procs::{self, Procs, Traffic};

/// A process's user and cgroup are read again once it has run this long, or changed its name.
const DESCRIPTION_LIFE: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct Process {
    pub name: Name,
    pub uid: Option<u32>,
    pub cgroup: Option<Name>,
    /// In the last interval.
    pub did: Activity,
    /// It is kept for one interval, to own what counters saw of its last moments.
    pub ended: bool,
    parent: Tid,
    born: Ticks,
    cpu_time: Duration,
    /// Its CPU time when its user and cgroup were read.
    described: Duration,
    disk: Option<Traffic>,
}

pub struct ProcessTable {
    procs: Procs,
    live: bool,
    pub processes: HashMap<Tid, Process>,
    /// Traffic shown under children that have ended, which reaping adds to these parents' counts.
    bequests: HashMap<Tid, Traffic>,
}

impl ProcessTable {
    pub fn new(procs: Procs) -> Self {
        let (processes, bequests) = Default::default();
        let mut table = Self { live: procs.is_live(), procs, processes, bequests };
        table.take();
        table
    }

    pub fn take(&mut self) {
        self.processes.retain(|_, process| !process.ended);
        self.processes.values_mut().for_each(|process| {
            process.ended = true;
            process.did =
                Activity { disk: process.disk.map(|_| Traffic::default()), ..Default::default() };
        });
        for pid in self.procs.pids() {
            self.visit(pid);
        }
        self.settle_estates();
    }

    fn visit(&mut self, pid: Tid) -> Option<()> {
        let clock = if self.live { Some(procs::cpu_clock(pid)?) } else { None };
        // Most processes have not run at all, and then none of their files need be read.
        if let Some(same) = self.processes.get_mut(&pid).filter(|p| Some(p.cpu_time) == clock) {
            same.ended = false;
            return Some(());
        }
        let stat = self.procs.stat(pid)?;
        let cpu_time = clock.unwrap_or_else(|| stat.cpu_time.duration());
        let disk = self.procs.disk(pid);
        let before = self.processes.remove(&pid).filter(|before| before.born == stat.born);
        let (time_before, disk_before) = before
            .as_ref()
            .map_or((Duration::ZERO, Some(Traffic::default())), |p| (p.cpu_time, p.disk));
        let did = Activity {
            cpu_time: cpu_time.saturating_sub(time_before),
            disk: disk.zip(disk_before).and_then(|(now, before)| now.since(before)),
            ..Activity::default()
        };
        let fresh =
            |p: &Process| p.name.0 == stat.name && cpu_time < p.described + DESCRIPTION_LIFE;
        let (uid, cgroup, described) = match before.filter(fresh) {
            Some(before) => (before.uid, before.cgroup, before.described),
            None => (self.procs.users(pid).first().copied(), self.procs.cgroup(pid), cpu_time),
        };
        let (name, parent, born) = (Name(stat.name), stat.parent, stat.born);
        let process = Process {
            name,
            uid,
            cgroup,
            did,
            ended: false,
            parent,
            born,
            cpu_time,
            described,
            disk,
        };
        self.processes.insert(pid, process);
        Some(())
    }

    /// Keeps an ended child's traffic from being shown again as its parent's.
    fn settle_estates(&mut self) {
        let gone = |pid: &Tid| self.processes.get(pid).filter(|process| process.ended);
        let (mut fresh, mut orphans) = (HashMap::<Tid, Traffic>::new(), Vec::new());
        for (&pid, process) in &self.processes {
            if process.ended {
                let line = std::iter::successors(Some(process.parent), |p| Some(gone(p)?.parent));
                // Reused ids could close the line into a ring.
                let heir = line.take(self.processes.len()).last().unwrap_or(process.parent);
                let bequest = fresh.entry(heir).or_default();
                *bequest = *bequest + process.disk.unwrap_or_default();
            } else if gone(&process.parent).is_some() {
                orphans.push(pid);
            }
        }
        for pid in orphans {
            if let (Some(orphan), Some(stat)) = (self.processes.get_mut(&pid), self.procs.stat(pid))
            {
                orphan.parent = stat.parent;
            }
        }
        // A parent may have been read just before it reaped, so a bequest waits one more interval.
        let mut deduct = |heir: &Tid, bequest: Traffic| {
            let disk = self.processes.get_mut(heir)?.did.disk.as_mut()?;
            disk.since(bequest).map(|own| *disk = own)
        };
        for (heir, &bequest) in &self.bequests {
            deduct(heir, bequest);
        }
        fresh.retain(|heir, bequest| deduct(heir, *bequest).is_none());
        self.bequests = fresh;
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    struct Tree(tempfile::TempDir);

    impl Tree {
        fn put(&self, pid: u32, parent: u32, born: u64, ticks: u64, written: u64) {
            let folder = self.0.path().join(format!("proc/{pid}"));
            fs::create_dir_all(&folder).unwrap();
            let head =
                format!("{pid} (x) S {parent} 0 0 0 0 0 0 0 0 0 {ticks} 0 0 0 20 0 1 0 {born}");
            fs::write(folder.join("stat"), head + &" 0".repeat(20)).unwrap();
            fs::write(folder.join("io"), format!("read_bytes: 0\nwrite_bytes: {written}\n"))
                .unwrap();
        }

        fn end(&self, pid: u32) {
            fs::remove_dir_all(self.0.path().join(format!("proc/{pid}"))).unwrap();
        }

        fn table(&self) -> ProcessTable {
            ProcessTable::new(Procs::new(self.0.path()))
        }
    }

    fn next(table: &mut ProcessTable, pid: u32) -> (Duration, u64) {
        table.take();
        let did = table.processes[&Tid(pid)].did;
        (did.cpu_time, did.disk.unwrap().outward)
    }

    #[test]
    fn a_reused_pid_inherits_nothing() {
        let tree = Tree(tempfile::tempdir().unwrap());
        tree.put(4242, 1, 1000, 900, 5000);
        let mut table = tree.table();
        tree.put(4242, 1, 5000, 3, 7);
        assert_eq!(next(&mut table, 4242), (Ticks(3).duration(), 7));
    }

    #[test]
    fn the_traffic_of_reaped_descendants_is_not_shown_twice() {
        for reaped_late in [false, true] {
            let tree = Tree(tempfile::tempdir().unwrap());
            tree.put(10, 1, 1, 0, 0);
            tree.put(11, 10, 2, 0, 300);
            tree.put(12, 11, 3, 0, 4000);
            let mut table = tree.table();
            tree.end(11);
            tree.end(12);
            if reaped_late {
                assert_eq!(next(&mut table, 10).1, 0);
            }
            tree.put(10, 1, 1, 0, 4325);
            assert_eq!(next(&mut table, 10).1, 25);
            tree.put(10, 1, 1, 0, 14325);
            assert_eq!(next(&mut table, 10).1, 10000);
        }
    }
}
