//! The commands, through their options and reports.

mod grids;
mod sweeps;
mod tables;

use std::ffi::OsStr;
use std::path::Path;

use clap::Parser;
use seeker_experiments::evaluate::{Evaluate, Report};

fn evaluate(table: &Path, options: &[&str]) -> anyhow::Result<Report> {
    let words = [OsStr::new("evaluate"), table.as_os_str()].into_iter();
    let command = Evaluate::try_parse_from(words.chain(options.iter().map(OsStr::new)))?;
    Ok(command.reports()?.remove(0))
}

fn evaluate_text(text: impl AsRef<[u8]>, options: &[&str]) -> anyhow::Result<Report> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    evaluate(file.path(), options)
}
