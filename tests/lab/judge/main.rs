//! Works out figures from the lab's truth, on the host.

mod figures;
mod oracle;
mod truth;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::figures::{Figure, Run};
use crate::truth::Truth;

/// Prints one figure of a run, or all that apply to it.
#[derive(Parser)]
struct Options {
    /// A copy of /proc/lab_truth, followed by /proc/lab_steady
    truth: PathBuf,
    figure: Option<Figure>,
    /// The classes of work to judge together [default: all that ran]
    #[arg(value_delimiter = ',')]
    classes: Vec<String>,
    /// Leaves out what had happened by this earlier copy
    #[arg(long, value_name = "TRUTH")]
    since: Option<PathBuf>,
    /// The slowdown that the best possible saving may cause, in per cent
    #[arg(long, default_value_t = 5.0)]
    budget: f64,
}

fn read(path: &Path) -> Result<Truth> {
    let read = || std::fs::read_to_string(path)?.parse();
    read().with_context(|| format!("cannot read the truth in {}", path.display()))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut truth = read(&options.truth)?;
    if let Some(earlier) = &options.since {
        truth.take_away(&read(earlier)?);
    }
    let ran = truth.classes()?;
    let run = |classes| Run { truth: &truth, classes, budget: options.budget / 100.0 };
    if let Some(figure) = options.figure {
        let classes = if options.classes.is_empty() { ran } else { options.classes.clone() };
        println!("{:.3}", run(classes).figure(figure)?);
        return Ok(());
    }
    for &figure in Figure::value_variants() {
        let name = figure.to_possible_value().context("a figure has no name")?;
        let groups = match figure.is_of_the_machine() {
            true => vec![ran.clone()],
            false => ran.iter().map(|class| vec![class.clone()]).collect(),
        };
        for classes in groups {
            let label = classes.join(",");
            if let Ok(value) = run(classes).figure(figure) {
                println!("{:<20} {label:<12} {value:9.3}", name.get_name());
            }
        }
    }
    Ok(())
}
