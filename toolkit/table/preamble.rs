//! Tells the titles and the header of a table of numbers from its first rows.
//!
//! The first line of numbers gives the separator and the width. The header is the last line above
//! it that has a name for each column. Whatever follows the header is a row, so a spoilt first row
//! is reported like any other.

use anyhow::{Result, bail, ensure};

use super::body::{Body, Line};
use super::number::{either_mark, not_a_number, says_no_value, starts_with_number};
use super::split::{SEPARATORS, Splitter, is_comment, starts_with_error_value, uncomment};

/// Where a row's numbers lie.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub separator: char,
    /// Empty columns before the first, as when a sheet starts at B1.
    pub indent: usize,
    pub width: usize,
}

impl Shape {
    fn of(separator: char, fields: &[String]) -> Self {
        let indent = fields.iter().take_while(|field| field.is_empty()).count();
        let end = fields.iter().rposition(|field| !field.is_empty()).map_or(indent, |at| at + 1);
        Self { separator, indent, width: end - indent }
    }

    /// `fields` without the empty ones around the table. `None` if any lies outside it.
    pub fn cells(self, fields: &[String]) -> Option<&[String]> {
        let end = self.indent + self.width;
        let cells = fields.get(self.indent..end)?;
        fields[..self.indent].iter().chain(&fields[end..]).all(String::is_empty).then_some(cells)
    }

    /// How many fields to report for a row that does not fit.
    pub fn count(self, fields: &[String]) -> usize {
        let own = Self::of(self.separator, fields);
        (own.indent + own.width).saturating_sub(self.indent)
    }
}

/// The shape of a line that holds only numbers.
fn row_of_numbers(text: &str) -> Option<Shape> {
    SEPARATORS.into_iter().find_map(|separator| {
        let fields = Splitter::new(separator).split(text).ok()?;
        let mut filled = fields.iter().filter(|field| !field.is_empty());
        let separates = match separator {
            ';' => fields.len() > 1,
            // A tab at either end is padding, and does not make `1,5` one number.
            '\t' => filled.clone().count() > 1,
            _ => true,
        };
        let numbers = filled.all(|field| either_mark(field).is_some());
        Some(Shape::of(separator, &fields)).filter(|shape| separates && numbers && shape.width > 0)
    })
}

/// The shape of a line that holds a number among other things. It serves only to report them.
fn row_with_number(text: &str) -> Option<Shape> {
    let separator = SEPARATORS.into_iter().find(|&separator| text.trim().contains(separator))?;
    let fields = Splitter::new(separator).split(text).ok()?;
    fields.iter().any(|field| either_mark(field).is_some()).then(|| Shape::of(separator, &fields))
}

/// Whether some fields are values, however spoilt, and so cannot be names.
fn are_values(fields: &[String]) -> bool {
    let is_value = |field: &String| {
        let figures = field.contains(char::is_numeric) && !field.contains(char::is_alphabetic);
        figures || field.parse::<f64>().is_ok() || starts_with_error_value(field)
    };
    let may_be_value = |field: &String| says_no_value(field) || starts_with_number(field);
    fields.iter().any(is_value) || fields.iter().all(may_be_value)
}

/// The fields of a line that has one for each column.
fn one_for_each_column(text: &str, shape: Shape) -> Option<Vec<String>> {
    let own = Splitter::new(shape.separator).split(text).ok();
    let own = own.as_deref().and_then(|fields| shape.cells(fields));
    // The original's interp put commas in its header and spaces in its rows, and csv2tsv leaves a
    // header as it was. But words with spaces between them are a title, unless tabs follow.
    let others = SEPARATORS.into_iter().filter(|&other| other != shape.separator);
    let mut others = others.filter(|&other| other != ' ' || shape.separator == '\t');
    match own.filter(|cells| !cells.contains(&String::new())) {
        Some(_) if shape.width == 1 && others.any(|other| text.trim().contains(other)) => None,
        Some(cells) => Some(cells.to_vec()),
        None if shape.width == 1 => None,
        None => others
            .map(|other| Splitter::new(other).filled(text))
            .find(|fields| fields.len() == shape.width),
    }
}

fn names(text: &str, shape: Shape) -> Option<Vec<String>> {
    one_for_each_column(uncomment(text), shape).filter(|fields| !are_values(fields))
}

/// Whether a line is spaced as a sentence is, and the header below it is not.
fn is_sentence(text: &str, header: &str, shape: Shape) -> bool {
    let sign = if shape.width == 1 { " " } else { ", " };
    text.trim().contains(sign) && !header.trim().contains(sign)
}

/// Refuses a line above the header that could as well be the header. `below` follows the header.
fn check_titles(body: &Body, at: usize, below: &Line, shape: Shape) -> Result<()> {
    let header = &body.ahead[at];
    let spacing = below.number - header.number;
    let mut next = header.number;
    for title in body.ahead.range(..at).rev() {
        // Blank lines set titles apart.
        if next - title.number > spacing {
            break;
        }
        next = title.number;
        ensure!(
            is_comment(&title.text)
                || title.text == header.text
                || is_sentence(&title.text, &header.text, shape)
                || one_for_each_column(&title.text, shape).is_none(),
            "{}: this could be the header, or a row under a header on line {}; \
             put \"# \" before the line that is neither a header nor a row of numbers",
            body.place(header.number),
            title.number
        );
    }
    Ok(())
}

/// Refuses a line above a table with no header, unless it can only be a title.
fn check_lone_title(body: &Body, title: &Line, row: &Line, shape: Shape) -> Result<()> {
    let fields = Splitter::new(shape.separator).filled(&title.text);
    let spoilt = fields.iter().position(|field| either_mark(field).is_none());
    if let Some(at) = spoilt.filter(|_| are_values(&fields)) {
        let (place, cause) = (body.place(title.number), not_a_number(&fields[at]));
        bail!("{place}, column {}: {cause}. In a header, no name may be a number", at + 1);
    }
    let is_title = match shape.separator {
        // Under one name, `2,5` may be one number.
        ',' => fields.len() == 1 && shape.width > 2,
        ' ' => fields.len() == 1 || row.number > title.number + 1,
        _ => fields.len() == 1,
    };
    if !is_title {
        let widths = SEPARATORS[..3].iter().map(|&other| Splitter::new(other).filled(&title.text));
        let wanted = widths.map(|fields| fields.len()).fold(fields.len(), usize::max);
        let error = body.wrong_width(row.number, shape.separator, shape.width, wanted);
        bail!("{error}. If line {} is a title, put \"# \" before it", title.number);
    }
    Ok(())
}

/// Reads up to the first row. Returns the rows' shape, and the header if there is one.
pub fn read(body: &mut Body) -> Result<(Shape, Option<Vec<String>>)> {
    let plain = || body.ahead.iter().enumerate().filter(|(_, line)| !is_comment(&line.text));
    let first = |shape: fn(&str) -> Option<Shape>| {
        plain().find_map(|(at, line)| Some((at, shape(&line.text)?)))
    };
    let Some((row, shape)) = first(row_of_numbers).or_else(|| first(row_with_number)) else {
        return without_rows(body);
    };
    let above: Vec<_> = plain().take_while(|(at, _)| *at < row).collect();
    let header = above.iter().rev().find_map(|(at, line)| Some((*at, names(&line.text, shape)?)));
    let (start, header) = match header {
        Some((at, header)) => {
            check_titles(body, at, &body.ahead[at + 1], shape)?;
            (at + 1, Some(header))
        }
        None => {
            for (_, title) in above {
                check_lone_title(body, title, &body.ahead[row], shape)?;
            }
            // Comments stay, in case one is a spoilt row.
            let start = body.ahead.range(..row).rposition(|line| !is_comment(&line.text));
            let mut comments = body.ahead.range(..row).rev().filter(|line| is_comment(&line.text));
            (start.map_or(0, |at| at + 1), comments.find_map(|line| names(&line.text, shape)))
        }
    };
    body.start(start, shape.separator);
    Ok((shape, header))
}

/// A table with no numbers may only be empty, or a header alone.
fn without_rows(body: &mut Body) -> Result<(Shape, Option<Vec<String>>)> {
    let mut header = None;
    let mut is_plain = false;
    let looked_at = body.ahead.len();
    for count in 0.. {
        let Some(line) = body.next_line()? else { break };
        if is_comment(&line.text) && (is_plain || count >= looked_at) {
            continue;
        }
        let text = uncomment(&line.text);
        let mut splits = SEPARATORS.into_iter().map(|each| Splitter::new(each).filled(text));
        let fields = splits.find(|fields| fields.len() > 1).unwrap_or_else(|| vec![text.into()]);
        let place = body.place(line.number);
        ensure!(count < looked_at, "{place}: over {looked_at} lines come before the first row");
        ensure!(
            is_comment(&line.text) || !(is_plain || are_values(&fields)),
            "{place}: expected a row of numbers, separated by commas, semicolons, tabs or spaces"
        );
        is_plain = !is_comment(&line.text);
        header = Some(fields);
    }
    Ok((Shape { width: header.as_ref().map_or(0, Vec::len), ..Shape::default() }, header))
}
