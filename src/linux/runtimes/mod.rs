//! Tells which samples were waiting: those in a parallel runtime's library, and those in any code
//! that can only wait.
//!
//! Only busy processes are looked at. Their layouts are read again when a sample lands outside all
//! known code, which is how a library that is loaded late is found. No address leaves this module.

mod clusters;
mod code;
mod launcher;
mod layout;
mod libraries;
mod reader;
mod waits;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use seeker_core::{Moment, RankWindow, Tid, Waiting};

use self::clusters::Clusters;
use self::code::Verdict;
use self::layout::Layout;
pub(crate) use self::layout::Place;
use self::reader::{Answer, Found, Reader, Request};
pub(crate) use self::waits::Waits;
use crate::counters::{Events, Spot, Thread};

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
    layout: Option<Layout>,
    /// `None` unless it is known to wait. See [`seeker_core::Rank::group`].
    group: Option<Tid>,
    clusters: Clusters,
    /// Its layout may have changed.
    stale: bool,
    /// The request that is yet to be answered.
    asked: Option<u64>,
    /// Its running since the last request, and the least that a stale layout needs.
    ran: Duration,
    gap: Duration,
    /// The CPU time that the last answer took.
    cost: Duration,
    first_seen: Option<Moment>,
    seen: Moment,
}

impl Process {
    fn place(&mut self, spot: Spot) -> Option<Place> {
        let (Spot::User(address) | Spot::Kernel(address)) = spot else {
            return self.group.map(|_| Place::Working);
        };
        let is_added = self.layout.as_ref().is_some_and(|layout| layout.is_added(address));
        let verdict = self.clusters.see(address, is_added);
        let layout = self.layout.as_ref()?;
        let by_library = layout.place_of(address);
        self.stale |= by_library.is_none();
        self.group.map(|_| match (verdict, spot) {
            (Some(Verdict::Yield), _) | (Some(Verdict::Spin), Spot::User(_)) => Place::Waiting,
            // That is how an MPI watches its sockets. A server finds its work that way.
            (Some(Verdict::Poll), _) if layout.has_mpi() => Place::Waiting,
            // The site may be wrong about a library, so none of its code is believed unread.
            (None | Some(Verdict::Arithmetic), _) if is_added => Place::Working,
            (_, Spot::User(_)) => by_library.unwrap_or(Place::Working),
            _ => Place::Working,
        })
    }

    fn learn(&mut self, pid: Tid, Found { mut layout, launcher, verdicts, .. }: Found) {
        self.clusters.learn(verdicts);
        layout.check_added(|code| self.clusters.computes(code));
        let waits = layout.peers.is_some() || self.clusters.has_spun();
        (self.layout, self.group) = (Some(layout), waits.then(|| launcher.unwrap_or(pid)));
    }

    fn is_due(&self) -> bool {
        let is_outdated = self.layout.is_none() || self.stale || self.ran >= REFRESH;
        let is_new = self.layout.is_some() && self.clusters.has_unjudged();
        self.asked.is_none()
            && self.ran >= FIRST_GAP.max(self.cost * RUNNING_PER_COST)
            && (is_new || (is_outdated && self.ran >= self.gap))
    }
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

    /// If not, one sample in a reading is enough to show when it begins to wait.
    pub fn wants_every_sample(&self, pid: Tid) -> bool {
        self.processes.get(&pid).is_some_and(|it| it.group.is_some() || it.layout.is_none())
    }

    /// Takes in a sample, and says where it landed if its process is known to wait.
    pub fn place(&mut self, pid: Tid, spot: Spot) -> Option<Place> {
        self.processes.get_mut(&pid)?.place(spot)
    }

    /// Takes in the layouts that have been read. Call it before the rings are emptied.
    pub fn take_answers(&mut self) {
        while self.answers < self.requests
            && let Ok(Answer { request, found, cost }) = self.reader.answers.try_recv()
        {
            self.answers += 1;
            self.was_refused |= match &found {
                Ok(found) => found.is_closed,
                Err(error) => error.kind() == ErrorKind::PermissionDenied,
            };
            let pid = request.thread.pid;
            let process = self.processes.get_mut(&pid);
            if let Some(process) = process.filter(|process| process.asked == Some(request.serial)) {
                (process.asked, process.cost) = (None, cost);
                match found {
                    Ok(found) => process.learn(pid, found),
                    Err(_) => {
                        (process.layout, process.group, process.clusters) = Default::default();
                    }
                }
            }
        }
    }

    pub fn problem(&self) -> Option<String> {
        let text = "the waiting of some processes goes unseen, since their code may not be read; give \
                    seekerd CAP_SYS_PTRACE and process_vm_readv, with kernel.yama.ptrace_scope below 3";
        self.was_refused.then(|| text.into())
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
        let first_seen = *process.first_seen.get_or_insert(now);
        process.seen = now;
        // The samples of its first reading were not kept. A first read with none would find no spin
        // loop, and its waiting would pass for work until the next.
        process.ran += if now > first_seen { time } else { Duration::ZERO };
        if process.is_due() {
            self.requests += 1;
            process.asked = Some(self.requests);
            process.ran = Duration::ZERO;
            if std::mem::take(&mut process.stale) || process.layout.is_none() {
                process.gap = (process.gap * 2).clamp(FIRST_GAP, LONGEST_GAP);
            }
            let (added, questions) = (self.added.clone(), process.clusters.take_questions());
            _ = self.reader.requests.send(Request {
                thread,
                serial: self.requests,
                added,
                questions,
            });
        }
        process.layout.as_ref()?;
        match process.group {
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
        let before = runtimes.processes.get(&thread.pid).map(|process| process.seen);
        let now = before.unwrap_or_default() + time;
        let waiting = runtimes.see(thread, time, &Waits::default(), now, &mut vec![]);
        while runtimes.answers < runtimes.requests {
            std::thread::yield_now();
            runtimes.take_answers();
        }
        waiting
    }

    #[test]
    fn a_layout_is_read_once_busy_and_again_only_for_unknown_code() {
        let mut runtimes = Runtimes::start().unwrap();
        run(&mut runtimes, 10 * FIRST_GAP);
        assert_eq!(runtimes.requests, 0, "none of that running was sampled");
        assert_eq!([FIRST_GAP / 2; 2].map(|time| run(&mut runtimes, time)), [None; 2]);
        assert_eq!(run(&mut runtimes, REFRESH / 2), Some(Waiting::default()));
        assert_eq!(runtimes.requests, 1);
        runtimes.place(Tid(std::process::id()), Spot::User(8));
        run(&mut runtimes, Duration::ZERO);
        assert_eq!(runtimes.requests, 2);
    }

    #[test]
    fn a_library_that_the_site_adds_is_a_runtime_once_its_code_has_been_read() {
        let (mut runtimes, me) = (Runtimes::start().unwrap(), Tid(std::process::id()));
        runtimes.set_libraries(&["libc".into()]);
        run(&mut runtimes, FIRST_GAP);
        let code = [libc::getpid as *const (), run as *const ()];
        for in_libc in [Place::Working, Place::Waiting] {
            run(&mut runtimes, REFRESH / 2);
            let places = code.map(|address| runtimes.place(me, Spot::User(address as u64)));
            assert_eq!(places, [Some(in_libc), Some(Place::Working)]);
        }
    }
}
