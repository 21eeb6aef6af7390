//! The scoreboard's command.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use seeker_scoreboard::{Board, Corpus, FAMILIES, Family, Run};

/// Judge the budget policy on a seeded corpus of simulated runs
///
/// It fails if a run breaks its bound. Figures are in per cent. The measured tables are read from
/// SEEKER_TEST_DATA, and their families are left out without it.
#[derive(Parser)]
struct Options {
    /// Only these families
    #[arg(value_name = "FAMILY")]
    families: Vec<String>,
    /// The first seed of each family
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Take a first seed at random
    #[arg(long, conflicts_with = "seed")]
    fresh: bool,
    /// Multiply the number of runs by this
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Print a line for each run
    #[arg(long)]
    each: bool,
    /// Print all about the one run that has this seed
    #[arg(long, value_name = "SEED", requires = "families")]
    show: Option<u64>,
    /// Make the result the committed baseline
    #[arg(long, conflicts_with_all = ["families", "seed", "fresh", "scale"])]
    save: bool,
}

fn show(corpus: &Corpus, family: &Family, seed: u64) {
    let case = corpus.case(family, seed);
    let run = Run::of(&case);
    let (hardware, jobs) = (&case.scenario.hardware, &case.scenario.jobs);
    println!("{:?}\n{:?}", case.settings, hardware.quirks);
    println!(
        "{} clocks of {:?}, {:?}",
        hardware.clocks.len(),
        hardware.clocks[0].steps,
        hardware.governor
    );
    jobs.iter().for_each(|job| println!("{:.700}", format!("{job:?}")));
    println!("{}\n{:?}\n{:?}", run.outcome, run.totals.calibration, run.problems);
    println!("{}", run.verdict(&case));
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let corpus = Corpus::load()?;
    let families: Vec<_> =
        options.families.iter().map(|name| Family::named(name)).collect::<Result<_>>()?;
    if let Some(seed) = options.show {
        families.iter().filter(|it| corpus.has(it)).for_each(|it| show(&corpus, it, seed));
        return Ok(ExitCode::SUCCESS);
    }
    let families = if families.is_empty() { &FAMILIES[..] } else { &families };
    let seed = if options.fresh { fastrand::u64(1..1_000_000) * 1000 } else { options.seed };
    let board = Board::of(&corpus, families, seed, options.scale, |family, seed, verdict| {
        if options.each {
            println!("{} {seed}: {verdict}", family.name);
        }
    });
    let mut baseline = Board::baseline();
    if board.families.len() != baseline.families.len() {
        baseline.total.family.clear();
    }
    println!("{}\n\nThe first seed is {seed}.", board.table(Some(&baseline)));
    for row in board.families.iter().filter(|row| !row.broke.is_empty()) {
        println!("These runs of {} broke their bound (see --show): {:?}", row.family, row.broke);
    }
    if options.save {
        ensure!(board.families.len() == FAMILIES.len(), "a baseline needs SEEKER_TEST_DATA");
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/baseline.json");
        std::fs::write(path, serde_json::to_string_pretty(&board)? + "\n")?;
    }
    Ok(if board.total.broke.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
