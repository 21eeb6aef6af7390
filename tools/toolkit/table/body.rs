//! A table's lines, with a look ahead at the first ones to learn its dialect.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use super::number::Marks;
use super::split::{Splitter, is_blank, is_comment};
use crate::{Lines, MAX_LINE};

/// The header must be among this many lines.
pub const LOOK_AHEAD: usize = 100;

pub struct Body {
    pub lines: Lines,
    /// Numbered lines that are not blank, read and not yet used.
    pub ahead: VecDeque<(u64, String)>,
    pub splitter: Splitter,
    pub marks: Marks,
}

impl Body {
    pub fn new(lines: Lines) -> Result<Self> {
        let (splitter, marks) = (Splitter::new(','), Marks::default());
        let mut body = Self { lines, ahead: VecDeque::new(), splitter, marks };
        let mut bytes = 0;
        while body.ahead.len() < LOOK_AHEAD && bytes < 4 * MAX_LINE {
            let Some(line) = body.read()? else { break };
            bytes += line.1.len();
            body.ahead.push_back(line);
        }
        Ok(body)
    }

    fn read(&mut self) -> Result<Option<(u64, String)>> {
        while let Some(line) = self.lines.next_line()? {
            let line = String::from_utf8_lossy(line);
            if !is_blank(&line) {
                // Files joined end to end keep their byte-order marks.
                let line = line.trim_start_matches('\u{feff}').to_owned();
                return Ok(Some((self.lines.number(), line)));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<Option<(u64, String)>> {
        self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))
    }

    /// Drops the first `skip` lines, and takes the rest as rows.
    pub fn start(&mut self, skip: usize, separator: char) {
        self.ahead.drain(..skip);
        self.splitter = Splitter::new(separator);
        let rows = self.ahead.iter().filter_map(|(_, line)| self.splitter.split(line));
        self.marks = Marks::learn(separator, &rows.flatten().collect::<Vec<_>>());
    }

    /// The next row's line number and fields.
    pub fn next_row(&mut self) -> Result<Option<(u64, Vec<String>)>> {
        let (number, mut text) = loop {
            match self.next_line()? {
                None => return Ok(None),
                Some((_, text)) if is_comment(&text) => {}
                Some(line) => break line,
            }
        };
        for _ in 0..LOOK_AHEAD {
            if let Some(fields) = self.splitter.split(&text) {
                return Ok(Some((number, fields)));
            }
            match self.next_line()? {
                Some((_, more)) if text.len() < MAX_LINE => text.extend(["\n", &more]),
                _ => break,
            }
        }
        bail!("{}: a quote opens here and is never closed", self.place(number))
    }

    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.lines.name())
    }

    pub fn wrong_width(&self, line: u64, found: usize, wanted: usize) -> anyhow::Error {
        let cure = match self.splitter.separator {
            ',' if found > wanted => {
                "; if a comma is a decimal mark, use points, or semicolons between fields"
            }
            _ => "",
        };
        anyhow::anyhow!("{}: {found} fields, but the table has {wanted}{cure}", self.place(line))
    }
}
