//! The seekerd program.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod console;
mod daemon;
mod options;
mod orders;
mod server;
mod simulated;
mod summary;
mod target;
mod voice;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

pub use options::Options;

pub fn main() -> ExitCode {
    // For help, the version and usage errors, which end the program here.
    <Options as clap::Parser>::parse();
    run().unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        ExitCode::from(if error.is::<options::UsageError>() { 2 } else { 1 })
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let daemon = daemon::Daemon::start(std::env::args_os().collect())?;
    let json = daemon.settings.fixed.json;
    let summary = daemon.run()?;
    let text =
        if json { serde_json::to_string_pretty(&summary)? + "\n" } else { summary.to_string() };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("cannot print the summary: {error}"))
        }
        _ => Ok(if summary.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}
