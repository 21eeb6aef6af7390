//! What RAPL's three interfaces share.

use std::fs;
use std::path::Path;

use seeker_core::{CpuId, CpuSet};

use super::{Channel, MACHINE_POWER, MeterError, PART_POWER, Scope, Source, files};

/// The steps of a counter that may start again from zero.
#[derive(Debug)]
pub struct Wrapping {
    /// The count at which it does, if that is known.
    pub range: Option<u64>,
    pub last: u64,
}

impl Wrapping {
    /// `None` if it has gone back, and that cannot be a wrap.
    pub fn step(&mut self, now: u64) -> Option<u64> {
        let last = std::mem::replace(&mut self.last, now);
        now.checked_sub(last).or_else(|| self.range?.checked_sub(last)?.checked_add(now))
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
    pub fn channel(self, package: &str, source: Box<dyn Source>) -> Channel {
        let (name, scope, most) = match self {
            Self::Package => (package.to_owned(), Scope::Package, PART_POWER),
            Self::Cores => (format!("{package}/core"), Scope::Overlapping, PART_POWER),
            Self::Gpu => (format!("{package}/uncore"), Scope::Overlapping, PART_POWER),
            Self::Dram => (format!("{package}/dram"), Scope::Dram, PART_POWER),
            Self::Platform => ("psys".to_owned(), Scope::Overlapping, MACHINE_POWER),
        };
        Channel::new(name, scope, most, source)
    }
}

/// RAPL says too little without a package.
pub fn is_enough(scope: Scope) -> bool {
    scope == Scope::Package
}

/// Names each package or die that has a counter of its own and some of `cpus`, with the first of them.
pub fn packages(sysroot: &Path, cpus: &CpuSet) -> Result<Vec<(String, CpuId)>, MeterError> {
    let by_die = Processor::of(sysroot).counts_by_die();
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
    /// AMD has one counter for a package. Kernels that know its dies (CPUID leaf 0x80000026) but
    /// lack `rapl_pmu_is_pkg_scope` show that counter once for each, in perf and in powercap.
    pub fn counts_by_die(self) -> bool {
        self != Self::Amd
    }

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
