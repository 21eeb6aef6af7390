//! The meters' output: rows as a table, CSV or JSON lines.
//!
//! A recording cannot be made again, so it goes straight to its file and survives a kill.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use seeker_core::Joules;
use seeker_log::Name;

/// Samples closer together than this share a write.
const FLUSH_PACE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
}

#[derive(Debug, clap::Args)]
pub struct Destination {
    /// How to write rows [default: by the ending of --output, else table]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    pub fn open(&self, columns: &[Column]) -> Result<Output> {
        let path = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let format = self.format.unwrap_or(match path.and_then(|p| p.extension()?.to_str()) {
            Some("csv") => Format::Csv,
            Some("jsonl") => Format::Jsonl,
            _ => Format::Table,
        });
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let file = match path {
            Some(path) => File::create(path),
            None => std::io::stdout().as_fd().try_clone_to_owned().map(File::from),
        };
        let file = file.with_context(|| format!("cannot write {name}"))?;
        let sink = BufWriter::with_capacity(64 << 10, file);
        let columns = columns.to_vec();
        Ok(Output { sink, name, format, columns, headed: false, flushed: None })
    }
}

#[derive(Clone, Copy, Debug)]
enum Look {
    /// Too detailed for the table.
    Data,
    Text {
        width: usize,
    },
    Number {
        width: usize,
        decimals: usize,
    },
    Bytes,
}

#[derive(Clone, Copy, Debug)]
pub struct Column {
    name: &'static str,
    /// None if its source is missing.
    look: Option<Look>,
}

impl Column {
    pub const fn data(name: &'static str) -> Self {
        Self { name, look: Some(Look::Data) }
    }

    pub const fn text(name: &'static str, width: usize) -> Self {
        Self { name, look: Some(Look::Text { width }) }
    }

    pub const fn number(name: &'static str, width: usize, decimals: usize) -> Self {
        Self { name, look: Some(Look::Number { width, decimals }) }
    }

    /// A count of bytes, which the table shortens.
    pub const fn bytes(name: &'static str) -> Self {
        Self { name, look: Some(Look::Bytes) }
    }

    /// Leaves the column out of every format unless it is `known`.
    pub fn only_if(self, known: bool) -> Self {
        Self { look: self.look.filter(|_| known), ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Absent,
    Integer(u64),
    Real(f64),
    /// One printable line.
    Text(String),
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        Self::Integer(number)
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        // Adding zero turns the -0 of an empty sum into 0.
        if number.is_finite() { Self::Real(number + 0.0) } else { Self::Absent }
    }
}

impl From<Joules> for Cell {
    fn from(energy: Joules) -> Self {
        energy.0.into()
    }
}

impl From<Duration> for Cell {
    fn from(time: Duration) -> Self {
        time.as_secs_f64().into()
    }
}

impl From<&'static str> for Cell {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Name> for Cell {
    fn from(name: Name) -> Self {
        Self::Text(name.to_string())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

fn short_bytes(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0) {
        0 => bytes.to_string(),
        power => {
            let unit = char::from(b"KMGTPE"[power as usize - 1]);
            format!("{:.1}{unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

fn field(format: Format, name: &str, look: Look, cell: &Cell) -> String {
    let bare = match (cell, format, look) {
        (Cell::Absent, Format::Table, _) => "-".into(),
        (Cell::Absent, Format::Csv, _) => String::new(),
        (Cell::Absent, Format::Jsonl, _) => "null".into(),
        (Cell::Integer(bytes), Format::Table, Look::Bytes) => short_bytes(*bytes),
        (Cell::Integer(number), ..) => number.to_string(),
        (Cell::Real(x), Format::Table, Look::Number { decimals, .. }) => format!("{x:.decimals$}"),
        (Cell::Real(x), ..) => format!("{x:.6}"),
        (Cell::Text(text), Format::Table, _) => text.clone(),
        (Cell::Text(text), Format::Csv, _) => seeker_toolkit::csv_text(text).into(),
        (Cell::Text(text), Format::Jsonl, _) => serde_json::Value::from(&**text).to_string(),
    };
    match (format, look) {
        (Format::Jsonl, _) => format!("\"{name}\":{bare}"),
        (Format::Csv, _) | (_, Look::Data) => bare,
        (_, Look::Text { width }) => format!("{bare:<0$}", width.max(name.len())),
        (_, Look::Number { width, .. }) => format!("{bare:>0$}", width.max(name.len())),
        (_, Look::Bytes) => format!("{bare:>0$}", name.len().max(7)),
    }
}

fn line(format: Format, columns: &[Column], cells: &[Cell]) -> String {
    let fields = columns.iter().zip(cells).filter_map(|(column, cell)| match column.look? {
        Look::Data if format == Format::Table => None,
        look => Some(field(format, column.name, look, cell)),
    });
    let fields: Vec<_> = fields.collect();
    match format {
        Format::Table => fields.join(" ").trim_end().into(),
        Format::Csv => fields.join(","),
        Format::Jsonl => format!("{{{}}}", fields.join(",")),
    }
}

pub struct Output {
    sink: BufWriter<File>,
    name: String,
    format: Format,
    columns: Vec<Column>,
    headed: bool,
    flushed: Option<Instant>,
}

impl Output {
    pub fn is_table(&self) -> bool {
        self.format == Format::Table
    }

    /// Starts a fresh table under a title. The other formats have neither.
    pub fn title(&mut self, title: &str) -> Result<()> {
        if !self.is_table() {
            return Ok(());
        }
        let gap = if std::mem::take(&mut self.headed) { "\n" } else { "" };
        self.write(&format!("{gap}{title}"))
    }

    pub fn row(&mut self, cells: &[Cell]) -> Result<()> {
        debug_assert_eq!(cells.len(), self.columns.len());
        if !std::mem::replace(&mut self.headed, true) && self.format != Format::Jsonl {
            let names: Vec<_> = self.columns.iter().map(|column| column.name.into()).collect();
            self.write(&line(self.format, &self.columns, &names))?;
        }
        self.write(&line(self.format, &self.columns, cells))
    }

    pub fn end_sample(&mut self) -> Result<()> {
        match self.flushed {
            Some(then) if then.elapsed() < FLUSH_PACE => Ok(()),
            _ => self.finish(),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.flushed = Some(Instant::now());
        self.sink.flush().with_context(|| format!("cannot write {}", self.name))
    }

    fn write(&mut self, line: &str) -> Result<()> {
        writeln!(self.sink, "{line}").with_context(|| format!("cannot write {}", self.name))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_is_unknown_is_never_a_zero() {
        let columns = [
            Column::data("t"),
            Column::number("j", 4, 1),
            Column::bytes("gone").only_if(false),
            Column::bytes("b"),
            Column::number("w", 2, 1),
        ];
        let cells = [7.into(), 0.25.into(), 0.into(), 1536.into(), f64::NAN.into()];
        for (format, wanted) in [
            (Format::Table, " 0.2    1.5K  -"),
            (Format::Csv, "7,0.250000,1536,"),
            (Format::Jsonl, r#"{"t":7,"j":0.250000,"b":1536,"w":null}"#),
        ] {
            assert_eq!(line(format, &columns, &cells), wanted);
        }
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(256))]
        #[test]
        fn any_name_reads_back_from_one_line_of_json(bytes: Vec<u8>) {
            let name = Name(bytes);
            let text = line(Format::Jsonl, &[Column::text("name", 0)], &[name.clone().into()]);
            prop_assert!(!text.contains(char::is_control));
            let json: serde_json::Value = serde_json::from_str(&text).unwrap();
            prop_assert_eq!(Name::unescape(json["name"].as_str().unwrap().as_bytes()), name);
        }
    }
}
