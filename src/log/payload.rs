//! What is inside a frame: groups of records that share a kind and a time.
//!
//! A group is its kind, its time (near the group before), its length in bytes and its records.
//! The length lets a reader step over a kind that it does not know.

use std::ops::Range;
use std::time::Duration;

use crate::quantum::History;
use crate::{Entry, Record, codec, frame, varint};

const SPAN_MS: u64 = 1000;
/// A frame ends once it is this long, so damage costs little and buffers stay small.
pub const USUAL_BYTES: usize = 64 << 10;
const MAX_RECORD: usize = frame::MAX_PAYLOAD - 2 * USUAL_BYTES;

/// Turns records into frames.
#[derive(Debug, Default)]
pub struct Packer {
    frame_ms: u64,
    payload: Vec<u8>,
    /// The time of the last group in `payload`.
    written_ms: u64,
    /// The kind and time of the records in `group`.
    key: (u8, u64),
    group: Vec<u8>,
    history: History,
}

impl Packer {
    /// The bytes of the unfinished frame.
    pub fn pending(&self) -> usize {
        self.payload.len() + self.group.len()
    }

    /// Adds a record, and any frame that this ends to `out`. False if no frame can hold it.
    pub fn push(&mut self, at: Duration, record: &Record, out: &mut Vec<u8>) -> bool {
        let ms = at.as_millis().try_into().unwrap_or(u64::MAX);
        if ms.wrapping_sub(self.frame_ms) >= SPAN_MS || self.pending() >= USUAL_BYTES {
            self.end_frame(out);
        }
        if self.pending() == 0 {
            (self.frame_ms, self.written_ms) = (ms, ms);
        }
        let key = (codec::kind(record), ms);
        if key != self.key {
            self.end_group();
            self.key = key;
        }
        let before = self.group.len();
        codec::encode(record, &mut self.history, &mut self.group);
        let fits = self.group.len() - before <= MAX_RECORD;
        if !fits {
            self.group.truncate(before);
        }
        fits
    }

    fn end_group(&mut self) {
        if self.group.is_empty() {
            return;
        }
        let (kind, ms) = self.key;
        self.payload.push(kind);
        varint::put_near(&mut self.payload, ms, self.written_ms);
        varint::put(&mut self.payload, self.group.len() as u64);
        self.payload.append(&mut self.group);
        self.written_ms = ms;
    }

    pub fn end_frame(&mut self, out: &mut Vec<u8>) {
        self.end_group();
        if !self.payload.is_empty() {
            frame::append(out, self.frame_ms, &self.payload);
            self.payload.clear();
            self.history.clear();
        }
    }
}

/// A whole log, in memory.
pub fn encode(entries: impl IntoIterator<Item = Entry>) -> Vec<u8> {
    let (mut packer, mut out) = (Packer::default(), frame::file_header());
    for entry in entries {
        packer.push(entry.at, &entry.record, &mut out);
    }
    packer.end_frame(&mut out);
    out
}

/// A place in one frame's payload, which lies in the reader's buffer.
#[derive(Debug, Default)]
pub struct Unpacker {
    rest: Range<usize>,
    group_end: usize,
    kind: u8,
    ms: u64,
    history: History,
}

/// The checksum holds, yet the payload makes no sense.
pub struct Malformed;

impl Unpacker {
    pub fn start(&mut self, ms: u64, payload: Range<usize>) {
        (self.ms, self.group_end, self.rest) = (ms, payload.start, payload);
        self.history.clear();
    }

    #[inline]
    pub fn next(&mut self, buffer: &[u8]) -> Result<Option<Entry>, Malformed> {
        while self.rest.start == self.group_end {
            if self.rest.is_empty() {
                return Ok(None);
            }
            self.enter_group(buffer).ok_or(Malformed)?;
        }
        let mut input = &buffer[self.rest.start..self.group_end];
        let record = codec::decode(self.kind, &mut self.history, &mut input).ok_or(Malformed)?;
        self.rest.start = self.group_end - input.len();
        Ok(Some(Entry { at: Duration::from_millis(self.ms), record }))
    }

    fn enter_group(&mut self, buffer: &[u8]) -> Option<()> {
        let mut input = &buffer[self.rest.clone()];
        self.kind = *input.split_off_first()?;
        self.ms = varint::take_near(&mut input, self.ms)?;
        let length = usize::try_from(varint::take(&mut input)?).ok()?;
        self.group_end = self.rest.end - input.len().checked_sub(length)?;
        self.rest.start = self.group_end - if codec::is_known(self.kind) { length } else { 0 };
        Some(())
    }
}
