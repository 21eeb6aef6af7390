//! `seeker ptop`: energy by process, user or cgroup.

mod calibrate;
mod history;
mod network;
mod platform;
mod processes;
mod rows;
mod share;
mod survey;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use self::history::History;
use self::platform::Platform;
use self::rows::{Grouper, Grouping, Row};
use self::share::Interval;
use self::survey::Survey;
use crate::output::Destination;
use crate::ticker::{self, RunLength, Ticker};

const SYSTEM_PARAMETERS: &str = "etc/seeker/ptop.toml";

const EXAMPLES: &str = "\
Examples:
  seeker ptop 1
  seeker ptop 10 --by cgroup --count 6 --format csv
  seeker ptop --db history.sqlite
  MYSQL_PWD=... seeker ptop --db mysql://ptop@localhost/ptop
  seeker ptop calibrate -o /etc/seeker/ptop.toml";

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Seconds between samples
    #[arg(value_parser = ticker::seconds, default_value = "1")]
    interval: Duration,
    /// What a row stands for
    #[arg(long, default_value = "process")]
    by: Grouping,
    /// How many of the hungriest the table shows; CSV, JSON and the history have all
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// The platform's parameters [default: /etc/seeker/ptop.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// How to count network traffic [default: the first of these that works]
    #[arg(long, value_name = "METHOD")]
    network: Option<network::Method>,
    /// Keep history in a SQLite file, or at mysql://USER@HOST/DATABASE (password: $MYSQL_PWD)
    #[arg(long, value_name = "FILE|URL")]
    db: Option<PathBuf>,
    /// Rows held in memory while the database is away
    #[arg(long, value_name = "ROWS", default_value_t = 100_000, requires = "db")]
    db_buffer: usize,
    #[command(flatten)]
    span: RunLength,
    #[command(flatten)]
    destination: Destination,
    /// Read /sys and /proc under this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    sysroot: PathBuf,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Measure this machine's parameters, while nothing else runs
    Calibrate(calibrate::Options),
}

pub fn run(options: Options) -> Result<ExitCode> {
    if let Some(Action::Calibrate(options)) = options.action {
        return calibrate::run(&options);
    }
    let system = Some(options.sysroot.join(SYSTEM_PARAMETERS)).filter(|file| file.exists());
    let file = options.params.clone().or(system);
    let platform = file.map(|file| Platform::load(&file)).transpose()?.unwrap_or_default();
    let store = options.db.as_deref().map(history::open).transpose()?;

    ticker::hold_signals()?;
    crate::allow_many_descriptors()?;
    let mut history = store.map(|store| History::start(store, options.db_buffer));
    let recorded = record(&options, &platform, history.as_mut());
    history.map(History::finish).transpose()?;
    recorded.map(|()| ExitCode::SUCCESS)
}

fn record(options: &Options, platform: &Platform, mut history: Option<&mut History>) -> Result<()> {
    let mut survey = Survey::open(&options.sysroot, options.network)?;
    let mut clock = Ticker::start(options.interval, options.span)?;
    let mut output = options.destination.open(&rows::columns(options.by, survey.sources()))?;
    let mut grouper = Grouper::new(options.by);
    loop {
        let Some(tick) = clock.wait(survey.patience(), &[])? else {
            survey.keep_up();
            continue;
        };
        let now = clock.elapsed();
        let (interval, all_else) = survey.take()?;
        let rows = grouper.rows(platform, interval, survey.processes(), all_else);
        let cells = rows.iter().map(|row| row.cells(platform, clock.stamp(now), interval));
        let cells: Vec<_> = cells.collect();

        let groups = rows.len() - 2;
        let shown = if output.is_table() { groups.min(options.top) } else { groups };
        output.title(&title(now, interval, &rows, groups - shown))?;
        cells[..shown].iter().chain(&cells[groups..]).try_for_each(|row| output.row(row))?;
        output.end_sample()?;
        if let Some(history) = &mut history {
            history.add(cells);
        }
        if tick.last {
            return output.finish();
        }
    }
}

fn title(now: Duration, interval: Interval, rows: &[Row], hidden: usize) -> String {
    let joules: f64 = rows.iter().map(|row| row.energy.total().0).sum();
    let watts = joules / interval.time.as_secs_f64();
    let basis = match (interval.package, interval.dram) {
        (Some(_), Some(_)) => "CPU and memory are measured, the rest is a model",
        (Some(_), None) => "CPU is measured, the rest is a model",
        (None, _) => "all from a model",
    };
    let more = if hidden > 0 { format!("; {hidden} more rows") } else { String::new() };
    format!("{:.1} s: {watts:.2} W ({basis}){more}", now.as_secs_f64())
}
