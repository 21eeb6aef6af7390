//! `seeker sweep`: a grid of options, on scenarios or on a command.

mod grid;
mod live;
mod plot;
mod results;
mod simulated;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use seeker_core::Slowdown;
use seeker_core::classic::{Mutator, Scheduler};
use seeker_sim::Scenario;
use seeker_toolkit::{progress, warn, write_file};

use crate::runner::Subject;
use grid::Point;
use results::{Figures, Results, Series};

/// Run a grid of options, and plot what each saves against what it slows.
///
/// Each of --delta, --interval, --scheduler and --mutator takes a list, and every combination is
/// run; each --max-slowdown adds a run of the budget policy. With none of them, the deltas are 1, 2,
/// 3, 4, 8 and 16, and the intervals 125, 250, 500 and 1000 ms. Scenarios run in the simulator. A command runs on this machine, which needs root.
///
/// The means go to standard output. DIR gets sweep.csv, with a row for each run, and the plots
/// energy.svg and power.svg.
#[derive(Debug, clap::Parser)]
#[command(
    mut_arg("command", |command| command.required(false)),
    mut_arg("platform_watts", |watts| watts.requires("command")),
    mut_arg("show_output", |show| show.requires("command"))
)]
#[command(after_help = "Examples:
  seeker sweep --scenario thesis --output thesis
  seeker sweep --scenario server --delta 4,16 --interval 125,500 --max-slowdown 2,5,10
  sudo seeker sweep --scheduler ladder,select --max-slowdown 5 --repeats 5 -- ./solver")]
pub struct Sweep {
    /// A built-in scenario, a scenario file or a log; "thesis" is all six of its mixes. May be
    /// repeated [default: mixed]
    #[arg(long, value_name = "SCENARIO", conflicts_with = "command")]
    scenario: Vec<String>,
    /// Steps of speed in an interval [default: the number of domains]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = value_parser!(u32).range(..=1_000_000))]
    delta: Vec<u32>,
    /// Milliseconds between changes of speed [default: 1000]
    #[arg(long, value_name = "MS,…", value_delimiter = ',', value_parser = value_parser!(u64).range(1..=3_600_000))]
    interval: Vec<u64>,
    /// Of ladder, select, adaptive and off [default: ladder]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    scheduler: Vec<Scheduler>,
    /// Of delta, optimal, ondemand, conservative and static [default: delta]
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    mutator: Vec<Mutator>,
    /// Budgets, each from 0 to 100%
    #[arg(long, value_name = "PCT,…", value_delimiter = ',', allow_hyphen_values = true)]
    max_slowdown: Vec<Slowdown>,
    /// Milliseconds between readings, the same for every run
    #[arg(long, value_name = "MS", default_value_t = 25, value_parser = value_parser!(u64).range(1..=2000))]
    quantum: u64,
    /// Runs of each point; a scenario's differ in their seed
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=1000))]
    repeats: u32,
    /// Virtual time for each run of a scenario, such as 60s [default: the scenario's]
    #[arg(long, value_name = "TIME", value_parser = seeker_core::parse_time, conflicts_with = "command")]
    duration: Option<Duration>,
    /// The folder for the results
    #[arg(short, long, value_name = "DIR", default_value = "sweep")]
    output: PathBuf,
    #[command(flatten)]
    subject: Subject,
}

/// Something to run under each point of the grid.
trait Workload {
    fn name(&self) -> String;

    /// Runs it ungoverned, and returns the figures of that for `run` to compare with.
    fn baseline(&mut self, repeat: u32) -> anyhow::Result<Figures>;

    fn run(&mut self, point: &Point, repeat: u32, baseline: &Figures) -> anyhow::Result<Figures>;
}

impl Sweep {
    pub fn run(&self) -> anyhow::Result<()> {
        let points = grid::points(self).unwrap_or_else(|why| {
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{why}\n")).exit()
        });
        let mut workloads = self.workloads(&points[0])?;
        let folder = &self.output;
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;

        let mut results =
            Results { simulated: self.subject.command.is_empty(), workloads: Vec::new() };
        let finished = self.measure(&mut workloads, &points, &mut results);
        // Hours of measurement are not thrown away for the sake of one failed run.
        if results.has_runs() {
            write_file(&folder.join("sweep.csv"), results.csv()?)?;
            for (file, svg) in plot::plots(&results) {
                write_file(&folder.join(file), svg)?;
            }
            warn(format_args!("Wrote sweep.csv, energy.svg and power.svg in {}", folder.display()));
            write!(std::io::stdout(), "{results}")?;
        }
        finished
    }

    fn workloads(&self, first: &Point) -> anyhow::Result<Vec<Box<dyn Workload + '_>>> {
        if !self.subject.command.is_empty() {
            return Ok(vec![Box::new(live::Live::warmed(&self.subject, first)?)]);
        }
        let mut names = Vec::new();
        for name in &self.scenario {
            match name.as_str() {
                "thesis" => names.extend(
                    Scenario::built_in()
                        .filter(|name| name.starts_with("thesis-"))
                        .map(str::to_owned),
                ),
                name => names.push(name.to_owned()),
            }
        }
        if names.is_empty() {
            names.push(Scenario::DEFAULT.to_owned());
        }
        let load = |name: &String| {
            let scenario = Scenario::load(name)?;
            let length = self.duration.unwrap_or(scenario.length);
            Ok(Box::new(Scenario { length, ..scenario }) as Box<dyn Workload>)
        };
        names.iter().map(load).collect()
    }

    /// Each repeat goes through the whole grid, so that a drift of the machine falls on all points.
    fn measure(
        &self,
        workloads: &mut [Box<dyn Workload + '_>],
        points: &[Point],
        results: &mut Results,
    ) -> anyhow::Result<()> {
        let runs = workloads.len() * (points.len() + 1) * self.repeats as usize;
        let bar = progress::steps("sweeping", runs as u64);
        for (at, workload) in workloads.iter_mut().enumerate() {
            let series =
                points.iter().map(|point| Series { point: point.clone(), runs: Vec::new() });
            results.workloads.push((workload.name(), series.collect()));
            for repeat in 0..self.repeats {
                let baseline = workload.baseline(repeat)?;
                bar.inc(1);
                for Series { point, runs } in &mut results.workloads[at].1 {
                    runs.push(
                        workload
                            .run(point, repeat, &baseline)
                            .with_context(|| format!("at {point}"))?,
                    );
                    bar.inc(1);
                }
            }
        }
        Ok(())
    }
}

/// A name with its control characters spelt out, for a terminal or a plot.
fn plain(name: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    name.chars().map(spell).collect()
}
