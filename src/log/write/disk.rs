//! The writer's thread: the only one that waits for the disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender};

use super::Limits;
use super::folder::Folder;
use crate::frame;

/// Whole frames, which are written or lost together.
#[derive(Debug)]
pub struct Batch {
    pub bytes: Vec<u8>,
    /// Counts rotations. A batch with a new value starts the next file.
    pub turn: u64,
    /// Whether it starts with the description and the names, as a file must.
    pub introduced: bool,
    pub records: u64,
    /// The count in its `Dropped` record.
    pub reported: u64,
}

#[derive(Debug)]
pub enum Job {
    Write(Batch),
    Close,
    /// Answer when every earlier job is done.
    Confirm(Sender<()>),
}

/// What the thread has to tell. Its lock is never held across a system call.
#[derive(Debug, Default)]
pub struct Ledger {
    /// The numbers of this run's files that still exist.
    pub files: Vec<u64>,
    /// The turn of the last of them.
    pub turn: u64,
    pub error: Option<String>,
    pub dropped: u64,
    /// What was lost since the writer last looked.
    pub loss: Option<Loss>,
}

#[derive(Debug, Default)]
pub struct Loss {
    /// Records that no `Dropped` record counts yet.
    pub records: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Shared(Arc<Mutex<Ledger>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    pub fn lose(&mut self, batch: &Batch) {
        self.dropped += batch.records;
        let loss = self.loss.get_or_insert_default();
        loss.records += batch.records + batch.reported;
        loss.bytes += batch.bytes.len() as u64;
    }
}

#[derive(Debug)]
struct OpenFile {
    file: File,
    turn: u64,
    length: u64,
}

#[derive(Debug)]
pub struct Disk {
    folder: Folder,
    limits: Option<Limits>,
    ledger: Shared,
    open: Option<OpenFile>,
    next_number: u64,
    /// A fault in making the open file that does not stop its being written.
    warning: Option<String>,
}

impl Disk {
    /// Makes the first file.
    pub fn new(
        folder: Folder,
        limits: Option<Limits>,
        ledger: Shared,
    ) -> Result<Self, super::LogError> {
        let mut disk = Self { folder, limits, ledger, open: None, next_number: 0, warning: None };
        disk.open = Some(disk.create(0).map_err(|cause| disk.folder.error(cause))?);
        Ok(disk)
    }

    pub fn serve(mut self, jobs: &Receiver<Job>, spares: &Sender<Vec<u8>>) {
        // A send fails only when nobody wants it any more.
        for job in jobs {
            match job {
                Job::Write(batch) => {
                    self.take(&batch);
                    let _ = spares.try_send(batch.bytes);
                }
                Job::Close => self.open = None,
                Job::Confirm(done) => _ = done.try_send(()),
            }
        }
    }

    pub fn take(&mut self, batch: &Batch) {
        let result = self.write(batch);
        let mut ledger = self.ledger.lock();
        match result {
            Ok(true) => ledger.error.clone_from(&self.warning),
            Ok(false) => ledger.lose(batch),
            Err(error) => {
                ledger.error = Some(format!("cannot write the log: {error}"));
                ledger.lose(batch);
            }
        }
    }

    /// False if the batch cannot go first in a file.
    fn write(&mut self, batch: &Batch) -> io::Result<bool> {
        let open = match self.open.take().filter(|open| open.turn == batch.turn) {
            Some(open) => open,
            None => self.create(batch.turn)?,
        };
        let open = self.open.insert(open);
        if open.length == 0 {
            open.append(&frame::file_header())?;
        }
        if open.length == frame::FILE_HEADER as u64 && !batch.introduced {
            return Ok(false);
        }
        open.append(&batch.bytes).map(|()| true)
    }

    fn create(&mut self, turn: u64) -> io::Result<OpenFile> {
        let (number, file) = self.folder.create_next(self.next_number)?;
        self.next_number = number + 1;
        let shared = self.folder.share(&file);
        self.warning = shared.err().map(|error| format!("only root can read the log: {error}"));
        let room = self.limits.map(|limits| limits.total_bytes.saturating_sub(limits.file_bytes));
        let pruned = room.map_or(Ok(Vec::new()), |room| self.folder.prune(number, room));
        let deleted = pruned.unwrap_or_else(|error| {
            self.warning = Some(format!("cannot delete old logs: {error}"));
            Vec::new()
        });
        let mut ledger = self.ledger.lock();
        ledger.files.retain(|number| !deleted.contains(number));
        ledger.files.push(number);
        ledger.turn = turn;
        Ok(OpenFile { file, turn, length: 0 })
    }
}

impl OpenFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let written = self.file.write_all_at(bytes, self.length);
        match written {
            Ok(()) => self.length += bytes.len() as u64,
            // Leave no half frame. If this fails too, the next write covers it.
            Err(_) => drop(self.file.set_len(self.length)),
        }
        written
    }
}
