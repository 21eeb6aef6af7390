//! One thread whose mask is seeker's doing.

use nix::errno::Errno;
use seeker_core::{CpuSet, Tid};
use serde::{Deserialize, Serialize};

use super::Masks;
use crate::custody::{Debt, Outcome};
use crate::procfs::{self, Stat, Ticks};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Narrowed {
    pub tid: Tid,
    pub born: Ticks,
    /// These three help to find the threads that inherited its mask.
    pub pid: Tid,
    pub session: Tid,
    pub since: Ticks,
    /// The mask to give back.
    pub original: CpuSet,
    /// The CPUs that it had, offline ones too, which it is owed in the end.
    pub had: CpuSet,
    /// Seeker's mask for it, and while that is being set, the one before.
    pub given: Vec<CpuSet>,
}

impl Narrowed {
    /// Whether a thread's mask is one that seeker gave, as far as hotplug and cpusets have left it.
    pub fn explains(&self, tid: Tid, found: &CpuSet, masks: &Masks) -> bool {
        self.given.contains(found) || {
            let usable = masks.usable(tid);
            // A mask that loses its last CPU is reset to all of them.
            let left =
                |given: &CpuSet| Some(given.intersection(&usable)).filter(|left| !left.is_empty());
            self.given.iter().any(|given| left(given).as_ref().unwrap_or(&usable) == found)
        }
    }

    /// The same debt, owed to a thread that has inherited the mask.
    pub fn inherited_by(&self, tid: Tid, pid: Tid, stat: &Stat) -> Self {
        Self { tid, pid, born: stat.born, session: stat.session, ..self.clone() }
    }

    pub fn give_back(&self, masks: &Masks) -> Outcome {
        let Self { tid, .. } = *self;
        let found = Masks::get(tid).ok().filter(|_| procfs::lives(tid, self.born));
        let Some(found) = found else { return Outcome::Void };
        let restored = found == self.original.intersection(&masks.online);
        if !restored && !self.explains(tid, &found, masks) {
            return Outcome::Superseded(format!("the affinity of thread {tid} is now {found}"));
        }
        match Masks::set(tid, &self.original) {
            Ok(()) => self
                .shortfall(masks)
                .map_or(Outcome::Restored, |rest| Outcome::Pending(Debt::Mask(rest))),
            Err(Errno::ESRCH) => Outcome::Void,
            // None of its own CPUs is left to it, and then the kernel allows it all the others.
            Err(Errno::EINVAL) if Masks::set(tid, &masks.online).is_ok() => Outcome::Restored,
            Err(error) => Outcome::Failed(format!(
                "cannot set the affinity of thread {tid}: {}",
                error.desc()
            )),
        }
    }

    /// Before Linux 6.2, a mask written while a CPU is offline still lacks it when it returns.
    fn shortfall(&self, masks: &Masks) -> Option<Self> {
        if self.had.is_subset(&masks.online) {
            return None;
        }
        let now = procfs::whole_mask(self.tid)?;
        let mut lacking = self.had.intersection(&masks.present);
        lacking.subtract(&now);
        lacking.subtract(&masks.online);
        (!lacking.is_empty()).then(|| Self { given: vec![now], ..self.clone() })
    }
}
