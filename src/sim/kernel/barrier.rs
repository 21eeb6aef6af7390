//! Ranks that wait for each other, and what they would have waited with no daemon.

use super::Kernel;
use crate::thread::Activity;

impl Kernel {
    /// A thread has done its pass, and begins to spin.
    pub(super) fn reach_barrier(&mut self, id: usize) {
        let thread = &mut self.threads[id];
        thread.arrivals += 1;
        // A rank that shares its CPU would have had the same share of it with no daemon.
        let share = thread.share_of_cpu(self.now).max(f64::MIN_POSITIVE);
        let awake = (thread.truth.base - thread.leg.base) / share;
        thread.begin_leg(self.now, thread.leg.base_at + thread.leg.slept as f64 + awake);
        thread.base_arrivals[thread.arrivals as usize % 2] = thread.leg.base_at;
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

    /// When, with no daemon, the last of `others` would have reached the barrier that this thread is at.
    fn base_opening(&self, id: usize, others: impl IntoIterator<Item = usize>) -> f64 {
        let pass = self.threads[id].arrivals as usize % 2;
        others.into_iter().map(|rank| self.threads[rank].base_arrivals[pass]).fold(0.0, f64::max)
    }

    fn release(&mut self, id: usize, base_opening: f64) {
        let cpu = self.threads[id].cpu;
        self.settle(cpu);
        let spinning = self.pace(cpu).base.watts.0;
        let thread = &mut self.threads[id];
        thread
            .credit((base_opening - thread.leg.base_at) * thread.share_of_cpu(self.now), spinning);
        thread.begin_leg(self.now, base_opening);
        thread.end_pass(&self.jobs[thread.job], self.now);
        self.progress(id);
        self.schedule(cpu);
    }
}
