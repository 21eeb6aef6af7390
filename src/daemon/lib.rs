//! The seekerd program.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod budgets;
mod cap;
mod check;
mod console;
mod controls;
mod daemon;
mod jobs;
mod memory;
mod offer;
mod options;
mod orders;
mod output;
mod pods;
mod reload;
mod server;
mod service;
mod simulated;
mod state;
mod summary;
mod target;
mod tick;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory};

pub use options::Options;
#[cfg(any(test, fuzzing))]
pub use server::fuzz;

pub fn main() -> ExitCode {
    // Help, the version and usage errors end the program here.
    run(Options::command().get_matches()).unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        ExitCode::from(if error.is::<options::UsageError>() { 2 } else { 1 })
    })
}

fn run(arguments: ArgMatches) -> anyhow::Result<ExitCode> {
    let settings = options::Settings::load(&arguments)?;
    if arguments.get_flag("check") {
        return print(&check::check(&settings)?, ExitCode::SUCCESS);
    }
    let json = settings.fixed.json;
    let summary = state::Daemon::start(settings, arguments)?.run()?;
    let text =
        if json { serde_json::to_string_pretty(&summary)? + "\n" } else { summary.to_string() };
    print(&text, if summary.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(text: &str, code: ExitCode) -> anyhow::Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("cannot print the summary: {error}"))
        }
        _ => Ok(code),
    }
}
