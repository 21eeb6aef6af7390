//! Energy, for the daemon and for the meters.
//!
//! A [`Source`] reads a counter, a [`Channel`] checks what it says, and an [`EnergyMeter`] adds the
//! channels up. RAPL's interfaces all name their domains as powercap does: `package-0`,
//! `package-0/dram`, `psys`.

mod channel;
pub mod cray;
pub mod files;
pub mod gauge;
pub mod hwmon;
pub mod node;
mod perf;
mod powercap;
pub mod rapl;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, io};

use seeker_core::{Covers, Joules};

pub use channel::{Channel, MACHINE_POWER, PART_POWER, Scope, Source, SpanEnergy};

pub const PERF_CURE: &str = "run as root, or have root run `sysctl kernel.perf_event_paranoid=0`";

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
    /// Sorts a failure to read `what` by its cause; `cure` is for a lack of privilege.
    pub fn reading(what: impl fmt::Display, cause: io::Error, cure: &'static str) -> Self {
        let what = what.to_string();
        match cause.kind() {
            io::ErrorKind::PermissionDenied => Self::Forbidden { what, cause, cure },
            _ => Self::Failed { what, cause },
        }
    }
}

/// Each part of the machine that a back end has found, or why it could not be opened.
pub type Parts = Vec<Result<Channel, MeterError>>;

/// The channels of one back end. Their descriptors stay open, so privilege is needed only to open it.
pub struct EnergyMeter {
    backend: &'static str,
    covers: Option<Covers>,
    channels: Vec<Channel>,
    left_out: Vec<String>,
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
        perf::open(sysroot)
    }

    pub fn open_powercap(sysroot: &Path) -> Result<Self, MeterError> {
        powercap::open(sysroot)
    }

    /// Keeps the parts that opened, each name once. At least one must be `enough` by itself.
    /// If none is, the error is the first part's, or else `absent`.
    pub fn new(
        backend: &'static str,
        parts: Parts,
        enough: fn(Scope) -> bool,
        absent: MeterError,
    ) -> Result<Self, MeterError> {
        let (mut channels, mut errors) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Ok(channel) => channels.push(channel),
                Err(error) => errors.push(error),
            }
        }
        if !channels.iter().any(|channel| enough(channel.scope)) {
            return Err(errors.into_iter().next().unwrap_or(absent));
        }
        channels.sort_by(|a, b| a.name.cmp(&b.name));
        channels.dedup_by(|a, b| a.name == b.name);
        let left_out = errors.iter().map(|error| format!("the energy leaves out a part: {error}"));
        let covers =
            channels.iter().any(|it| it.scope == Scope::Package).then_some(Covers::Package);
        Ok(Self { backend, covers, channels, left_out: left_out.collect() })
    }

    pub fn covering(self, covers: Option<Covers>) -> Self {
        Self { covers, ..self }
    }

    /// What its total covers, unless that is just some sensors.
    pub fn covers(&self) -> Option<Covers> {
        self.covers
    }

    pub fn into_channels(self) -> impl Iterator<Item = Channel> {
        self.channels.into_iter()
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

    fn counted(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.channels.iter_mut().filter(|channel| channel.scope != Scope::Overlapping)
    }

    /// Reads the counters without ending the span, so that no wrap goes unseen.
    pub fn keep_up(&mut self) {
        let now = Instant::now();
        self.counted().for_each(|channel| channel.poll(now));
    }

    /// Ends a span, and returns what was used in it. It allocates only to report a fault.
    pub fn take(&mut self) -> Used {
        let now = Instant::now();
        let mut used = Used::default();
        for channel in self.counted() {
            let span = channel.take(now);
            used.parts += usize::from(matches!(span, SpanEnergy::Used(_)));
            let sum = if channel.scope == Scope::Dram { &mut used.dram } else { &mut used.main };
            *sum = sum.plus(span);
        }
        used
    }

    /// What the user has yet to be told: each part that is left out, and each kind of fault once.
    pub fn take_notes(&mut self) -> Vec<String> {
        let mut notes = std::mem::take(&mut self.left_out);
        self.channels.iter_mut().for_each(|channel| notes.append(&mut channel.notes));
        notes
    }

    /// The longest wait between reads that can hide neither a fault of a counter nor a swing of a gauge.
    pub fn longest_wait(&self) -> Option<Duration> {
        self.channels.iter().map(Channel::pace).min()
    }
}

/// The energy of a span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Used {
    /// The packages, or the sensors that stand for the machine.
    pub main: SpanEnergy,
    pub dram: SpanEnergy,
    /// How many channels are in it. Spans that differ in this cannot be compared.
    pub parts: usize,
}

impl Used {
    pub fn total(self) -> Option<Joules> {
        self.main.joules().and(self.main.plus(self.dram).joules())
    }
}

impl fmt::Debug for EnergyMeter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.channels.iter().map(|channel| &channel.name).collect();
        write!(f, "{} {names:?}", self.backend)
    }
}
