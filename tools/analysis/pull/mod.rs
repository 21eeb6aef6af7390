//! `seeker pull`.

mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod names;
mod split;
mod text;

use std::io::{self, Cursor, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use seeker_log::MAGIC;
use seeker_toolkit::{Lines, Logs, warn};

use names::Wanted;
use split::Split;

/// Split a log into a file for each task, each CPU and the mutator
///
/// NAME.sch has a line for each quantum of a task: total instructions, total reference cycles,
/// interval, instructions, reference cycles, CPU, IPC, state, requested state and given state.
/// MUT_REQ and MUT_GIV have the interval, then the CPUs wanted in and given to each state.
/// CPUST_N has a state and the milliseconds that CPU N spent in it.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker pull --input log_0 --output out
  seeker pull --input log_* --output out --what sch --bench mcf
  decodelog log_0 | seeker pull --input - --output out --legacy")]
pub struct Options {
    /// Logs, binary or as decodelog prints them; - is standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    input: Vec<PathBuf>,
    /// The folder to write in, which is made if need be
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Which files to write
    #[arg(short, long, value_enum, default_value = "all")]
    what: What,
    /// Write a CPUST file for each of the first N CPUs, even if the log has nothing for it
    #[arg(short, long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=65_536))]
    cpus: u32,
    /// Write only the tasks of this name; mcf also matches 429.mcf
    #[arg(short, long, value_name = "NAME")]
    bench: Vec<std::ffi::OsString>,
    /// A file of such names, one on each line
    #[arg(long, value_name = "FILE")]
    benchlist: Option<PathBuf>,
    /// Separate the fields by a space, as the original program did
    #[arg(long)]
    legacy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum What {
    /// NAME.sch
    Sch,
    /// MUT_REQ and MUT_GIV
    Mut,
    /// CPUST_N
    St,
    All,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let wanted = Wanted::new(&options.bench, options.benchlist.as_deref())?;
    let (mut split, mut logs) = (Split::new(options)?, Logs::new("seeker pull"));
    logs.open_each(&options.input, |logs, name, mut source| {
        let mut start = Vec::new();
        let peeked = source.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start);
        peeked.with_context(|| format!("cannot read {name}"))?;
        ensure!(!start.is_empty(), "{name} is empty");
        let binary = MAGIC.starts_with(&start);
        let source = Cursor::new(start).chain(source);
        match binary {
            true => logs.read(name, source, |entry| split.record(&entry.record)),
            false => text::read(Lines::new(name, source), &mut split),
        }
    })?;
    for remark in split.finish(wanted)? {
        warn(format_args!("seeker pull: {remark}"));
    }
    writeln!(io::stdout(), "Logs are in {}", options.output.display())?;
    Ok(logs.exit_code())
}
