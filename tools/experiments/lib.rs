//! Commands that measure what a policy saves and costs.
//!
//! Internal to seeker: this API may change in any release.

mod compare;
mod daemon;
pub mod evaluate;
mod guardian;
mod live_trial;
pub mod measure;
mod paired;
mod profile;
mod runner;
mod signals;
mod stored;
pub mod sweep;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Trial(live_trial::LiveTrial),
    Compare(compare::Compare),
    Profile(profile::Profile),
    Evaluate(evaluate::Evaluate),
    Sweep(sweep::Sweep),
    Model(measure::Model),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Trial(trial) => trial.run()?,
        Command::Compare(compare) => compare.run()?,
        Command::Profile(profile) => profile.run()?,
        Command::Evaluate(evaluate) => evaluate.run()?,
        Command::Sweep(sweep) => sweep.run()?,
        Command::Model(model) => model.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(report: &(impl Display + serde::Serialize), json: bool) -> anyhow::Result<()> {
    let text = if json { serde_json::to_string(report)? } else { report.to_string() };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
