//! `seeker report`.

mod charts;
mod digest;
mod jobs;
mod page;
mod series;
mod summary;
mod tasks;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use seeker_logdecode::Context;
use seeker_toolkit::{Logs, warn, write_file};

use digest::Digest;

/// More would not fit the eye, nor the page's size.
const MAX_RUNS: usize = 4;

/// Draw logs as one web page that needs nothing else
///
/// The files of one run are joined. Different runs are set side by side, up to four.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker report log_0 -o report.html
  seeker report classic_* budget_* -o both.html")]
pub struct Options {
    /// Binary logs; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    crate::spare_logs(&options.output)?;
    let (mut logs, mut context) = (Logs::new("seeker report"), Context::default());
    let (mut runs, mut number) = (VecDeque::new(), None);
    logs.open_each(&options.logs, |logs, name, source| {
        logs.read(name, source, |entry| {
            context.note(entry);
            if number.replace(context.run()) != number {
                runs.push_back(Digest::new(name, entry.at));
                runs.drain(..runs.len().saturating_sub(MAX_RUNS));
            }
            if let Some(run) = runs.back_mut() {
                run.add(entry, &context);
            }
            Ok(())
        })
    })?;
    ensure!(!runs.is_empty(), "the logs hold no records");
    if context.run() >= MAX_RUNS as u64 {
        let found = context.run() + 1;
        warn(format_args!("seeker report: showing the last {MAX_RUNS} of {found} runs"));
    }
    runs.iter_mut().for_each(|run| run.tasks.finish());
    write_file(&options.output, page::page(runs.make_contiguous(), logs.damaged()).0)?;
    if options.output != Path::new("-") {
        warn(format_args!("Wrote {}; open it in a browser", options.output.display()));
    }
    Ok(logs.exit_code())
}
