//! Tables whose columns are found by name.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::body::{Body, Record, Start};
use super::number::{Marks, either_mark, says_no_value};
use super::split::{SEPARATORS, Splitter, is_comment, uncomment};
use super::{MAX_NAME, excerpt};
use crate::{Lines, warn};

/// A table with a header. Columns may come in any order, case and punctuation, among others.
pub struct Table {
    body: Body,
    header: Header,
    /// How many columns were required.
    required: usize,
    marks: RefCell<Marks>,
    warned: bool,
}

struct Header {
    line: u64,
    separator: char,
    names: Vec<String>,
    /// The names, as `key` gives them.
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

fn numbers(fields: &[String]) -> usize {
    fields.iter().filter(|field| either_mark(field).is_some()).count()
}

/// The first line that has all the `required` names, and its place among the lines ahead. A comment
/// is the header only if a row follows it, and not another such line.
fn find_header(body: &Body, required: &[&str]) -> Result<(usize, Header)> {
    let mut splitters = SEPARATORS.map(Splitter::new);
    let (mut nearest, mut missing) = (None, required.to_vec());
    let mut found = None;
    for (index, line) in body.ahead.iter().enumerate() {
        for splitter in &mut splitters {
            let names = splitter.split(uncomment(&line.text)).unwrap_or_default();
            let keys: Vec<_> = names.iter().map(|name| key(name)).collect();
            let mut absent = required.to_vec();
            absent.retain(|name| !keys.contains(&key(name)));
            if absent.is_empty() {
                let separator = splitter.separator;
                found = Some((index, Header { line: line.number, separator, names, keys }));
                break;
            }
            if absent.len() < missing.len() {
                (nearest, missing) = (Some(line.number), absent);
            }
        }
        if found.is_some() && !is_comment(&line.text) {
            break;
        }
    }
    let (all, missing) = (required.join(", "), missing.join(", "));
    found.ok_or_else(|| match nearest {
        Some(line) => anyhow!("{}: the header lacks {missing}; it needs {all}", body.place(line)),
        None => anyhow!(
            "{}: found no header; it needs the columns {all}, \
             separated by commas, semicolons, tabs or spaces",
            body.lines.name()
        ),
    })
}

impl Table {
    /// Opens a file, or `-`, and returns the `required` columns in the order asked for.
    pub fn open<const N: usize>(path: &Path, required: [&str; N]) -> Result<(Self, [Column; N])> {
        Self::new(Lines::open(path)?, required)
    }

    pub fn new<const N: usize>(lines: Lines, required: [&str; N]) -> Result<(Self, [Column; N])> {
        let mut body = Body::new(lines)?;
        let (index, header) = find_header(&body, &required)?;
        let mut splitter = Splitter::new(header.separator);
        for title in body.ahead.range(..index).filter(|line| !is_comment(&line.text)) {
            let fields = splitter.split(&title.text).unwrap_or_default();
            ensure!(
                fields.len() != header.names.len() || numbers(&fields) < 2,
                "{}: this row is above the header, which is on line {}; \
                 move the header up, or put \"# \" before a title",
                body.place(title.number),
                header.line
            );
        }
        body.start(index + 1, header.separator);
        let table = Self { body, header, required: N, marks: RefCell::default(), warned: false };
        let mut columns = [Column(0); N];
        for (column, name) in columns.iter_mut().zip(required) {
            *column = table.column(name)?.expect("the header has each required name");
        }
        Ok((table, columns))
    }

    /// A column that the table need not have.
    pub fn column(&self, name: &str) -> Result<Option<Column>> {
        let (wanted, header) = (key(name), &self.header);
        let mut places = (0..header.keys.len()).filter(|&at| header.keys[at] == wanted);
        let first = places.next();
        if let Some(second) = places.next() {
            let (place, name) = (self.body.place(header.line), excerpt(&header.names[second]));
            bail!("{place}: two columns are called {name}; rename one");
        }
        Ok(first.map(Column))
    }

    /// Whether a line is a comment. A name may start with `#` too, so the line's shape decides.
    fn is_comment(&mut self, record: &Record) -> bool {
        let like_row = || record.fields.len() >= self.required && numbers(&record.fields) > 0;
        match record.start {
            Start::Plain => false,
            Start::Hash => !like_row(),
            Start::Comment => {
                if !self.warned && record.fields.len() == self.header.names.len() && like_row() {
                    warn(format_args!(
                        "seeker: {}: lines that start with \"# \" are comments, and are left out; \
                         if this is a row, put its first field in quotes",
                        self.body.place(record.line)
                    ));
                    self.warned = true;
                }
                true
            }
        }
    }

    /// The next row. Only at the end is it known that no number was ambiguous.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while let Some(record) = self.body.next_record()? {
            if self.is_comment(&record) || record.fields == self.header.names {
                continue;
            }
            let Record { line, fields, .. } = record;
            let (found, wanted) = (fields.len(), self.header.names.len());
            let named = self.header.names.iter().rposition(|name| !name.is_empty());
            // A field too few does not show which is missing, and a comma too many may be a
            // decimal mark. Either would shift the later fields.
            let fits = named.is_none_or(|last| found > last)
                && (found <= wanted || self.header.separator != ',')
                && fields.iter().skip(wanted).all(String::is_empty);
            return match fits {
                true => Ok(Some(Row { table: self, line, fields })),
                false => Err(self.body.wrong_width(line, self.header.separator, found, wanted)),
            };
        }
        self.marks.get_mut().finish(self.header.separator).map(|()| None)
    }
}

impl Row<'_> {
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn text(&self, column: Column) -> &str {
        self.fields.get(column.0).map_or("", String::as_str)
    }

    /// Text that is short enough to keep and show.
    pub fn name(&self, column: Column) -> Result<&str> {
        let name = self.text(column);
        let too_long = format_args!("the name is longer than {MAX_NAME} bytes; shorten it");
        ensure!(name.len() <= MAX_NAME, self.error(column, too_long));
        Ok(name)
    }

    /// A finite number.
    pub fn number(&self, column: Column) -> Result<f64> {
        self.table.marks.borrow_mut().parse(self.text(column), || self.place(column))
    }

    /// `None` if the column is absent, or the field is empty or says that there is no value.
    pub fn optional_number(&self, column: impl Into<Option<Column>>) -> Result<Option<f64>> {
        let known = |column: &Column| !says_no_value(self.text(*column));
        column.into().filter(known).map(|column| self.number(column)).transpose()
    }

    fn place(&self, column: Column) -> String {
        let name: String = self.table.header.names[column.0].escape_debug().take(40).collect();
        format!("{}, column {name}", self.table.body.place(self.line))
    }

    /// An error that names this row's file and line, and the column.
    pub fn error(&self, column: Column, cause: impl Display) -> anyhow::Error {
        anyhow!("{}: {cause}", self.place(column))
    }
}
