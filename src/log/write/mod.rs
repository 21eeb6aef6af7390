//! Writes a log without making its caller wait for the disk.
//!
//! The caller's thread packs records into batches of frames and decides when to rotate. A bounded
//! queue takes them to the disk's thread; a batch that finds it full is dropped and counted.

mod catalog;
mod disk;
mod folder;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use crossbeam_channel::{Receiver, Sender, bounded};

use self::catalog::Catalog;
use self::disk::{Batch, Disk, Job, Shared};
use self::folder::{Folder, numbered};
use crate::payload::{Packer, USUAL_BYTES};
use crate::{Description, Origin, Record, frame};

/// Batches that may wait for the disk: about 16 MiB at most.
const QUEUE: usize = 256;
/// How long `rotate` and `suspend` wait, so that a working disk has the old file whole.
const COMMAND_PATIENCE: Duration = Duration::from_millis(50);
const FINISH_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The next file starts before this size would be passed.
    pub file_bytes: u64,
    /// The oldest logs with the same prefix are deleted to stay within this size.
    pub total_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct WriterOptions {
    pub prefix: PathBuf,
    /// The longest that a record stays in memory.
    pub flush: Duration,
    pub limits: Option<Limits>,
    /// Wait for a slow disk instead of dropping records.
    pub wait_for_disk: bool,
    /// Another user who may read the files.
    pub reader_uid: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriterStatus {
    /// The current file; `None` while suspended.
    pub path: Option<PathBuf>,
    pub dropped: u64,
    /// What is wrong now. It clears when a write succeeds.
    pub error: Option<String>,
    /// This run's files that still exist, oldest first. Only `finish` lists them.
    pub files: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("cannot make a log in {path:?}: {cause}; choose another place with --log, or --no-log")]
    Create { path: PathBuf, cause: io::Error },
    #[error(
        "other users can replace files in {path:?}; run `chmod go-w` on it, or choose another place with --log"
    )]
    SharedFolder { path: PathBuf },
    #[error(
        "{path:?} belongs to user {owner}, who could replace the log; choose another place with --log"
    )]
    ForeignFolder { path: PathBuf, owner: u32 },
}

#[derive(Debug)]
pub struct Writer {
    options: WriterOptions,
    jobs: Sender<Job>,
    spares: Receiver<Vec<u8>>,
    ledger: Shared,
    catalog: Catalog,
    packer: Packer,
    /// The current batch: its finished frames, its records, and the time of the first.
    bytes: Vec<u8>,
    records: u64,
    oldest: Option<Duration>,
    /// The time of the latest record or tick, and of the latest tick.
    now: Duration,
    last_tick: Duration,
    turn: u64,
    /// What the current file has been sent; `None` before its introduction.
    file_bytes: Option<u64>,
    suspended: bool,
}

impl Writer {
    /// Makes the first file and starts the thread, which inherits the caller's signal mask and
    /// capabilities.
    pub fn create(options: WriterOptions, description: Description) -> Result<Self, LogError> {
        let folder = Folder::open(&options.prefix, options.reader_uid)?;
        // A simulation says nothing of this machine, and must run in any working directory.
        if description.origin != Origin::Simulated {
            folder.check_private()?;
        }
        let (ledger, catalog) = (Shared::default(), Catalog::new(description));
        let mut disk = Disk::new(folder, options.limits, ledger.clone())?;
        let bytes = catalog.introduction(Duration::ZERO, 0);
        let file_bytes = Some((frame::FILE_HEADER + bytes.len()) as u64);
        disk.take(&Batch { bytes, turn: 0, introduced: true, records: 0, reported: 0 });

        let ((jobs, queue), (recycle, spares)) = (bounded(QUEUE), bounded(4));
        let thread = thread::Builder::new().name("seeker-log".into());
        let spawned = thread.spawn(move || disk.serve(&queue, &recycle));
        spawned.map_err(|cause| LogError::Create { path: options.prefix.clone(), cause })?;
        Ok(Self {
            options,
            jobs,
            spares,
            ledger,
            catalog,
            packer: Packer::default(),
            bytes: Vec::new(),
            records: 0,
            oldest: None,
            now: Duration::ZERO,
            last_tick: Duration::ZERO,
            turn: 0,
            file_bytes,
            suspended: false,
        })
    }

    /// Logs `record`, at `at` since the run began.
    pub fn push(&mut self, at: Duration, record: &Record) {
        self.now = at;
        self.catalog.note(record);
        if self.suspended {
            return self.catalog.end_batch();
        }
        if !self.packer.push(at, record, &mut self.bytes) {
            let too_large =
                Batch { bytes: Vec::new(), turn: 0, introduced: false, records: 1, reported: 0 };
            return self.ledger.lock().lose(&too_large);
        }
        self.records += 1;
        self.oldest.get_or_insert(at);
        // Batches are small beside a file, so that files fill to their limit and not past it.
        let full = self.options.limits.map_or(u64::MAX, |limits| limits.file_bytes / 4);
        if (self.bytes.len() + self.packer.pending()) as u64 >= full.min(USUAL_BYTES as u64) {
            self.flush();
        }
    }

    /// Hands over what would be older than the flush period by the next tick, at the present pace.
    pub fn tick(&mut self, now: Duration) {
        let pace = now.saturating_sub(mem::replace(&mut self.last_tick, now));
        self.now = now;
        if self.oldest.is_some_and(|at| now.saturating_sub(at) + pace >= self.options.flush) {
            self.flush();
        }
    }

    /// Hands over every record so far.
    pub fn flush(&mut self) {
        if self.records > 0 {
            self.send_batch(None);
        }
    }

    /// Starts the next file, and ends a suspension.
    pub fn rotate(&mut self) {
        self.flush();
        (self.turn, self.file_bytes, self.suspended) = (self.turn + 1, None, false);
        self.send_batch(None);
        self.settle(Instant::now() + COMMAND_PATIENCE);
    }

    /// Closes the file, and logs nothing until `rotate`.
    pub fn suspend(&mut self) {
        self.flush();
        self.suspended = true;
        // If the queue is full, the file stays open until the next one starts.
        let _ = self.send(Job::Close, None);
        self.settle(Instant::now() + COMMAND_PATIENCE);
    }

    pub fn status(&self) -> WriterStatus {
        let ledger = self.ledger.lock();
        // Files that the thread has yet to make will take the next numbers.
        let number = ledger.files.last().map(|last| last + (self.turn - ledger.turn));
        WriterStatus {
            path: number.filter(|_| !self.suspended).map(|n| numbered(&self.options.prefix, n)),
            dropped: ledger.dropped,
            error: ledger.error.clone(),
            files: Vec::new(),
        }
    }

    /// Writes out what is left, giving up on a disk that takes more than five seconds.
    pub fn finish(mut self) -> WriterStatus {
        let deadline = Instant::now() + FINISH_PATIENCE;
        if self.records > 0 {
            self.send_batch(Some(deadline));
        }
        let mut done = self.settle(deadline);
        if done && !self.suspended && self.ledger.lock().loss.is_some() {
            self.send_batch(Some(deadline));
            done = self.settle(deadline);
        }
        let mut status = self.status();
        if !done {
            status.error = Some("the disk does not answer, so the log may lack its end".into());
        }
        let path = |&number| numbered(&self.options.prefix, number);
        status.files = self.ledger.lock().files.iter().map(path).collect();
        status
    }

    fn send_batch(&mut self, deadline: Option<Instant>) {
        self.packer.end_frame(&mut self.bytes);
        let mut spare = self.spares.try_recv().unwrap_or_default();
        spare.clear();
        let mut bytes = mem::replace(&mut self.bytes, spare);
        let at = self.oldest.take().unwrap_or(self.now);

        let loss = self.ledger.lock().loss.take();
        let (reported, lost_bytes) =
            loss.as_ref().map_or((0, 0), |loss| (loss.records, loss.bytes));
        let mut length = self.file_bytes.map(|length| length.saturating_sub(lost_bytes));
        let introduce = || self.catalog.introduction(at, reported);
        let mut introduction = (loss.is_some() || length.is_none()).then(introduce);
        let adding = (bytes.len() + introduction.as_ref().map_or(0, Vec::len)) as u64;
        if length.zip(self.options.limits).is_some_and(|(l, limits)| l + adding > limits.file_bytes)
        {
            (self.turn, length) = (self.turn + 1, None);
            introduction.get_or_insert_with(introduce);
        }
        let introduced = introduction.is_some();
        bytes.splice(..0, introduction.unwrap_or_default());
        self.file_bytes = Some(length.unwrap_or(frame::FILE_HEADER as u64) + bytes.len() as u64);
        self.catalog.end_batch();

        let records = mem::take(&mut self.records);
        let batch = Batch { bytes, turn: self.turn, introduced, records, reported };
        if let Err(Job::Write(batch)) = self.send(Job::Write(batch), deadline) {
            let mut ledger = self.ledger.lock();
            ledger.lose(&batch);
            ledger.error.get_or_insert_with(|| "the disk cannot keep up with the log".into());
        }
    }

    fn send(&self, job: Job, deadline: Option<Instant>) -> Result<(), Job> {
        match deadline {
            _ if self.options.wait_for_disk => self.jobs.send(job).map_err(|e| e.into_inner()),
            Some(deadline) => self.jobs.send_deadline(job, deadline).map_err(|e| e.into_inner()),
            None => self.jobs.try_send(job).map_err(|e| e.into_inner()),
        }
    }

    /// Waits until the thread has done every job. False if the deadline comes first.
    fn settle(&self, deadline: Instant) -> bool {
        let (done, answer) = bounded(1);
        self.send(Job::Confirm(done), Some(deadline)).is_ok()
            && match self.options.wait_for_disk {
                true => answer.recv().is_ok(),
                false => answer.recv_deadline(deadline).is_ok(),
            }
    }
}

impl Drop for Writer {
    /// A panic in the caller should not also cost the last records.
    fn drop(&mut self) {
        if self.records > 0 {
            self.flush();
            self.settle(Instant::now() + COMMAND_PATIENCE);
        }
    }
}
