//! Cuts a line into fields.

use csv_core::{ReadFieldResult, ReaderBuilder};

/// In the order to try them. A comma may be a decimal mark, and a space may be padding.
pub const SEPARATORS: [char; 5] = [';', '\t', '|', ',', ' '];

pub struct Splitter {
    pub separator: char,
    quoted: csv_core::Reader,
}

impl Splitter {
    pub fn new(separator: char) -> Self {
        Self { separator, quoted: ReaderBuilder::new().delimiter(separator as u8).build() }
    }

    /// The trimmed fields, or `None` if the line ends inside quotes.
    pub fn split(&mut self, line: &str) -> Option<Vec<String>> {
        let mut fields = match line.contains('"') {
            true => self.split_quoted(line)?,
            false => line.split(self.separator).map(|field| field.trim().to_owned()).collect(),
        };
        if self.separator == ' ' {
            fields.retain(|field| !field.is_empty());
        }
        Some(fields)
    }

    fn split_quoted(&mut self, line: &str) -> Option<Vec<String>> {
        self.quoted.reset();
        let line = format!("{line}\n");
        let (mut rest, mut field, mut fields) = (line.as_bytes(), vec![0; line.len()], Vec::new());
        loop {
            let (result, read, length) = self.quoted.read_field(rest, &mut field);
            let ReadFieldResult::Field { record_end } = result else { return None };
            fields.push(String::from_utf8_lossy(&field[..length]).trim().to_owned());
            if record_end {
                return Some(fields);
            }
            rest = &rest[read..];
        }
    }
}

/// Whether a line holds nothing but separators, as a spreadsheet's empty row does.
pub fn is_blank(line: &str) -> bool {
    line.chars().all(|c| c.is_whitespace() || SEPARATORS.contains(&c) || matches!(c, '"' | '\x1a'))
}

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// A header may be written as a comment, as `csv2tsv` does.
pub fn uncomment(line: &str) -> &str {
    line.trim_start_matches(['#', ' '])
}
