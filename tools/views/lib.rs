//! Ways to look at a run: `seeker top`, `report`, `export` and `jobs`, and every chart.
//!
//! Internal to seeker: this API may change in any release.

mod export;
pub mod jobs;
mod report;
pub mod scatter;
mod show;
mod top;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use seeker_log::MAGIC;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Top(top::Options),
    Report(report::Options),
    Export(export::Options),
    Jobs(jobs::Options),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Top(options) => top::run(&options),
        Command::Report(options) => report::run(&options),
        Command::Export(options) => export::run(&options),
        Command::Jobs(options) => jobs::run(&options),
    }
}

/// `-o log_*` is an easy slip, and a log cannot be made again.
fn spare_logs(output: &Path) -> Result<()> {
    let mut start = [0; MAGIC.len()];
    let is_log = output.is_file()
        && File::open(output).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC;
    ensure!(
        !is_log,
        "{} is a log and will not be replaced; give -o another name",
        output.display()
    );
    Ok(())
}
