//! RAPL through `/sys/class/powercap`.

use std::path::Path;

use seeker_core::Joules;

use super::files::{self, Attribute};
use super::rapl::{Processor, Unwrapped};
use super::{Channel, MeterError, Scope, Source};

const CURE: &str = "on Intel or AMD run `modprobe intel_rapl_msr`; \
                    virtual machines and most Arm processors have no energy counter";

struct Zone {
    energy_uj: Attribute,
    counter: Unwrapped,
}

impl Zone {
    fn open(folder: &Path) -> Result<Self, MeterError> {
        let mut energy_uj = Attribute::open(folder.join("energy_uj"))?;
        let range = files::value(&folder.join("max_energy_range_uj"))?;
        Ok(Self { counter: Unwrapped::new(energy_uj.read()?, range), energy_uj })
    }
}

impl Source for Zone {
    fn read(&mut self) -> Result<Joules, MeterError> {
        Ok(Joules(self.counter.advance(self.energy_uj.read()?) as f64 / 1e6))
    }

    fn range(&self) -> Option<Joules> {
        Some(Joules(self.counter.range() as f64 / 1e6))
    }
}

pub fn open(sysroot: &Path) -> Result<Vec<Channel>, MeterError> {
    let class = sysroot.join("sys/class/powercap");
    let name_of = |id: &str| files::value::<String>(&class.join(format!("intel-rapl:{id}/name")));
    let amd = Processor::of(sysroot) == Processor::Amd;
    let mut channels: Vec<Channel> = Vec::new();
    // The prefix leaves out intel-rapl-mmio, which repeats the package.
    for id in files::names(&class).iter().filter_map(|name| name.strip_prefix("intel-rapl:")) {
        let own = name_of(id)?;
        let scope = match own.as_str() {
            // AMD's reads one core, not their sum.
            "core" if amd => continue,
            "dram" => Scope::Dram,
            name if name.starts_with("package-") => Scope::Package,
            _ => Scope::Overlapping,
        };
        let name = match id.split_once(':') {
            Some((parent, _)) => format!("{}/{own}", name_of(parent)?),
            None => own,
        };
        if channels.iter().all(|channel| channel.name != name) {
            let source = Box::new(Zone::open(&class.join(format!("intel-rapl:{id}")))?);
            channels.push(Channel { name, scope, source });
        }
    }
    if !channels.iter().any(|channel| channel.scope == Scope::Package) {
        let what = format!("no RAPL package in {}", class.display());
        return Err(MeterError::Absent { what, cure: CURE });
    }
    Ok(channels)
}
