//! `seeker evaluate`: what the policies would do to workloads whose sweeps were measured.

mod input;
mod replay;
mod report;
mod workload;

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use seeker_core::classic::{self, Mutator, Scheduler};
use seeker_core::{Khz, PolicySettings, Slowdown, Watts, budget};
use seeker_sim::Preset;
use seeker_toolkit::progress;

pub use input::{rhythm, workloads};
pub use replay::Conditions;
use replay::{Replayed, Steps, replay};
pub use report::{Report, Row, WorkPoint};
pub use workload::Workload;

/// Replay measured frequency sweeps under each policy, beside the best that was possible
///
/// Each workload runs through seeker's own loop in virtual time. The policy sees only counters
/// and energy at the speed it has chosen, with 2% noise on every reading, and never the table.
#[derive(Debug, clap::Parser)]
#[command(after_help = "Examples:
  sudo seeker profile -- ./solver >solver.csv
  seeker evaluate solver.csv --max-slowdown 5%
  seeker evaluate solver.csv --max-slowdown 10% --rhythm trace.csv --json")]
pub struct Evaluate {
    /// A table with the columns workload, freq_khz, seconds and watts, and perhaps threads,
    /// uncore_khz, instructions and cycles. Repeated rows count by their median
    #[arg(value_name = "FILE.csv")]
    table: PathBuf,
    /// The budget, from 0 to 100%, or several, as in 2%,5%,10%
    #[arg(
        long,
        value_name = "PCT",
        default_value = "5%",
        allow_hyphen_values = true,
        value_delimiter = ','
    )]
    max_slowdown: Vec<Slowdown>,
    /// The machine's draw that the table's watts leave out
    #[arg(long, value_name = "W", value_parser = Watts::parse, allow_negative_numbers = true)]
    platform_watts: Option<Watts>,
    /// Make the instruction rate rise and fall as in this table of ns and instructions, looped
    #[arg(long, value_name = "TRACE.csv")]
    rhythm: Option<PathBuf>,
    /// Virtual time for each workload, from 1s to 1h
    #[arg(long, default_value = "300s", value_parser = duration)]
    duration: Duration,
    /// Chooses the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Run this many copies side by side, as the threads of one job, each with its own clock
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    copies: u32,
    /// Make the copies wait for each other after this much work, from 1ms to 10s, and report the
    /// job's wall time
    #[arg(long, value_name = "TIME", value_parser = step)]
    barrier: Option<Duration>,
    /// How much one copy's work between barriers varies either way
    #[arg(long, value_name = "PCT", default_value = "3%", requires = "barrier")]
    jitter: Slowdown,
    /// Add the lags and costs of a model of a real machine: skylake, sapphire-rapids, epyc-rome,
    /// hybrid-laptop, raspberry-pi or grace
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// Print JSON, with fractions in place of percentages
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    classic: Classic,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The classic column")]
struct Classic {
    /// ladder, select, adaptive or off
    #[arg(long, default_value_t)]
    scheduler: Scheduler,
    /// delta, optimal, ondemand, conservative or static
    #[arg(long, default_value_t)]
    mutator: Mutator,
    /// How many of the table's frequencies it uses
    #[arg(long, value_name = "N", default_value_t = classic::Settings::default().states,
        value_parser = RangedU64ValueParser::<usize>::from(2..=classic::MAX_STATES as u64))]
    states: usize,
    /// The most steps that the clocks move in one interval [default: one for each copy]
    #[arg(long, value_name = "N")]
    delta: Option<u32>,
    /// The time between changes of frequency
    #[arg(long, value_name = "MS", default_value_t = 1000, value_parser = value_parser!(u64).range(5..=60_000))]
    interval: u64,
}

impl Classic {
    fn settings(&self) -> classic::Settings {
        let Self { scheduler, mutator, states, delta, .. } = *self;
        let interval = Duration::from_millis(self.interval);
        let quantum = interval / 5;
        classic::Settings {
            scheduler,
            mutator,
            states,
            delta,
            interval,
            quantum,
            ..Default::default()
        }
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let [shortest, longest] = [1, 3600].map(Duration::from_secs);
    seeker_core::TimeRange { shortest, longest, ..seeker_core::TimeRange::ANY }.parse(text)
}

fn step(text: &str) -> Result<Duration, String> {
    let [shortest, longest] = [1, 10_000].map(Duration::from_millis);
    seeker_core::TimeRange { shortest, longest, bare_unit: None }.parse(text)
}

impl Evaluate {
    /// One for each budget.
    pub fn reports(&self) -> anyhow::Result<Vec<Report>> {
        let workloads = input::workloads(&self.table, self.platform_watts.unwrap_or_default())?;
        let rhythm = self.rhythm.as_deref().map(input::rhythm).transpose()?.map(Into::into);
        let conditions = Conditions {
            rhythm,
            duration: self.duration,
            seed: self.seed,
            copies: self.copies,
            barrier: self
                .barrier
                .map(|step| Steps { seconds: step.as_secs_f64(), jitter: self.jitter.fraction() }),
            preset: self.preset,
        };
        self.max_slowdown
            .iter()
            .map(|&budget| self.report(budget, &workloads, &conditions))
            .collect()
    }

    fn report(
        &self,
        budget: Slowdown,
        workloads: &[Workload],
        conditions: &Conditions,
    ) -> anyhow::Result<Report> {
        let fixed = workload::best_fixed(workloads, budget);
        let bar = progress::steps("replaying", workloads.len() as u64);
        let row = |workload| self.row(workload, budget, fixed, conditions).inspect(|_| bar.inc(1));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let rows = thread::scope(|scope| {
            let parts = workloads.chunks(workloads.len().div_ceil(cores));
            let spawn = |part| scope.spawn(move || Vec::from_iter(<[_]>::iter(part).map(row)));
            let workers: Vec<_> = parts.map(spawn).collect();
            let rows = workers.into_iter().map(|worker| worker.join());
            rows.flat_map(|rows| rows.unwrap_or_else(|panic| resume_unwind(panic)))
                .collect::<anyhow::Result<_>>()
        })?;
        let classic = format!("{}/{}", self.classic.scheduler, self.classic.mutator);
        Ok(Report::new(budget, self.platform_watts, conditions, classic, fixed, rows))
    }

    fn row(
        &self,
        workload: &Workload,
        budget: Slowdown,
        fixed: Option<Khz>,
        conditions: &Conditions,
    ) -> anyhow::Result<Row> {
        let policy = PolicySettings::Budget(budget::Settings {
            uncore: true,
            ..budget::Settings::new(budget)
        });
        let Replayed { shares, outcome } = replay(workload, &policy, conditions)?;
        let policy = PolicySettings::Classic(self.classic.settings());
        let classic =
            workload.grid.top().ipc.map(|_| replay(workload, &policy, conditions)).transpose()?;
        let oracle = workload.oracle(budget);
        let (mut work_share, mut work_points) = (BTreeMap::new(), Vec::new());
        for (point, share) in workload.grid.points.iter().zip(shares) {
            *work_share.entry(point.khz.0).or_default() += share;
            work_points.extend(point.uncore.map(|uncore_khz| WorkPoint {
                khz: point.khz,
                uncore_khz,
                share,
            }));
        }
        Ok(Row {
            workload: workload.name.clone(),
            threads: workload.threads,
            budget: outcome,
            work_share,
            work_points,
            oracle_slowdown: oracle.slowdown,
            oracle_saving: oracle.saving,
            classic: classic.map(|replayed| replayed.outcome),
            fixed: fixed.and_then(|ceiling| workload.under(ceiling)),
        })
    }

    pub fn run(&self) -> anyhow::Result<()> {
        match &self.reports()?[..] {
            [report] => crate::print(report, self.json),
            several => crate::print(&report::Several(several), self.json),
        }
    }
}
