//! `seeker profile`: a command's time and power at each frequency, as `seeker evaluate` reads them.

mod counters;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use seeker_core::{Khz, Uncore};
use seeker_linux::Manual;
use seeker_toolkit::{OutputFile, csv_text, progress, warn};

use crate::runner::{Runner, Subject, open_meter};
use counters::Counters;

/// Run a command at each frequency, and write the table that `seeker evaluate` reads
///
/// It sets the clocks itself and gives them back, so it needs root, and seekerd must not be
/// running. The power is the whole processor's: keep the machine quiet.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo seeker profile -o solver.csv -- ./solver input.dat
  sudo seeker profile --steps 6 --runs 1 --name build --threads 8 -- make -B -j8 >>machine.csv
  seeker evaluate solver.csv --max-slowdown 5%")]
pub struct Profile {
    /// The table's file
    #[arg(short, long, value_name = "FILE.csv", default_value = "-")]
    output: PathBuf,
    /// Use this many frequencies, evenly spread [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(2..))]
    steps: Option<u16>,
    /// Also sweep Intel's uncore, at this many speeds for each of the cores'
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "5", value_parser = value_parser!(u16).range(2..))]
    uncore: Option<u16>,
    /// The runs at each frequency, of which the one of median time is kept
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=1000))]
    runs: u16,
    /// For the column workload [default: the command's name]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// For the column threads
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    threads: Option<u32>,
    #[command(flatten)]
    subject: Subject,
}

/// Of the cores, and of the uncore if that is swept.
type Speeds = (Khz, Option<Khz>);

#[derive(Clone, Copy)]
struct Run {
    seconds: f64,
    watts: f64,
    counts: [Option<u64>; 2],
}

/// `count` of the `steps`, the first and the last among them.
fn spread(steps: &[Khz], count: usize) -> Vec<Khz> {
    let gaps = count.min(steps.len()) - 1;
    (0..=gaps).map(|at| steps[(at * (steps.len() - 1) + gaps / 2) / gaps.max(1)]).collect()
}

/// The step that is to these `steps` what `speed` is to `top`, for cores of a slower kind.
fn in_proportion(steps: &[Khz], speed: Khz, top: Khz) -> Khz {
    let scaled = |step: Khz, by: Khz| u64::from(step.0) * u64::from(by.0);
    steps[steps.partition_point(|&step| scaled(step, top) < scaled(speed, steps[steps.len() - 1]))]
}

impl Profile {
    fn measure(
        &self,
        clocks: &mut Manual,
        runner: &mut Runner,
        uncores: &[Uncore],
        sweep: &mut [(Speeds, Vec<Run>)],
    ) -> Result<()> {
        let (top, _) = sweep[sweep.len() - 1].0;
        let bar = progress::steps("profiling", sweep.len() as u64 * u64::from(self.runs) + 1);
        bar.tick();
        runner.run()?;
        bar.inc(1);
        for _ in 0..self.runs {
            // Down from the top, then up again, so that heat and other drifts fall evenly.
            sweep.reverse();
            for ((speed, uncore), runs) in sweep.iter_mut() {
                for (Uncore { package, .. }, &ceiling) in uncores.iter().zip(uncore.iter().cycle())
                {
                    clocks.set_uncore(*package, ceiling)?;
                }
                clocks.set_all(|steps| in_proportion(steps, *speed, top))?;
                let counters = Counters::start();
                let trial = runner.run()?;
                let joules = trial.joules.filter(|joules| joules.0 > 0.0);
                let joules =
                    joules.context("the energy counter gave no usable reading; if it did not move, use a longer command")?;
                let (seconds, counts) = (trial.seconds, counters.finish());
                runs.push(Run { seconds, watts: joules.0 / seconds, counts });
                bar.inc(1);
            }
        }
        Ok(())
    }

    fn write(&self, sweep: &mut [(Speeds, Vec<Run>)], mut table: OutputFile) -> Result<()> {
        let program = Path::new(&self.subject.command[0]);
        let program = program.file_name().unwrap_or(program.as_os_str()).to_string_lossy();
        let name = csv_text(self.name.as_deref().unwrap_or(&program));
        let field =
            |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
        let threads = field(self.threads.map(u64::from));
        let uncore = if self.uncore.is_some() { ",uncore_khz" } else { "" };
        writeln!(
            table,
            "workload,threads,freq_khz,seconds,watts,instructions,cycles,llc_misses{uncore}"
        )?;
        sweep.sort_by_key(|(speed, _)| *speed);
        for ((Khz(khz), uncore), runs) in sweep {
            let uncore = uncore.map(|Khz(khz)| format!(",{khz}")).unwrap_or_default();
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            let Some(Run { seconds, watts, counts }) = runs.get(runs.len() / 2) else { continue };
            let [instructions, cycles] = counts.map(field);
            writeln!(
                table,
                "{name},{threads},{khz},{seconds:.6},{watts:.4},{instructions},{cycles},{uncore}"
            )?;
        }
        table.commit()
    }

    pub fn run(&self) -> Result<()> {
        let table = OutputFile::create(&self.output)?;
        let mut clocks = Manual::open(&seeker_control::runtime_dir(), "seeker profile")?;
        let meter = open_meter().context("a profile needs an energy counter")?;
        let mut runner = Runner::new(&self.subject, Some(meter))?;
        let fastest = clocks.topology().domains().iter().max_by_key(|domain| domain.top());
        let steps = &fastest.context("there is no clock to set; run `seeker doctor`")?.steps;
        let speeds = spread(steps, self.steps.map_or(steps.len(), usize::from));
        let uncores = self.uncore.map_or(Ok(Vec::new()), |_| clocks.take_uncores())?;
        let ceilings = match self.uncore.zip(uncores.iter().max_by_key(|uncore| uncore.top())) {
            Some((count, fastest)) => {
                spread(&fastest.steps, count.into()).into_iter().map(Some).collect()
            }
            None => vec![None],
        };
        let with_each = |speed| ceilings.iter().map(move |&uncore| ((speed, uncore), Vec::new()));
        let mut sweep: Vec<_> = speeds.into_iter().flat_map(with_each).collect();

        let ending = self.measure(&mut clocks, &mut runner, &uncores, &mut sweep);
        let restored = clocks.restore();
        restored.remarks().iter().for_each(|remark| warn(format_args!("seeker: {remark}")));
        // A sweep may have taken hours, and its fastest part is of use alone.
        let measured = sweep.iter().filter(|(_, runs)| !runs.is_empty()).count();
        if ending.is_ok() || measured > 1 {
            self.write(&mut sweep, table)?;
            let all = sweep.len();
            ending.with_context(|| {
                format!("the table is unfinished, with {measured} of {all} frequencies")
            })?;
        } else {
            ending?;
        }
        ensure!(
            restored.failed.is_empty(),
            "the clocks are not all restored; run `seeker restore`"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_are_spread_from_end_to_end_and_little_cores_keep_in_proportion() {
        let steps = [10, 11, 12, 13, 14, 15, 20].map(Khz);
        assert_eq!(spread(&steps, 3), [10, 13, 20].map(Khz));
        assert_eq!(spread(&steps, 99), steps);
        assert_eq!(spread(&steps[..1], 2), [Khz(10)]);
        assert_eq!(steps.map(|speed| in_proportion(&steps, speed, Khz(20))), steps);
        let little = [4, 6, 10].map(Khz);
        assert_eq!(
            [10, 13, 20].map(|speed| in_proportion(&little, Khz(speed), Khz(20)).0),
            [6, 10, 10]
        );
    }
}
