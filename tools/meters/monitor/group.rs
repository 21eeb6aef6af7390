//! A group of cores or of processes, and its counters.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use nix::libc::{EMFILE, ENODEV, ESRCH};
use seeker_core::{CpuSet, Tid};
use seeker_linux::procfs::Ticks;
use seeker_log::Name;

use super::events::Event;
use super::resctrl;
use crate::kernel::{Counted, Progress, Tap, Target, counter_error};
use crate::output::Cell;
use crate::procs::{Procs, values};

/// Some CPUs' or threads' taps, each with its event.
type Taps = Vec<(Event, Tap)>;

pub fn open_tap(event: Event, counted: Counted, target: Target) -> Result<Option<Tap>> {
    match Tap::open(counted, target) {
        Ok(tap) => Ok(Some(tap)),
        // The thread has just ended, or the CPU has just gone offline.
        Err(cause) if matches!(cause.raw_os_error(), Some(ESRCH | ENODEV)) => Ok(None),
        Err(cause) if cause.raw_os_error() == Some(EMFILE) => {
            let error = counter_error(event.name(), cause);
            Err(error).context("each core or thread takes 4 descriptors for each kind of core")
        }
        Err(cause) => Err(counter_error(event.name(), cause).into()),
    }
}

pub struct Group {
    events: Vec<Event>,
    cache: Option<resctrl::Group>,
    cores: Option<(CpuSet, Taps)>,
    processes: BTreeMap<Tid, (Ticks, Taps)>,
    /// Counts from members that have left during this interval.
    parting: Vec<(Event, Progress)>,
}

impl Group {
    pub fn new(events: &[Event], cache: Option<resctrl::Group>) -> Self {
        let (cores, processes, parting) = Default::default();
        Self { events: events.to_vec(), cache, cores, processes, parting }
    }

    fn taps(&self, targets: impl Iterator<Item = Target>) -> Result<Taps> {
        let mut taps = Vec::new();
        for target in targets {
            for (&event, counted) in self.events.iter().filter_map(|e| Some((e, e.counted()?))) {
                taps.extend(open_tap(event, counted, target)?.map(|tap| (event, tap)));
            }
        }
        Ok(taps)
    }

    pub fn set_cores(&mut self, cpus: &CpuSet) -> Result<()> {
        self.cores = Some((cpus.clone(), self.taps(cpus.iter().map(Target::Cpu))?));
        self.cache.as_mut().map_or(Ok(()), |cache| cache.add_cpus(cpus))
    }

    pub fn is_of_cores(&self) -> bool {
        self.cores.is_some()
    }

    pub fn holds(&self, pid: Tid) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn add(&mut self, procs: &Procs, pid: Tid) -> Result<()> {
        let born = procs.living(pid).with_context(|| format!("there is no process {pid}"))?.born;
        let status = procs.file(pid, "status").unwrap_or_default();
        if let Some(leader) = values(&status, "Tgid:").find(|&leader| leader != u64::from(pid.0)) {
            bail!("{pid} is a thread; name its process, {leader}");
        }
        let threads: Vec<_> = procs.threads(pid).collect();
        let taps = self.taps(threads.iter().copied().map(Target::Thread));
        let taps = taps.with_context(|| format!("cannot monitor process {pid}"))?;
        if let Some(cache) = &mut self.cache {
            cache.add_threads(pid, &threads)?;
        }
        ensure!(procs.lives(pid, born), "process {pid} has just ended");
        self.processes.insert(pid, (born, taps));
        Ok(())
    }

    pub fn remove(&mut self, procs: &Procs, pid: Tid) -> Result<()> {
        let Some((born, mut taps)) = self.processes.remove(&pid) else { return Ok(()) };
        self.parting.extend(taps.iter_mut().map(|(event, tap)| (*event, tap.advance())));
        match &self.cache {
            Some(cache) if procs.lives(pid, born) => {
                cache.remove_threads(&Vec::from_iter(procs.threads(pid)))
            }
            _ => Ok(()),
        }
    }

    pub fn members(&self) -> Name {
        let pids = || Vec::from_iter(self.processes.keys().map(Tid::to_string)).join(",");
        Name(self.cores.as_ref().map_or_else(pids, |(cpus, _)| cpus.to_string()).into())
    }

    /// Each event's value for the interval that ends now.
    pub fn poll(&mut self, procs: &Procs) -> Result<Vec<Cell>> {
        let ended = self.processes.iter().filter(|&(&pid, &(born, _))| !procs.lives(pid, born));
        for pid in Vec::from_iter(ended.map(|(&pid, _)| pid)) {
            note!("process {pid} has ended");
            self.remove(procs, pid)?;
        }
        let cache = self.cache.as_mut().map(resctrl::Group::read).transpose()?.unwrap_or_default();
        let of_cores = self.cores.iter_mut().flat_map(|(_, taps)| taps);
        let taps = of_cores.chain(self.processes.values_mut().flat_map(|(_, taps)| taps));
        let mut progress = std::mem::take(&mut self.parting);
        progress.extend(taps.map(|(event, tap)| (*event, tap.advance())));

        let counts = |wanted| sum(progress.iter().filter(|p| p.0 == wanted).map(|p| p.1));
        let value = |&event: &Event| match event {
            Event::L3Occup => cache.occupancy.into(),
            Event::LmemBw => cache.local.into(),
            Event::TmemBw => cache.total.into(),
            // The two are read a moment apart, so the local can be a little the larger.
            Event::RmemBw => cache.total.zip(cache.local).map(|(t, l)| t.saturating_sub(l)).into(),
            Event::PerfIpc => {
                counts(event).map(|[instructions, cycles]| instructions / cycles).into()
            }
            Event::PerfLlcMiss | Event::PerfLlcRef => counts(event).map(|[n, _]| n as u64).into(),
        };
        Ok(self.events.iter().map(value).collect())
    }
}

/// Unknown if any part is, or if no part was there to count.
fn sum(parts: impl Iterator<Item = Progress>) -> Option<[f64; 2]> {
    let present = parts.filter_map(|part| match part {
        Progress::Counts(counts) => Some(Some(counts)),
        Progress::Unknown => Some(None),
        Progress::Offline => None,
    });
    present.reduce(|a, b| a.zip(b).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_with_an_unknown_part_is_unknown() {
        let some = Progress::Counts([1.0, 2.0]);
        assert_eq!(sum([some, Progress::Offline, some].into_iter()), Some([2.0, 4.0]));
        assert_eq!(sum([some, Progress::Unknown].into_iter()), None);
        assert_eq!(sum([Progress::Offline].into_iter()), None);
    }
}
