//! The command line. The configuration file has the same options, under the same names.

mod config;
mod rules;
mod settings;
mod source;
mod usage;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Parser};
use seeker_core::classic::{MAX_STATES, Mutator, Scheduler};
use seeker_core::{CpuSet, MAX_CPUS, Slowdown, State, Watts};

pub(crate) use self::settings::Settings;
pub(crate) use self::usage::UsageError;
use self::values::{address, bytes, library, millis, state, whole};

const BUDGET: &str = "Budget: the least energy that slows no task by more than PCT";
const CLASSIC: &str = "Classic: the published seeker algorithms, which put no bound on slowdown";
const MACHINE: &str = "Machine";
const LOG: &str = "Log";
const RUN: &str = "Run";

const CLASSIC_ONLY: [&str; 9] = [
    "delta",
    "interval",
    "scheduler",
    "mutator",
    "states",
    "allowed_states",
    "base_state",
    "init_layout",
    "allowed_cpus",
];

const EXAMPLES: &str = "\
Examples:
  sudo seekerd --max-slowdown 5%                 save energy, slowing no task by over 5 %
  sudo seekerd --max-latency 5%                  the same for a server's response times
  sudo seekerd --power-cap 400W                  keep under 400 W, at the least slowdown
  sudo seekerd --delta 4 --interval 125          the classic algorithms
  seekerd --delta 4 --interval 125 --simulate    the same on a simulated machine
  seekerd --observe --duration 10s               measure, and change nothing
  seekerd --check --config seekerd.toml          judge a configuration without running";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum CapCovers {
    /// The energy counter, plus --platform-watts (the default)
    Counter,
    Machine,
}

/// Save CPU energy by slowing only the cores whose work waits on memory.
///
/// Runs in the foreground until a signal or --duration, then gives back every setting that it
/// changed and prints a summary. Without a budget or a power cap it runs the classic algorithms.
#[derive(Clone, Debug, Parser)]
#[command(name = "seekerd", version, after_help = EXAMPLES, allow_negative_numbers = true, args_override_self = true)]
pub struct Options {
    /// The budget, from 0 to 100 %
    #[arg(long, value_name = "PCT", allow_hyphen_values = true, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY)]
    max_slowdown: Option<Slowdown>,
    /// For services: how much longer their responses may take, queueing included
    #[arg(long, value_name = "PCT", allow_hyphen_values = true, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY, conflicts_with = "max_slowdown")]
    max_latency: Option<Slowdown>,
    /// The most power to draw: the energy counter's watts plus --platform-watts; it overrides the budgets
    #[arg(long, value_name = "W", value_parser = Watts::parse_cap, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY, conflicts_with = "observe")]
    power_cap: Option<Watts>,
    /// Also set the hardware's own power limit just above the cap, so that it holds while seekerd is stalled
    #[arg(long, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY, conflicts_with = "observe")]
    power_backstop: bool,
    /// Also lower Intel's uncore, within the same budgets; this may also slow network and disk traffic, which no budget covers
    #[arg(long, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY, conflicts_with = "observe")]
    uncore: bool,
    /// What the power cap covers; `machine` holds it against the node's meter
    #[arg(long, value_name = "PART", value_enum, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY)]
    cap_covers: Option<CapCovers>,
    /// The machine's draw that the energy counter does not see [default: measured, or else assumed]
    #[arg(long, value_name = "W", value_parser = Watts::parse, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY)]
    platform_watts: Option<Watts>,
    /// Report no measured saving or slowdown, and never stand down for a loss of energy
    #[arg(long, help_heading = BUDGET, conflicts_with_all = CLASSIC_ONLY)]
    no_audit: bool,

    /// The most steps that the domains may move in one interval [default: one per domain]
    #[arg(long, value_name = "N", value_parser = whole::<0, 1_000_000>, help_heading = CLASSIC)]
    delta: Option<u32>,
    /// The time between changes of frequency [default: 1000]
    #[arg(long, visible_alias = "change-interval", value_name = "MS", value_parser = millis::<1, 3_600_000>, help_heading = CLASSIC)]
    interval: Option<Duration>,
    /// ladder (0, the default), select (1), adaptive (2) or off (3)
    #[arg(long, visible_alias = "scheduling-method", value_name = "NAME", help_heading = CLASSIC)]
    scheduler: Option<Scheduler>,
    /// delta (0, the default), optimal (1), ondemand (2), conservative (3) or static (4)
    #[arg(long, visible_alias = "mutation-method", value_name = "NAME", help_heading = CLASSIC)]
    mutator: Option<Mutator>,
    /// How many frequencies to use, spread from slowest to fastest [default: 5]
    #[arg(long, value_name = "N", value_parser = whole::<2, { MAX_STATES as u32 }>, help_heading = CLASSIC)]
    states: Option<u32>,
    /// Use only these states, renumbered from 0
    #[arg(long, value_name = "LIST", value_parser = state, value_delimiter = ',', action = ArgAction::Set, help_heading = CLASSIC)]
    allowed_states: Option<Vec<State>>,
    /// The state that a new task asks for [default: 0]
    #[arg(long, value_name = "N", value_parser = state, help_heading = CLASSIC)]
    base_state: Option<State>,
    /// Each CPU's first state, from CPU 0 [default: the top state]
    #[arg(long, visible_alias = "static-layout", value_name = "LIST", value_parser = state, value_delimiter = ',', action = ArgAction::Set, help_heading = CLASSIC)]
    init_layout: Option<Vec<State>>,
    /// Govern only the first N CPUs, and keep tasks on them; 0 means all
    #[arg(long, value_name = "N", value_parser = whole::<0, MAX_CPUS>, conflicts_with = "cpus", help_heading = CLASSIC)]
    allowed_cpus: Option<u32>,

    /// Govern only these CPUs, such as 0-3,8 [default: all but isolated ones]
    #[arg(long, value_name = "LIST", help_heading = MACHINE)]
    cpus: Option<CpuSet>,
    /// The time between readings [default: 25 with a budget, else a fifth of the interval]
    #[arg(long, value_name = "MS", value_parser = millis::<1, 2000>, help_heading = MACHINE)]
    quantum: Option<Duration>,
    /// Refuse hints, with which any user can overrule the policy for their own threads
    #[arg(long, help_heading = MACHINE)]
    no_hints: bool,
    /// More libraries in which threads only wait for each other, such as libqthread
    #[arg(long, value_name = "LIST", value_parser = library, value_delimiter = ',', action = ArgAction::Set, help_heading = MACHINE)]
    wait_libraries: Vec<String>,
    /// Measure and decide, but change nothing
    #[arg(long, conflicts_with_all = ["simulate", "preset", "realtime"], help_heading = MACHINE)]
    observe: bool,
    /// Run in virtual time on a built-in scenario (such as mixed, server, laptop, build, hpc or services), a scenario file or a log
    #[arg(long, value_name = "SCENARIO", num_args = 0..=1, default_missing_value = seeker_sim::Scenario::DEFAULT, help_heading = MACHINE)]
    simulate: Option<String>,
    /// Simulate a model of a real machine: skylake, sapphire-rapids, epyc-rome, hybrid-laptop, raspberry-pi or grace
    #[arg(long, value_name = "NAME", help_heading = MACHINE)]
    preset: Option<seeker_sim::Preset>,
    /// Pace the simulation by the wall clock, for `seeker top` and `seeker status`
    #[arg(long, help_heading = MACHINE)]
    realtime: bool,

    /// Write PREFIX0, PREFIX1, … [default: /var/log/seeker/log_; simulated, log_; observing, none]
    #[arg(long, value_name = "PREFIX", conflicts_with = "no_log", help_heading = LOG)]
    log: Option<PathBuf>,
    /// Write no log
    #[arg(long, help_heading = LOG)]
    no_log: bool,
    /// The longest that a record waits in memory
    #[arg(long, value_name = "MS", default_value = "500", value_parser = millis::<1, 3_600_000>, help_heading = LOG)]
    log_flush: Duration,
    /// Start the next file at this size [default: a sixteenth of the total]
    #[arg(long, value_name = "SIZE", value_parser = bytes, help_heading = LOG)]
    log_file_size: Option<u64>,
    /// Delete the oldest logs to stay within this size [default: 1G; simulated, none]
    #[arg(long, value_name = "SIZE", value_parser = bytes, help_heading = LOG)]
    log_total_size: Option<u64>,

    /// Stop after this long, such as 10s or 2h
    #[arg(long, value_name = "TIME", value_parser = seeker_core::parse_time, help_heading = RUN)]
    duration: Option<Duration>,
    /// Read options and budgets from this TOML file, and again on SIGHUP; the command line wins
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    config: Option<PathBuf>,
    /// Check the options and the configuration, list what each budget matches, and exit
    #[arg(long, help_heading = RUN)]
    check: bool,
    /// The folder for the socket, the lock and the journal [default: $SEEKER_RUNTIME_DIR, else /run/seeker]
    #[arg(long, value_name = "DIR", help_heading = RUN)]
    runtime_dir: Option<PathBuf>,
    /// Serve Prometheus metrics at this address; a bare port is on loopback
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = RUN)]
    metrics: Option<SocketAddr>,
    /// Give each cgroup that a rule covers metrics of its own, which show its path
    #[arg(long, help_heading = RUN)]
    cgroup_metrics: bool,
    /// Print the summary as JSON
    #[arg(long, help_heading = RUN)]
    json: bool,
}
