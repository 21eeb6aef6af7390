//! The CPU time that seeker itself takes: its loop's, and that of the kernel's workers on its writes.
//!
//! The loop's time is read from its CPU clock. A write only queues work on the writer's CPU, so now
//! and then that CPU's switches are traced to time the worker, and the other writes are taken to
//! cost the same.

use std::collections::VecDeque;
use std::time::Duration;

use rustix::time::ClockId;
use seeker_core::{CpuId, Tid};

use crate::counters::{Tally, WorkerTrace, this_cpu};
use crate::waiter::{monotonic, read_clock};

/// The cost is the median of this many traces, since any one may catch a worker's other work.
const TRACES_KEPT: usize = 7;
/// The first traces run cold, so this many are made without a pause.
const FIRST_TRACES: usize = 3 * TRACES_KEPT;
/// The time between later traces. A trace costs about as much as a tick.
const TRACE_PERIOD: Duration = Duration::from_secs(3);
/// A worker that has been woken gets its turn within a time slice or so.
const WORKER_DELAY: Duration = Duration::from_millis(10);
/// Time that no window has held by now never will: the CPU is unwatched, or its counters are blind.
const LONGEST_BACKLOG: Duration = Duration::from_millis(25);
/// Enough for the workers of the few CPUs on which the loop has lately run.
const WORKERS_KEPT: usize = 32;

fn loop_time() -> Duration {
    read_clock(ClockId::ThreadCPUTime)
}

/// The CPU time of changing one domain's speed.
#[derive(Clone, Copy, Debug)]
struct WriteCost {
    caller: Duration,
    worker: Duration,
}

/// One batch of writes that is being timed.
struct Timing {
    trace: WorkerTrace,
    cpu: CpuId,
    began: Duration,
    /// The last write on this CPU so far.
    ended: Duration,
    domains: u32,
    caller: Duration,
}

/// The time on one CPU that has yet to be found in its windows.
#[derive(Clone, Copy, Debug)]
struct Backlog {
    cpu: CpuId,
    time: Duration,
    /// The part added since the last reading, which the open window may hold.
    newest: Duration,
    has_worker: bool,
}

/// All its methods must be called on the loop's thread.
#[derive(Default)]
pub(super) struct Overhead {
    /// The loop's thread, its CPU and its CPU time, at the last reading.
    last: Option<(Tid, CpuId, Duration)>,
    backlogs: Vec<Backlog>,
    timing: Option<Timing>,
    trace_due: Duration,
    traced: VecDeque<WriteCost>,
    traces: usize,
    cost: Option<WriteCost>,
    workers: VecDeque<Tid>,
}

impl Overhead {
    pub fn write_cost(&self) -> Option<Duration> {
        self.cost.map(|cost| cost.caller + cost.worker)
    }

    /// Runs `write`, which changes the speeds of so many `domains`.
    pub fn writing<T>(&mut self, domains: usize, write: impl FnOnce() -> T) -> T {
        let (cpu, now, domains) = (this_cpu(), monotonic(), domains as u32);
        if domains > 0 && self.timing.is_none() && now >= self.trace_due {
            self.trace_due = now + TRACE_PERIOD;
            self.timing = WorkerTrace::start(cpu).ok().map(|trace| Timing {
                trace,
                cpu,
                began: now,
                ended: now,
                domains: 0,
                caller: Duration::ZERO,
            });
        }
        if let Some(cost) = self.cost {
            self.charge(cpu, cost.worker * domains, true);
        }
        let Some(timing) = self.timing.as_mut().filter(|timing| timing.cpu == cpu) else {
            return write();
        };
        let before = loop_time();
        let written = write();
        timing.caller += loop_time() - before;
        timing.domains += domains;
        timing.ended = monotonic();
        written
    }

    fn finish_timing(&mut self, now: Duration, own: Tid) {
        // While writes follow each other closely the last worker may be missed, but it is one of many.
        let done = |timing: &mut Timing| now >= timing.began + WORKER_DELAY;
        let Some(timing) = self.timing.take_if(done) else { return };
        let workers = timing.trace.finish(timing.began..=timing.ended + WORKER_DELAY, own);
        for &(tid, _) in &workers {
            self.workers.retain(|&known| known != tid);
            self.workers.push_front(tid);
        }
        self.workers.truncate(WORKERS_KEPT);
        let worker: Duration = workers.iter().map(|&(_, ran)| ran).sum();
        self.traced.push_front(WriteCost {
            caller: timing.caller / timing.domains,
            worker: worker / timing.domains,
        });
        self.traced.truncate(TRACES_KEPT);
        let mut costs = Vec::from(self.traced.clone());
        costs.sort_unstable_by_key(|cost| cost.caller + cost.worker);
        self.cost = Some(costs[(costs.len() - 1) / 2]);
        self.traces += 1;
        if self.traces < FIRST_TRACES {
            self.trace_due = now;
        }
    }

    fn charge(&mut self, cpu: CpuId, time: Duration, worker: bool) {
        let at = self.backlogs.iter().position(|backlog| backlog.cpu == cpu).unwrap_or_else(|| {
            let zero = Duration::ZERO;
            self.backlogs.push(Backlog { cpu, time: zero, newest: zero, has_worker: false });
            self.backlogs.len() - 1
        });
        let backlog = &mut self.backlogs[at];
        backlog.time += time;
        backlog.newest += time;
        backlog.has_worker |= worker;
    }

    /// Starts a reading. The loop does nearly all its work after one, on the CPU where it took it.
    pub fn begin(&mut self, now: Duration) {
        let tid =
            self.last.map_or_else(|| Tid(nix::unistd::gettid().as_raw() as u32), |last| last.0);
        self.finish_timing(now, tid);
        let time = loop_time();
        if let Some((_, cpu, before)) = self.last.replace((tid, this_cpu(), time)) {
            self.charge(cpu, time.saturating_sub(before), false);
        }
    }

    /// Takes seeker's time on `cpu` out of the shares of `tally`, and returns it.
    pub fn take(&mut self, cpu: CpuId, tally: &mut Tally) -> Duration {
        let Some(backlog) = self.backlogs.iter_mut().find(|backlog| backlog.cpu == cpu) else {
            return Duration::ZERO;
        };
        let own = tally.take_own(backlog.time, |tid| {
            self.last.is_some_and(|last| last.0 == tid)
                || backlog.has_worker && self.workers.contains(&tid)
        });
        backlog.time = backlog.time.saturating_sub(own).min(backlog.newest);
        own
    }

    /// Ends a reading.
    pub fn end(&mut self) {
        self.backlogs.retain_mut(|backlog| {
            backlog.time = backlog.time.min(LONGEST_BACKLOG.max(backlog.newest));
            backlog.newest = Duration::ZERO;
            !backlog.time.is_zero()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counters::{CgroupId, Thread};

    const US: Duration = Duration::from_micros(1);

    #[test]
    fn time_waits_for_the_window_that_holds_it_and_is_taken_once() {
        let mut overhead = Overhead::default();
        let mut reading = |charge: u32, mixed: u32| {
            let mut tally = Tally::default();
            tally.share(Thread { pid: Tid(9), tid: Tid(9) }, CgroupId(0)).mixed.time = mixed * US;
            overhead.charge(CpuId(1), charge * US, false);
            let own = (mixed > 0).then(|| overhead.take(CpuId(1), &mut tally));
            overhead.end();
            own.unwrap_or_default().as_micros()
        };
        let readings = [(100, 0), (100, 0), (100, 5000), (0, 5000), (1500, 1000), (0, 1000)];
        assert_eq!(
            readings.map(|(charge, mixed)| reading(charge, mixed)),
            [0, 0, 300, 0, 1000, 500]
        );
    }
}
