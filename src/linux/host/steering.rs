//! All that a governing run changes.

use std::time::Duration;

use seeker_core::{CpuSet, Moment, Tid};

use super::tracker::Affinities;
use crate::affinity::{Masks, Placer};
use crate::backstop::Backstop;
use crate::counters::Events;
use crate::cpufreq::Clocks;
use crate::journal::Restored;
use crate::locked::LockedJournal;
use crate::uncore::Uncores;

/// Searching for inherited masks walks every thread of the machine.
const SEARCH_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Steering {
    pub clocks: Clocks,
    pub uncores: Uncores,
    pub backstop: Backstop,
    pub placer: Placer,
    pub locked: LockedJournal,
    search_wanted: bool,
    searched: Moment,
}

impl Steering {
    pub fn new(locked: LockedJournal) -> Self {
        Self {
            clocks: Clocks::new(),
            uncores: Uncores::default(),
            backstop: Backstop::default(),
            placer: Placer::new(),
            locked,
            search_wanted: false,
            searched: Moment::default(),
        }
    }

    /// Undoes the masks that new threads have inherited.
    pub fn hear(&mut self, events: &Events, now: Moment) {
        let journal = &mut self.locked.journal;
        for fork in &events.forks {
            self.placer.forked(fork.parent, fork.child.tid, fork.child.pid, journal);
        }
        // An untracked thread can be in the journal too, while it lacks an offline CPU.
        events.exits.iter().for_each(|&tid| self.placer.release(tid, journal));
        self.search_wanted |= events.lost;
        if self.search_wanted && now - self.searched >= SEARCH_PERIOD {
            (self.search_wanted, self.searched) = (false, now);
            self.placer.search_for_inheritors(journal);
        }
        self.placer.turn_over();
        // What waits here only removes from the journal. A change that must be journalled reports a failure.
        _ = journal.commit();
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let clocks = self.clocks.problems().chain(self.clocks.deafness());
        clocks.chain(self.uncores.problems()).chain(self.backstop.problem.clone())
    }

    pub fn has_narrowed(&self) -> bool {
        self.placer.has_narrowed(&self.locked.journal)
    }

    pub fn release_all(&mut self) {
        self.placer.masks = Masks::read();
        self.placer.release_all(&mut self.locked.journal);
        self.placer.search_for_inheritors(&mut self.locked.journal);
    }

    /// Stops steering, and gives back all that can be given back now.
    pub fn restore(&mut self, now: Moment) -> Restored {
        let clocks = self.clocks.let_go(&mut self.locked.journal, now);
        // Threads released a moment ago may have passed their masks on, and are in no journal.
        self.release_all();
        self.clocks.listen(&mut self.locked.journal, now);
        (self.uncores, self.backstop) = Default::default();
        clocks.then(self.locked.restore())
    }
}

/// An observer has no steering.
impl Affinities for Option<Steering> {
    fn allowed(&mut self, tid: Tid) -> Option<CpuSet> {
        match self {
            Some(steering) => steering.placer.allowed(tid, &mut steering.locked.journal),
            None => Masks::get(tid).ok(),
        }
    }

    fn release(&mut self, tid: Tid) {
        if let Some(steering) = self {
            steering.placer.release(tid, &mut steering.locked.journal);
        }
    }
}
