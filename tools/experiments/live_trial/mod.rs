//! `seeker trial`: what seeker saves and costs on whatever a machine is already doing.

mod gauge;
mod verdict;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use humantime::{format_duration, format_rfc3339_millis};
use seeker_control::{Client, Request};
use seeker_core::{Slowdown, Watts};
use seeker_toolkit::{numbered, progress, warn, write_file};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::daemon::Daemon;
use gauge::{Gauge, Period};
use verdict::Verdict;

/// By default a trial has this many periods, so that its intervals rest on 15 pairs.
const PERIODS: u32 = 30;
/// A shorter period would be mostly the policy's start.
const SHORTEST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_TRIAL: Duration = Duration::from_secs(31 * 24 * 3600);
/// The daemon stops by itself this long after the trial should, in case the trial is killed.
const SPARE: Duration = Duration::from_secs(60);
const HEADER: &str = "start,end,start_unix_ms,end_unix_ms,governed,joules,instructions,cpu_seconds";

/// Try seeker on this machine's own work, and say whether it is worth enabling
///
/// Governed and ungoverned periods take turns at random. It starts and stops seekerd itself, so it
/// needs root, and no other seekerd may be running. Ctrl-C ends it early, with what is known by then.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo seeker trial --max-slowdown 5% --for 1h
  sudo seeker trial --config /etc/seeker/seekerd.toml --for 24h --metrics 9847 -o monday")]
pub struct LiveTrial {
    /// The budget, from 0 to 100% [default: 5%]
    #[arg(long, value_name = "PCT", allow_hyphen_values = true)]
    max_slowdown: Option<Slowdown>,
    /// Give seekerd this configuration, in place of the default budget
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long to go on, up to 31 days
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = seeker_core::parse_time)]
    length: Duration,
    /// The length of each period, 2s or more [default: a thirtieth of the trial]
    #[arg(long, value_name = "TIME", value_parser = seeker_core::parse_time)]
    period: Option<Duration>,
    /// The draw that the energy counter does not see, such as that of fans, disks and the network
    #[arg(long, value_name = "W", value_parser = crate::trial::watts)]
    platform_watts: Option<Watts>,
    /// Serve Prometheus metrics here; seeker_paused is 1 in ungoverned periods
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// A new folder for the table of periods, the log and the report [default: seeker-trial-TIME]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Print JSON, with fractions in place of percentages
    #[arg(long)]
    json: bool,
}

impl LiveTrial {
    /// The length of a period, and the number of pairs of them.
    fn schedule(&self) -> Result<(Duration, u32)> {
        ensure!(self.length <= LONGEST_TRIAL, "--for must be at most 31 days");
        let period = self.period.unwrap_or((self.length / PERIODS).max(SHORTEST_PERIOD));
        ensure!(period >= SHORTEST_PERIOD, "--period must be 2s or more");
        let pairs = (self.length.as_nanos() / period.as_nanos() / 2) as u32;
        ensure!(pairs >= 2, "--for must hold four periods of {}", format_duration(period));
        Ok((period, pairs))
    }

    fn daemon_options(&self) -> Vec<OsString> {
        let budget = self.max_slowdown.map(|budget| budget.to_string());
        // Pausing and resuming take a little time of their own.
        let longest = self.length + self.length / 20 + SPARE;
        let options = [
            (
                "--max-slowdown",
                budget.or_else(|| self.config.is_none().then(|| "5%".into())).map(OsString::from),
            ),
            ("--config", self.config.clone().map(OsString::from)),
            ("--platform-watts", self.platform_watts.map(|watts| watts.0.to_string().into())),
            ("--metrics", self.metrics.clone().map(OsString::from)),
            ("--duration", Some(format!("{}s", longest.as_secs()).into())),
        ];
        options
            .into_iter()
            .filter_map(|(name, value)| Some([name.into(), value?]))
            .flatten()
            .collect()
    }

    /// A failure still gives the verdict of the periods before it.
    pub fn run(&self) -> Result<()> {
        let (period, pairs) = self.schedule()?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let folder = self.output.clone().unwrap_or_else(|| format!("seeker-trial-{now}").into());
        fs::create_dir(&folder).with_context(|| {
            format!("cannot make {}; give -o the name of a new folder", folder.display())
        })?;
        let signals = signals()?;
        let daemon = Daemon::start_apart(&folder.join("log_"), &self.daemon_options())
            .inspect_err(|_| _ = fs::remove_dir(&folder))?;
        let client = Client::new(&seeker_control::runtime_dir());
        let mut table = File::create(folder.join("periods.csv"))?;
        writeln!(table, "{HEADER}")?;
        let gauge = Gauge::open(client.clone())?;
        let mut run = Run { client, gauge, table, signals, pairs: Vec::new() };
        warn(format_args!(
            "seeker: {} periods of {:.0} s; each is added to {}/periods.csv as it ends",
            2 * pairs,
            period.as_secs_f64(),
            folder.display()
        ));
        let ending = run.alternate(period, pairs).and(daemon.stop());

        let verdict = Verdict::new(&run.pairs, &run.gauge.status, run.gauge.problems);
        write_file(&folder.join("verdict.json"), serde_json::to_string_pretty(&verdict)? + "\n")?;
        write_file(&folder.join("verdict.txt"), format!("{verdict}\n"))?;
        crate::print(&verdict, self.json)?;
        let files = folder.read_dir()?.flatten().map(|entry| entry.path());
        let mut report = Command::new(std::env::current_exe()?);
        report.args(["report", "-o"]).arg(std::path::absolute(folder.join("report.html"))?);
        let drawn =
            report.arg("--").args(files.filter(|file| numbered(file).is_some())).status()?;
        ending?;
        ensure!(drawn.success(), "the report was not drawn; the verdict stands");
        Ok(())
    }
}

/// Once there is this, a signal ends the trial and not the program.
fn signals() -> Result<Receiver<()>> {
    let (sender, receiver) = channel();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || signals.forever().try_for_each(|_| sender.send(())));
    Ok(receiver)
}

struct Run {
    client: Client,
    gauge: Gauge,
    table: File,
    signals: Receiver<()>,
    /// Each has its ungoverned period first, whichever came first in time.
    pairs: Vec<[Period; 2]>,
}

impl Run {
    fn alternate(&mut self, period: Duration, pairs: u32) -> Result<()> {
        let bar = progress::steps("periods", 2 * u64::from(pairs));
        for _ in 0..pairs {
            // A random order keeps any rhythm in the load from favouring either side.
            let first = fastrand::bool();
            let mut pair = [Period::default(); 2];
            for governed in [first, !first] {
                let Some(measured) = self.period(governed, period)? else { return Ok(()) };
                pair[usize::from(governed)] = measured;
                bar.inc(1);
            }
            self.pairs.push(pair);
        }
        Ok(())
    }

    /// `None` if a signal cut it short.
    fn period(&mut self, governed: bool, length: Duration) -> Result<Option<Period>> {
        let switched = Instant::now();
        self.client.order(if governed { &Request::Resume } else { &Request::Pause })?;
        self.gauge.take()?;
        let start = SystemTime::now();
        if self.signals.recv_timeout(length.saturating_sub(switched.elapsed())).is_ok() {
            return Ok(None);
        }
        let (period, end) = (self.gauge.take()?, SystemTime::now());
        ensure!(
            self.gauge.status.paused != governed,
            "something else paused or resumed seekerd during the trial"
        );
        let [start_ms, end_ms] = [start, end].map(|time| {
            time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis()
        });
        let [start, end] = [start, end].map(format_rfc3339_millis);
        let [joules, instructions] = [period.joules, period.instructions]
            .map(|value| value.map(|value| format!("{value:.1}")).unwrap_or_default());
        let (governed, cpu) = (u8::from(governed), period.cpu_seconds);
        writeln!(
            self.table,
            "{start},{end},{start_ms},{end_ms},{governed},{joules},{instructions},{cpu:.2}"
        )
        .context("cannot write periods.csv")?;
        Ok(Some(period))
    }
}
