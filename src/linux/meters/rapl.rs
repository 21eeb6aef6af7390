//! What RAPL's three interfaces share.

use std::fs;
use std::path::Path;

use seeker_core::{CpuId, CpuSet};

use super::{MeterError, Scope, files};

/// Adds up the progress of a counter that starts again from zero at `range`.
#[derive(Debug)]
pub struct Unwrapped {
    range: u64,
    last: u64,
    total: u64,
}

impl Unwrapped {
    pub fn new(first: u64, range: u64) -> Self {
        Self { range, last: first, total: 0 }
    }

    pub fn range(&self) -> u64 {
        self.range
    }

    /// The progress since the first reading.
    pub fn advance(&mut self, now: u64) -> u64 {
        let wrapped = || self.range.saturating_sub(self.last) + now;
        self.total = self.total.saturating_add(now.checked_sub(self.last).unwrap_or_else(wrapped));
        self.last = now;
        self.total
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Package,
    Cores,
    Gpu,
    Dram,
    Platform,
}

impl Part {
    pub fn name(self, package: &str) -> String {
        match self {
            Self::Package => package.to_owned(),
            Self::Cores => format!("{package}/core"),
            Self::Gpu => format!("{package}/uncore"),
            Self::Dram => format!("{package}/dram"),
            Self::Platform => "psys".to_owned(),
        }
    }

    pub fn scope(self) -> Scope {
        match self {
            Self::Package => Scope::Package,
            Self::Dram => Scope::Dram,
            Self::Cores | Self::Gpu | Self::Platform => Scope::Overlapping,
        }
    }
}

/// Names each package (or die, if `by_die`) that `cpus` touch, with the first of them in it.
pub fn packages(
    sysroot: &Path,
    cpus: &CpuSet,
    by_die: bool,
) -> Result<Vec<(String, CpuId)>, MeterError> {
    let mut found: Vec<(u32, u32, CpuId)> = Vec::new();
    for cpu in cpus.iter() {
        let topology = sysroot.join(format!("sys/devices/system/cpu/cpu{cpu}/topology"));
        let package = files::value(&topology.join("physical_package_id"))?;
        let die = if by_die { files::value(&topology.join("die_id")).unwrap_or(0) } else { 0 };
        if !found.iter().any(|&(p, d, _)| (p, d) == (package, die)) {
            found.push((package, die, cpu));
        }
    }
    let name = |package, die| match found.iter().filter(|other| other.0 == package).count() {
        1 => format!("package-{package}"),
        _ => format!("package-{package}-die-{die}"),
    };
    Ok(found.iter().map(|&(package, die, cpu)| (name(package, die), cpu)).collect())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Processor {
    Intel { family: u32, model: u32 },
    Amd,
    Other,
}

impl Processor {
    pub fn of(sysroot: &Path) -> Self {
        let info = fs::read_to_string(sysroot.join("proc/cpuinfo")).unwrap_or_default();
        let field = |name: &str| {
            let mut fields = info.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
        };
        let number = |name| field(name).and_then(|text| text.parse().ok()).unwrap_or_default();
        match field("vendor_id") {
            Some("GenuineIntel") => {
                Self::Intel { family: number("cpu family"), model: number("model") }
            }
            Some("AuthenticAMD" | "HygonGenuine") => Self::Amd,
            _ => Self::Other,
        }
    }
}
