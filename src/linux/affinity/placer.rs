//! Carries out moves while the daemon runs, and keeps masks from spreading to children.

use std::collections::HashMap;

use seeker_core::{CpuSet, Tid};

use super::Masks;
use super::restore::inheritors;
use crate::hotplug::cpu_list;
use crate::journal::{Entry, Journal, Key, Narrowed, Outcome};
use crate::procfs::{Stat, Ticks, whole_mask};
use crate::sysfs::FileError;

#[derive(Debug)]
pub struct Placer {
    pub masks: Masks,
    /// Threads whose masks were seeker's in this tick and the last. Their forks may still be reported.
    lately: [HashMap<Tid, Narrowed>; 2],
    /// The CPUs that released threads could not be given back, as they were offline.
    awaited: CpuSet,
}

fn narrowed(journal: &Journal, tid: Tid) -> Option<&Narrowed> {
    journal.get(&Key::Mask(tid))?.narrowed()
}

fn all_narrowed(journal: &Journal) -> impl Iterator<Item = &Narrowed> {
    journal.entries().filter_map(Entry::narrowed)
}

impl Placer {
    pub fn new() -> Self {
        Self { masks: Masks::read(), lately: Default::default(), awaited: CpuSet::default() }
    }

    pub fn turn_over(&mut self) {
        self.lately.swap(0, 1);
        self.lately[0].clear();
    }

    /// Whether any thread has, or may just have passed on, a mask of seeker's.
    pub fn has_narrowed(&self, journal: &Journal) -> bool {
        all_narrowed(journal).next().is_some() || self.lately.iter().any(|held| !held.is_empty())
    }

    /// The online CPUs that a thread's owner allows it. A mask that the owner has changed is theirs.
    pub fn allowed(&mut self, tid: Tid, journal: &mut Journal) -> Option<CpuSet> {
        let found = Masks::get(tid).ok()?;
        let Some(thread) = narrowed(journal, tid) else { return Some(found) };
        if thread.given.contains(&found) || thread.explains(tid, &whole_mask(tid)?, &self.masks) {
            return Some(thread.original.intersection(&Masks::usable(tid)));
        }
        self.forget(tid, journal);
        Some(found)
    }

    /// Narrows a thread to those of `cpus` that its owner allows. If that is none or all of them,
    /// it gets its owner's mask.
    ///
    /// # Errors
    /// If the journal cannot be written.
    pub fn narrow(
        &mut self,
        tid: Tid,
        pid: Tid,
        born: Ticks,
        cpus: &CpuSet,
        journal: &mut Journal,
    ) -> Result<(), FileError> {
        let Some(allowed) = self.allowed(tid, journal) else { return Ok(()) };
        let mask = allowed.intersection(cpus);
        if mask.is_empty() || mask == allowed {
            self.release(tid, journal);
            return Ok(());
        }
        let earlier = narrowed(journal, tid).filter(|thread| thread.born == born).cloned();
        if earlier.as_ref().is_some_and(|thread| thread.given[0] == mask) {
            return Ok(());
        }
        // The call takes only an id, so make sure at the last moment whose it is.
        let Some(stat) = Stat::of_thread(tid).filter(|stat| stat.born == born && stat.movable)
        else {
            return Ok(());
        };
        let first = || {
            let had = whole_mask(tid)?;
            let original = self.masks.original(tid, &had);
            let since = Ticks::since_boot();
            Some(Narrowed {
                tid,
                born,
                pid,
                session: stat.session,
                since,
                original,
                had,
                given: Vec::new(),
                generation: None,
            })
        };
        let Some(mut thread) = earlier.clone().or_else(first) else { return Ok(()) };
        thread.generation = Some(self.masks.generation);
        thread.given.truncate(1);
        thread.given.insert(0, mask.clone());
        journal.record(Entry::Mask(thread.clone()));
        journal.commit()?;
        match (Masks::set(tid, &mask), earlier) {
            (Ok(()), earlier) => {
                // If one of its CPUs has just gone offline, the kernel cuts the mask. If that
                // happens during the call, it gives the thread its whole cpuset instead.
                let cut = Masks::get(tid).is_ok_and(|found| found != mask);
                let set = cut.then(|| whole_mask(tid)).flatten();
                // From now on the earlier mask can only be its owner's doing, or a child's inheritance.
                journal
                    .record(Entry::Mask(Narrowed { given: vec![set.unwrap_or(mask)], ..thread }));
                self.lately[0].extend(earlier.map(|earlier| (tid, earlier)));
            }
            (Err(_), Some(earlier)) => journal.record(Entry::Mask(earlier)),
            (Err(_), None) => journal.remove(&Key::Mask(tid)),
        }
        Ok(())
    }

    pub fn release(&mut self, tid: Tid, journal: &mut Journal) {
        if let Some(thread) = narrowed(journal, tid).cloned() {
            self.give_back(thread, journal);
        }
    }

    /// Whether a CPU is back that some released thread still lacks.
    pub fn can_restore_more(&self) -> bool {
        !self.awaited.is_empty() && self.awaited.intersects(&cpu_list("online"))
    }

    pub fn release_all(&mut self, journal: &mut Journal) {
        self.awaited.clear();
        for thread in all_narrowed(journal).cloned().collect::<Vec<_>>() {
            self.give_back(thread, journal);
        }
    }

    fn give_back(&mut self, thread: Narrowed, journal: &mut Journal) {
        let outcome = thread.give_back(&self.masks, journal);
        match &outcome {
            Outcome::Failed(_) => journal.record(Entry::Mask(thread.clone())),
            Outcome::Pending(Entry::Mask(rest)) => self.awaited.unite(&rest.lacking(&self.masks)),
            _ => {}
        }
        journal.conclude(vec![(Key::Mask(thread.tid), outcome)]);
        self.lately[0].insert(thread.tid, thread);
    }

    /// A thread has ended, or its mask is no longer seeker's.
    pub fn forget(&mut self, tid: Tid, journal: &mut Journal) {
        if let Some(thread) = narrowed(journal, tid).cloned() {
            journal.remove(&Key::Mask(tid));
            self.lately[0].insert(tid, thread);
        }
    }

    /// Undoes the mask that a new thread may have inherited. Forks must come in order.
    pub fn forked(&mut self, parent: Tid, tid: Tid, pid: Tid, journal: &mut Journal) {
        let earlier = self.lately.iter().filter_map(|lately| lately.get(&parent));
        let holders: Vec<_> =
            narrowed(journal, parent).into_iter().chain(earlier).cloned().collect();
        let Some(latest) = holders.first() else { return };
        let Some((found, stat)) = whole_mask(tid).zip(Stat::of_thread(tid)) else {
            // It has ended, but may have passed a mask on first.
            let given = holders.iter().flat_map(|holder| holder.given.clone()).collect();
            self.lately[0].insert(tid, Narrowed { given, ..latest.clone() });
            return;
        };
        if let Some(holder) = holders.iter().find(|holder| holder.given.contains(&found)) {
            self.give_back(holder.inherited_by(tid, pid, &stat), journal);
        }
    }

    /// Finds inherited masks by searching, for when reports of forks were lost.
    pub fn search_for_inheritors(&mut self, journal: &mut Journal) {
        let holders: Vec<_> =
            all_narrowed(journal).chain(self.lately.iter().flat_map(HashMap::values)).collect();
        for inheritor in inheritors(&holders) {
            self.give_back(inheritor, journal);
        }
    }
}
