//! Reads processes' layouts, and their code where samples cluster, away from the loop.
//!
//! Reading either takes that process's lock on its memory, which can be held for as long
//! as one of its file systems likes. So each read has a thread of its own, and one that hangs
//! holds up only its user's later reads.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, IoSliceMut, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::time::ClockId;
use seeker_core::Tid;

use super::code::{Code, REACH, Verdict};
use super::launcher;
use super::layout::Layout;
use crate::counters::Thread;
use crate::procfs;
use crate::waiter::read_clock;

/// A read that takes longer than this is left to itself.
const PATIENCE: Duration = Duration::from_millis(250);
const MAX_HUNG: usize = 16;
/// About twice what the kernel's default limit of 65,530 mappings gives.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Request {
    pub thread: Thread,
    /// Tells this request from one for an earlier process with the same id.
    pub serial: u64,
    pub added: Arc<[String]>,
    /// The addresses whose code is to be judged.
    pub questions: Vec<u64>,
}

#[derive(Default)]
pub struct Found {
    pub layout: Layout,
    /// The process that started it, if it has an MPI.
    pub launcher: Option<Tid>,
    pub verdicts: Vec<(u64, Verdict)>,
    /// Its code may not be read, so all of that is taken for work.
    pub is_closed: bool,
}

pub struct Answer {
    pub request: Request,
    pub found: io::Result<Found>,
    /// The CPU time that it took.
    pub cost: Duration,
}

pub struct Reader {
    pub requests: Sender<Request>,
    pub answers: Receiver<Answer>,
}

fn named() -> thread::Builder {
    thread::Builder::new().name("seeker-maps".into())
}

impl Reader {
    pub fn start() -> io::Result<Self> {
        Self::start_with(read, procfs::owner)
    }

    fn start_with(
        read: fn(&Request) -> io::Result<Found>,
        owner: fn(Tid) -> Option<u32>,
    ) -> io::Result<Self> {
        let ((requests, queue), (replies, answers)) = (channel::<Request>(), channel());
        named().spawn(move || {
            let mut hung: Vec<(Option<u32>, JoinHandle<()>)> = Vec::new();
            for request in queue {
                hung.retain(|(_, thread)| !thread.is_finished());
                let user = owner(request.thread.tid);
                let begun = if hung.len() < MAX_HUNG && hung.iter().all(|held| held.0 != user) {
                    read_patiently(read, request.clone(), replies.clone())
                } else {
                    Err(ErrorKind::ResourceBusy.into())
                };
                match begun {
                    Ok(unfinished) => hung.extend(unfinished.map(|thread| (user, thread))),
                    Err(error) => {
                        let cost = Duration::ZERO;
                        _ = replies.send(Answer { request, found: Err(error), cost });
                    }
                }
            }
        })?;
        Ok(Self { requests, answers })
    }
}

/// Has a new thread answer the request. Returns that thread if it does not soon finish.
fn read_patiently(
    read: fn(&Request) -> io::Result<Found>,
    request: Request,
    replies: Sender<Answer>,
) -> io::Result<Option<JoinHandle<()>>> {
    let (running, finished) = channel::<()>();
    let thread = named().spawn(move || {
        let found = read(&request);
        _ = replies.send(Answer { request, found, cost: read_clock(ClockId::ThreadCPUTime) });
        drop(running);
    })?;
    Ok((finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)).then_some(thread))
}

fn read(request: &Request) -> io::Result<Found> {
    let Thread { pid, tid } = request.thread;
    // By the thread, since a process whose first thread has ended shows no mappings.
    let mut maps = BufReader::new(File::open(format!("/proc/{tid}/maps"))?).take(MAX_BYTES);
    let layout = Layout::parse(&mut maps, &request.added).filter(|_| maps.limit() > 0);
    let layout = layout.ok_or(ErrorKind::FileTooLarge)?;
    let launcher = layout.has_mpi().then(|| launcher::of(pid)).flatten();
    let mut found = Found { layout, launcher, ..Found::default() };
    for &address in &request.questions {
        if found.verdicts.iter().all(|&(judged, _)| judged != address) {
            let verdicts = judge(tid, address, &found.layout);
            found.is_closed |= verdicts == Err(nix::Error::EPERM);
            found.verdicts.extend(verdicts.unwrap_or(vec![(address, Verdict::Work)]));
        }
    }
    Ok(found)
}

/// Nothing but executable memory is read.
fn judge(tid: Tid, address: u64, layout: &Layout) -> nix::Result<Vec<(u64, Verdict)>> {
    let code = layout.code_at(address).ok_or(nix::Error::EFAULT)?;
    let start = address.saturating_sub(REACH).max(code.start);
    let mut bytes = vec![0; (address.saturating_add(REACH).min(code.end) - start) as usize];
    let theirs = [RemoteIoVec { base: start as usize, len: bytes.len() }];
    let thread = Pid::from_raw(tid.0.cast_signed());
    let length = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &theirs)?;
    Ok(Code::new(start, &bytes[..length]).judge(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_hangs_holds_up_only_its_own_user() {
        let read = |request: &Request| {
            while request.thread.tid == Tid(10) {
                thread::park();
            }
            Ok(Found::default())
        };
        let reader = Reader::start_with(read, |tid| Some(tid.0 / 10)).unwrap();
        for tid in [10, 11, 20].map(Tid) {
            let thread = Thread { pid: tid, tid };
            let (added, questions) = Default::default();
            reader.requests.send(Request { thread, serial: 0, added, questions }).unwrap();
        }
        let answers = reader.answers.iter().take(2);
        let answers = answers.map(|answer| (answer.request.thread.tid.0, answer.found.is_ok()));
        assert_eq!(Vec::from_iter(answers), [(11, false), (20, true)]);
    }
}
