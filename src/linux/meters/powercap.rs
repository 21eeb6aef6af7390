//! RAPL through `/sys/class/powercap`.

use std::path::Path;

use seeker_core::Joules;

use super::files::{self, Polled};
use super::rapl::{self, Processor, Wrapping};
use super::{Channel, EnergyMeter, MACHINE_POWER, MeterError, PART_POWER, Scope, Source};

const CURE: &str = "on Intel or AMD run `modprobe intel_rapl_msr`; \
                    virtual machines and most Arm processors have no energy counter";

struct Zone {
    energy_uj: Polled,
    counter: Wrapping,
}

fn joules(microjoules: u64) -> Joules {
    Joules(microjoules as f64 / 1e6)
}

impl Zone {
    fn open(folder: &Path) -> Result<Self, MeterError> {
        let energy_uj = Polled::open(folder.join("energy_uj"))?;
        // Without a range, only the span of each wrap is lost.
        let range = files::value(&folder.join("max_energy_range_uj")).ok();
        Ok(Self { counter: Wrapping { range, last: energy_uj.read()? }, energy_uj })
    }
}

impl Source for Zone {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        Ok(self.counter.step(self.energy_uj.read()?).map(joules))
    }

    fn range(&self) -> Option<Joules> {
        self.counter.range.map(joules)
    }
}

/// The channel of the zone `id`, such as `0` or `0:1`, if it says what its name does.
fn channel(class: &Path, id: &str, processor: Processor) -> Result<Option<Channel>, MeterError> {
    let name_of = |id: &str| {
        let name: String = files::value(&class.join(format!("intel-rapl:{id}/name")))?;
        // The copies of one counter get one name, and so are counted once.
        let package = name.split_once("-die-").filter(|_| !processor.counts_by_die());
        Ok(package.map_or(&*name, |(package, _)| package).to_owned())
    };
    let own = name_of(id)?;
    let (scope, most) = match own.as_str() {
        // AMD's reads one core, not their sum.
        "core" if processor == Processor::Amd => return Ok(None),
        "dram" => (Scope::Dram, PART_POWER),
        "psys" => (Scope::Overlapping, MACHINE_POWER),
        name if name.starts_with("package-") => (Scope::Package, PART_POWER),
        _ => (Scope::Overlapping, PART_POWER),
    };
    let name = match id.split_once(':') {
        Some((parent, _)) => format!("{}/{own}", name_of(parent)?),
        None => own,
    };
    let zone = Zone::open(&class.join(format!("intel-rapl:{id}")))?;
    Ok(Some(Channel::new(name, scope, most, Box::new(zone))))
}

pub fn open(sysroot: &Path) -> Result<EnergyMeter, MeterError> {
    let class = sysroot.join("sys/class/powercap");
    let (processor, names) = (Processor::of(sysroot), files::names(&class));
    // The prefix leaves out intel-rapl-mmio, which repeats the package.
    let ids = names.iter().filter_map(|name| name.strip_prefix("intel-rapl:"));
    let parts = ids.filter_map(|id| channel(&class, id, processor).transpose()).collect();
    let what = format!("no RAPL package in {}", class.display());
    EnergyMeter::new("powercap", parts, rapl::is_enough, MeterError::Absent { what, cure: CURE })
}
