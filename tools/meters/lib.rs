//! Meters for energy, cache and memory.
//!
//! Internal to seeker: this API may change in any release.

/// Tells the user something, on standard error.
macro_rules! note {
    ($($message:tt)*) => {
        seeker_toolkit::warn(format_args!("seeker: {}", format_args!($($message)*)))
    };
}

mod feed;
mod ipc;
mod kernel;
mod monitor;
mod output;
mod plog;
mod power;
mod procs;
mod ptop;
mod ticker;

use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use plog::exit_with_usage;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Measure energy and power, of the machine or of one command
    Power(Box<power::Options>),
    /// Keep telling the daemon the power of NVIDIA's GPUs and of the BMC; the service starts this
    Feed(feed::Options),
    /// Show the energy of each process, user or cgroup
    Ptop(Box<ptop::Options>),
    /// Watch the cache, memory traffic and IPC of cores or processes
    Monitor(Box<monitor::Options>),
    /// Log a process's memory and CPU time over hours or days
    Plog(Box<plog::Options>),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Power(options) => power::run(*options),
        Command::Feed(options) => feed::run(options),
        Command::Ptop(options) => ptop::run(*options),
        Command::Monitor(options) => monitor::run(*options),
        Command::Plog(options) => plog::run(*options),
    }
}

/// Tells the user what an energy meter has had to leave out.
fn pass_on_notes(meter: &mut seeker_linux::meters::EnergyMeter) {
    meter.take_notes().iter().for_each(|text| note!("{text}"));
}

/// Every counter and every log is a descriptor, and the usual soft limit is 1,024.
fn allow_many_descriptors() -> nix::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
}
