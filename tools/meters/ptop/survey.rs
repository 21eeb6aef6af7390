//! Everything that ptop reads in an interval.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use seeker_core::{CpuSet, Joules, Tid};
use seeker_linux::meters::{EnergyMeter, Scope};

use super::network::{Method, Network};
use super::processes::{Process, ProcessTable};
use super::share::{Activity, Interval};
use crate::kernel::EventSums;
use crate::procs::Procs;

/// Ends a span, and returns the energy of the packages and of their DRAM in it. Neither is ever
/// off, so a counter that has not moved tells nothing.
pub fn package_and_dram(meter: &mut EnergyMeter) -> [Option<Joules>; 2] {
    let used = meter.take();
    crate::pass_on_notes(meter);
    [used.main, used.dram].map(|span| span.joules().filter(|joules| joules.0 > 0.0))
}

/// Which sources this machine has.
#[derive(Clone, Copy, Debug)]
pub struct Sources {
    pub dram: bool,
    pub misses: bool,
    pub disk: bool,
    pub network: bool,
}

pub struct Survey {
    procs: Procs,
    table: ProcessTable,
    meter: Option<EnergyMeter>,
    cycles: Option<EventSums>,
    misses: Option<EventSums>,
    network: Option<Network>,
    cpus: CpuSet,
    busy: Duration,
    energy_read: Instant,
}

fn load(procs: &Procs) -> Result<(CpuSet, Duration)> {
    let file = procs.path().join("stat");
    procs.load().with_context(|| format!("cannot read {}; is /proc mounted?", file.display()))
}

fn open_network(asked: Option<Method>, cpus: &CpuSet) -> Result<Option<Network>> {
    if let Some(method) = asked {
        return Network::open(method, cpus);
    }
    let network = Network::open(Method::Calls, cpus).or_else(|error| {
        note!("network traffic is that of open TCP connections only: {error:#}");
        Network::open(Method::Tcp, cpus)
    });
    Ok(network.inspect_err(|error| note!("no network columns: {error:#}")).unwrap_or(None))
}

impl Survey {
    pub fn open(sysroot: &Path, method: Option<Method>) -> Result<Self> {
        let procs = Procs::new(sysroot);
        let (cpus, _) = load(&procs)?;
        let modelled = |error: &_| note!("CPU energy is a model, not a measurement: {error}");
        let mut meter = EnergyMeter::open(sysroot).inspect_err(modelled).ok();
        let (mut cycles, mut misses, mut network) = (None, None, None);
        if procs.is_live() {
            let uncounted = |error: &_| note!("no memory energy by process: {error}");
            misses = EventSums::cache_misses(&cpus).inspect_err(uncounted).ok();
            cycles = EventSums::cycles(&cpus).ok();
            network = open_network(method, &cpus)?;
        } else {
            let why = format!("{} is not the running kernel's", procs.path().display());
            ensure!(method.is_none_or(|m| m == Method::Off), "{why}; leave out --network");
            note!("no memory or network activity: {why}");
        }
        let table = ProcessTable::new(procs.clone());
        if table.processes.values().any(|process| process.did.disk.is_none()) {
            note!("some processes' disk traffic is left blank: it needs root and CAP_SYS_PTRACE");
        }
        for tally in cycles.iter().chain(&misses) {
            tally.take();
        }
        // The first interval starts here.
        meter.as_mut().map(package_and_dram);
        let (energy_read, (_, busy)) = (Instant::now(), load(&procs)?);
        Ok(Self { procs, table, meter, cycles, misses, network, cpus, busy, energy_read })
    }

    pub fn sources(&self) -> Sources {
        let mut channels = self.meter.iter().flat_map(EnergyMeter::channels);
        Sources {
            dram: channels.any(|channel| channel.scope == Scope::Dram),
            misses: self.misses.is_some(),
            disk: self.table.processes.values().any(|process| process.did.disk.is_some()),
            network: self.network.is_some(),
        }
    }

    /// The longest wait for a call of `keep_up`.
    pub fn patience(&self) -> Option<Duration> {
        self.meter.as_ref()?.longest_wait()
    }

    /// Reads the energy counters, so that no wrap goes unseen.
    pub fn keep_up(&mut self) {
        self.meter.iter_mut().for_each(EnergyMeter::keep_up);
    }

    /// Ends an interval. Also returns the activity that no known process explains.
    pub fn take(&mut self) -> Result<(Interval, Activity)> {
        let [package, dram] = self.meter.as_mut().map(package_and_dram).unwrap_or_default();
        let read = Instant::now();
        let time = read - std::mem::replace(&mut self.energy_read, read);
        let (cpus, busy) = load(&self.procs)?;
        let mut counts = [&self.cycles, &self.misses].map(|tally| Some(tally.as_ref()?.take().0));
        self.table.take();

        let processes = &mut self.table.processes;
        let ran = processes.iter().filter(|(_, process)| !process.did.cpu_time.is_zero());
        let active: Vec<_> = ran.map(|(&pid, _)| pid).collect();
        let traffic = self.network.as_mut().map(|network| network.take(&self.procs, &active));
        let mut traffic = traffic.transpose()?;
        let polled = self.network.as_ref().is_some_and(|network| network.method() == Method::Tcp);
        let mut unexplained = busy.saturating_sub(std::mem::replace(&mut self.busy, busy));
        for (pid, Process { did, .. }) in processes {
            unexplained = unexplained.saturating_sub(did.cpu_time);
            [did.cycles, did.misses] = counts.each_mut().map(|counts| claim(counts, pid));
            // Whoever may not read a process's disk traffic may not list its sockets either.
            did.network = claim(&mut traffic, pid).filter(|_| !polled || did.disk.is_some());
        }
        let [cycles, misses] = counts.map(rest);
        let network = rest(traffic);
        if cpus != self.cpus {
            self.follow_hotplug(cpus);
        }
        let interval = Interval { time, cpus: self.cpus.len(), package, dram };
        Ok((interval, Activity { cpu_time: unexplained, cycles, misses, disk: None, network }))
    }

    pub fn processes(&self) -> &HashMap<Tid, Process> {
        &self.table.processes
    }

    /// A CPU that comes online has no counters. If opening fails, the next interval tries again.
    fn follow_hotplug(&mut self, cpus: CpuSet) {
        let mut reopen = || -> Result<()> {
            if let Some(tally) = &mut self.cycles {
                *tally = EventSums::cycles(&cpus)?;
            }
            if let Some(tally) = &mut self.misses {
                *tally = EventSums::cache_misses(&cpus)?;
            }
            if let Some(Network::Calls { .. }) = self.network {
                self.network = Network::open(Method::Calls, &cpus)?;
            }
            Ok(())
        };
        match reopen() {
            Ok(()) => self.cpus = cpus,
            Err(error) => note!("cannot yet count on CPUs {cpus}: {error:#}"),
        }
    }
}

fn claim<T: Default>(amounts: &mut Option<HashMap<Tid, T>>, pid: &Tid) -> Option<T> {
    Some(amounts.as_mut()?.remove(pid).unwrap_or_default())
}

fn rest<T: Default + std::ops::Add<Output = T>>(amounts: Option<HashMap<Tid, T>>) -> Option<T> {
    Some(amounts?.into_values().fold(T::default(), T::add))
}
