//! Cuts a line into fields.

use std::fmt;

use csv_core::{ReadFieldResult, ReaderBuilder};

/// In the order to try them. A comma may be a decimal mark, and a space may be padding.
pub const SEPARATORS: [char; 4] = [';', '\t', ',', ' '];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadQuote {
    Open,
    TextFollows,
}

impl fmt::Display for BadQuote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "a quote opens here and is not closed",
            Self::TextFollows => {
                "a quote opens here and does not close at the end of its field; \
                 write a quote inside quotes as \"\""
            }
        })
    }
}

pub struct Splitter {
    pub separator: char,
    /// Built at the first quote, since building it costs more than reading a small table.
    quoted: Option<Box<csv_core::Reader>>,
}

impl Splitter {
    pub fn new(separator: char) -> Self {
        Self { separator, quoted: None }
    }

    /// The trimmed fields.
    pub fn split(&mut self, line: &str) -> Result<Vec<String>, BadQuote> {
        let mut fields = match line.contains('"') {
            true => self.split_quoted(line)?,
            false => line.split(self.separator).map(|field| field.trim().to_owned()).collect(),
        };
        if self.separator == ' ' {
            fields.retain(|field| !field.is_empty());
        }
        Ok(fields)
    }

    /// The fields that hold something; none if the quotes are wrong.
    pub fn filled(&mut self, line: &str) -> Vec<String> {
        let mut fields = self.split(line).unwrap_or_default();
        fields.retain(|field| !field.is_empty());
        fields
    }

    fn split_quoted(&mut self, line: &str) -> Result<Vec<String>, BadQuote> {
        let build = || Box::new(ReaderBuilder::new().delimiter(self.separator as u8).build());
        let reader = self.quoted.get_or_insert_with(build);
        reader.reset();
        let line = format!("{line}\n");
        let (mut rest, mut field, mut fields) = (line.as_bytes(), vec![0; line.len()], Vec::new());
        loop {
            let (result, read, length) = reader.read_field(rest, &mut field);
            let ReadFieldResult::Field { record_end } = result else { return Err(BadQuote::Open) };
            // The library reads `"1"2` as 12, and so lets two stray quotes join two rows.
            let written = rest[..read.saturating_sub(1)].trim_ascii_end();
            if written.starts_with(b"\"") && !written.ends_with(b"\"") {
                return Err(BadQuote::TextFollows);
            }
            fields.push(String::from_utf8_lossy(&field[..length]).trim().to_owned());
            if record_end {
                return Ok(fields);
            }
            rest = &rest[read..];
        }
    }
}

/// Whether a line holds nothing but separators, as a spreadsheet's empty row does.
pub fn is_blank(line: &str) -> bool {
    line.chars().all(|c| c.is_whitespace() || SEPARATORS.contains(&c) || matches!(c, '"' | '\x1a'))
}

/// Whether a line starts with a spreadsheet's error value, such as `#DIV/0!`, `#N/A` or `#NV`.
pub fn starts_with_error_value(line: &str) -> bool {
    let first = line.trim_start().split(SEPARATORS).next().unwrap_or_default();
    first.strip_prefix('#').is_some_and(|name| {
        let capitals =
            name.chars().any(char::is_uppercase) && !name.chars().any(char::is_lowercase);
        capitals && (name.ends_with(['!', '?']) || name.contains('/') || name == "NV")
    })
}

/// Whether a line starts as a comment does. Among the rows, its shape has the last word.
pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#') && !starts_with_error_value(line)
}

/// A header may be written as a comment, as `csv2tsv` does.
pub fn uncomment(line: &str) -> &str {
    if is_comment(line) { line.trim_start().trim_start_matches(['#', ' ']) } else { line }
}
