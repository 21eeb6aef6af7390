//! What a machine did between two ticks.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    Covers, CpuId, Joules, Khz, Moment, NodeMeter, RankWindow, Rest, Slowdown, TaskId, Tasks,
    Waited, Waiting, Watts,
};

/// Counters over some running time. Without hardware counters, only `time` is ever above zero,
/// and [`Reading::counting`] is false.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub time: Duration,
    pub instructions: u64,
    pub cycles: u64,
    /// Ticks at a fixed rate whatever the speed; derived from `time` where the CPU has none.
    pub ref_cycles: u64,
}

impl Counts {
    pub fn ipc(&self) -> Option<f64> {
        (self.cycles > 0).then(|| self.instructions as f64 / self.cycles as f64)
    }

    /// The speed that the clock really had.
    pub fn speed(&self) -> Option<Khz> {
        Khz::of(self.cycles, self.time).filter(|_| self.cycles > 0)
    }
}

impl AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.instructions += other.instructions;
        self.cycles += other.cycles;
        self.ref_cycles += other.ref_cycles;
    }
}

/// One task's running on one CPU.
///
/// A real CPU is sampled after about every millisecond of work. A window between two samples is
/// *clean* if no context switch and no change of speed fell in it. So a task that shares a CPU
/// loses a window at each switch, every task loses one or two at each change of speed, and one
/// that runs for under 2 ms at a time may have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub task: TaskId,
    pub cpu: CpuId,
    /// The best estimate of all that it did, clean windows included.
    pub total: Counts,
    /// Its clean windows: exact, and all at the speed last asked for. May be zero.
    pub clean: Counts,
    /// `None` unless waiting would have been seen.
    pub waiting: Option<Waiting>,
}

impl Sample {
    pub fn is_of_a_rank(&self) -> bool {
        self.waiting.is_some_and(|waiting| waiting.rank.is_some())
    }

    pub fn waited(&self) -> Waited {
        let waited = |waiting: Waiting| Waited { observed: self.total.time, waiting: waiting.time };
        self.waiting.map(waited).unwrap_or_default()
    }
}

/// All that one CPU ran. What its samples do not add up to was run by untracked tasks:
/// those too short-lived to be worth tracking, and those past the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuLoad {
    pub cpu: CpuId,
    pub total: Counts,
    /// Its *steady* windows: like clean ones, but they may hold switches among any tasks other
    /// than seeker. They are exact, but whose they are is known only where one program ran it all.
    pub steady: Counts,
    /// Its context switches, to and from idle included, if they were counted.
    pub switches: Option<u64>,
    /// The part of `total.time` that seeker itself ran, and the kernel's work on its writes.
    pub own: Duration,
    /// The part that sampling took. It is in the times of the tasks, but not in their instructions.
    pub interrupted: Duration,
    /// The counters missed part of the span (they were lent to a profiler, or samples were
    /// lost), so what else ran is unknown. That must never lead to a lower frequency.
    pub blind: bool,
}

/// What one cgroup's untracked threads ran on one CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Untracked {
    pub cpu: CpuId,
    pub cgroup: Arc<[u8]>,
    pub total: Counts,
    /// Its own budget. The loop sets it where a rule covers the cgroup.
    pub budget: Option<Slowdown>,
    /// The same, if that rule is an administrator's.
    pub ruled: Option<Slowdown>,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub now: Moment,
    /// The time since the previous reading.
    pub span: Duration,
    /// `now` by the wall clock, since the Unix epoch. The nodes of a cluster agree on it.
    pub wall: Duration,
    /// Whether there are hardware counters. Only `--observe` runs without.
    pub counting: bool,
    pub tasks: Tasks,
    /// At most one per task and CPU, in order of CPU, and only of tasks still in `tasks`.
    pub samples: Vec<Sample>,
    /// The clean windows of the samples that are ranks'. Each sample's are together, in order.
    pub windows: Vec<RankWindow>,
    /// The CPUs that ran anything or were blind, in order. The rest of the topology was idle.
    /// There may be others too, when tasks are to be brought in from them.
    pub cpus: Vec<CpuLoad>,
    /// The part of `cpus` that is in no sample, as far as its cgroup is known, in order of CPU.
    pub untracked: Vec<Untracked>,
    /// For each CPU that shares a core with one where seeker ran, for how long that was.
    pub contended: Vec<(CpuId, Duration)>,
    /// The running time of CPUs that are not counted, such as those that `--cpus` leaves out.
    pub unwatched: Duration,
    /// While the counters are released, each cgroup's running time by the kernel's own accounts.
    pub accounted: Vec<(Arc<[u8]>, Duration)>,
    /// The mean CPU time that changing one domain's speed takes, the kernel's worker included.
    pub write_cost: Option<Duration>,
    /// The time that one sample takes from a busy CPU, where that was measured.
    pub sample_cost: Option<Duration>,

    /// What the energy counter gained in `span`, where there is one. That is RAPL, or else a slow
    /// meter, which gains nothing between its updates and the whole step at each.
    pub energy: Option<Joules>,
    /// The time between those updates, as far as it is known. Zero for RAPL.
    pub energy_step: Duration,
    pub energy_covers: Covers,
    /// The widest meter that answers, even if it is also the counter.
    pub node_meter: Option<NodeMeter>,
    /// Each GPU's recent power, by its number, if it could be read.
    pub gpus: Vec<Option<Watts>>,
    /// The loop works this out from those, before the policy's step.
    pub rest: Rest,
}

impl Reading {
    /// The running time of all the CPUs together, counted or not.
    pub fn busy(&self) -> Duration {
        let counted = self.cpus.iter().map(|cpu| cpu.total.time);
        let accounted = self.accounted.iter().map(|&(_, time)| time);
        counted.chain(accounted).sum::<Duration>() + self.unwatched
    }

    /// Forgets what belonged to the previous tick alone.
    pub fn turn_over(&mut self) {
        self.tasks.turn_over();
        self.samples.clear();
        self.windows.clear();
        self.cpus.clear();
        self.untracked.clear();
        self.contended.clear();
        self.unwatched = Duration::ZERO;
        self.accounted.clear();
    }
}
