//! `seeker trial`: what seeker saves and costs on whatever a machine is already doing.

mod calendar;
mod gauge;
mod merge;
mod periods;
mod verdict;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use humantime::format_duration;
use seeker_control::{Client, Request};
use seeker_core::{Slowdown, Watts};
use seeker_linux::WorkCounter;
use seeker_toolkit::{numbered, progress, warn, write_file};

use self::calendar::{Calendar, Slot};
use self::gauge::Gauge;
use self::periods::{Pairing, Period, Writer};
use self::verdict::{Conditions, Verdict};
use crate::daemon::Daemon;
use crate::signals::Interruptions;

/// By default a trial has this many periods, so that its intervals rest on 15 pairs.
const PERIODS: u32 = 30;
/// A shorter period would be mostly the policy's start.
const SHORTEST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_TRIAL: Duration = Duration::from_secs(31 * 24 * 3600);

/// Try seeker on this machine's own work, and say whether it is worth enabling
///
/// Governed and ungoverned periods take turns, in an order that follows from the time of day. It
/// starts and stops seekerd itself, so it needs root, and no other seekerd may be running. Ctrl-C ends
/// it early, with what is known by then.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo seeker trial --max-slowdown 5% --for 1h
  sudo seeker trial --config /etc/seeker/seekerd.toml --for 24h --metrics 9847 -o monday
  seeker trial --merge node1 node2")]
pub struct LiveTrial {
    /// The budget, from 0 to 100% [default: 5%]
    #[arg(long, value_name = "PCT", allow_hyphen_values = true)]
    max_slowdown: Option<Slowdown>,
    /// A latency budget, in place of that
    #[arg(long, value_name = "PCT", allow_hyphen_values = true, conflicts_with = "max_slowdown")]
    max_latency: Option<Slowdown>,
    /// Also lower Intel's uncore
    #[arg(long)]
    uncore: bool,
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
    #[arg(long, value_name = "W", value_parser = crate::runner::watts)]
    platform_watts: Option<Watts>,
    /// Serve Prometheus metrics here; seeker_paused is 1 in ungoverned periods
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// A new folder for the table of periods, the log and the report [default: seeker-trial-TIME]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Run nothing, and give one verdict for these folders of several nodes' trials
    #[arg(long, value_name = "FOLDER", num_args = 1.., conflicts_with_all = [
        "max_slowdown", "max_latency", "uncore", "config", "length", "period", "platform_watts", "metrics", "output",
    ])]
    merge: Vec<PathBuf>,
    /// Print JSON, with fractions in place of percentages
    #[arg(long)]
    json: bool,
}

impl LiveTrial {
    /// With the number of pairs.
    fn schedule(&self) -> Result<(Calendar, usize)> {
        ensure!(self.length <= LONGEST_TRIAL, "--for must be at most 31 days");
        let period = self.period.unwrap_or((self.length / PERIODS).max(SHORTEST_PERIOD));
        ensure!(period >= SHORTEST_PERIOD, "--period must be 2s or more");
        let pairs = (self.length.as_nanos() / period.as_nanos() / 2) as usize;
        ensure!(pairs >= 2, "--for must hold four periods of {}", format_duration(period));
        Ok((Calendar { period }, pairs))
    }

    fn daemon_options(&self) -> Vec<OsString> {
        let has_budget = self.config.is_some() || self.max_latency.is_some();
        let budget = self.max_slowdown.map(|budget| budget.to_string());
        let budget = budget.or_else(|| (!has_budget).then(|| "5%".into()));
        let options = [
            ("--max-slowdown", budget.map(OsString::from)),
            ("--max-latency", self.max_latency.map(|budget| budget.to_string().into())),
            ("--config", self.config.clone().map(OsString::from)),
            ("--platform-watts", self.platform_watts.map(|watts| watts.0.to_string().into())),
            ("--metrics", self.metrics.clone().map(OsString::from)),
        ];
        let given = options.into_iter().filter_map(|(name, value)| Some([name.into(), value?]));
        given.flatten().chain(self.uncore.then(|| "--uncore".into())).collect()
    }

    /// A failure still gives the verdict of the periods before it.
    pub fn run(&self) -> Result<()> {
        if !self.merge.is_empty() {
            return crate::print(&merge::merge(&self.merge)?, self.json);
        }
        let (calendar, pairs) = self.schedule()?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let folder = self.output.clone().unwrap_or_else(|| format!("seeker-trial-{now}").into());
        fs::create_dir(&folder).with_context(|| {
            format!("cannot make {}; give -o the name of a new folder", folder.display())
        })?;
        let interruptions = Interruptions::new()?;
        let daemon = Daemon::start_apart(&folder.join("log_"), &self.daemon_options())
            .inspect_err(|_| _ = fs::remove_dir(&folder))?;
        let client = Client::new(&seeker_control::runtime_dir());
        let (table, gauge) = (Writer::create(&folder)?, Gauge::open(client.clone())?);
        let clock_range = verdict::clock_range(&gauge.status);
        let mut run = Run { client, gauge, table, interruptions, pairing: Pairing::default() };
        warn(format_args!(
            "seeker: {} periods of {:.0} s, from the start of the next pair; each is added to \
             {}/periods.csv as it ends",
            2 * pairs,
            calendar.period.as_secs_f64(),
            folder.display()
        ));
        let ran = run.alternate(calendar, pairs);
        // If the daemon has failed, its own words say more than a request that went unanswered.
        let ending = daemon.stop().and(ran);

        let Gauge { status, problems, .. } = run.gauge;
        let conditions = Conditions::new(calendar, clock_range, &status, problems);
        let verdict = Verdict::new(&run.pairing.pairs, conditions, 1, status.snapshot.totals.audit);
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

struct Run {
    client: Client,
    gauge: Gauge,
    table: Writer,
    interruptions: Interruptions,
    pairing: Pairing,
}

impl Run {
    /// It keeps to the calendar from the start, since the job's other nodes may be measuring already.
    fn alternate(&mut self, calendar: Calendar, pairs: usize) -> Result<()> {
        let (bar, mut has_begun) = (progress::steps("periods", 2 * pairs as u64), false);
        while self.pairing.pairs.len() < pairs {
            let start = SystemTime::UNIX_EPOCH.elapsed()?;
            let slot = calendar.at(start);
            let Some(period) = self.period(slot)? else { break };
            has_begun = slot.is_whole && (has_begun || slot.number.is_multiple_of(2));
            if has_begun {
                self.table.add(start, slot.is_governed(), period)?;
                self.pairing.add(slot.pair(), slot.is_governed(), period);
                bar.inc(1);
            }
        }
        Ok(())
    }

    /// `None` if a signal cut it short.
    fn period(&mut self, slot: Slot) -> Result<Option<Period>> {
        let (end, governed) = (Instant::now() + slot.left, slot.is_governed());
        self.client.order(if governed { &Request::Resume } else { &Request::Pause })?;
        self.gauge.take()?;
        while Instant::now() < end {
            if self.interruptions.come_before(end.min(Instant::now() + WorkCounter::PACE)) {
                return Ok(None);
            }
            self.gauge.work.keep_up();
        }
        let period = self.gauge.take()?;
        ensure!(
            self.gauge.status.paused != governed,
            "something else paused or resumed seekerd during the trial"
        );
        Ok(Some(period))
    }
}
