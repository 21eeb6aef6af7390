//! HPE Cray's counters, which a blade's controller updates ten times a second.

use std::path::Path;

use seeker_core::{Covers, Joules};

use super::files::{self, Polled};
use super::gauge::failure;
use super::rapl::Wrapping;
use super::{Channel, EnergyMeter, MACHINE_POWER, MeterError, Scope, Source};

/// The channel of the whole node.
pub const NODE: &str = "node";

struct Counter {
    file: Polled,
    joules: Wrapping,
}

/// From a line such as `1234 J 1700000000 us`.
fn joules(file: &Polled) -> Result<u64, MeterError> {
    let line: String = file.read()?;
    let number = line.split_once(" J").and_then(|(number, _)| number.parse().ok());
    number.ok_or_else(|| failure(&file.path().to_string_lossy(), format!("it holds {line:?}")))
}

impl Source for Counter {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        Ok(self.joules.step(joules(&self.file)?).map(|step| Joules(step as f64)))
    }
}

pub fn open(sysroot: &Path) -> Result<EnergyMeter, MeterError> {
    let folder = sysroot.join("sys/cray/pm_counters");
    let open = |file: &str, name: &str, scope| {
        let file = Polled::open(folder.join(file))?;
        let joules = Wrapping { range: None, last: joules(&file)? };
        Ok(Channel::new(name.into(), scope, MACHINE_POWER, Box::new(Counter { file, joules })))
    };
    let part = |file: &String| match file.as_str() {
        "energy" => Some(open(file, NODE, Scope::Machine)),
        _ => Some(open(file, file.strip_suffix("_energy")?, Scope::Overlapping)),
    };
    let parts = files::names(&folder).iter().filter_map(part).collect();
    let what = format!("no {}", folder.display());
    let absent = MeterError::Absent { what, cure: "only HPE Cray's nodes have it" };
    let meter = EnergyMeter::new("cray", parts, |scope| scope == Scope::Machine, absent)?;
    Ok(meter.covering(Some(Covers::Machine)))
}
