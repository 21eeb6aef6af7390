//! The known work of `seeker doctor --measure`, in a process of its own, as a user's would be.
//!
//! It prints an empty line once it is ready. It then answers each [`Order`], a line of JSON, with a
//! line that lists each thread's steps a second, by the wall clock.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use seeker_core::CpuSet;
use serde::{Deserialize, Serialize};

use crate::speedometer::confine;
use crate::work::{self, Maze};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Compute,
    Memory,
    /// Each of those in turn, for about a tenth of a second.
    Phased,
    /// Some of each, and then a barrier at which the threads spin. Every second one has half as much.
    Barrier,
}

impl Work {
    pub const ALL: [Self; 4] = [Self::Compute, Self::Memory, Self::Phased, Self::Barrier];

    /// The pieces of computing and of loading in one step of this thread.
    fn step(self, rank: usize) -> (u64, u64) {
        match self {
            Self::Compute => (4, 0),
            Self::Memory => (0, 4),
            Self::Phased => (16, 16),
            Self::Barrier if rank.is_multiple_of(2) => (4, 4),
            Self::Barrier => (2, 2),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub work: Work,
    /// The CPUs that each thread may run on.
    pub threads: Vec<CpuSet>,
    /// Each thread then finishes its step.
    pub length: Duration,
}

/// What a thread does. A piece takes some milliseconds.
pub trait Kernels: Sync {
    fn compute(&self, pieces: u64);
    fn load(&self, pieces: u64);

    fn wait(&self, arrivals: &AtomicU64, wanted: u64) {
        spin(arrivals, wanted);
    }
}

/// Waits as a parallel runtime does.
#[inline(never)]
pub fn spin(arrivals: &AtomicU64, wanted: u64) {
    while arrivals.load(Acquire) < wanted {
        std::hint::spin_loop();
    }
}

impl Kernels for Maze {
    fn compute(&self, pieces: u64) {
        work::add(pieces * work::ADDITIONS);
    }

    fn load(&self, pieces: u64) {
        // Threads that walked on would fall in behind each other, and find their cells in the cache.
        for _ in 0..pieces {
            self.walk_from(fastrand::usize(..), work::LOADS);
        }
    }
}

/// A thread on each of these CPUs.
pub fn pinned(cpus: &CpuSet) -> Vec<CpuSet> {
    cpus.iter().map(|cpu| CpuSet::from_iter([cpu])).collect()
}

impl Order {
    fn run(&self, kernels: &impl Kernels) -> Result<Vec<f64>> {
        let (arrivals, last_step) = (&AtomicU64::new(0), &AtomicU64::new(u64::MAX));
        let (deadline, ranks) = (Instant::now() + self.length, self.threads.len() as u64);
        let run_rank = |rank: usize, cpus: &CpuSet| {
            // Even a thread that is in the wrong place goes on, since others may wait for it.
            let placed = confine(cpus.iter());
            let (start, (computing, loading)) = (Instant::now(), self.work.step(rank));
            let mut is_last = |&step: &u64| {
                kernels.compute(computing);
                kernels.load(loading);
                let is_late = Instant::now() >= deadline;
                if self.work != Work::Barrier {
                    return is_late;
                }
                if is_late {
                    last_step.fetch_min(step, Release);
                }
                arrivals.fetch_add(1, Release);
                kernels.wait(arrivals, step * ranks);
                step >= last_step.load(Acquire)
            };
            let steps = (1..).find(&mut is_last).unwrap_or_default();
            placed.with_context(|| format!("cannot run on CPU {cpus}"))?;
            Ok(steps as f64 / start.elapsed().as_secs_f64())
        };
        thread::scope(|scope| {
            let start = |(rank, cpus)| {
                thread::Builder::new().spawn_scoped(scope, move || run_rank(rank, cpus))
            };
            let threads =
                self.threads.iter().enumerate().map(start).collect::<io::Result<Vec<_>>>();
            let threads = threads.context("cannot start a thread").inspect_err(|_| {
                // Those that have started must not wait for the rest.
                last_step.store(0, Release);
                arrivals.store(u64::MAX / 2, Release);
            })?;
            threads.into_iter().map(|it| it.join().ok().context("a thread failed")?).collect()
        })
    }
}

pub fn serve(
    kernels: &impl Kernels,
    orders: impl Iterator<Item = io::Result<String>>,
) -> Result<()> {
    writeln!(io::stdout())?;
    for line in orders {
        let order: Order = serde_json::from_str(&line?)
            .context("this takes orders from a `seeker doctor --measure` of the same version")?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&order.run(kernels)?)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the pieces.
    #[derive(Default)]
    struct Tally(AtomicU64);

    impl Kernels for Tally {
        fn compute(&self, pieces: u64) {
            self.0.fetch_add(pieces, Release);
        }

        fn load(&self, _: u64) {
            thread::sleep(Duration::from_micros(fastrand::u64(..300)));
        }
    }

    #[test]
    fn the_ranks_of_a_barrier_all_end_after_the_same_step() {
        for micros in (0..2000).step_by(200) {
            let (threads, length) =
                (vec!["0-1023".parse().unwrap(); 3], Duration::from_micros(micros));
            let tally = Tally::default();
            let rates = Order { work: Work::Barrier, threads, length }.run(&tally);
            assert_eq!(rates.unwrap().iter().filter(|&&rate| rate > 0.0).count(), 3);
            assert_eq!(tally.0.into_inner() % (4 + 2 + 4), 0);
        }
    }

    #[test]
    fn a_cpu_that_cannot_be_had_is_an_error_and_holds_up_no_barrier() {
        let (threads, length) = (pinned(&"0,1023".parse().unwrap()), Duration::ZERO);
        let rates = Order { work: Work::Barrier, threads, length }.run(&Tally::default());
        assert!(rates.unwrap_err().to_string().contains("cannot run on CPU"));
    }
}
