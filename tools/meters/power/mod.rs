//! `seeker power`: energy and power of each part of the machine.

mod backends;
mod bench;
mod history;
pub mod ipmi;
mod msr;
pub mod nvidia;
mod sensors;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::Result;
use seeker_linux::meters::{Channel, EnergyMeter, Scope};
use seeker_log::Name;

use self::history::History;
use crate::output::{Cell, Column, Destination, Output};
use crate::ticker::{self, RunLength, Ticker};

/// As good as never.
const A_YEAR: Duration = Duration::from_secs(365 * 86_400);

const EXAMPLES: &str = "\
Examples:
  seeker power --duration 10s
  seeker power --hz 1000 --format csv --output power.csv
  seeker power -- make -j8
  seeker power --backend ipmi --volts PS0/V_OUT --amps PS0/I_OUT
  seeker power bench";

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Time between samples [default: 1s; with a command, only its start and end]
    #[arg(long, short, value_name = "TIME", value_parser = ticker::seconds)]
    interval: Option<Duration>,
    /// Samples per second, up to 1000
    #[arg(long, value_name = "RATE", value_parser = ticker::hertz, conflicts_with = "interval")]
    hz: Option<Duration>,
    /// Where to read energy [default: the first of these that works]
    #[arg(long)]
    backend: Option<backends::Backend>,
    #[command(flatten)]
    sources: backends::Sources,
    #[command(flatten)]
    span: RunLength,
    #[command(flatten)]
    destination: Destination,
    /// Measure the machine while this runs, and exit with its status
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["duration", "count"])]
    command: Vec<OsString>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Compare this machine's back ends, and three ways to keep time
    Bench(bench::Options),
}

const COLUMNS: &[Column] = &[
    Column::data("time_ns"),
    Column::number("elapsed_s", 10, 3),
    Column::text("domain", 18),
    Column::number("joules", 12, 3),
    Column::number("watts", 9, 2),
    Column::number("missed", 6, 0),
    Column::data("backend"),
];

struct Recorder {
    meter: EnergyMeter,
    histories: Vec<History>,
    output: Output,
}

impl Recorder {
    /// Writes a row per channel.
    fn sample(&mut self, clock: &Ticker, missed: u64) -> Result<()> {
        let moment = Instant::now();
        let channels = self.meter.channels_mut().iter_mut();
        let spans: Vec<_> = channels.map(|channel| channel.take(moment)).collect();
        let now = clock.elapsed();
        crate::pass_on_notes(&mut self.meter);
        for ((channel, history), span) in
            self.meter.channels().iter().zip(&mut self.histories).zip(spans)
        {
            let (energy, power) = history.sample(now, channel, span);
            self.output.row(&[
                clock.stamp(now).into(),
                now.into(),
                Name::from(&*channel.name).into(),
                energy.into(),
                Cell::from(power.map(|power| power.0)),
                missed.into(),
                self.meter.backend().into(),
            ])?;
        }
        self.output.end_sample()
    }

    fn keep_up(&mut self) {
        let now = Instant::now();
        self.meter.channels_mut().iter_mut().for_each(|channel| channel.poll(now));
        crate::pass_on_notes(&mut self.meter);
    }

    fn covers(&self) -> String {
        let counted = self.meter.channels().iter().filter(|it| it.scope != Scope::Overlapping);
        let names: Vec<_> = counted.map(|channel| Name::from(&*channel.name).to_string()).collect();
        match self.meter.covers() {
            Some(covers) => format!("it covers the {covers}; "),
            None if names.is_empty() => String::new(),
            None => format!("it covers {}; ", names.join(", ")),
        }
    }

    /// The total in words, with what it leaves out.
    fn total(&self, elapsed: Duration) -> String {
        let channels = self.meter.channels().iter().zip(&self.histories);
        let counted = channels.filter(|(channel, _)| channel.scope != Scope::Overlapping);
        let (mut joules, mut lost, mut partial) = (None, Duration::ZERO, Vec::new());
        for (channel, history) in counted {
            *joules.get_or_insert(0.0) += (channel.total() - history.zero.unwrap_or_default()).0;
            lost = lost.max(channel.lost());
            if !channel.is_readable() || channel.stands_still() {
                partial.push(channel.name.as_str());
            }
        }
        let (seconds, lost) = (elapsed.as_secs_f64(), lost.as_secs_f64());
        match joules {
            None => "no total".into(),
            Some(0.0) if lost == 0.0 && self.meter.channels().iter().all(Channel::is_readable) => {
                "no total, since the counters did not move".into()
            }
            Some(0.0) => "no total".into(),
            Some(joules) if lost > 0.0 => {
                format!("at least {joules:.3} J, with {lost:.3} s unknown,")
            }
            Some(joules) if !partial.is_empty() => {
                format!("at least {joules:.3} J, without all of {},", partial.join(" and "))
            }
            Some(joules) => format!("{joules:.3} J, a mean of {:.2} W,", joules / seconds),
        }
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    if let Some(Action::Bench(options)) = options.action {
        return bench::run(&options);
    }
    let meter = options.sources.choose(options.backend)?;
    let patience = meter.longest_wait();
    let histories = meter.channels().iter().map(|_| History::default()).collect();
    let mut recorder = Recorder { meter, histories, output: options.destination.open(COLUMNS)? };

    let usual = if options.command.is_empty() { Duration::from_secs(1) } else { A_YEAR };
    let mut clock = Ticker::start(options.interval.or(options.hz).unwrap_or(usual), options.span)?;
    recorder.sample(&clock, 0)?;
    if let Some((program, arguments)) = options.command.split_first() {
        clock.follow(Command::new(program).args(arguments))?;
    }
    let mut missed = 0;
    loop {
        let Some(tick) = clock.wait(patience, &[])? else {
            recorder.keep_up();
            continue;
        };
        missed += tick.missed;
        recorder.sample(&clock, tick.missed)?;
        if tick.last {
            break;
        }
    }
    let elapsed = clock.elapsed();
    let (total, backend) = (recorder.total(elapsed), recorder.meter.backend());
    let covers = recorder.covers();
    recorder.output.finish()?;
    let seconds = elapsed.as_secs_f64();
    note!("{total} in {seconds:.3} s, measured through {backend}; {covers}{missed} ticks missed");

    let status = clock.child_status()?;
    let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
    let failed = !recorder.meter.channels().iter().any(Channel::is_readable);
    Ok(ExitCode::from(code.map_or(failed.into(), |code| code as u8)))
}
