//! The original's tools for splitting and reshaping logs.
//!
//! Internal to seeker: this API may change in any release.

mod csv2tsv;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod interp;
mod launch;
mod maxmin;
mod numbers;
mod pull;
mod smooth;

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Pull(pull::Options),
    Interp(interp::Options),
    Smooth(smooth::Options),
    Maxmin(maxmin::Options),
    #[command(name = "csv2tsv")]
    Csv2tsv(csv2tsv::Options),
    Launch(launch::Options),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Pull(options) => pull::run(&options),
        Command::Interp(options) => interp::run(&options).map(done),
        Command::Smooth(options) => smooth::run(&options).map(done),
        Command::Maxmin(options) => maxmin::run(&options).map(done),
        Command::Csv2tsv(options) => csv2tsv::run(&options).map(done),
        Command::Launch(options) => launch::run(&options),
    }
}

/// Ends as clap does, for a mistake that only several arguments together show.
fn wrong_usage(why: impl std::fmt::Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{why}\n")).exit()
}
