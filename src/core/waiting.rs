//! What a thread's samples show of its waiting for other threads.
//!
//! A rank that waits spins inside its parallel runtime's library. So a sample that lands in such a
//! library is taken for waiting, and any other for work.

use std::ops::AddAssign;
use std::time::Duration;

use crate::Tid;

/// The waiting in one [`Sample`](crate::Sample).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waiting {
    /// The part of its running time. It comes from a few samples, so it is right only on average.
    pub time: Duration,
    /// `None` if its process has no parallel runtime.
    pub rank: Option<Rank>,
}

/// A thread of a process that has a parallel runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// Shared by the threads that it may wait for: its process, or the one that launched its job.
    pub group: Tid,
    /// Where its clean windows start and end in [`Reading::windows`](crate::Reading::windows).
    pub windows: (usize, usize),
}

/// A rank's counts between two samples, with no context switch or change of speed between them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RankWindow {
    pub seconds: f32,
    pub instructions: f32,
    pub cycles: f32,
    /// Whether the samples at its start and at its end landed in the runtime.
    pub began_waiting: bool,
    pub ended_waiting: bool,
}

/// Running time in which waiting would have been seen, and the part that was waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waited {
    pub observed: Duration,
    pub waiting: Duration,
}

impl Waited {
    pub fn share(self) -> Option<f64> {
        (!self.observed.is_zero()).then(|| self.waiting.div_duration_f64(self.observed).min(1.0))
    }
}

impl AddAssign for Waited {
    fn add_assign(&mut self, other: Self) {
        self.observed = self.observed.saturating_add(other.observed);
        self.waiting = self.waiting.saturating_add(other.waiting);
    }
}
