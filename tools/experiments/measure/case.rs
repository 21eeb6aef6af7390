//! One kind of work without seeker, with it, and without it again.

use std::time::Duration;

use anyhow::Result;
use seeker_control::{Client, Request, Status};
use seeker_core::{CpuSet, Interval, Seconds};
use seeker_synth_bench::load::{Order, Work};
use serde::{Deserialize, Serialize};

use super::bench::{Bench, Run};
use super::{BUDGET, WARMING};
use crate::paired::{self, Pair};

/// The promise's allowance is about half a point of this.
const GOVERNED: Duration = Duration::from_secs(10);
/// The work is steady, so the runs beside that one need not be as long.
const FREE: Duration = Duration::from_secs(2);
/// The promise's error, for a thread and for a job.
const ERRORS: (f64, f64) = (0.005, 0.01);

/// Field names are public through `--json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub work: Work,
    pub pinned: bool,
    /// Of all the threads together, and of the slowest, by the wall clock.
    pub slowdown: Option<Interval>,
    pub slowest: Option<Interval>,
    /// What the promise allows either to be.
    pub limit: f64,
    /// In the meter's energy for the same work.
    pub saving: Option<Interval>,
    /// Without seeker, with it, and without.
    runs: [Run; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Kept,
    /// Past the limit, but not by more than the runs without seeker differ.
    Unclear,
    Broken,
}

impl Case {
    /// The `daemon` is paused before and after. Its status is that at the end of its run.
    pub fn run(
        bench: &mut Bench,
        daemon: &Client,
        work: Work,
        threads: &[CpuSet],
        pinned: bool,
    ) -> Result<(Self, Status)> {
        let order = |length| Order { work, threads: threads.to_vec(), length };
        bench.run(&order(WARMING))?;
        let before = bench.run(&order(FREE))?;
        daemon.order(&Request::Resume)?;
        let governed = bench.run(&order(GOVERNED))?;
        // It is asked only once, since answering adds to the cost that is being measured.
        let status = daemon.status()?;
        daemon.order(&Request::Pause)?;
        bench.run(&order(WARMING))?;
        let runs = [before, governed, bench.run(&order(FREE))?];
        let allowance = status.snapshot.totals.calibration.unwrap_or_default().allowance_seconds;
        Ok((Self::new(work, pinned, runs, allowance), status))
    }

    pub fn new(work: Work, pinned: bool, runs: [Run; 3], allowance: Seconds) -> Self {
        let change = |cost: fn(&Run) -> Option<f64>| {
            let [before, governed, after] = runs.each_ref().map(cost);
            let pair = |free| Some(Pair { governed: governed?, free, weight: 1.0 });
            // The work does not change, so no edge is wild.
            paired::change([pair(before?)?, pair(after?)?], f64::INFINITY)
        };
        let error = if work == Work::Barrier { ERRORS.1 } else { ERRORS.0 };
        Self {
            work,
            pinned,
            slowdown: change(|run| Some(1.0 / run.steps_per_second.iter().sum::<f64>())),
            slowest: change(|run| {
                Some(1.0 / run.steps_per_second.iter().copied().reduce(f64::min)?)
            }),
            limit: BUDGET + error + allowance.0 / GOVERNED.as_secs_f64(),
            saving: change(|run| Some(run.watts?.0 / run.steps_per_second.iter().sum::<f64>()))
                .map(paired::saving),
            runs,
        }
    }

    pub fn outcome(&self) -> Outcome {
        let judge = |slowdown: Option<Interval>| match slowdown {
            Some(slowdown) if slowdown.mean <= self.limit => Outcome::Kept,
            Some(slowdown) if slowdown.low > self.limit => Outcome::Broken,
            _ => Outcome::Unclear,
        };
        judge(self.slowdown).max(judge(self.slowest))
    }

    pub fn name(&self) -> String {
        let work = match self.work {
            Work::Compute => "compute-bound",
            Work::Memory => "memory-bound",
            Work::Phased => "phased",
            Work::Barrier => "barrier",
        };
        format!("{} {work}", if self.pinned { "pinned" } else { "unpinned" })
    }
}

#[cfg(test)]
pub mod tests {
    use seeker_core::Watts;

    use super::*;

    /// Ten threads, of which one has this rate under seeker. After it all have the other rate.
    pub fn case(governed: f64, after: f64) -> Case {
        let run = |first, rest, watts| Run {
            steps_per_second: [first].into_iter().chain([rest; 9]).collect(),
            watts: Some(Watts(watts)),
        };
        let runs = [run(100.0, 100.0, 50.0), run(governed, 96.0, 36.0), run(after, after, 50.0)];
        Case::new(Work::Memory, true, runs, Seconds(0.05))
    }

    #[test]
    fn one_slow_thread_breaks_the_promise_and_a_drift_is_not_blamed_on_seeker() {
        for (governed, after, want) in [
            (96.0, 100.0, Outcome::Kept),
            (94.5, 100.0, Outcome::Kept),
            (94.0, 100.0, Outcome::Broken),
            (96.0, 106.0, Outcome::Unclear),
        ] {
            assert_eq!(case(governed, after).outcome(), want, "{governed}, {after}");
        }
        assert!((case(96.0, 100.0).saving.unwrap().mean - 0.25).abs() < 1e-9);
    }
}
