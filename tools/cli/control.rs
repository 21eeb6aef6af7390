//! The commands that speak to a running daemon, and the one that cleans up after a dead one.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use seeker_control::{Client, Request};
use seeker_core::{Hint, Slowdown, Tid};
use seeker_linux::LockedJournal;
use seeker_toolkit::warn;

use crate::status::StatusText;

#[derive(Debug, clap::Args)]
pub struct Place {
    /// The daemon's runtime folder [default: $SEEKER_RUNTIME_DIR, else /run/seeker]
    #[arg(long, value_name = "DIR")]
    runtime_dir: Option<PathBuf>,
}

impl Place {
    pub fn dir(&self) -> PathBuf {
        self.runtime_dir.clone().unwrap_or_else(seeker_control::runtime_dir)
    }

    pub fn client(&self) -> Client {
        Client::new(&self.dir())
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Level {
    /// The lowest frequency
    Low,
    /// The middle frequency
    Mid,
    /// The highest frequency
    High,
    /// Do not measure, log or move it
    Ignore,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show what the daemon is doing: domains, tasks and cgroups
    #[command(
        after_help = "Examples:\n  seeker status\n  sudo seeker status --json | jq '.tasks[0]'"
    )]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Stop the daemon, and wait until it has restored the machine
    #[command(after_help = "Examples:\n  sudo seeker stop")]
    Stop(Place),
    /// Release the counters and restore the clocks, so that you can profile undisturbed
    #[command(
        after_help = "Examples:\n  sudo seeker pause && perf stat ./program; sudo seeker resume"
    )]
    Pause(Place),
    /// Govern again after a pause
    #[command(after_help = "Examples:\n  sudo seeker resume")]
    Resume(Place),
    /// Start the next log file
    #[command(after_help = "Examples:\n  sudo seeker rotate\n  sudo seeker rotate -t")]
    Rotate {
        /// Stop logging until the next rotate; governing goes on
        #[arg(short, long)]
        terminate: bool,
        #[command(flatten)]
        place: Place,
    },
    /// List the budgets and what each matches, or give a cgroup its own until the next reboot
    #[command(after_help = "Examples:\n  sudo seeker budget\n  \
                            sudo seeker budget --cgroup /batch 20%\n  \
                            sudo seeker budget --cgroup '/system.slice/nginx*.service' 0%\n  \
                            sudo seeker budget --cgroup /system.slice/redis.service --max-latency 5%\n  \
                            sudo seeker budget --cgroup /batch --clear")]
    #[command(group = clap::ArgGroup::new("change").args(["budget", "max_latency", "clear"]).requires("cgroup"))]
    Budget {
        /// Its path, as in /proc/PID/cgroup or under /sys/fs/cgroup, perhaps with * or ?; it need not exist yet
        #[arg(long, value_name = "PATH", requires = "change")]
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        cgroup: Option<String>,
        /// From 0 to 100 %, for the cgroup and all below it; 0 means never slow it
        #[arg(value_name = "PCT", allow_negative_numbers = true)]
        budget: Option<Slowdown>,
        /// Give it a latency budget instead: how much longer its responses may take
        #[arg(long, value_name = "PCT", allow_negative_numbers = true)]
        max_latency: Option<Slowdown>,
        /// Take back a budget that was given this way
        #[arg(long)]
        clear: bool,
        /// Print the list as JSON
        #[arg(long, conflicts_with = "cgroup")]
        json: bool,
        #[command(flatten)]
        place: Place,
    },
    Cap(crate::cap::Cap),
    /// Run a command, and all that it starts, with a hint about its speed
    #[command(
        after_help = "Examples:\n  seeker hint low -- tar czf backup.tgz data\n  seeker hint high -- ./solver"
    )]
    Hint {
        /// The speed to ask for
        level: Level,
        /// The command and its arguments
        #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        place: Place,
    },
    /// Give back the governors, limits and affinities that a killed run has left; safe to repeat
    #[command(after_help = "Examples:\n  sudo seeker restore")]
    Restore(Place),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let (place, request) = match command {
        Command::Status { json, place } => {
            let status = place.client().status()?;
            let text = if json {
                serde_json::to_string_pretty(&status)? + "\n"
            } else {
                StatusText(&status).to_string()
            };
            std::io::stdout().write_all(text.as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        Command::Hint { level, command, place } => return hint(level, &command, &place),
        Command::Restore(place) => return restore(&place),
        Command::Stop(place) => (place, Request::Stop),
        Command::Pause(place) => (place, Request::Pause),
        Command::Resume(place) => (place, Request::Resume),
        Command::Rotate { terminate, place } => (place, Request::Rotate { suspend: terminate }),
        Command::Cap(cap) => return cap.run(),
        Command::Budget { cgroup: None, json, place, .. } => return list_budgets(json, &place),
        Command::Budget { cgroup: Some(cgroup), budget, max_latency, place, .. } => {
            let (budget, latency) = (budget.or(max_latency), max_latency.is_some());
            (place, Request::Budget { cgroup, budget, latency, chosen: false })
        }
    };
    warn(format_args!("seeker: {}", place.client().order(&request)?));
    Ok(ExitCode::SUCCESS)
}

fn list_budgets(json: bool, place: &Place) -> anyhow::Result<ExitCode> {
    let budgets = place.client().budgets()?;
    let text =
        if json { serde_json::to_string_pretty(&budgets)? + "\n" } else { budgets.to_string() };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn hint(level: Level, command: &[OsString], place: &Place) -> anyhow::Result<ExitCode> {
    let hint = Some(match level {
        Level::Low => Hint::Low,
        Level::Mid => Hint::Mid,
        Level::High => Hint::High,
        Level::Ignore => Hint::Ignore,
    });
    if let Err(error) = place.client().order(&Request::Hint {
        tid: Tid(std::process::id()),
        hint,
        descendants: true,
    }) {
        warn(format_args!("seeker: running without the hint: {error}"));
    }
    // The command takes this process over, id and all.
    let error = std::process::Command::new(&command[0]).args(&command[1..]).exec();
    Err(error).with_context(|| format!("cannot run {:?}", command[0]))
}

fn restore(place: &Place) -> anyhow::Result<ExitCode> {
    let dir = place.dir();
    if !LockedJournal::is_anything_owed(&dir) {
        warn("seeker: nothing to restore");
        return Ok(ExitCode::SUCCESS);
    }
    let mut locked = LockedJournal::acquire(&dir, "seeker restore")?;
    locked.restore_on_drop(false);
    Ok(report(&locked.restore()))
}

pub fn report(restored: &seeker_linux::Restored) -> ExitCode {
    warn(format_args!("seeker: restored {} settings", restored.restored));
    restored.remarks().into_iter().for_each(|remark| warn(format_args!("seeker: {remark}")));
    if restored.failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
