//! `seeker jobs`.

mod print;
mod read;
mod sum;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use print::Format;
use sum::By;

/// Sum the Slurm epilog's reports by job, user, account or month
///
/// The nodes of each job are merged, and their audits pooled. A damaged report is skipped with a warning.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker jobs /var/log/seeker-jobs
  sudo seeker jobs /shared/seeker-jobs --by account --format csv > bill.csv")]
pub struct Options {
    /// Folders of reports, or single reports
    #[arg(value_name = "FOLDER", required = true)]
    paths: Vec<PathBuf>,
    /// What each row stands for
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let rows = sum::rows(read::reports(&options.paths)?, options.by);
    let mut out = BufWriter::new(std::io::stdout().lock());
    let format = if options.json { Format::Json } else { options.format };
    print::print(&rows, options.by, format, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
