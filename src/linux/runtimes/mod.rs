//! Tells which samples landed in a parallel runtime, and so were waiting.
//!
//! Only busy processes are looked at. Their layouts are read again when a sample lands outside all
//! known code, which is how a library that is loaded late is found. No address leaves this module.

mod layout;
mod libraries;
mod reader;
mod waits;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use seeker_core::{Moment, RankWindow, Tid, Waiting};

use self::layout::Place;
use self::reader::{Answer, Found, Reader, Request};
pub(crate) use self::waits::Waits;
use crate::counters::{Events, Thread};

/// A process's running before its layout is read, and at least between two reads. A read costs
/// about a thousandth of this.
const FIRST_GAP: Duration = Duration::from_millis(100);
/// The gap doubles up to this, for a program that keeps making code.
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// A costly read is followed by this many times as much running.
const RUNNING_PER_COST: u32 = 1000;
/// The running after which a layout is read again anyway: one library may have replaced another.
const REFRESH: Duration = Duration::from_secs(300);
/// A process that has not run for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Process {
    /// `None` until its layout has been read.
    found: Option<Found>,
    /// Its layout may have changed.
    stale: bool,
    /// The request that is yet to be answered.
    asked: Option<u64>,
    /// Its running since the last request, and the least that the next needs.
    ran: Duration,
    gap: Duration,
    seen: Moment,
}

pub(crate) struct Runtimes {
    processes: HashMap<Tid, Process>,
    reader: Reader,
    /// The libraries that the site has added.
    added: Arc<[String]>,
    requests: u64,
    answers: u64,
    swept: Moment,
    was_refused: bool,
}

impl Runtimes {
    pub fn start() -> io::Result<Self> {
        Ok(Self {
            processes: HashMap::default(),
            reader: Reader::start()?,
            added: Arc::default(),
            requests: 0,
            answers: 0,
            swept: Moment::default(),
            was_refused: false,
        })
    }

    pub fn set_libraries(&mut self, added: &[String]) {
        if *self.added != *added {
            self.added = added.into();
            self.processes.clear();
        }
    }

    /// Whether each of this process's samples must be placed.
    pub fn has_runtime(&self, pid: Tid) -> bool {
        let found = self.processes.get(&pid).and_then(|process| process.found.as_ref());
        found.is_some_and(|found| found.group.is_some())
    }

    /// Where a sample landed, if its process has a runtime.
    pub fn place(&mut self, pid: Tid, address: u64) -> Option<Place> {
        let process = self.processes.get_mut(&pid)?;
        let found = process.found.as_ref()?;
        let place = found.layout.place_of(address);
        process.stale |= place.is_none();
        found.group.map(|_| place.unwrap_or(Place::Elsewhere))
    }

    /// Takes in the layouts that have been read. Call it before the rings are emptied.
    pub fn take_answers(&mut self, notices: &mut Vec<String>) {
        while self.answers < self.requests
            && let Ok(Answer { request, found, cost }) = self.reader.answers.try_recv()
        {
            self.answers += 1;
            if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
                && !std::mem::replace(&mut self.was_refused, true)
            {
                notices.push(format!(
                    "the waiting of some processes is unknown, since /proc/{}/maps may not be read; \
                     give seekerd CAP_SYS_PTRACE",
                    request.thread.pid
                ));
            }
            let process = self.processes.get_mut(&request.thread.pid);
            if let Some(process) = process.filter(|process| process.asked == Some(request.serial)) {
                process.asked = None;
                process.found = found.ok();
                process.gap = process.gap.max(cost * RUNNING_PER_COST);
            }
        }
    }

    pub fn hear(&mut self, events: &Events, now: Moment) {
        let born = events.forks.iter().map(|fork| &fork.child.tid);
        born.chain(&events.exits).for_each(|id| drop(self.processes.remove(id)));
        // That is how the start of another program shows.
        for id in &events.renamed {
            self.processes.entry(*id).and_modify(|process| process.stale = true);
        }
        if now - self.swept >= MEMORY {
            self.swept = now;
            self.processes.retain(|_, process| now - process.seen < MEMORY);
        }
    }

    /// The waiting of a tracked thread that has just run for `time` on the CPU of `waits`.
    /// Its windows are added to `windows`.
    pub fn see(
        &mut self,
        thread: Thread,
        time: Duration,
        waits: &Waits,
        now: Moment,
        windows: &mut Vec<RankWindow>,
    ) -> Option<Waiting> {
        let process = self.processes.entry(thread.pid).or_default();
        process.seen = now;
        process.ran += time;
        let wanted = process.found.is_none() || process.stale || process.ran >= REFRESH;
        if wanted && process.asked.is_none() && process.ran >= process.gap.max(FIRST_GAP) {
            self.requests += 1;
            process.asked = Some(self.requests);
            process.stale = false;
            process.ran = Duration::ZERO;
            process.gap = (process.gap * 2).clamp(FIRST_GAP, LONGEST_GAP);
            let request = Request { thread, serial: self.requests, added: self.added.clone() };
            _ = self.reader.requests.send(request);
        }
        match process.found.as_ref()?.group {
            Some(group) => waits.of(thread.tid, time, group, windows),
            None => Some(Waiting::default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has this thread run for a while, and waits for any read that this leads to.
    fn run(runtimes: &mut Runtimes, time: Duration) -> Option<Waiting> {
        let tid = Tid(nix::unistd::gettid().as_raw() as u32);
        let thread = Thread { pid: Tid(std::process::id()), tid };
        let waiting = runtimes.see(thread, time, &Waits::default(), Moment::default(), &mut vec![]);
        while runtimes.answers < runtimes.requests {
            std::thread::yield_now();
            runtimes.take_answers(&mut Vec::new());
        }
        waiting
    }

    #[test]
    fn a_layout_is_read_once_busy_and_again_only_for_unknown_code() {
        let mut runtimes = Runtimes::start().unwrap();
        assert_eq!([FIRST_GAP / 2; 2].map(|time| run(&mut runtimes, time)), [None; 2]);
        assert_eq!(run(&mut runtimes, REFRESH / 2), Some(Waiting::default()));
        assert_eq!(runtimes.requests, 1);
        runtimes.place(Tid(std::process::id()), 8);
        run(&mut runtimes, Duration::ZERO);
        assert_eq!(runtimes.requests, 2);
    }

    #[test]
    fn a_library_that_the_site_adds_is_a_runtime() {
        let (mut runtimes, me) = (Runtimes::start().unwrap(), Tid(std::process::id()));
        runtimes.set_libraries(&["libc".into()]);
        run(&mut runtimes, FIRST_GAP);
        let code = [libc::getpid as *const (), run as *const ()];
        let places = code.map(|address| runtimes.place(me, address as u64));
        assert_eq!(places, [Some(Place::Runtime), Some(Place::Elsewhere)]);
    }
}
