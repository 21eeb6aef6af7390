//! Tables that hold only numbers, under a header or none.

use std::path::Path;

use anyhow::{Result, ensure};

use super::MAX_NAME;
use super::body::{Body, Record, Start};
use super::number::{Marks, either_mark};
use super::preamble::{self, Shape};
use crate::Lines;

pub struct NumberTable {
    body: Body,
    header: Option<Vec<String>>,
    shape: Shape,
    marks: Marks,
    line: u64,
}

impl NumberTable {
    /// Opens a file, or `-`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(Lines::open(path)?)
    }

    pub fn new(lines: Lines) -> Result<Self> {
        let mut body = Body::new(lines)?;
        let (shape, header) = preamble::read(&mut body)?;
        ensure!(
            header.iter().flatten().all(|name| name.len() <= MAX_NAME),
            "{}: a name in the header is longer than {MAX_NAME} bytes; shorten it",
            body.lines.name()
        );
        Ok(Self { body, header, shape, marks: Marks::default(), line: 0 })
    }

    pub fn header(&self) -> Option<&[String]> {
        self.header.as_deref()
    }

    /// The number of columns, which every row has.
    pub fn width(&self) -> usize {
        self.shape.width
    }

    pub fn name(&self) -> &str {
        self.body.lines.name()
    }

    /// The file and the line of the last row, to start a message with.
    pub fn place(&self) -> String {
        self.body.place(self.line)
    }

    /// `#note` and `#1,2` are comments. `#oops,2` is a row whose first cell is spoilt.
    fn is_comment(&self, record: &Record) -> bool {
        let is_number = |cell: &str| either_mark(cell.trim_start_matches('#')).is_some();
        match (record.start, self.shape.cells(&record.fields)) {
            (Start::Plain, _) => false,
            (Start::Hash, Some([first, rest @ ..])) => {
                is_number(first) || !rest.iter().any(|cell| is_number(cell))
            }
            _ => true,
        }
    }

    /// The next row. Only at the end is it known that no number was ambiguous.
    pub fn next_row(&mut self) -> Result<Option<Vec<f64>>> {
        let Shape { separator, width, .. } = self.shape;
        while let Some(record) = self.body.next_record()? {
            if self.is_comment(&record) {
                continue;
            }
            self.line = record.line;
            let Some(cells) = self.shape.cells(&record.fields) else {
                let found = self.shape.count(&record.fields);
                let found = if found == width { record.fields.len() } else { found };
                return Err(self.body.wrong_width(self.line, separator, found, width));
            };
            if self.header() == Some(cells) {
                continue;
            }
            let numbers = cells.iter().zip(1..).map(|(cell, column)| {
                let place = || format!("{}, column {column}", self.body.place(self.line));
                self.marks.parse(cell, place)
            });
            return numbers.collect::<Result<_>>().map(Some);
        }
        self.marks.finish(separator).map(|()| None)
    }
}
