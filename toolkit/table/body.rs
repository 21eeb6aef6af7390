//! A table's lines, with a look ahead at the first ones to find its header.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use super::split::{BadQuote, Splitter, is_blank, is_comment};
use crate::{Lines, MAX_LINE};

/// The header must be among this many lines.
pub const LOOK_AHEAD: usize = 100;

/// A line that is not blank.
pub struct Line {
    pub number: u64,
    pub text: String,
}

/// A line among the rows.
pub struct Record {
    pub line: u64,
    pub fields: Vec<String>,
    pub start: Start,
}

/// Whether a line's first characters make it a comment.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Plain,
    /// As in `#note`, but also in the name `#1 solver`.
    Hash,
    /// `#` and then a space, or nothing.
    Comment,
}

pub struct Body {
    pub lines: Lines,
    /// Lines that are read and not yet used.
    pub ahead: VecDeque<Line>,
    splitter: Splitter,
}

impl Body {
    pub fn new(lines: Lines) -> Result<Self> {
        let mut body = Self { lines, ahead: VecDeque::new(), splitter: Splitter::new(',') };
        let mut bytes = 0;
        while body.ahead.len() < LOOK_AHEAD && bytes < 4 * MAX_LINE {
            let Some(line) = body.read()? else { break };
            bytes += line.text.len();
            body.ahead.push_back(line);
        }
        Ok(body)
    }

    fn read(&mut self) -> Result<Option<Line>> {
        while let Some(line) = self.lines.next_line()? {
            // Files joined end to end keep their byte-order marks.
            let text = String::from_utf8_lossy(line).trim_start_matches('\u{feff}').to_owned();
            // Excel's line that names the separator. And `""` is how an empty cell alone is written.
            let is_directive = self.lines.number() == 1 && text.starts_with("sep=");
            if !is_directive && (!is_blank(&text) || text == "\"\"") {
                return Ok(Some(Line { number: self.lines.number(), text }));
            }
        }
        Ok(None)
    }

    pub fn next_line(&mut self) -> Result<Option<Line>> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    /// Drops the first `skip` lines, and takes the rest as rows.
    pub fn start(&mut self, skip: usize, separator: char) {
        self.ahead.drain(..skip);
        self.splitter = Splitter::new(separator);
    }

    pub fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(Line { number: line, mut text }) = self.next_line()? else { return Ok(None) };
        if is_comment(&text) {
            let glued = text.trim_start()[1..].starts_with(|c: char| c != ' ');
            let start = if glued { Start::Hash } else { Start::Comment };
            let fields = self.splitter.split(&text).unwrap_or_default();
            return Ok(Some(Record { line, fields, start }));
        }
        for _ in 0..LOOK_AHEAD {
            match self.splitter.split(&text) {
                Ok(fields) => return Ok(Some(Record { line, fields, start: Start::Plain })),
                Err(BadQuote::Open) => {}
                Err(cause) => bail!("{}: {cause}", self.place(line)),
            }
            match self.next_line()? {
                Some(more) if text.len() < MAX_LINE => text.extend(["\n", &more.text]),
                _ => break,
            }
        }
        bail!("{}: {}", self.place(line), BadQuote::Open)
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.lines.name())
    }

    pub fn wrong_width(
        &self,
        line: u64,
        separator: char,
        found: usize,
        wanted: usize,
    ) -> anyhow::Error {
        let cure = match separator {
            ',' if found > wanted => {
                "if a comma is a decimal mark, use points, or semicolons between fields"
            }
            _ => "give every row one field for each column",
        };
        anyhow::anyhow!("{}: {found} fields, but the table has {wanted}; {cure}", self.place(line))
    }
}
