//! The steps of a job whose copies wait for each other.

use std::time::Duration;

use serde::Serialize;

/// The IPC of the loop in which they wait.
pub const SPIN_IPC: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Steps {
    /// The mean work in one, at the top speed.
    pub seconds: f64,
    /// The greatest share by which one copy's is randomly longer or shorter.
    pub jitter: f64,
}

/// A job as it stood when a barrier last opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Opening {
    pub wall: Duration,
    /// What it would have taken at the top speed: the longest work of each step.
    pub base_seconds: f64,
    pub joules: f64,
}

pub struct Barrier {
    steps: Steps,
    random: fastrand::Rng,
    /// By copy, the work that is left of this step.
    pub left: Vec<f64>,
    longest: f64,
    pub opened: Opening,
}

impl Barrier {
    pub fn new(steps: Steps, copies: usize, seed: u64) -> Self {
        let (random, left) = (fastrand::Rng::with_seed(seed), vec![0.0; copies]);
        let mut barrier = Self { steps, random, left, longest: 0.0, opened: Opening::default() };
        barrier.open(Duration::ZERO, 0.0);
        barrier
    }

    /// Begins the next step, at a time when the machine has used so many `joules`.
    pub fn open(&mut self, wall: Duration, joules: f64) {
        let base_seconds = self.opened.base_seconds + self.longest;
        self.opened = Opening { wall, base_seconds, joules };
        let Steps { seconds, jitter } = self.steps;
        self.left.fill_with(|| seconds * (1.0 + jitter * (2.0 * self.random.f64() - 1.0)));
        self.longest = self.left.iter().copied().fold(0.0, f64::max);
    }
}
