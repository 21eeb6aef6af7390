//! Giving masks back when nobody was watching for forks.

use std::collections::HashMap;

use seeker_core::Tid;

use super::{Masks, Narrowed};
use crate::custody::{Debt, Key, Outcome};
use crate::procfs::{self, Stat};

/// An heir can fork while it is being found, so the search repeats, but not for ever.
const SEARCHES: usize = 4;
const INIT: Tid = Tid(1);

/// Pays those of `debts` that are masks, to their threads and to all that inherited them.
pub fn restore(debts: &[Debt]) -> Vec<(Key, Outcome)> {
    let narrowed: Vec<&Narrowed> = debts
        .iter()
        .filter_map(|debt| if let Debt::Mask(narrowed) = debt { Some(narrowed) } else { None })
        .collect();
    let masks = Masks::read();
    let give_back = |thread: &Narrowed| (Key::Mask(thread.tid), thread.give_back(&masks));
    let mut outcomes: Vec<_> = narrowed.iter().copied().map(give_back).collect();
    let mut done: Vec<Tid> = Vec::new();
    for _ in 0..SEARCHES {
        let mut found = heirs(&narrowed);
        found.retain(|heir| !done.contains(&heir.tid));
        if found.is_empty() {
            break;
        }
        done.extend(found.iter().map(|heir| heir.tid));
        outcomes.extend(found.iter().map(give_back));
    }
    outcomes
}

/// The threads that have one of these masks and were born to its holder since it was given.
pub fn heirs(narrowed: &[&Narrowed]) -> Vec<Narrowed> {
    if narrowed.is_empty() {
        return Vec::new();
    }
    let mut by_mask: HashMap<_, Vec<&Narrowed>> = HashMap::new();
    for &thread in narrowed {
        thread.given.iter().for_each(|mask| by_mask.entry(mask).or_default().push(thread));
    }
    let heir = |(pid, tid): (Tid, Tid)| {
        let holders = by_mask.get(&Masks::get(tid).ok()?)?;
        let stat = Stat::of_thread(tid).filter(|stat| !stat.kernel_thread)?;
        let known = narrowed.iter().any(|thread| (thread.tid, thread.born) == (tid, stat.born));
        let holder = holders
            .iter()
            .find(|holder| !known && stat.born >= holder.since && descends(pid, holder))?;
        Some(holder.inherited_by(tid, pid, &stat))
    };
    let threads =
        procfs::ids_in("/proc").flat_map(|pid| procfs::threads_of(pid).map(move |tid| (pid, tid)));
    threads.filter_map(heir).collect()
}

/// Whether a process is the holder's, or comes from it through processes born since it was narrowed.
fn descends(mut pid: Tid, holder: &Narrowed) -> bool {
    while pid != holder.pid {
        match Stat::of_thread(pid).filter(|stat| stat.born >= holder.since) {
            // An orphan's only link to its forebears is its session.
            Some(stat) if stat.parent == INIT => return stat.session == holder.session,
            Some(stat) => pid = stat.parent,
            None => return false,
        }
    }
    true
}
