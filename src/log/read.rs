//! Reads a log as a stream, past damage.

use std::io::{self, Read};
use std::ops::Range;

use crate::Entry;
use crate::frame::{self, Found};
use crate::payload::{Malformed, Unpacker};

const READ_BYTES: usize = 128 << 10;

/// What went wrong in a log. Only after `Damaged` can more records follow.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is not a seeker log; `seekerd --log PREFIX` writes them as PREFIX0, PREFIX1, …")]
    NotALog,
    #[error("this log has format version {0}, which needs a newer release of seeker")]
    Version(u32),
    /// Bytes that were skipped, because they are not what was written.
    #[error("skipped {length} damaged bytes at offset {offset}")]
    #[non_exhaustive]
    Damaged { offset: u64, length: u64 },
    /// The log ends in mid-frame, as after a crash. Everything before `offset` was read.
    #[error("the log is cut short at offset {offset}; every whole frame before that was read")]
    #[non_exhaustive]
    Torn { offset: u64 },
}

/// The entries of a log, or of several joined end to end, in bounded memory.
///
/// It buffers its source, and asks for more only when it holds no whole frame.
#[derive(Debug)]
pub struct Reader<R> {
    source: R,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been filled and not yet looked at.
    unread: Range<usize>,
    /// The offset of `unread` in the source.
    offset: u64,
    /// The offset of the frame being unpacked.
    frame_offset: u64,
    /// The bytes that were checksummed in vain.
    wasted: u64,
    unpacker: Unpacker,
    source_ended: bool,
    finished: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            unread: 0..0,
            offset: 0,
            frame_offset: 0,
            wasted: 0,
            unpacker: Unpacker::default(),
            source_ended: false,
            finished: false,
        }
    }

    fn consume(&mut self, length: usize) {
        self.unread.start += length;
        self.offset += length as u64;
    }

    /// What the unread bytes start with. It is `Partial` only at the end of the source.
    fn peek(&mut self) -> io::Result<Found> {
        loop {
            match frame::identify(&self.buffer[self.unread.clone()]) {
                Found::Partial(needed) if !self.source_ended => self.read_more(needed)?,
                found => return Ok(found),
            }
        }
    }

    fn read_more(&mut self, needed: usize) -> io::Result<()> {
        if self.unread.start + needed > self.buffer.len() {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            self.buffer.resize(self.buffer.len().max(needed + READ_BYTES), 0);
        }
        match self.source.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => self.source_ended = true,
            Ok(length) => self.unread.end += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Gives the unpacker the next frame, or finishes.
    fn next_frame(&mut self) -> Result<(), ReadError> {
        self.unpacker.start(0, 0..0);
        match self.peek()? {
            Found::File { version: frame::VERSION } => self.consume(frame::FILE_HEADER),
            // Any other number is damage, such as a header torn and followed by another file.
            Found::File { version: version @ 2..0x80 } => return Err(ReadError::Version(version)),
            Found::Frame { .. } | Found::Spoilt(_) | Found::Junk if self.offset == 0 => {
                return Err(ReadError::NotALog);
            }
            Found::Frame { ms, length } => {
                let start = self.unread.start + frame::HEADER;
                self.unpacker.start(ms, start..start + length);
                self.frame_offset = self.offset;
                self.consume(frame::HEADER + length);
            }
            Found::Partial(_) if self.unread.is_empty() && self.offset > 0 => self.finished = true,
            found => return Err(self.skip_to_frame(found)?),
        }
        Ok(())
    }

    /// Skips bytes until something whole starts, and says what they were.
    fn skip_to_frame(&mut self, mut found: Found) -> io::Result<ReadError> {
        let (offset, cut_short) = (self.offset, matches!(found, Found::Partial(_)));
        // After a power cut, a file system may leave zeros where it had yet to write.
        let mut all_zero = true;
        while let Some((&first, rest)) = self.buffer[self.unread.clone()].split_first() {
            let junk = &rest[..frame::junk_length(rest)];
            all_zero = all_zero && first == 0 && junk.iter().all(|&byte| byte == 0);
            let mut step = 1 + junk.len();
            // A torn frame's length covers what was written after it, so that is searched too,
            // until a file of nothing but headers would make the search take quadratic time.
            if let Found::Spoilt(length) = found {
                self.wasted += length as u64;
                if self.wasted / 8 > self.offset + frame::MAX_PAYLOAD as u64 {
                    step = length;
                }
            }
            self.consume(step);
            found = self.peek()?;
            if let Found::File { .. } | Found::Frame { .. } = found {
                return Ok(ReadError::Damaged { offset, length: self.offset - offset });
            }
        }
        Ok(match cut_short || all_zero {
            true => ReadError::Torn { offset },
            false => ReadError::Damaged { offset, length: self.offset - offset },
        })
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Entry, ReadError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.unpacker.next(&self.buffer) {
                Ok(Some(entry)) => return Some(Ok(entry)),
                Ok(None) if self.finished => return None,
                Ok(None) => {}
                Err(Malformed) => {
                    self.unpacker.start(0, 0..0);
                    let offset = self.frame_offset;
                    return Some(Err(ReadError::Damaged { offset, length: self.offset - offset }));
                }
            }
            if let Err(error) = self.next_frame() {
                self.finished = !matches!(error, ReadError::Damaged { .. });
                return Some(Err(error));
            }
        }
    }
}
