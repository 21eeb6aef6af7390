//! Tables that hold only numbers, under a header or none.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::body::Body;
use super::number::either_mark;
use super::split::{SEPARATORS, Splitter, is_comment, uncomment};
use crate::Lines;

pub struct NumberTable {
    body: Body,
    header: Option<Vec<String>>,
    /// Empty columns before the first, as when a sheet starts at B1.
    indent: usize,
    width: usize,
    line: u64,
}

fn filled(splitter: &mut Splitter, line: &str) -> Vec<String> {
    let fields = splitter.split(line).unwrap_or_default();
    fields.into_iter().filter(|field| !field.is_empty()).collect()
}

/// Which splitter makes `line` a row of numbers. A row with a slip in it counts too, so that the
/// slip is reported and the row not passed over as a title.
fn row_splitter(splitters: &mut [Splitter], line: &str) -> Option<usize> {
    let mut best = None;
    for (index, splitter) in splitters.iter_mut().enumerate() {
        let fields = filled(splitter, line);
        let numbers = fields.iter().filter(|field| either_mark(field).is_some()).count();
        let leads = fields.first().is_some_and(|field| either_mark(field).is_some());
        let is_row = 2 * numbers + usize::from(leads) > fields.len();
        let score = (numbers == fields.len(), line.contains(splitter.separator), numbers);
        if is_row && best.is_none_or(|(_, best)| score > best) {
            best = Some((index, score));
        }
    }
    best.filter(|_| !is_comment(line)).map(|(index, _)| index)
}

/// Whether a line of one field is a spoilt value, such as `n/a` or `about 1.5`, and not a name.
fn is_spoilt_value(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    ["nan", "na", "n/a", "inf", "-inf", "null", "#n/a", "#div/0!", "#value!"].contains(&&*line)
        || line.chars().any(char::is_numeric) && !line.chars().any(char::is_alphabetic)
        || line.split(' ').any(|word| word.contains('.') && either_mark(word).is_some())
}

impl NumberTable {
    /// Opens a file, or `-`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(Lines::open(path)?)
    }

    pub fn new(lines: Lines) -> Result<Self> {
        let mut body = Body::new(lines)?;
        let mut splitters = SEPARATORS.map(Splitter::new);
        let mut lines = body.ahead.iter().enumerate();
        let first =
            lines.find_map(|(at, (_, text))| Some((at, row_splitter(&mut splitters, text)?)));
        let Some((start, chosen)) = first else { return Self::without_rows(body, &mut splitters) };

        let (line, text) = &body.ahead[start];
        let separator = splitters[chosen].separator;
        let fields = splitters[chosen].split(text).unwrap_or_default();
        let indent = fields.iter().take_while(|field| field.is_empty()).count();
        let width =
            fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1) - indent;

        if let Some((line, text)) = body.ahead.range(..start).skip(1).next_back()
            && width == 1
            && is_spoilt_value(text)
            && let Err(cause) = body.marks.parse(text)
        {
            bail!("{}: {cause}", body.place(*line));
        }

        // The header may have its own separator: the original's interp mixed commas and spaces.
        let above = body.ahead.range(..start).rev();
        let is_named = |(_, text): &&(u64, String)| text.chars().any(char::is_alphanumeric);
        let header = above.clone().filter(is_named).find_map(|(_, text)| {
            let order = [chosen].into_iter().chain(0..SEPARATORS.len());
            let mut splits = order.map(|at| filled(&mut splitters[at], uncomment(text)));
            // Under another separator, any line at all would be a header of one name.
            let own = splits.next().filter(|names| names.len() == width);
            own.or_else(|| splits.find(|names| width > 1 && names.len() == width))
        });
        if header.is_none()
            && let Some((_, text)) = above.clone().find(|(_, text)| !is_comment(text))
            && let names = filled(&mut splitters[chosen], text).len()
            // One name is a title, unless the row could be one number with a decimal comma.
            && ((names > 1 && separator != ' ') || (separator, width) == (',', 2))
        {
            body.splitter = Splitter::new(separator);
            return Err(body.wrong_width(*line, width, names));
        }
        body.start(start, separator);
        Ok(Self { body, header, indent, width, line: 0 })
    }

    fn without_rows(mut body: Body, splitters: &mut [Splitter]) -> Result<Self> {
        if let Some((line, _)) = body.ahead.iter().filter(|(_, text)| !is_comment(text)).nth(1) {
            bail!("{}: expected a row of numbers", body.place(*line));
        }
        let header = body.ahead.back().map(|(_, text)| {
            let mut splits = splitters.iter_mut().map(|splitter| filled(splitter, uncomment(text)));
            splits.find(|names| names.len() > 1).unwrap_or_else(|| vec![uncomment(text).into()])
        });
        body.ahead.clear();
        let width = header.as_ref().map_or(0, Vec::len);
        Ok(Self { body, header, indent: 0, width, line: 0 })
    }

    pub fn header(&self) -> Option<&[String]> {
        self.header.as_deref()
    }

    /// The number of columns, which every row has.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn name(&self) -> &str {
        self.body.lines.name()
    }

    /// The file and the line of the last row, to start a message with.
    pub fn place(&self) -> String {
        self.body.place(self.line)
    }

    pub fn next_row(&mut self) -> Result<Option<Vec<f64>>> {
        while let Some((line, fields)) = self.body.next_row()? {
            self.line = line;
            let start = fields.iter().take(self.indent).take_while(|f| f.is_empty()).count();
            let end = fields.iter().rposition(|field| !field.is_empty()).map_or(start, |at| at + 1);
            let fields = &fields[start..end];
            if self.header() == Some(fields) {
                continue;
            }
            if fields.len() != self.width {
                return Err(self.body.wrong_width(line, fields.len(), self.width));
            }
            let numbers = fields.iter().zip(1..).map(|(field, column)| {
                let number = self.body.marks.parse(field);
                number.map_err(|cause| anyhow!("{}, column {column}: {cause}", self.place()))
            });
            return numbers.collect::<Result<_>>().map(Some);
        }
        Ok(None)
    }
}
