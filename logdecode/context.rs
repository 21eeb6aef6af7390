//! What earlier records say about later ones.

use std::time::Duration;

use foldhash::HashMap;
use seeker_log::{Description, Entry, Record};

/// The run, the machine and the live tasks' names, as of the last entry noted.
#[derive(Clone, Debug, Default)]
pub struct Context {
    run: u64,
    now: Duration,
    description: Option<Description>,
    domains: HashMap<u32, usize>,
    names: HashMap<u32, String>,
    /// The task of the last entry, if that was its exit. It keeps its name until the next.
    leaving: Option<u32>,
}

impl Context {
    pub fn note(&mut self, entry: &Entry) {
        if let Some(tid) = self.leaving.take() {
            self.names.remove(&tid);
        }
        match &entry.record {
            Record::Description(new) => self.describe(entry.at, new),
            Record::Pid(pid) => drop(self.names.insert(pid.tid, pid.name.to_string())),
            Record::Exit { tid } => self.leaving = Some(*tid),
            _ => {}
        }
        self.now = entry.at;
    }

    fn describe(&mut self, at: Duration, new: &Description) {
        // Simulated runs all start at the epoch, so only the clock's going back tells them apart.
        let other = |old: &Description| (old.origin, old.started) != (new.origin, new.started);
        if self.description.as_ref().is_some_and(other) || at < self.now {
            self.run += 1;
            self.names.clear();
        }
        let domains = new.domains.iter().enumerate();
        self.domains = domains.flat_map(|(n, d)| d.cpus.iter().map(move |&cpu| (cpu, n))).collect();
        self.description = Some(new.clone());
    }

    /// Counts the daemon's runs from 0. The files of one run share a number.
    pub fn run(&self) -> u64 {
        self.run
    }

    pub fn description(&self) -> Option<&Description> {
        self.description.as_ref()
    }

    /// Escaped, so it is one line of printable text.
    pub fn name(&self, tid: u32) -> Option<&str> {
        self.names.get(&tid).map(String::as_str)
    }

    /// An index into the description's domains.
    pub fn domain_of(&self, cpu: u32) -> Option<usize> {
        self.domains.get(&cpu).copied()
    }

    pub fn khz(&self, cpu: u32, state: u16) -> Option<u32> {
        let domain = &self.description()?.domains[self.domain_of(cpu)?];
        domain.states_khz.get(usize::from(state)).copied()
    }
}
