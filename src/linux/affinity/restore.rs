//! Giving masks back when nobody was watching for forks.

use std::collections::HashMap;

use seeker_core::Tid;

use super::Masks;
use crate::hotplug::cpu_list;
use crate::journal::{Entry, Journal, Key, Narrowed, Outcome};
use crate::procfs::{self, Stat};

/// An inheritor can fork while it is being found, so the search repeats, but not for ever.
const SEARCHES: usize = 4;
const INIT: Tid = Tid(1);

/// Restores those of `entries` that are masks, to their threads and to all that inherited them.
pub fn restore(entries: &[Entry], journal: &mut Journal) -> Vec<(Key, Outcome)> {
    let narrowed: Vec<&Narrowed> = entries.iter().filter_map(Entry::narrowed).collect();
    if narrowed.is_empty() {
        return Vec::new();
    }
    let masks = Masks::read();
    let mut give_back =
        |thread: &Narrowed| (Key::Mask(thread.tid), thread.give_back(&masks, journal));
    let mut outcomes: Vec<_> = narrowed.iter().copied().map(&mut give_back).collect();
    let mut done: Vec<Tid> = Vec::new();
    for _ in 0..SEARCHES {
        let mut found = inheritors(&narrowed);
        found.retain(|inheritor| !done.contains(&inheritor.tid));
        if found.is_empty() {
            break;
        }
        done.extend(found.iter().map(|inheritor| inheritor.tid));
        outcomes.extend(found.iter().map(&mut give_back));
    }
    outcomes
}

/// The threads that have one of these masks and were born to its holder since it was given.
pub fn inheritors(narrowed: &[&Narrowed]) -> Vec<Narrowed> {
    if narrowed.is_empty() {
        return Vec::new();
    }
    let mut by_mask: HashMap<_, Vec<&Narrowed>> = HashMap::new();
    // The system call is the quick way to pass over most threads, and it shows only online CPUs.
    let online = cpu_list("online");
    for &thread in narrowed {
        for mask in &thread.given {
            by_mask.entry(mask.intersection(&online)).or_default().push(thread);
        }
    }
    let inheritor = |(pid, tid): (Tid, Tid)| {
        let holders = by_mask.get(&Masks::get(tid).ok()?)?;
        let stat = Stat::of_thread(tid).filter(|stat| !stat.kernel_thread)?;
        let known = narrowed.iter().any(|thread| (thread.tid, thread.born) == (tid, stat.born));
        let holder = holders.iter().find(|holder| {
            !known
                && stat.born >= holder.since
                && descends(pid, holder)
                && procfs::whole_mask(tid).is_some_and(|whole| holder.given.contains(&whole))
        })?;
        Some(holder.inherited_by(tid, pid, &stat))
    };
    let threads =
        procfs::ids_in("/proc").flat_map(|pid| procfs::threads_of(pid).map(move |tid| (pid, tid)));
    threads.filter_map(inheritor).collect()
}

/// Whether a process is the holder's, or comes from it through processes born since it was narrowed.
fn descends(mut pid: Tid, holder: &Narrowed) -> bool {
    while pid != holder.pid {
        match Stat::of_thread(pid).filter(|stat| stat.born >= holder.since) {
            // An orphan's only link to its ancestors is its session.
            Some(stat) if stat.parent == INIT => return stat.session == holder.session,
            Some(stat) => pid = stat.parent,
            None => return false,
        }
    }
    true
}
