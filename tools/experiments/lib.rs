//! Commands that measure what a policy saves and costs.
//!
//! Internal to seeker: this API may change in any release.

pub mod evaluate;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Evaluate(evaluate::Evaluate),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Evaluate(evaluate) => evaluate.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(report: &(impl Display + serde::Serialize), json: bool) -> anyhow::Result<()> {
    let text = if json { serde_json::to_string(report)? } else { report.to_string() };
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}
