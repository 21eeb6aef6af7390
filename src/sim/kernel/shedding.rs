//! Linux from 6.10 counts a ceiling as lost capacity, and pushes a lone task off such a CPU.

use seeker_core::{CpuId, CpuSet, Khz};

use super::{Event, Kernel};
use crate::{MILLISECOND, Nanos, nanos};

/// The scheduler's `imbalance_pct`: the idle CPU must have this many times the capacity.
const IMBALANCE: f64 = 1.17;
/// How often an idle CPU looks for such a task.
const BALANCE_PERIOD: Nanos = 16 * MILLISECOND;

impl Kernel {
    /// Call it when a ceiling changes.
    pub(super) fn watch_capacity(&mut self) {
        if self.quirks.sheds && !std::mem::replace(&mut self.is_balancing, true) {
            let next = self.now - self.now % BALANCE_PERIOD + BALANCE_PERIOD;
            self.events.insert((next, Event::Balance));
        }
    }

    /// The CPUs that share a core.
    pub fn siblings(&self) -> CpuSet {
        self.cpus.iter().filter(|cpu| cpu.sibling.is_some()).map(|cpu| cpu.id).collect()
    }

    /// Gives these CPUs, and no others, a ceiling of their own. Each change costs a write.
    pub fn park(&mut self, parked: &[(CpuId, Khz)]) {
        for cpu in 0..self.cpus.len() {
            let at = parked.binary_search_by_key(&self.cpus[cpu].id, |&(id, _)| id);
            let ceiling = at.ok().map(|at| parked[at].1);
            if std::mem::replace(&mut self.cpus[cpu].parked, ceiling) != ceiling {
                self.run_daemon(nanos(self.quirks.write_cost));
            }
        }
    }

    fn capacity(&self, cpu: usize) -> f64 {
        let (parked, clock) = (self.cpus[cpu].parked, &self.clocks[self.cpus[cpu].clock]);
        parked.map_or(clock.capacity(), |ceiling| ceiling.hz() / clock.top().hz())
    }

    pub(super) fn shed(&mut self) {
        self.is_balancing = false;
        if self.clocks.iter().all(|clock| clock.capacity() == 1.0) {
            return;
        }
        self.watch_capacity();
        let kind = |kernel: &Self, cpu: usize| kernel.clocks[kernel.cpus[cpu].clock].model.kind;
        // The roomiest are last.
        let mut idle: Vec<_> = (0..self.cpus.len()).filter(|&cpu| self.is_free(cpu)).collect();
        idle.sort_by(|&a, &b| self.capacity(a).total_cmp(&self.capacity(b)).then(b.cmp(&a)));
        for from in 0..self.cpus.len() {
            let Some(&id) = self.cpus[from].queue.front() else { continue };
            let mask: &CpuSet = self.threads[id].mask();
            if self.cpus[from].queue.len() > 1 || self.jobs[self.threads[id].job].pinned {
                continue;
            }
            let least = self.capacity(from) * IMBALANCE;
            let roomier = idle.partition_point(|&cpu| self.capacity(cpu) <= least);
            let fits = |&cpu: &usize| {
                mask.contains(self.cpus[cpu].id) && kind(self, cpu) == kind(self, from)
            };
            if let Some(at) = idle[roomier..].iter().rposition(fits) {
                self.dequeue(id);
                self.enqueue(id, idle.remove(roomier + at));
            }
        }
    }

    fn is_free(&self, cpu: usize) -> bool {
        self.cpus[cpu].queue.is_empty() && self.cpus[cpu].held_until <= self.now
    }
}
