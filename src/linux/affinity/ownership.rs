//! Telling seeker's mask from its owner's, and giving the owner's back.
//!
//! Everything here goes by the whole mask in `/proc`. `sched_getaffinity` hides offline CPUs, so
//! what it shows changes under hotplug though nobody has set a mask.

use nix::errno::Errno;
use seeker_core::{CpuSet, Tid};

use super::Masks;
use crate::hotplug::cpu_list;
use crate::journal::{Entry, Journal, Narrowed, Outcome};
use crate::procfs::{self, Stat};

impl Narrowed {
    /// Whether a thread's `whole` mask is seeker's, or what the kernel has made of seeker's.
    pub fn explains(&self, tid: Tid, whole: &CpuSet, masks: &Masks) -> bool {
        if self.given.contains(whole) {
            return true;
        }
        let (usable, online) = (Masks::usable(tid), cpu_list("online"));
        let widest = *whole == usable || masks.present.is_subset(whole);
        let has_been_offline =
            |cpu| !online.contains(cpu) || self.generation.is_some_and(|mark| mark.precedes(cpu));
        self.given.iter().any(|given| {
            let left = given.intersection(&usable);
            // A mask that loses its last CPU, even for a moment, is reset to all of them.
            *whole == left || widest && left.iter().all(has_been_offline)
        })
    }

    /// The same entry, for a thread that has inherited the mask.
    pub fn inherited_by(&self, tid: Tid, pid: Tid, stat: &Stat) -> Self {
        Self { tid, pid, born: stat.born, session: stat.session, ..self.clone() }
    }

    /// The CPUs that it had and that seeker's mask leaves out.
    pub fn lacking(&self, masks: &Masks) -> CpuSet {
        let mut lacking = self.had.intersection(&masks.present);
        self.given.iter().take(1).for_each(|given| lacking.subtract(given));
        lacking
    }

    /// Before Linux 6.2 a mask that is written while a CPU is offline still lacks that CPU when it
    /// returns. So the result is read back, and what is missing stays pending.
    pub fn give_back(&self, masks: &Masks, journal: &mut Journal) -> Outcome {
        let tid = self.tid;
        let whole = procfs::whole_mask(tid).filter(|_| procfs::lives(tid, self.born));
        let Some(whole) = whole else { return Outcome::Void };
        let [had, original, now] =
            [&self.had, &self.original, &whole].map(|cpus| cpus.intersection(&masks.present));
        let intact = now == original;
        if !intact && now != had && !self.explains(tid, &whole, masks) {
            return Outcome::Superseded(format!("the affinity of thread {tid} is now {whole}"));
        }
        let online = cpu_list("online");
        let mut offline = original;
        offline.subtract(&online);
        let mut due = had;
        // In any other cpuset the kernel itself adds the CPUs that return.
        if !offline.is_empty() && procfs::in_root_cpuset(tid) {
            due.unite(&offline);
            let reachable = self.original.intersection(&online);
            // With none of its own CPUs online, the kernel would have widened the owner's mask too.
            if intact || reachable.is_empty() && whole.intersects(&online) {
                return Outcome::Restored;
            }
            if reachable.is_empty() {
                return Outcome::Pending(Entry::Mask(self.clone()));
            }
            let given = vec![whole, reachable];
            journal.record(Entry::Mask(Self { given, had: due.clone(), ..self.clone() }));
            // A full disk must not stand in the way of restoring.
            _ = journal.commit();
        }
        let written = match Masks::set(tid, &self.original) {
            // Its cpuset has none of the owner's CPUs, and then the kernel allows all the others.
            Err(Errno::EINVAL) => Masks::set(tid, &masks.present),
            written => written,
        };
        match written {
            Ok(()) => self.check_restored(due),
            Err(Errno::ESRCH) => Outcome::Void,
            Err(error) => Outcome::Failed(format!(
                "cannot set the affinity of thread {tid}: {}",
                error.desc()
            )),
        }
    }

    fn check_restored(&self, had: CpuSet) -> Outcome {
        if Masks::get(self.tid).is_ok_and(|found| had.is_subset(&found)) {
            return Outcome::Restored;
        }
        match procfs::whole_mask(self.tid) {
            Some(now) if !had.is_subset(&now) && procfs::in_root_cpuset(self.tid) => {
                Outcome::Pending(Entry::Mask(Self { given: vec![now], had, ..self.clone() }))
            }
            _ => Outcome::Restored,
        }
    }
}
