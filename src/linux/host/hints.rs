//! What threads have asked for.

use std::collections::HashMap;

use seeker_core::{Hint, MAX_TASKS, Tid};

use crate::procfs::{self, Stat, Ticks};

/// How far up the family tree a hint is looked for.
const GENERATIONS: usize = 64;

/// A request that has been found to come from the thread's own user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HintRequest {
    tid: Tid,
    born: Ticks,
    hint: Option<Hint>,
    /// It holds for the whole process and its descendants, unless they ask for themselves.
    descendants: bool,
}

impl HintRequest {
    /// `None` unless `tid` is a thread of the user `uid`, whose process `peer` sent the request.
    pub fn checked(
        peer: Tid,
        uid: u32,
        tid: Tid,
        hint: Option<Hint>,
        descendants: bool,
    ) -> Option<Self> {
        // A program in a container knows its threads by other numbers.
        let inner_id = |tid| {
            let ids = procfs::status_field(tid, "NSpid")?;
            ids.rsplit_once('\t')?.1.parse().ok().map(Tid)
        };
        let tid = match inner_id(peer) {
            Some(_) => procfs::threads_of(peer).find(|&thread| inner_id(thread) == Some(tid))?,
            None => tid,
        };
        // In this order, so that an id reused in between has the wrong birth.
        let born = Stat::of_thread(tid).filter(|stat| !stat.kernel_thread)?.born;
        (procfs::owner(tid)? == uid).then_some(Self { tid, born, hint, descendants })
    }

    pub(super) fn tid(&self) -> Tid {
        self.tid
    }
}

#[derive(Debug, Default)]
pub(super) struct Hints {
    threads: HashMap<Tid, HintRequest>,
    families: HashMap<Tid, HintRequest>,
}

impl Hints {
    pub fn add(&mut self, request: HintRequest) {
        let table = if request.descendants { &mut self.families } else { &mut self.threads };
        if table.len() < MAX_TASKS || table.contains_key(&request.tid) {
            table.insert(request.tid, request);
        }
    }

    pub fn of(&self, tid: Tid, born: Ticks, mut pid: Tid, uid: u32) -> Option<Hint> {
        if let Some(own) = self.threads.get(&tid).filter(|request| request.born == born) {
            return own.hint;
        }
        if self.families.is_empty() {
            return None;
        }
        for _ in 0..GENERATIONS {
            let stat = Stat::of_thread(pid)?;
            if let Some(family) =
                self.families.get(&pid).filter(|request| request.born == stat.born)
            {
                // A descendant may have become another user, as under sudo.
                return family.hint.filter(|_| procfs::owner(pid) == Some(uid));
            }
            pid = stat.parent;
        }
        None
    }

    pub fn ended(&mut self, tid: Tid) {
        if !self.threads.is_empty() {
            self.threads.remove(&tid);
        }
    }

    /// Drops the hints of threads whose ends were not reported.
    pub fn sweep(&mut self) {
        for table in [&mut self.threads, &mut self.families] {
            table.retain(|&tid, request| procfs::lives(tid, request.born));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn me() -> (Tid, u32) {
        (Tid(std::process::id()), nix::unistd::geteuid().as_raw())
    }

    #[test]
    fn only_its_own_user_may_hint_a_thread() {
        let (pid, uid) = me();
        assert!(HintRequest::checked(pid, uid, pid, Some(Hint::Low), false).is_some());
        assert_eq!(HintRequest::checked(pid, uid + 1, pid, Some(Hint::Low), false), None);
    }

    #[test]
    fn a_child_has_its_familys_hint_until_it_asks_for_itself() {
        let (pid, uid) = me();
        let mut child =
            std::process::Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
        let tid = Tid(child.id());
        let born = Stat::of_thread(tid).unwrap().born;
        let mut hints = Hints::default();
        let mut after = |asker, hint, descendants| {
            hints.add(HintRequest::checked(pid, uid, asker, hint, descendants).unwrap());
            hints.of(tid, born, tid, uid)
        };
        assert_eq!(after(pid, Some(Hint::High), false), None);
        assert_eq!(after(pid, Some(Hint::Low), true), Some(Hint::Low));
        assert_eq!(after(tid, None, false), None);
        child.wait().unwrap();
    }
}
