//! What a reader must be told before a file's records make sense.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::payload::Packer;
use crate::{Description, Record, Rest};

/// The description and the live tasks' names and owners, as they were when the current batch began.
#[derive(Debug)]
pub struct Catalog {
    description: Record,
    names: BTreeMap<u32, Record>,
    owners: BTreeMap<u32, Record>,
    /// What the savings cover, with no energy.
    rest: Option<Record>,
    /// The current batch's changes to them.
    changes: Vec<Record>,
}

impl Catalog {
    pub fn new(description: Description) -> Self {
        let description = Record::Description(description);
        let (names, owners, rest, changes) = Default::default();
        Self { description, names, owners, rest, changes }
    }

    pub fn note(&mut self, record: &Record) {
        if let Record::Description(_) | Record::Pid(_) | Record::Owner(_) | Record::Exit { .. } =
            record
        {
            self.changes.push(record.clone());
        }
        if let Record::Rest(rest) = record {
            self.changes.push(Record::Rest(Rest { joules: 0.0, gpu_joules: None, ..rest.clone() }));
        }
    }

    pub fn end_batch(&mut self) {
        for record in self.changes.drain(..) {
            match &record {
                Record::Pid(pid) => drop(self.names.insert(pid.tid, record)),
                Record::Owner(owner) => drop(self.owners.insert(owner.tid, record)),
                Record::Exit { tid } => {
                    self.names.remove(tid);
                    self.owners.remove(tid);
                }
                Record::Rest(_) => self.rest = Some(record),
                _ => self.description = record,
            }
        }
    }

    /// Frames that hold the catalog, and the count of `dropped` records if there are any.
    pub fn introduction(&self, at: Duration, dropped: u64) -> Vec<u8> {
        let (mut packer, mut bytes) = (Packer::default(), Vec::new());
        let dropped = (dropped > 0).then_some(Record::Dropped(dropped));
        let tasks = self.owners.values().chain(self.names.values());
        for record in [&self.description].into_iter().chain(&dropped).chain(&self.rest).chain(tasks)
        {
            packer.push(at, record, &mut bytes);
        }
        packer.end_frame(&mut bytes);
        bytes
    }
}
