//! What the meters read from the kernel.
//!
//! RAPL has three kernel interfaces, which all name their
//! domains as powercap does: `package-0`, `package-0/dram`, `psys`.

mod calendar;
mod counts;
mod files;
mod msr;
mod perf;
mod powercap;
mod rapl;
mod sensors;
mod tally;
mod tcp;
#[cfg(test)]
mod tests;
mod tracefs;

use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use seeker_core::{Joules, Watts};

pub use calendar::LocalTime;
pub use counts::{Counted, Progress, Tap, Target};
pub use sensors::Integral;
pub use tally::Tally;
pub use tcp::{TcpSocket, tcp_sockets};

const PERF_CURE: &str = "run as root, or have root run `sysctl kernel.perf_event_paranoid=0`";

/// More than any one domain draws.
const MOST_POWER: Watts = Watts(2000.0);

#[derive(Debug, thiserror::Error)]
pub enum MeterError {
    #[error("{what}: {cure}")]
    Absent { what: String, cure: &'static str },
    #[error("cannot read {what}: {cause}; {cure}")]
    Forbidden { what: String, cause: io::Error, cure: &'static str },
    #[error("cannot read {what}: {cause}")]
    Failed { what: String, cause: io::Error },
}

impl MeterError {
    /// Explains a failure to open a hardware counter of `what`.
    pub fn counting(what: &str, cause: io::Error) -> Self {
        match cause.raw_os_error() {
            Some(libc::ENOENT | libc::EOPNOTSUPP) => Self::Absent {
                what: format!("no usable hardware counter of {what}"),
                cure: "in a virtual machine, enable the virtual PMU",
            },
            Some(libc::EMFILE) => Self::Absent {
                what: format!("no descriptor left for a counter of {what}"),
                cure: "raise the hard limit with `ulimit -Hn`",
            },
            _ => Self::reading(format_args!("the counter of {what}"), cause, PERF_CURE),
        }
    }

    /// Sorts a failure to read `what` by its cause; `cure` is for a lack of privilege.
    pub(crate) fn reading(what: impl fmt::Display, cause: io::Error, cure: &'static str) -> Self {
        let what = what.to_string();
        match cause.kind() {
            io::ErrorKind::PermissionDenied => Self::Forbidden { what, cause, cure },
            _ => Self::Failed { what, cause },
        }
    }
}

/// Something that tells the energy used since it was opened.
pub trait Source: Send {
    fn read(&mut self) -> Result<Joules, MeterError>;

    /// The energy after which the underlying counter starts again from zero.
    fn range(&self) -> Option<Joules> {
        None
    }

    /// The longest wait between reads that loses no energy, if there is a limit.
    fn pace(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64((self.range()?.0 / MOST_POWER.0).clamp(0.01, 60.0)))
    }
}

/// A named part of the machine, and the source that measures it.
pub struct Channel {
    pub name: String,
    pub scope: Scope,
    pub source: Box<dyn Source>,
}

/// How a channel enters the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Package,
    Dram,
    /// A sensor that stands for the machine where there is no RAPL.
    Machine,
    /// It overlaps others, so adding it would count energy twice.
    Overlapping,
}

/// The channels of one back end. Their descriptors stay open, so privilege is needed only to open it.
pub struct EnergyMeter {
    backend: &'static str,
    channels: Vec<Channel>,
}

impl EnergyMeter {
    /// Opens RAPL through perf events, else through powercap.
    pub fn open(sysroot: &Path) -> Result<Self, MeterError> {
        Self::open_perf(sysroot).or_else(|perf| {
            Self::open_powercap(sysroot).map_err(|powercap| match (&perf, &powercap) {
                (MeterError::Absent { .. }, _) => powercap,
                (_, MeterError::Absent { .. }) => perf,
                _ => powercap,
            })
        })
    }

    pub fn open_perf(sysroot: &Path) -> Result<Self, MeterError> {
        Ok(Self::new("perf", perf::open(sysroot)?))
    }

    pub fn open_powercap(sysroot: &Path) -> Result<Self, MeterError> {
        Ok(Self::new("powercap", powercap::open(sysroot)?))
    }

    pub fn open_msr(sysroot: &Path) -> Result<Self, MeterError> {
        Ok(Self::new("msr", msr::open(sysroot)?))
    }

    /// Opens the hwmon sensors named `CHIP` or `CHIP/LABEL` in `wanted`, or all if it is empty.
    pub fn open_hwmon(sysroot: &Path, wanted: &[String]) -> Result<Self, MeterError> {
        Ok(Self::new("hwmon", sensors::hwmon(sysroot, wanted)?))
    }

    /// Opens the batteries in `wanted`, or all that are discharging if it is empty.
    pub fn open_battery(sysroot: &Path, wanted: &[String]) -> Result<Self, MeterError> {
        Ok(Self::new("battery", sensors::batteries(sysroot, wanted)?))
    }

    pub fn new(backend: &'static str, mut channels: Vec<Channel>) -> Self {
        channels.sort_by(|a, b| a.name.cmp(&b.name));
        Self { backend, channels }
    }

    pub fn backend(&self) -> &'static str {
        self.backend
    }

    pub fn channels(&self) -> &[Channel] {
        &self.channels
    }

    pub fn channels_mut(&mut self) -> &mut [Channel] {
        &mut self.channels
    }

    /// The energy of the packages and their DRAM since opening. It allocates only to report an error.
    pub fn total(&mut self) -> Result<Joules, MeterError> {
        let mut counted = self.channels.iter_mut().filter(|c| c.scope != Scope::Overlapping);
        counted.try_fold(Joules(0.0), |sum, channel| Ok(sum + channel.source.read()?))
    }

    /// The longest wait between reads that can hide neither a whole turn of a counter nor a swing of a gauge.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.channels.iter().filter_map(|channel| channel.source.pace()).min()
    }
}

impl fmt::Debug for EnergyMeter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.channels.iter().map(|channel| &channel.name).collect();
        write!(f, "{} {names:?}", self.backend)
    }
}
