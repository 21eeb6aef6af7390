//! The seeker command.
//!
//! Internal to seeker: this API may change in any release.

use std::process::ExitCode;

use clap::Parser;

/// Control seekerd, measure energy, and analyse logs.
#[derive(Debug, Parser)]
#[command(name = "seeker", version)]
pub enum Cli {
    #[command(flatten)]
    Experiment(seeker_experiments::Command),
    #[command(flatten)]
    Meter(seeker_meters::Command),
    #[command(flatten)]
    Analysis(seeker_analysis::Command),
}

pub fn main() -> ExitCode {
    let result =
        match Cli::try_parse().unwrap_or_else(|usage| seeker_meters::exit_with_usage(usage)) {
            Cli::Experiment(command) => seeker_experiments::run(command),
            Cli::Meter(command) => seeker_meters::run(command),
            Cli::Analysis(command) => seeker_analysis::run(command),
        };
    result.unwrap_or_else(|error| {
        eprintln!("seeker: {error:#}");
        ExitCode::FAILURE
    })
}
