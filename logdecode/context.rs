//! What earlier records say about later ones.

use std::time::Duration;

use foldhash::HashMap;
use seeker_log::{Description, Energy, Entry, Record, Rest};

/// The run, the machine and the live tasks' names, as of the last entry noted.
#[derive(Clone, Debug, Default)]
pub struct Context {
    run: u64,
    now: Duration,
    description: Option<Description>,
    domains: HashMap<u32, usize>,
    names: HashMap<u32, String>,
    /// Each task's process, user and escaped cgroup.
    owners: HashMap<u32, (u32, u32, String)>,
    /// The task of the last entry, if that was its exit. It keeps its name until the next.
    leaving: Option<u32>,
    rest: Option<Rest>,
}

impl Context {
    pub fn note(&mut self, entry: &Entry) {
        if let Some(tid) = self.leaving.take() {
            self.names.remove(&tid);
            self.owners.remove(&tid);
        }
        match &entry.record {
            Record::Description(new) => self.describe(entry.at, new),
            Record::Pid(pid) => drop(self.names.insert(pid.tid, pid.name.to_string())),
            Record::Owner(r) => {
                drop(self.owners.insert(r.tid, (r.pid, r.uid, r.cgroup.to_string())))
            }
            Record::Rest(rest) => self.rest = Some(rest.clone()),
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
            self.owners.clear();
            self.rest = None;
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

    /// A task's process, user and escaped cgroup. Logs of the first release do not have them.
    pub fn owner(&self, tid: u32) -> (Option<u32>, Option<u32>, Option<&str>) {
        let owner = self.owners.get(&tid);
        owner
            .map_or((None, None, None), |(pid, uid, cgroup)| (Some(*pid), Some(*uid), Some(cgroup)))
    }

    /// The draw that the run was told its energy counter does not see.
    fn platform_watts(&self) -> Option<f64> {
        let mut options = self.description()?.options.iter();
        options.find(|(name, _)| name == "platform-watts")?.1.parse().ok()
    }

    /// What the run's savings cover, in one word.
    pub fn covers(&self) -> &str {
        let given = if self.platform_watts().is_some() { "machine" } else { "package" };
        self.rest.as_ref().map_or(given, |rest| &rest.covers)
    }

    /// What the machine used beside the counter's `energy`, which is the last entry noted.
    /// Logs from before there were records of that have only the option.
    pub fn rest_joules(&self, energy: &Energy) -> Option<f64> {
        let given = || Some(self.platform_watts()? * energy.span.as_secs_f64());
        energy.used_joules.and(self.rest.as_ref().map(|rest| rest.joules).or_else(given))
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
