//! `seeker csv2tsv`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use seeker_toolkit::{Lines, Marks, OutputFile, Splitter, either_mark, is_blank};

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

fn starts_with_number(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '"']);
    let line = line.strip_prefix(['+', '-', '\u{2212}']).unwrap_or(line);
    line.strip_prefix('.').unwrap_or(line).starts_with(|c: char| c.is_ascii_digit())
}

/// The separator of a line that has another than the comma, which is then a decimal mark.
fn other_separator(line: &str) -> Option<char> {
    let number =
        |field: &str| !field.ends_with(',') && either_mark(field.trim_matches('"')).is_some();
    let leads = |&mark: &char| line.split_once(mark).is_some_and(|(first, _)| number(first.trim()));
    let words = || line.split_whitespace();
    let spaced = words().count() > 1 && words().all(number);
    [';', '\t', '|'].into_iter().find(leads).or(spaced.then_some(' '))
}

#[derive(Default)]
struct Converter {
    /// Kept for the lines that have one field only.
    separator: Option<char>,
    /// The marks of the first line that had a decimal comma.
    marks: Option<Marks>,
}

impl Converter {
    fn fields(&mut self, line: &str) -> Result<Vec<String>, String> {
        let lone = either_mark(line.trim()).is_some();
        self.separator = other_separator(line).or(self.separator.filter(|&s| lone && s != ' '));
        let separator = self.separator.unwrap_or(',');
        let fields = Splitter::new(separator).split(line);
        let mut fields = fields.ok_or("a quote opens here and is not closed on this line")?;
        let marks = self.marks.unwrap_or_else(|| Marks::learn(separator, &fields));
        for field in fields.iter_mut().filter(|field| either_mark(field).is_some()) {
            marks.parse(field)?;
            if field.contains(',') {
                self.marks = Some(marks);
            }
            *field = field.replace(',', ".").replace('\u{2212}', "-");
        }
        Ok(fields)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut lines = Lines::open(&options.input)?;
    let mut out = OutputFile::create(&options.output)?;
    let (mut converter, separator) =
        (Converter::default(), if options.legacy { " " } else { "\t" });
    while let Some(bytes) = lines.next_line()? {
        let line = String::from_utf8_lossy(bytes);
        if starts_with_number(&line) {
            let fields = converter.fields(&line);
            let fields = fields.map_err(|cause| anyhow!("{}: {cause}", lines.place()))?;
            out.write_all(fields.join(separator).as_bytes())?;
        } else if !is_blank(&line) {
            out.write_all(b"# ")?;
            out.write_all(bytes)?;
        }
        out.write_all(b"\n")?;
    }
    out.commit()
}
