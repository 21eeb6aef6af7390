//! The original's tools for splitting and reshaping logs.
//!
//! Internal to seeker: this API may change in any release.

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {}
}
