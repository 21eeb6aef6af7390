//! What each CPU ran, from one perf group per CPU that samples after every few milliseconds of work.
//!
//! So the cost follows the busy CPUs: an idle one makes no samples, and sleeping threads add nothing.

mod cpu;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod group;
mod interrupt;
mod own;
mod rate;
mod records;
mod sampling;
mod storm;
mod tally;
mod windows;
mod work;
mod workers;

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use seeker_core::{CpuId, CpuSet, Khz, MAX_CPUS, Tid};

use self::cpu::{Blindness, Cpu};
pub use self::error::CounterError;
pub(crate) use self::group::this_cpu;
use self::group::{EventSet, Group, Lead, Listening};
use self::own::OwnProcesses;
use self::rate::LeadRate;
pub(crate) use self::records::{CgroupId, Fork, Spot, Thread};
pub use self::sampling::Cadence;
use self::storm::Storm;
pub(crate) use self::tally::Tally;
pub use self::work::WorkCounter;
pub(crate) use self::workers::WorkerTrace;
use crate::procfs::MachineTimes;
use crate::runtimes::Runtimes;
use crate::sysfs;

/// Where tasks cannot be told apart, each CPU stands as one task, with an id past the kernel's.
const FIRST_STAND_IN: u32 = 1 << 22;
/// How often the counters are checked against the kernel's own accounts.
const CROSS_CHECK_PERIOD: Duration = Duration::from_secs(1);
/// The timer counts nanoseconds.
const TIMER_RATE: Khz = Khz(1_000_000);
/// Under a limit on sampling, a reading this many windows long is worth one more interrupt of each
/// busy CPU, so that it ends when its energy does.
const WINDOWS_PER_EXACT_READING: u32 = 16;
const MAX_SAMPLE_RATE: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
/// With a lower limit, windows must be over the 1 ms that short time slices need.
const LEAST_SAMPLE_RATE: u32 = 2000;
const SAMPLE_RATE_CURE: &str = "run `sysctl kernel.perf_event_max_sample_rate=10000`";

/// The CPU that `tid` stands in for, if it is no real thread.
pub(crate) fn stands_in_for(tid: Tid) -> Option<CpuId> {
    tid.0.checked_sub(FIRST_STAND_IN).filter(|&cpu| cpu < MAX_CPUS).map(CpuId)
}

/// The shortest window that the kernel will not throttle: it is half as frequent as allowed, since
/// the limit applies to each timer tick. The kernel lowers that limit when interrupts are slow.
fn unthrottled_window() -> Duration {
    let rate = sysfs::read(MAX_SAMPLE_RATE).ok();
    rate.and_then(|rate| Duration::from_secs(2).checked_div(rate)).unwrap_or_default()
}

/// If this fails, running out of descriptors says what to do.
fn raise_descriptor_limit() {
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

/// What happened to threads in one quantum.
#[derive(Debug, Default)]
pub(crate) struct Events {
    /// In order of time.
    pub forks: Vec<Fork>,
    pub exits: Vec<Tid>,
    pub renamed: Vec<Tid>,
    /// The cgroups that were made, with their paths.
    pub cgroups: Vec<(CgroupId, Arc<[u8]>)>,
    /// Some are missing.
    pub lost: bool,
}

enum Source {
    Perf(EventSet),
    Proc(OwnProcesses),
}

pub(crate) struct Counters {
    source: Source,
    cpus: Vec<Cpu>,
    quantum: Duration,
    collected: Duration,
    cross_checked: Duration,
    /// The shortest windows that the policy and the kernel allow.
    policy_limit: Duration,
    kernel_limit: Duration,
    storm: Storm,
    listening: Listening,
    pub events: Events,
    /// The time that one sample takes from a busy CPU.
    pub sample_cost: Option<Duration>,
}

impl Counters {
    /// Opens hardware counters on each CPU, given with its top speed.
    pub fn hardware(cpus: &[(CpuId, Khz)], cadence: Cadence) -> Result<Self, CounterError> {
        let sets = EventSet::hardware();
        sets[1..].iter().fold(Self::open(sets[0], cpus, cadence), |opened, &set| match opened {
            Err(CounterError::Absent { .. }) => Self::open(set, cpus, cadence),
            opened => opened,
        })
    }

    /// Opens the best that the machine and the user's privileges allow.
    pub fn best(cpus: &[(CpuId, Khz)], cadence: Cadence) -> Self {
        let opened =
            Self::hardware(cpus, cadence).or_else(|_| Self::open(EventSet::CLOCK, cpus, cadence));
        opened.unwrap_or_else(|_| Self::new(Source::Proc(OwnProcesses::default()), cpus, cadence))
    }

    fn new(source: Source, cpus: &[(CpuId, Khz)], cadence: Cadence) -> Self {
        let set = if let Source::Perf(set) = source { set } else { EventSet::CLOCK };
        let reference = (set.lead == Lead::RefCycles).then(|| set.reference_rate()).flatten();
        let rate = |top| match set.lead {
            Lead::RefCycles => LeadRate::fixed(reference.unwrap_or(top)),
            Lead::Cycles => LeadRate::of_clock(top),
            Lead::Clock => LeadRate::fixed(TIMER_RATE),
        };
        Self {
            source,
            cpus: cpus
                .iter()
                .map(|&(id, top)| Cpu::new(id, top, set.lead, rate(top), cadence))
                .collect(),
            quantum: cadence.longest,
            collected: Duration::ZERO,
            cross_checked: Duration::ZERO,
            policy_limit: Duration::ZERO,
            kernel_limit: unthrottled_window(),
            storm: Storm::default(),
            listening: Listening::ALL,
            events: Events::default(),
            sample_cost: None,
        }
    }

    fn open(set: EventSet, cpus: &[(CpuId, Khz)], cadence: Cadence) -> Result<Self, CounterError> {
        raise_descriptor_limit();
        let mut counters = Self::new(Source::Perf(set), cpus, cadence);
        // Before the CPUs' own groups, which may need every counter.
        let period = counters.cpus.first().filter(|_| set.sampling).map(Cpu::period);
        counters.sample_cost = period.and_then(|period| interrupt::sample_cost(set, period));
        for cpu in &mut counters.cpus {
            if let Err(cause) = cpu.open(set, cadence.longest, Listening::ALL)
                && !(cause.raw_os_error() == Some(libc::ENODEV) && has_gone_offline(cpu.id))
            {
                return Err(CounterError::new(cause, cpu.id, cpus.len()));
            }
        }
        Ok(counters)
    }

    /// Whether this thread may open events on a whole CPU.
    pub fn permitted(cpu: CpuId) -> bool {
        Group::open(EventSet { sampling: false, ..EventSet::CLOCK }, cpu, 0, Duration::ZERO).is_ok()
    }

    pub fn is_hardware(&self) -> bool {
        matches!(self.source, Source::Perf(set) if set.lead != Lead::Clock)
    }

    /// Whether samples say where each thread was.
    pub fn has_addresses(&self) -> bool {
        matches!(self.source, Source::Perf(set) if set.sampling)
    }

    pub fn hears_forks(&self) -> bool {
        self.listening.forks
    }

    pub fn describe(&self) -> &'static str {
        match self.source {
            Source::Perf(set) => set.describe(),
            Source::Proc(_) => "CPU time of your own processes, from /proc (no privilege for more)",
        }
    }

    /// Gathers all that has happened up to `now`, by the monotonic clock. In a storm, forks go
    /// unreported unless the caller `needs_forks`.
    pub fn collect(
        &mut self,
        now: Duration,
        runtimes: &mut Runtimes,
        needs_forks: impl FnOnce() -> bool,
    ) {
        let Events { forks, exits, renamed, cgroups, lost } = &mut self.events;
        forks.clear();
        exits.clear();
        renamed.clear();
        cgroups.clear();
        *lost = false;
        self.cpus.iter_mut().for_each(|cpu| cpu.tally.clear());
        let set = match &mut self.source {
            Source::Perf(set) => *set,
            Source::Proc(own) => {
                return own.scan(now, |id, thread, time| {
                    if let Ok(at) = self.cpus.binary_search_by_key(&id, |cpu| cpu.id) {
                        self.cpus[at].tally.total.time += time;
                        self.cpus[at].tally.share(thread, CgroupId::default()).mixed.time += time;
                    }
                });
            }
        };
        let span = now - std::mem::replace(&mut self.collected, now);
        let exact = set.lead != Lead::Clock
            && !self.policy_limit.is_zero()
            && span >= self.policy_limit * WINDOWS_PER_EXACT_READING;
        let least = self.policy_limit.max(self.kernel_limit);
        let here = this_cpu();
        for cpu in &mut self.cpus {
            if set.sampling {
                cpu.drain(&mut self.events, runtimes, exact.then_some(now));
                cpu.update_period(least);
            } else {
                cpu.read(now);
            }
            if cpu.id == here {
                cpu.windows.disturb();
            }
            self.storm.see(&cpu.tally);
            cpu.end_quantum();
        }
        self.events.forks.sort_unstable_by_key(|fork| fork.at);
        self.events.lost |= !self.listening.forks;
        let calm = self.storm.listens(now, self.events.forks.len());
        let listening = Listening { switches: calm, forks: calm || needs_forks() };
        if std::mem::replace(&mut self.listening, listening) != listening {
            self.cpus.iter_mut().for_each(|cpu| cpu.listen(listening));
        }
        if now >= self.cross_checked + CROSS_CHECK_PERIOD {
            self.cross_check(set, now);
        }
    }

    fn cross_check(&mut self, set: EventSet, now: Duration) {
        let span = now - std::mem::replace(&mut self.cross_checked, now);
        if self.kernel_limit > Duration::from_secs(2) / LEAST_SAMPLE_RATE
            || self.cpus.iter().any(Cpu::was_throttled)
        {
            self.kernel_limit = unthrottled_window();
        }
        let needed = !set.guests || self.cpus.iter().any(Cpu::needs_account);
        let accounts = needed.then(MachineTimes::read).flatten().unwrap_or_default().cpus;
        for cpu in &mut self.cpus {
            let at = accounts.binary_search_by_key(&cpu.id, |&(id, _)| id).ok();
            cpu.cross_check(at.map(|at| accounts[at].1), span, set);
            if cpu.blindness == Some(Blindness::Starved) || cpu.group.is_none() {
                // Until this succeeds the CPU is reported as blind.
                _ = cpu.open(set, self.quantum, self.listening);
                self.events.lost = true;
            }
        }
    }

    /// From now on, samples no CPU more often than once in `least` of its work.
    pub fn limit_sampling(&mut self, least: Duration) {
        if std::mem::replace(&mut self.policy_limit, least) != least
            && matches!(self.source, Source::Perf(set) if set.sampling)
        {
            self.cpus.iter_mut().for_each(|cpu| cpu.update_period(least.max(self.kernel_limit)));
        }
    }

    /// The CPUs that ran anything, or cannot tell.
    pub fn tallies(&mut self) -> impl Iterator<Item = (CpuId, &mut Tally)> {
        let all = self.cpus.iter_mut().map(|cpu| (cpu.id, &mut cpu.tally));
        all.filter(|(_, tally)| !tally.total.time.is_zero() || tally.is_blind())
    }

    pub fn speed_changed(&mut self, cpus: &CpuSet, speed: Khz, at: Duration) {
        for id in cpus.iter() {
            if let Ok(position) = self.cpus.binary_search_by_key(&id, |cpu| cpu.id) {
                self.cpus[position].windows.speed_changed(speed, at);
            }
        }
    }

    /// Why some CPUs have been blind for some time.
    pub fn problems(&self) -> Vec<String> {
        let blindness = |cpu: &Cpu| match cpu.group {
            None if self.is_hardware() => Some(Blindness::Starved),
            _ => cpu.blindness,
        };
        let describe = |why| {
            let affected = self.cpus.iter().filter(|cpu| blindness(cpu) == Some(why));
            let cpus: CpuSet = affected.map(|cpu| cpu.id).collect();
            (!cpus.is_empty()).then(|| match why {
                Blindness::Starved => format!(
                    "the counters of CPU {cpus} give nothing, so it is not slowed; to profile, run `seeker pause` first"
                ),
                Blindness::Throttled => format!(
                    "the kernel keeps stopping the counters of CPU {cpus}, so it is not slowed; {SAMPLE_RATE_CURE}"
                ),
                Blindness::Guest => format!(
                    "CPU {cpus} runs a virtual machine, which the counters may not look into, so it is not slowed"
                ),
            })
        };
        [Blindness::Starved, Blindness::Throttled, Blindness::Guest]
            .into_iter()
            .filter_map(describe)
            .collect()
    }

    /// Descriptors that become readable when work appears.
    pub fn alarms(&self) -> Vec<BorrowedFd<'_>> {
        let groups = self.cpus.iter().filter_map(|cpu| cpu.group.as_ref());
        groups.filter(|_| self.longest_rest().is_none()).map(Group::fd).collect()
    }

    /// The longest that busy CPUs can go unread before samples are lost.
    pub fn longest_unread(&self) -> Duration {
        group::ring_time(self.quantum, self.policy_limit)
    }

    /// How often to look for work, where nothing announces it.
    pub fn longest_rest(&self) -> Option<Duration> {
        (!matches!(self.source, Source::Perf(set) if set.sampling)).then_some(own::PERIOD)
    }
}

fn has_gone_offline(cpu: CpuId) -> bool {
    !crate::hotplug::cpu_list("online").contains(cpu)
}
