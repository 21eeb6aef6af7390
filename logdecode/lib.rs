//! The decodelog program, and the forms of a log that other tools share with it.
//!
//! Internal to seeker: this API may change in any release.

pub mod ascii;
mod context;
mod follow;
mod print;
pub mod rows;
pub mod schema;

use std::cell::RefCell;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use seeker_toolkit::{Logs, in_order, is_closed_pipe, open_input, warn};

pub use context::Context;
use follow::Growing;
use print::{Format, Printer};
use schema::{Column, Kind, SHARED_COLUMNS};

/// Print seeker's binary logs as text.
///
/// A log that is cut short is decoded up to the cut, with a warning. Damage is skipped and
/// reported by offset, and makes the exit status 1.
#[derive(Debug, Parser)]
#[command(
    name = "decodelog",
    version,
    after_help = "\
Examples:
  decodelog < log_0
  decodelog log_* --format csv --kind sch > quanta.csv
  decodelog /var/log/seeker/log_0 --follow --format jsonl"
)]
pub struct Options {
    /// Logs to decode; standard input if there are none
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to print the records
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print only these kinds of record; a CSV then has only their columns
    #[arg(long, value_enum, value_delimiter = ',', long_help = kinds_help())]
    kind: Vec<Kind>,
    /// Keep printing as the last file grows, and go on to the files that follow it
    #[arg(short, long)]
    follow: bool,
}

/// The reference for every kind's columns.
fn kinds_help() -> String {
    let line = |column: &Column| format!("\n  {}: {}", column.name, column.about);
    let (shared, _) = Kind::Run.columns().split_at(SHARED_COLUMNS);
    let mut help = "Print only these kinds of record; a CSV then has only their columns\n\n\
                    Every kind starts with"
        .to_owned();
    help.extend(shared.iter().map(line));
    for kind in Kind::all() {
        help += &format!("\n\n{}", kind.name());
        help.extend(kind.columns()[SHARED_COLUMNS..].iter().map(line));
    }
    help
}

pub fn main() -> ExitCode {
    let mut options = Options::parse();
    let refuse = |why: &str| Options::command().error(ErrorKind::InvalidValue, why).exit();
    if options.files.is_empty() {
        if io::stdin().is_terminal() {
            refuse("name a log, or send one to standard input");
        }
        options.files.push("-".into());
    }
    if options.format == Format::Ascii && !options.kind.iter().all(|k| ascii::KINDS.contains(k)) {
        refuse("the ASCII form has only sch, pid, mut and state; add --format csv or jsonl");
    }
    seeker_toolkit::exit_code("decodelog", decode(&options))
}

/// A source that empties the printer before it waits, so that no record is held back.
struct Prompt<'a> {
    source: Box<dyn Read>,
    printer: &'a RefCell<Printer>,
}

impl Read for Prompt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.printer.borrow_mut().flush()?;
        self.source.read(buffer)
    }
}

fn decode(options: &Options) -> Result<ExitCode> {
    let printer = RefCell::new(Printer::new(options.format, &options.kind)?);
    let (mut logs, mut failed) = (Logs::new("decodelog"), false);
    let mut print = |path: &Path, follow: bool| {
        let result = open_input(path).and_then(|(name, mut source)| {
            if follow {
                source = Box::new(Growing { source, path: path.into() });
            }
            let source = Prompt { source, printer: &printer };
            logs.read(&name, source, |entry| Ok(printer.borrow_mut().print(entry)?))
        });
        match result {
            // As with `cat`, one bad file does not cost the others.
            Err(error) if !printer.borrow().broken && !is_closed_pipe(&error) => {
                warn(format_args!("decodelog: {error:#}"));
                failed = true;
                Ok(())
            }
            other => other,
        }
    };
    let mut files = in_order(&options.files);
    let mut followed = files.pop_if(|last| options.follow && last.is_file());
    files.iter().try_for_each(|path| print(path, false))?;
    while let Some(path) = followed {
        print(&path, true)?;
        followed = follow::successor(&path)?;
    }
    printer.borrow_mut().flush()?;
    Ok(if failed { ExitCode::FAILURE } else { logs.exit_code() })
}
