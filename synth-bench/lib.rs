//! The synth_bench program.
//!
//! Internal to seeker: this API may change in any release.

mod ceiling;
pub mod load;
mod report;
mod speedometer;
mod verify;
mod work;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, Parser, value_parser};
use seeker_core::classic::MAX_STATES;

/// Fixed work that shows whether frequency control really works.
///
/// When the clock doubles, the time of `cpu` halves and that of `mem` changes much less.
#[derive(Debug, Parser)]
#[command(
    name = "synth_bench",
    version,
    after_help = "Examples:
  synth_bench cpu
  synth_bench mem 500
  sudo synth_bench verify"
)]
pub enum Options {
    /// Run a chain of additions, and print the seconds that it took
    #[command(after_help = "Examples:\n  synth_bench cpu\n  taskset -c 2 synth_bench cpu 1000")]
    Cpu(Trials),
    /// Run a chain of loads that miss the last-level cache, and print the seconds that it took
    #[command(after_help = "Examples:\n  synth_bench mem\n  taskset -c 2 synth_bench mem 1000")]
    Mem(Trials),
    /// Run at every state, and compare the speed asked for with the speed measured
    ///
    /// It then times how soon the clocks follow scaling_max_freq, which is what a budget sets.
    /// The settings are restored afterwards. Exits 1 if a clock does not follow its setting.
    #[command(
        after_help = "Examples:\n  sudo synth_bench verify\n  sudo synth_bench verify --states 16"
    )]
    Verify {
        /// How many speeds to try, spread as seekerd spreads its states
        #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u8).range(2..=MAX_STATES as i64))]
        states: u8,
    },
    /// Run the work of `seeker doctor --measure`, which sends it orders
    #[command(hide = true, after_help = "Examples:\n  sudo seeker doctor --measure")]
    Load,
}

#[derive(Debug, Args)]
pub struct Trials {
    /// How often to repeat the work, each time for some milliseconds
    #[arg(default_value_t = 100, allow_negative_numbers = true, value_parser = value_parser!(u32).range(1..))]
    trials: u32,
}

impl Trials {
    fn time(&self, mut trial: impl FnMut()) -> anyhow::Result<ExitCode> {
        let start = Instant::now();
        (0..self.trials).for_each(|_| trial());
        writeln!(std::io::stdout(), "{:.6}", start.elapsed().as_secs_f64())?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn main() -> ExitCode {
    let result = match Options::parse() {
        Options::Cpu(trials) => trials.time(|| work::add(work::ADDITIONS)),
        Options::Mem(trials) => work::Maze::beyond_the_cache()
            .and_then(|mut maze| trials.time(|| maze.walk(work::LOADS))),
        Options::Verify { states } => verify::run(states.into()),
        Options::Load => work::Maze::beyond_the_cache()
            .and_then(|maze| load::serve(&maze, std::io::stdin().lines()))
            .map(|()| ExitCode::SUCCESS),
    };
    seeker_toolkit::exit_code("synth_bench", result)
}
