//! Writes records to standard output.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use seeker_log::{Entry, Record};
use seeker_toolkit::csv_text;

use crate::Context;
use crate::ascii::{self, Field};
use crate::rows::{Value, rows};
use crate::schema::{ADDED, Kind};

const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The original's four kinds of line: s, p, m and t
    #[default]
    Ascii,
    /// Every kind of record, under one header
    Csv,
    /// Every kind of record, each as a JSON object on a line
    Jsonl,
}

pub struct Printer {
    format: Format,
    /// Indexed by kind.
    wanted: Vec<bool>,
    /// For each kind, which of its values goes in each column of a CSV.
    places: Vec<Vec<Option<usize>>>,
    /// Held back until the input has proved to be a log.
    header: Option<String>,
    context: Context,
    buffer: Vec<u8>,
    /// Not `Stdout`, which would search every buffer for its last newline.
    out: File,
    pub broken: bool,
}

impl Printer {
    /// No `kinds` means all of them.
    pub fn new(format: Format, kinds: &[Kind]) -> io::Result<Self> {
        let wanted = |kind: &Kind| kinds.is_empty() || kinds.contains(kind);
        let mut names = Vec::new();
        for column in Kind::all().iter().filter(|kind| wanted(kind)).flat_map(|k| k.columns()) {
            if !names.contains(&column.name) {
                names.push(column.name);
            }
        }
        names.sort_by_key(|name| ADDED.contains(name));
        let place = |kind: &Kind, name| kind.columns().iter().position(|c| c.name == name);
        let places = |kind| names.iter().map(|&name| place(kind, name)).collect();
        Ok(Self {
            format,
            wanted: Kind::all().iter().map(wanted).collect(),
            places: Kind::all().iter().map(places).collect(),
            header: Some(format!("kind,{}\n", names.join(","))).filter(|_| format == Format::Csv),
            context: Context::default(),
            buffer: Vec::with_capacity(2 * BUFFER),
            out: io::stdout().as_fd().try_clone_to_owned()?.into(),
            broken: false,
        })
    }

    #[inline]
    pub fn print(&mut self, entry: &Entry) -> io::Result<()> {
        if self.format == Format::Ascii {
            let kind = match entry.record {
                Record::Sch(_) => Kind::Sch,
                Record::Pid(_) => Kind::Pid,
                Record::Mut(_) => Kind::Mut,
                _ => Kind::State,
            };
            if self.wanted[kind as usize] {
                ascii::put_line(&entry.record, &mut self.buffer);
            }
        } else {
            self.print_rows(entry)?;
        }
        if self.buffer.len() < BUFFER { Ok(()) } else { self.flush() }
    }

    fn print_rows(&mut self, entry: &Entry) -> io::Result<()> {
        let out = &mut self.buffer;
        out.extend(self.header.take().unwrap_or_default().bytes());
        rows(&mut self.context, entry, |kind, values| match self.format {
            _ if !self.wanted[kind as usize] => Ok(()),
            Format::Csv => put_csv(kind, values, &self.places[kind as usize], out),
            _ => put_json(kind, values, out),
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.out.write_all(&self.buffer);
        self.buffer.clear();
        self.broken |= written.is_err();
        written.map_err(|e| io::Error::new(e.kind(), format!("cannot write the output: {e}")))
    }
}

fn put_csv(
    kind: Kind,
    values: &[Value],
    places: &[Option<usize>],
    out: &mut Vec<u8>,
) -> io::Result<()> {
    out.extend_from_slice(kind.name().as_bytes());
    for place in places {
        out.push(b',');
        match place.map_or(Value::Absent, |place| values[place]) {
            Value::Absent => {}
            Value::Integer(number) => number.put(out),
            Value::Real(number) => serde_json::to_writer(&mut *out, &number)?,
            Value::Text(text) => out.extend_from_slice(csv_text(text).as_bytes()),
            Value::List(list) => {
                let numbers: Vec<_> = list.iter().map(u32::to_string).collect();
                out.extend_from_slice(numbers.join(" ").as_bytes());
            }
        }
    }
    out.write_all(b"\n")
}

fn put_json(kind: Kind, values: &[Value], out: &mut Vec<u8>) -> io::Result<()> {
    let put = |out: &mut Vec<u8>, parts: [&str; 3]| {
        parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    };
    put(out, ["{\"kind\":\"", kind.name(), "\""]);
    for (column, value) in kind.columns().iter().zip(values) {
        put(out, [",\"", column.name, "\":"]);
        match value {
            Value::Absent => out.extend_from_slice(b"null"),
            Value::Integer(number) => number.put(out),
            Value::Real(number) => serde_json::to_writer(&mut *out, number)?,
            Value::Text(text) => serde_json::to_writer(&mut *out, text)?,
            Value::List(list) => serde_json::to_writer(&mut *out, list)?,
        }
    }
    out.write_all(b"}\n")
}
