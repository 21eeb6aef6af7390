//! One CPU's counters, sampled as a real CPU's are.

use std::ops::AddAssign;
use std::time::Duration;

use seeker_core::{Counts, CpuId, Khz};

use crate::addresses::Addresses;
use crate::{MILLISECOND, Nanos};

/// The running time between two samples, unless the daemon asks for a longer one.
pub const WINDOW: Nanos = MILLISECOND;

#[derive(Clone, Copy, Default)]
pub struct ExactCounts {
    pub time: Nanos,
    pub instructions: f64,
    pub cycles: f64,
}

impl ExactCounts {
    /// Adds `time` of the steady running that `run` sums up.
    pub fn add(&mut self, run: ExactCounts, time: Nanos) {
        let share = time as f64 / run.time.max(1) as f64;
        self.time += time;
        self.instructions += run.instructions * share;
        self.cycles += run.cycles * share;
    }

    /// As read with relative errors in the instructions and the cycles, at this reference rate.
    pub fn counts(self, reference: Khz, errors: [f64; 2]) -> Counts {
        let time = Duration::from_nanos(self.time);
        Counts {
            time,
            instructions: (self.instructions * (1.0 + errors[0])).round() as u64,
            cycles: (self.cycles * (1.0 + errors[1])).round() as u64,
            ref_cycles: reference.cycles_in(time),
        }
    }
}

impl AddAssign for ExactCounts {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.instructions += other.instructions;
        self.cycles += other.cycles;
    }
}

/// What one process did on this CPU.
pub struct Share {
    pub thread: usize,
    /// Which of the processes that have had the thread's place.
    pub life: u64,
    pub total: ExactCounts,
    pub clean: ExactCounts,
    /// What the earlier processes in that place did.
    pub departed: ExactCounts,
}

#[derive(Default)]
pub struct Counters {
    pub total: ExactCounts,
    /// The part of `total.time` that was the daemon's.
    pub own: Nanos,
    /// The part that sampling took.
    pub interrupted: Nanos,
    pub shares: Vec<Share>,
    /// The windows that held neither a change of speed nor the daemon, whoever else ran in them.
    pub steady: ExactCounts,
    pub switches: u64,
    pub addresses: Addresses,
    /// The time since the last sample.
    phase: Nanos,
    /// What the open window holds of this reading, unless it is spoilt.
    open: Option<ExactCounts>,
    /// The same, but a switch does not spoil it.
    open_steady: Option<ExactCounts>,
}

impl Counters {
    /// No two CPUs sample at the same moments.
    pub fn new(cpu: CpuId) -> Self {
        let golden = (f64::from(cpu.0) * 0.618_034).fract();
        Self { phase: (golden * WINDOW as f64) as Nanos, ..Self::default() }
    }

    /// Counts some steady running, with a sample after every `window` of it. For a rank, it is told
    /// whether that is `in_runtime`.
    pub fn count(
        &mut self,
        thread: usize,
        life: u64,
        in_runtime: Option<bool>,
        run: ExactCounts,
        window: Nanos,
    ) {
        let known = self.shares.iter().position(|share| share.thread == thread);
        let none = ExactCounts::default();
        let fresh = |departed| Share { thread, life, total: none, clean: none, departed };
        let at = known.unwrap_or_else(|| {
            self.shares.push(fresh(none));
            self.shares.len() - 1
        });
        let share = &mut self.shares[at];
        if share.life != life {
            share.departed += share.total;
            *share = fresh(share.departed);
        }
        self.total.add(run, run.time);
        share.total.add(run, run.time);

        self.phase = self.phase.min(window);
        if let Some(waiting) = in_runtime {
            self.addresses.count(thread, waiting, run, window - self.phase, window);
        }
        let head = run.time.min(window - self.phase);
        for (open, sum) in
            [(&mut self.open, &mut share.clean), (&mut self.open_steady, &mut self.steady)]
        {
            if let Some(open) = open {
                open.add(run, head);
            }
            if self.phase + head == window {
                let tail = (run.time - head) % window;
                let closed = open.take().unwrap_or_default();
                sum.add(closed, closed.time);
                sum.add(run, run.time - head - tail);
                open.insert(ExactCounts::default()).add(run, tail);
            }
        }
        self.phase = (self.phase + run.time) % window;
    }

    pub fn count_own(&mut self, run: ExactCounts) {
        self.total += run;
        self.own += run.time;
    }

    /// Ends the open window between two samples, as reading the counters does.
    pub fn close_window(&mut self, running: usize) {
        let closed = self.open.replace(ExactCounts::default()).unwrap_or_default();
        self.steady += self.open_steady.replace(ExactCounts::default()).unwrap_or_default();
        if let Some(share) = self.shares.iter_mut().find(|share| share.thread == running) {
            share.clean += closed;
        }
    }

    /// A context switch falls in the open window.
    pub fn switch(&mut self) {
        self.switches += 1;
        self.open = None;
        self.addresses.spoil_window();
    }

    /// The daemon runs in the open window.
    pub fn disturb(&mut self) {
        (self.open, self.open_steady) = (None, None);
        self.addresses.spoil_window();
    }

    /// Nothing counted so far was at the speed now asked for.
    pub fn spoil_all(&mut self) {
        self.disturb();
        self.addresses.spoil_all();
        self.steady = ExactCounts::default();
        self.shares.iter_mut().for_each(|share| share.clean = ExactCounts::default());
    }

    pub fn turn_over(&mut self) {
        self.total = ExactCounts::default();
        (self.own, self.interrupted) = (0, 0);
        self.shares.clear();
        self.steady = ExactCounts::default();
        self.switches = 0;
        self.addresses.turn_over();
        self.open = self.open.map(|_| ExactCounts::default());
        self.open_steady = self.open_steady.map(|_| ExactCounts::default());
    }
}
