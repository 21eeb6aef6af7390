//! What each CPU ran, from one perf group per CPU that samples after every few milliseconds of work.
//!
//! So the cost follows the busy CPUs: an idle one makes no samples, and sleeping threads add nothing.

mod error;
mod group;
mod own;
mod pace;
mod records;
mod storm;
mod windows;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use seeker_core::{CpuId, CpuSet, Khz, MAX_CPUS, Tid};

pub use self::error::CounterError;
use self::group::{Group, Lead, Listening, Recipe};
use self::own::OwnProcesses;
pub use self::pace::Cadence;
use self::pace::Pace;
use self::records::Record;
pub(crate) use self::records::{CgroupId, Fork, Thread};
use self::storm::Storm;
pub(crate) use self::windows::Tally;
use self::windows::Windows;
use crate::procfs::{self, Ticks};

/// Where tasks cannot be told apart, each CPU stands as one task, with an id past the kernel's.
const FIRST_STAND_IN: u32 = 1 << 22;
/// How often silent CPUs are checked against the kernel's own accounts.
const AUDIT: Duration = Duration::from_secs(1);
/// Work that the counters cannot have missed by chance.
const UNMISSABLE: Duration = Duration::from_millis(300);

/// The CPU that `tid` stands in for, if it is no real thread.
pub(crate) fn stands_in_for(tid: Tid) -> Option<CpuId> {
    tid.0.checked_sub(FIRST_STAND_IN).filter(|&cpu| cpu < MAX_CPUS).map(CpuId)
}

/// What happened to threads in one quantum.
#[derive(Debug, Default)]
pub(crate) struct Events {
    /// In order of time.
    pub forks: Vec<Fork>,
    pub exits: Vec<Tid>,
    pub renamed: Vec<Tid>,
    /// Some are missing.
    pub lost: bool,
}

struct Cpu {
    id: CpuId,
    top: Khz,
    /// `None` while it cannot be opened.
    group: Option<Group>,
    windows: Windows,
    pace: Pace,
    tally: Tally,
    /// The kernel's count of its busy time at the last audit, and the time sampled since.
    audited: Option<Ticks>,
    seen: Duration,
    /// It works, yet gives no samples.
    starved: bool,
}

impl Cpu {
    fn new(id: CpuId, top: Khz, lead: Lead, cadence: Cadence) -> Self {
        let windows = Windows::new(lead, top);
        let (pace, tally) = (Pace::new(&windows, cadence), Tally::default());
        Self {
            id,
            top,
            group: None,
            windows,
            pace,
            tally,
            audited: None,
            seen: Duration::ZERO,
            starved: false,
        }
    }

    fn open(
        &mut self,
        recipe: Recipe,
        quantum: Duration,
        listening: Listening,
    ) -> std::io::Result<()> {
        self.group = None;
        self.windows = Windows::new(recipe.lead, self.top);
        let mut group = Group::open(recipe, self.id, self.pace.period, quantum)?;
        group.listen(self.id, listening)?;
        self.group = Some(group);
        Ok(())
    }

    fn listen(&mut self, to: Listening) {
        self.windows.forget_switches();
        self.group.take_if(|group| group.listen(self.id, to).is_err());
    }

    fn drain(&mut self, events: &mut Events) {
        let Self { group: Some(group), windows, pace, tally, .. } = self else { return };
        let (mut broken, mut held) = (false, None);
        let book = |windows: &mut Windows, tally: &mut Tally, held: Option<_>| {
            if let Some((thread, at, values)) = held {
                windows.add(thread, at, values, pace.period, tally);
            }
        };
        group.drain(|record| match record {
            Record::Sample { thread, at, values } => {
                let earlier = held.replace((thread, at, values));
                if !windows.is_clean_until(&values) {
                    book(windows, tally, earlier);
                }
            }
            Record::Fork(fork) => events.forks.push(fork),
            Record::Exit(tid) => events.exits.push(tid),
            Record::Renamed(tid) => events.renamed.push(tid),
            Record::Gap => {
                book(windows, tally, held.take());
                windows.gap(tally);
                events.lost = true;
            }
            Record::Broken => broken = true,
        });
        book(windows, tally, held);
        if broken || (pace.review(windows, tally) && group.set_period(pace.period).is_err()) {
            self.group = None;
        }
    }

    fn read(&mut self, now: Duration) {
        let Some(values) = self.group.as_ref().and_then(Group::read) else {
            return self.group = None;
        };
        let tid =
            Tid(if self.windows.has_run(now, &values) { FIRST_STAND_IN + self.id.0 } else { 0 });
        let settled = self.windows.is_settled();
        self.windows.add(Thread { pid: tid, tid }, now, values, 0, &mut self.tally);
        // Whatever ran is that one task's, so a switch spoils nothing.
        if settled {
            self.tally.shares.iter_mut().for_each(|share| share.clean = share.total());
        }
    }
}

enum Source {
    Perf(Recipe),
    Proc(OwnProcesses),
}

pub(crate) struct Counters {
    source: Source,
    cpus: Vec<Cpu>,
    quantum: Duration,
    audited: Duration,
    storm: Storm,
    listening: Listening,
    pub events: Events,
}

impl Counters {
    /// Opens hardware counters on each CPU, given with its top speed.
    pub fn hardware(cpus: &[(CpuId, Khz)], cadence: Cadence) -> Result<Self, CounterError> {
        let [best, others @ ..] = Recipe::HARDWARE;
        others.into_iter().fold(Self::open(best, cpus, cadence), |opened, recipe| match opened {
            Err(CounterError::Absent { .. }) => Self::open(recipe, cpus, cadence),
            opened => opened,
        })
    }

    /// Opens the best that the machine and the user's privileges allow.
    pub fn best(cpus: &[(CpuId, Khz)], cadence: Cadence) -> Self {
        let opened =
            Self::hardware(cpus, cadence).or_else(|_| Self::open(Recipe::CLOCK, cpus, cadence));
        opened.unwrap_or_else(|_| {
            Self::new(Source::Proc(OwnProcesses::default()), Lead::Clock, cpus, cadence)
        })
    }

    fn new(source: Source, lead: Lead, cpus: &[(CpuId, Khz)], cadence: Cadence) -> Self {
        let cpus = cpus.iter().map(|&(id, top)| Cpu::new(id, top, lead, cadence)).collect();
        let (audited, storm, events) = Default::default();
        let quantum = cadence.longest;
        Self { source, cpus, quantum, audited, storm, listening: Listening::ALL, events }
    }

    fn open(recipe: Recipe, cpus: &[(CpuId, Khz)], cadence: Cadence) -> Result<Self, CounterError> {
        // If this fails, running out of descriptors says what to do.
        _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        let mut counters = Self::new(Source::Perf(recipe), recipe.lead, cpus, cadence);
        for cpu in &mut counters.cpus {
            if let Err(cause) = cpu.open(recipe, cadence.longest, Listening::ALL)
                && !(cause.raw_os_error() == Some(libc::ENODEV) && has_gone_offline(cpu.id))
            {
                return Err(CounterError::new(cause, cpu.id, cpus.len()));
            }
        }
        Ok(counters)
    }

    /// Whether this thread may open events on a whole CPU.
    pub fn permitted(cpu: CpuId) -> bool {
        Group::open(Recipe { lead: Lead::Clock, sampling: false }, cpu, 0, Duration::ZERO).is_ok()
    }

    pub fn is_hardware(&self) -> bool {
        matches!(self.source, Source::Perf(recipe) if recipe.lead != Lead::Clock)
    }

    pub fn hears_forks(&self) -> bool {
        self.listening.forks
    }

    pub fn describe(&self) -> &'static str {
        match self.source {
            Source::Perf(recipe) => recipe.describe(),
            Source::Proc(_) => "CPU time of your own processes, from /proc (no privilege for more)",
        }
    }

    /// Gathers all that has happened up to `now`, by the monotonic clock. In a storm, forks go
    /// unreported unless the caller `needs_forks`.
    pub fn collect(&mut self, now: Duration, needs_forks: impl FnOnce() -> bool) {
        let Events { forks, exits, renamed, lost } = &mut self.events;
        forks.clear();
        exits.clear();
        renamed.clear();
        *lost = false;
        self.cpus.iter_mut().for_each(|cpu| cpu.tally.clear());
        let recipe = match &mut self.source {
            Source::Perf(recipe) => *recipe,
            Source::Proc(own) => {
                return own.scan(now, |id, thread, time| {
                    if let Ok(at) = self.cpus.binary_search_by_key(&id, |cpu| cpu.id) {
                        self.cpus[at].tally.total.time += time;
                        self.cpus[at].tally.share(thread).mixed.time += time;
                    }
                });
            }
        };
        for cpu in &mut self.cpus {
            if recipe.sampling {
                cpu.drain(&mut self.events)
            } else {
                cpu.read(now)
            }
            self.storm.see(&cpu.tally);
            cpu.seen += cpu.tally.total.time;
            cpu.starved &= cpu.tally.total.time.is_zero();
            cpu.tally.blind |= cpu.starved || cpu.group.is_none();
        }
        self.events.forks.sort_unstable_by_key(|fork| fork.at);
        self.events.lost |= !self.listening.forks;
        let calm = self.storm.listens(now, self.events.forks.len());
        let listening = Listening { switches: calm, forks: calm || needs_forks() };
        if std::mem::replace(&mut self.listening, listening) != listening {
            self.cpus.iter_mut().for_each(|cpu| cpu.listen(listening));
        }
        if now >= self.audited + AUDIT {
            self.audited = now;
            self.audit(recipe);
        }
    }

    /// A CPU that gives no samples is idle, or a profiler has all its counters, or it was offline
    /// for a moment, which ends its events for good. Only the kernel's accounts tell which.
    fn audit(&mut self, recipe: Recipe) {
        let silent = |cpu: &Cpu| cpu.seen < UNMISSABLE / 10;
        let busy_times =
            if self.cpus.iter().any(silent) { procfs::busy_times() } else { Vec::new() };
        for cpu in &mut self.cpus {
            let busy = busy_times
                .binary_search_by_key(&cpu.id, |&(id, _)| id)
                .ok()
                .map(|at| busy_times[at].1);
            let since = busy
                .zip(cpu.audited)
                .map(|(now, then)| Ticks(now.0.saturating_sub(then.0)).duration());
            cpu.starved = silent(cpu) && since.is_some_and(|busy| busy >= UNMISSABLE);
            (cpu.audited, cpu.seen) = (busy, Duration::ZERO);
            if cpu.starved || cpu.group.is_none() {
                // Until this succeeds the CPU is reported as blind.
                _ = cpu.open(recipe, self.quantum, self.listening);
                self.events.lost = true;
            }
        }
    }

    /// The CPUs that ran anything, or cannot tell.
    pub fn tallies(&self) -> impl Iterator<Item = (CpuId, &Tally)> {
        let all = self.cpus.iter().map(|cpu| (cpu.id, &cpu.tally));
        all.filter(|(_, tally)| !tally.total.time.is_zero() || tally.is_blind())
    }

    pub fn speed_changed(&mut self, cpus: &CpuSet, speed: Khz, at: Duration) {
        for id in cpus.iter() {
            if let Ok(position) = self.cpus.binary_search_by_key(&id, |cpu| cpu.id) {
                self.cpus[position].windows.speed_changed(speed, at);
            }
        }
    }

    /// The CPUs whose counters have given nothing for some time.
    pub fn starved(&self) -> CpuSet {
        self.cpus
            .iter()
            .filter(|cpu| cpu.starved || cpu.group.is_none() && self.is_hardware())
            .map(|cpu| cpu.id)
            .collect()
    }

    /// Descriptors that become readable when work appears.
    pub fn alarms(&self) -> Vec<BorrowedFd<'_>> {
        let groups = self.cpus.iter().filter_map(|cpu| cpu.group.as_ref());
        groups.filter(|_| self.longest_rest().is_none()).map(Group::fd).collect()
    }

    /// How often to look for work, where nothing announces it.
    pub fn longest_rest(&self) -> Option<Duration> {
        (!matches!(self.source, Source::Perf(recipe) if recipe.sampling)).then_some(own::PERIOD)
    }
}

fn has_gone_offline(cpu: CpuId) -> bool {
    !crate::affinity::Masks::read().online.contains(cpu)
}
