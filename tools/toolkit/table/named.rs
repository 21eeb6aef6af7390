//! Tables whose columns are found by name.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::body::Body;
use super::split::{SEPARATORS, Splitter, uncomment};
use crate::Lines;

/// A table with a header. Columns may come in any order, case and punctuation, among others.
pub struct Table {
    body: Body,
    header: Vec<String>,
    /// The header's names, as `key` gives them.
    keys: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Column(usize);

pub struct Row<'a> {
    table: &'a Table,
    line: u64,
    fields: Vec<String>,
}

fn key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Table {
    /// Opens a file, or `-`, and returns the `required` columns in the order asked for.
    pub fn open<const N: usize>(path: &Path, required: [&str; N]) -> Result<(Self, [Column; N])> {
        Self::new(Lines::open(path)?, required)
    }

    pub fn new<const N: usize>(lines: Lines, required: [&str; N]) -> Result<(Self, [Column; N])> {
        let mut body = Body::new(lines)?;
        let mut splitters = SEPARATORS.map(Splitter::new);
        let (mut nearest, mut missing) = (None, required.to_vec());
        for (index, (line, text)) in body.ahead.iter().enumerate() {
            for splitter in &mut splitters {
                let header = splitter.split(uncomment(text)).unwrap_or_default();
                let keys: Vec<_> = header.iter().map(|name| key(name)).collect();
                let found = required.map(|name| keys.iter().position(|k| *k == key(name)));
                let absent = required.iter().zip(found).filter(|(_, at)| at.is_none());
                let absent: Vec<_> = absent.map(|(name, _)| *name).collect();
                if absent.is_empty() {
                    let columns = found.map(|at| Column(at.unwrap_or_default()));
                    let twice = |column: &&Column| keys[column.0 + 1..].contains(&keys[column.0]);
                    if let Some(&Column(at)) = columns.iter().find(twice) {
                        bail!("{}: two columns are called {:?}", body.place(*line), header[at]);
                    }
                    body.start(index + 1, splitter.separator);
                    return Ok((Self { body, header, keys }, columns));
                }
                if absent.len() < missing.len() {
                    (nearest, missing) = (Some(*line), absent);
                }
            }
        }
        let (all, missing) = (required.join(", "), missing.join(", "));
        match nearest {
            Some(line) => bail!("{}: the header lacks {missing}; it needs {all}", body.place(line)),
            None => bail!("{}: found no header; it needs the columns {all}", body.lines.name()),
        }
    }

    /// A column that the table need not have.
    pub fn column(&self, name: &str) -> Option<Column> {
        self.keys.iter().position(|k| *k == key(name)).map(Column)
    }

    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while let Some((line, fields)) = self.body.next_row()? {
            if fields == self.header {
                continue;
            }
            let (found, wanted) = (fields.len(), self.header.len());
            let fits = match self.body.splitter.separator {
                // Spaces cannot show which field is empty, and a comma too many may be a decimal
                // mark. Either would shift the later fields.
                ' ' => found == wanted,
                ',' => found <= wanted,
                _ => fields.iter().skip(wanted).all(String::is_empty),
            };
            return match fits {
                true => Ok(Some(Row { table: self, line, fields })),
                false => Err(self.body.wrong_width(line, found, wanted)),
            };
        }
        Ok(None)
    }
}

impl Row<'_> {
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn text(&self, column: Column) -> &str {
        self.fields.get(column.0).map_or("", String::as_str)
    }

    /// A finite number.
    pub fn number(&self, column: Column) -> Result<f64> {
        self.table.body.marks.parse(self.text(column)).map_err(|cause| self.error(column, cause))
    }

    /// `None` if the column is absent, or the field is empty or says that there is no value.
    pub fn optional_number(&self, column: impl Into<Option<Column>>) -> Result<Option<f64>> {
        let known = |column: &Column| {
            let text = self.text(*column);
            !["", "-", "na", "n/a", "#n/a", "nan", "null", "none"].contains(&&*text.to_lowercase())
        };
        column.into().filter(known).map(|column| self.number(column)).transpose()
    }

    /// An error that names this row's file and line, and the column.
    pub fn error(&self, column: Column, cause: impl Display) -> anyhow::Error {
        let name = self.table.header[column.0].escape_debug();
        anyhow!("{}, column {name}: {cause}", self.table.body.place(self.line))
    }
}
