//! What runs on a simulated machine.

use std::sync::Arc;
use std::time::Duration;

use seeker_core::{CpuSet, Hint, Khz, Slowdown};

use crate::{Grid, Ranks, Requests, Rhythm};

/// What an instruction costs: `cycles / f + stall_ns`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    /// Cycles in the core.
    pub cycles: f64,
    /// Waiting for memory, which no clock shortens.
    pub stall_ns: f64,
}

impl Work {
    pub const CPU: Self = Self { cycles: 0.5, stall_ns: 0.0 };
    pub const MEM: Self = Self { cycles: 0.3, stall_ns: 1.68 };
    pub const MIX: Self = Self { cycles: 0.7, stall_ns: 0.32 };
    /// A chain of dependent instructions: low IPC, yet bound by the clock.
    pub const DEP: Self = Self { cycles: 2.5, stall_ns: 0.0 };

    /// Work that at `speed` has this IPC, and this share of its time scaling with the clock.
    pub fn measured(speed: Khz, ipc: f64, sensitivity: f64) -> Self {
        let sensitivity = sensitivity.clamp(1e-6, 1.0);
        Self { cycles: sensitivity / ipc, stall_ns: (1.0 - sensitivity) / ipc / speed.hz() * 1e9 }
    }

    /// Nanoseconds per instruction.
    pub fn nanos_at(self, speed: Khz) -> f64 {
        self.cycles / speed.hz() * 1e9 + self.stall_ns
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Runs until this much time has passed on the wall clock.
    Timed(Work, Duration),
    /// Runs this many instructions.
    Counted(Work, f64),
    Sleep(Duration),
}

/// Some identical tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub name: String,
    pub copies: usize,
    /// Played in order; each time through is a pass.
    pub phases: Vec<Phase>,
    /// The passes after which a task exits. By default it never does.
    pub passes: Option<u64>,
    /// How long after a task's exit a new process takes its place. By default none does.
    pub respawn: Option<Duration>,
    pub start: Duration,
    /// The greatest share by which a phase is randomly longer or shorter.
    pub jitter: f64,
    /// After each pass the copies wait for each other, spinning.
    pub barrier: bool,
    pub ranks: Ranks,
    /// How the instructions that are counted for the same work rise and fall. By default they do not.
    pub rhythm: Option<Arc<Rhythm>>,
    /// On a machine made of a grid, a grid for each phase, if they were measured one by one.
    pub grids: Vec<Arc<Grid>>,
    /// The CPUs that its owner allows. By default, all.
    pub cpus: Option<CpuSet>,
    /// Each copy is pinned to one of those CPUs, in turn.
    pub pinned: bool,
    /// False for kernel and real-time threads.
    pub movable: bool,
    pub cgroup: String,
    pub hint: Option<Hint>,
    pub budget: Option<Slowdown>,
    /// With these it runs a pass only for a request, and never exits.
    pub requests: Option<Requests>,
}

impl Job {
    /// One task that repeats `phases` for ever.
    pub fn new(name: &str, phases: Vec<Phase>) -> Self {
        Self {
            name: name.to_owned(),
            copies: 1,
            phases,
            passes: None,
            respawn: None,
            start: Duration::ZERO,
            jitter: 0.0,
            barrier: false,
            ranks: Ranks::default(),
            rhythm: None,
            grids: Vec::new(),
            cpus: None,
            pinned: false,
            movable: true,
            cgroup: "/".to_owned(),
            hint: None,
            budget: None,
            requests: None,
        }
    }

    /// Tasks that do one kind of work for ever.
    pub fn steady(name: &str, copies: usize, work: Work) -> Self {
        Self { copies, ..Self::new(name, vec![Phase::Timed(work, Duration::from_secs(3600))]) }
    }

    /// Whether its samples show its waiting.
    pub(crate) fn has_runtime(&self) -> bool {
        self.barrier && self.ranks.known_runtime
    }

    /// Whether its pace is set by the CPU alone, so that a delay makes the run longer.
    pub(crate) fn never_sleeps(&self) -> bool {
        self.requests.is_none()
            && self.respawn.is_none_or(|gap| gap.is_zero())
            && !self.phases.iter().any(|phase| matches!(phase, Phase::Sleep(_)))
    }
}
