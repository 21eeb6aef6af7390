//! Ranks that wait for each other, and what they would have waited with no daemon.

use super::Kernel;
use crate::thread::Activity;

impl Kernel {
    /// A thread has done its pass, and begins to spin.
    pub(super) fn reach_barrier(&mut self, id: usize) {
        let thread = &mut self.threads[id];
        thread.arrivals += 1;
        thread.base_arrivals[thread.arrivals as usize % 2] = thread.truth.base;
        let job = thread.job;
        if self.jobs[job].ranks.neighbours {
            return self.ring_around(id).into_iter().for_each(|rank| self.exchange(rank));
        }
        let (ranks, arrived) = &mut self.barriers[job];
        *arrived = (*arrived + 1) % ranks.len();
        if *arrived == 0 {
            let ranks = ranks.clone();
            let opening = self.base_opening(id, ranks.clone());
            ranks.for_each(|rank| self.release(rank, opening));
        }
    }

    fn ring_around(&self, id: usize) -> [usize; 3] {
        let ranks = &self.barriers[self.threads[id].job].0;
        [ranks.len() - 1, 0, 1].map(|on| ranks.start + (id - ranks.start + on) % ranks.len())
    }

    /// Lets a thread go on if it waits, and its neighbours have come as far.
    fn exchange(&mut self, id: usize) {
        let (ring, thread) = (self.ring_around(id), &self.threads[id]);
        if thread.activity == Activity::Spinning
            && ring.iter().all(|&other| self.threads[other].arrivals >= thread.arrivals)
        {
            self.release(id, self.base_opening(id, ring));
        }
    }

    /// The base time at which the last of `others` reached the barrier that this thread is at.
    fn base_opening(&self, id: usize, others: impl IntoIterator<Item = usize>) -> f64 {
        let pass = self.threads[id].arrivals as usize % 2;
        others.into_iter().map(|rank| self.threads[rank].base_arrivals[pass]).fold(0.0, f64::max)
    }

    fn release(&mut self, id: usize, base_opening: f64) {
        let cpu = self.threads[id].cpu;
        self.settle(cpu);
        let spinning = self.pace(cpu).base.watts.0;
        let thread = &mut self.threads[id];
        thread.credit(base_opening - thread.truth.base, spinning);
        thread.end_pass(&self.jobs[thread.job], self.now);
        self.progress(id);
        self.schedule(cpu);
    }
}
