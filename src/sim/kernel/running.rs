//! A CPU's running: whose the time is, at what pace it passes, and when it next needs attention.

use super::Kernel;
use crate::clock::CpuSpeed;
use crate::counters::ExactCounts;
use crate::{Both, Nanos};

impl Kernel {
    /// Accounts for what a CPU and its sibling have run up to now.
    pub fn settle(&mut self, cpu: usize) {
        self.settle_one(cpu);
        if let Some(sibling) = self.cpus[cpu].sibling {
            self.settle_one(sibling);
        }
    }

    pub fn settle_all(&mut self) {
        self.settle_uncore();
        (0..self.cpus.len()).for_each(|cpu| self.settle_one(cpu));
    }

    /// Books the next event of a settled CPU and of its sibling.
    pub(super) fn schedule(&mut self, cpu: usize) {
        self.schedule_one(cpu);
        if let Some(sibling) = self.cpus[cpu].sibling {
            self.schedule_one(sibling);
        }
    }

    pub(super) fn pace(&self, cpu: usize) -> Both<CpuSpeed> {
        let clock = &self.clocks[self.cpus[cpu].clock];
        let running = self.cpus[cpu].queue.front().map(|&id| &self.threads[id]);
        let grid = running.and_then(|thread| thread.grid(&self.jobs[thread.job]));
        let own = grid.map_or(clock.pace, |grid| clock.pace_on(Some(grid)));
        let Some(sibling) = self.cpus[cpu].sibling.map(|id| &self.cpus[id]) else { return own };
        let Some(&rival) = sibling.queue.front() else { return own };
        // A thread at a barrier pauses, which leaves the core to its sibling.
        let work = self.threads[rival].work();
        let competing = self.clocks[sibling.clock]
            .pace
            .map(|pace| work.map_or(0.0, |work| 1.0 - pace.stalled(work)));
        Both {
            actual: own.actual.contended(self.quirks.smt_contention, competing.actual),
            base: own.base.contended(self.quirks.smt_contention, competing.base),
        }
    }

    fn settle_one(&mut self, id: usize) {
        let since = std::mem::replace(&mut self.cpus[id].settled, self.now);
        if since == self.now {
            return;
        }
        let (time, pace) = (self.now - since, self.pace(id));
        let cpu = &mut self.cpus[id];
        let held = cpu.held_until.saturating_sub(since).min(time);
        let running = cpu.queue.front().copied();
        let interrupted =
            running.map_or(0, |_| ((time - held) as f64 * self.daemon.sampling_share) as Nanos);
        let (taken, left) = (held + interrupted, time - held - interrupted);
        if taken > 0 {
            self.daemon.time += taken;
            self.joules.actual += pace.actual.watts.0 * taken as f64 / 1e9;
            cpu.counters.count_own(overhead(held, pace.actual));
        }
        let Some(running) = running else { return };
        let thread = &mut self.threads[running];
        let ranks = &self.jobs[thread.job].ranks;
        let watts = pace.map(|pace| pace.watts_for(thread.work().unwrap_or(ranks.spin())));
        self.joules.actual += watts.actual * left as f64 / 1e9;
        self.joules.base += watts.base * time as f64 / 1e9;
        cpu.busy += time;
        let mut run = thread.run(left, taken, &self.jobs[thread.job], pace);
        if interrupted > 0 {
            // The daemon takes out the instructions that it thinks a sample adds.
            let handler = overhead(interrupted, pace.actual);
            run += ExactCounts {
                instructions: handler.instructions * (1.0 - self.daemon.cost_known),
                ..handler
            };
            cpu.counters.interrupted += interrupted;
        }
        if run.time > 0 {
            let in_runtime = self.jobs[thread.job].has_runtime().then(|| thread.is_in_runtime());
            cpu.counters.count(running, thread.life, in_runtime, run, self.daemon.window);
        }
    }

    fn schedule_one(&mut self, id: usize) {
        let cpu = &self.cpus[id];
        let due = cpu.queue.front().map(|&running| {
            let (resumes, share) = (cpu.held_until.max(self.now), 1.0 - self.daemon.sampling_share);
            let phase_end = self.threads[running].due(resumes, share, self.pace(id).actual);
            if cpu.queue.len() > 1 { phase_end.min(cpu.slice_end.max(resumes)) } else { phase_end }
        });
        if due != cpu.due {
            self.events.set_cpu(id, due);
            self.cpus[id].due = due;
        }
    }
}

/// The counts of the daemon's or an interrupt's code, at an instruction a cycle.
fn overhead(time: Nanos, pace: CpuSpeed) -> ExactCounts {
    let cycles = time as f64 * pace.speed.hz() / 1e9;
    ExactCounts { time, instructions: cycles, cycles }
}
