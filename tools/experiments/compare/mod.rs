//! `seeker compare`: what seeker really saves and costs on one command.

mod report;
pub(crate) mod statistics;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use seeker_core::Slowdown;
use seeker_toolkit::{progress, warn};

use crate::daemon::Daemon;
use crate::runner::{Runner, Subject, Trial, open_meter};
use report::{Pair, Report};

/// Run a command under the machine's own governor and under seeker, and compare time and energy
///
/// The two take turns, after one run to warm the caches. It starts and stops seekerd itself, so it
/// needs root, and no other seekerd may be running. The energy is the whole processor's: keep the
/// machine quiet.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo seeker compare -- ./solver input.dat
  sudo seeker compare --max-slowdown 10% --runs 10 --json -- sh -c 'make clean && make -j8'")]
pub struct Compare {
    /// The budget, from 0 to 100% [default: 5%]
    #[arg(long, value_name = "PCT", allow_hyphen_values = true)]
    max_slowdown: Option<Slowdown>,
    /// Give seekerd this configuration, in place of the default budget
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The runs under each
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(2..=10_000))]
    runs: u32,
    /// Print JSON, with every run, and fractions in place of percentages
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

impl Compare {
    fn daemon_options(&self) -> Vec<OsString> {
        let budget = self.max_slowdown.map(|budget| budget.to_string().into());
        let options = [
            ("--max-slowdown", budget.or_else(|| self.config.is_none().then(|| "5%".into()))),
            (
                "--platform-watts",
                self.subject.platform_watts.map(|watts| watts.0.to_string().into()),
            ),
            ("--config", self.config.clone().map(OsString::from)),
        ];
        options
            .into_iter()
            .filter_map(|(name, value)| Some([name.into(), value?]))
            .flatten()
            .collect()
    }

    fn measure(&self, options: &[OsString], pairs: &mut Vec<Pair>) -> Result<()> {
        let (meter, lack) =
            open_meter().map_or_else(|why| (None, Some(why)), |meter| (Some(meter), None));
        let mut runner = Runner::new(&self.subject, meter)?;
        // The warming run is under seeker, so that a machine it cannot govern is refused at once.
        let daemon = Daemon::start(options)?;
        lack.inspect(|why| warn(format_args!("seeker: comparing time only: {why}")));
        let bar = progress::steps("comparing", u64::from(2 * self.runs + 1));
        bar.tick();
        let mut run = |daemon: Option<Daemon>| -> Result<Trial> {
            let trial = runner.run()?;
            daemon.map(Daemon::stop).transpose()?;
            bar.inc(1);
            Ok(trial)
        };
        run(Some(daemon))?;
        for round in 0..self.runs {
            // Each goes first in turn, so that neither gains from what the other leaves behind.
            let early = (round % 2 == 0).then(|| run(None)).transpose()?;
            let seeker = run(Some(Daemon::start(options)?))?;
            pairs.push(Pair { own: early.map_or_else(|| run(None), Ok)?, seeker });
        }
        Ok(())
    }

    /// A failure still prints what the runs before it showed.
    pub fn run(&self) -> Result<()> {
        let (options, mut pairs) = (self.daemon_options(), Vec::new());
        let ending = self.measure(&options, &mut pairs);
        let seekerd = format!("seekerd {}", options.join(OsStr::new(" ")).display());
        let report = Report::new(seekerd, self.subject.platform_watts.map(|watts| watts.0), pairs);
        report.map_or(Ok(()), |report| crate::print(&report, self.json)).and(ending)
    }
}
