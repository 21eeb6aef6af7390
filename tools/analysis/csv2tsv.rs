//! `seeker csv2tsv`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use seeker_toolkit::{Lines, Marks, OutputFile, Splitter};
use seeker_toolkit::{either_mark, is_blank, starts_with_number, warn};

/// Turn commas into tabs and text lines into comments, for gnuplot and its like
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker csv2tsv mcf.csv mcf.tsv
  seeker csv2tsv out/MUT_REQ -")]
pub struct Options {
    /// A comma-separated file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Write a space for each comma, as the original program did
    #[arg(long)]
    legacy: bool,
}

fn is_number(text: &str) -> bool {
    either_mark(text.trim().trim_matches('"')).is_some()
}

/// Whether `separator` cuts `line` so that no value is left joined to the next by another.
fn cuts_cleanly(line: &str, separator: char) -> bool {
    let whole = |field: &str| {
        let bare = starts_with_number(field) && !field.contains('"');
        !bare || is_number(field) || !field.trim().contains([',', ';', '\t', '|'])
    };
    // Quotes protect what they hold.
    let outside: Vec<_> = line.split('"').step_by(2).collect();
    let outside = outside.join("\"");
    outside.trim().contains(separator) && outside.split(separator).all(whole)
}

#[derive(Default)]
struct Converter {
    /// That of the last line that had several fields.
    separator: Option<char>,
    /// The last line of text before the first row, comments aside.
    header: Option<String>,
    marks: Marks,
}

impl Converter {
    /// The separator of a line, or `None` if it has one field.
    fn separator_of(&self, line: &str) -> Result<Option<char>> {
        const AMBIGUOUS: &str = "a comma here could be a decimal mark or a separator; \
                                 use decimal points, and one separator throughout";
        if let Some(separator) = [';', '\t'].into_iter().find(|&each| cuts_cleanly(line, each)) {
            return Ok(Some(separator));
        }
        let words: Vec<_> = line.split_whitespace().collect();
        let spaced = words.len() > 1 && words.iter().all(|word| is_number(word));
        if !cuts_cleanly(line, ',') {
            if line.split('"').step_by(2).any(|outside| outside.contains(',')) {
                bail!(AMBIGUOUS);
            }
            return Ok(spaced.then_some(' '));
        }
        if !words.iter().all(|word| !word.contains(',') || is_number(word)) {
            return Ok(Some(','));
        }
        // Each comma could be a decimal mark, so the lines above must decide.
        let commas = |text: &str| text.matches(',').count();
        let header_agrees = self.header.as_deref().map(|header| commas(header) == commas(line));
        match (self.separator, header_agrees) {
            (Some(','), _) if !spaced => Ok(Some(',')),
            (Some(';' | '\t'), _) if words.len() == 1 => Ok(None),
            (Some(_), _) | (None, None | Some(false)) if spaced => Ok(Some(' ')),
            (None, Some(true)) if !spaced => Ok(Some(',')),
            (None, None) if words.len() == 1 => Ok(Some(',')),
            _ => bail!(AMBIGUOUS),
        }
    }

    fn fields(&mut self, line: &str, place: &str) -> Result<Vec<String>> {
        let own = self.separator_of(line).map_err(|cause| anyhow!("{place}: {cause}"))?;
        if let Some((own, above)) = own.zip(self.separator)
            && (own == ',') != (above == ',')
        {
            bail!("{place}: fields are separated by {own:?} here and by {above:?} above; use one");
        }
        self.separator = own.or(self.separator);
        let fields = Splitter::new(own.unwrap_or('\t')).split(line);
        let mut fields = fields.map_err(|cause| anyhow!("{place}: {cause}"))?;
        for field in fields.iter_mut().filter(|field| either_mark(field).is_some()) {
            self.marks.parse(field, || place.into())?;
            *field = field.replace(',', ".").replace('\u{2212}', "-");
        }
        Ok(fields)
    }

    /// Takes note of a line of text. Returns whether it has numbers, as a spoilt row would.
    fn text(&mut self, line: &str) -> bool {
        if self.separator.is_none() && !line.trim_start().starts_with('#') {
            self.header = Some(line.into());
        }
        !line.starts_with("# ") && line.split([',', ';', '\t']).skip(1).any(is_number)
    }
}

/// Returns the place of the first line with numbers that became a comment.
pub fn convert(mut lines: Lines, separator: &str, out: &mut impl Write) -> Result<Option<String>> {
    let mut converter = Converter::default();
    let mut first_spoilt = None;
    while let Some(bytes) = lines.next_line()? {
        let line = String::from_utf8_lossy(bytes).into_owned();
        if starts_with_number(&line) {
            out.write_all(converter.fields(&line, &lines.place())?.join(separator).as_bytes())?;
        } else if !is_blank(&line) {
            out.write_all(b"# ")?;
            out.write_all(bytes)?;
            if converter.text(&line) {
                first_spoilt.get_or_insert_with(|| lines.place());
            }
        }
        out.write_all(b"\n")?;
    }
    converter.marks.finish(converter.separator.unwrap_or(','))?;
    Ok(first_spoilt)
}

pub fn run(options: &Options) -> Result<()> {
    let lines = Lines::open(&options.input)?;
    let mut out = OutputFile::create(&options.output)?;
    if let Some(place) = convert(lines, if options.legacy { " " } else { "\t" }, &mut out)? {
        warn(format_args!(
            "seeker csv2tsv: {place} holds numbers but does not start with one; \
             such lines are now comments"
        ));
    }
    out.commit()
}
