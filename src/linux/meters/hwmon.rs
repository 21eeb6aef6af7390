//! hwmon's sensors of power and energy, and what each is known to measure.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use seeker_core::{Joules, Watts};

use super::files::{self, Polled};
use super::gauge::{self, Gauge};
use super::rapl::Wrapping;
use super::{Channel, MACHINE_POWER, MeterError, Scope, Source};

/// The PCI id of AMD's MI300A, the one APU that shows no northbridge voltage.
const MI300A: &str = "0x74a0";

/// What a sensor measures. Those before `Gpu` each hold the ones after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Machine,
    /// One of Grace's modules: its processors, their memory and any GPUs.
    Module,
    /// A processor with its memory, or some of the rails that make one up.
    Socket,
    InSocket,
    /// One with a supply of its own.
    Gpu,
    Unknown,
}

/// Reads microwatts, microamperes or microvolts. Drivers disagree about the sign of a discharge.
pub fn micro(file: &Polled) -> Result<f64, MeterError> {
    Ok(file.read::<i64>()?.unsigned_abs() as f64 / 1e6)
}

struct Accumulator {
    microjoules: Polled,
    counter: Wrapping,
}

impl Source for Accumulator {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        Ok(self.counter.step(self.microjoules.read()?).map(|step| Joules(step as f64 / 1e6)))
    }
}

#[derive(Debug)]
pub struct Sensor {
    pub chip: String,
    pub name: String,
    pub subject: Subject,
    /// Its label on its chip, or else its number.
    rail: String,
    folder: PathBuf,
    file: String,
    is_energy: bool,
}

impl Sensor {
    pub fn channel(&self, scope: Scope) -> Result<Channel, MeterError> {
        let name = self.name.clone();
        if !self.is_energy {
            return gauge::channel(name, scope, MACHINE_POWER, self.gauge()?);
        }
        let file = Polled::open(self.folder.join(&self.file))?;
        // hwmon states no range.
        let counter = Wrapping { range: None, last: file.read()? };
        let source = Box::new(Accumulator { microjoules: file, counter });
        Ok(Channel::new(name, scope, MACHINE_POWER, source))
    }

    pub fn gauge(&self) -> Result<Gauge, MeterError> {
        if self.is_energy {
            return self.channel(Scope::Intermittent).map(gauge::of_channel);
        }
        let file = Polled::open(self.folder.join(&self.file))?;
        Ok(Box::new(move || micro(&file).map(Watts)))
    }

    /// The time that each reading is the mean of, if the driver says.
    pub fn averaging(&self) -> Option<Duration> {
        let file = self.folder.join(format!("{}_interval", self.file));
        files::value(&file).ok().map(Duration::from_millis)
    }

    /// Its device in sysfs. Those on PCI sort by their addresses.
    pub fn device(&self) -> PathBuf {
        self.folder.join("device").canonicalize().unwrap_or_else(|_| self.folder.clone())
    }

    /// Whether `name` would be its own, had another sensor not taken it first.
    pub fn was_denied(&self, name: &str) -> bool {
        let id = self.file.split('_').next().unwrap_or_default();
        let label = name.strip_prefix(&self.chip).and_then(|rest| rest.strip_prefix('/'));
        self.name != name
            && self.name.ends_with(&format!("-{id}"))
            && label.is_some_and(|label| label == id || label == self.rail)
    }

    /// Whether `other` counts this one's energy too. A chip may give one rail as energy and as
    /// power, and `amd_energy` gives each core beside their socket.
    pub fn is_within(&self, other: &Self) -> bool {
        let is_core = |sensor: &Self| sensor.rail.starts_with("Ecore");
        let same_rail = self.rail == other.rail && !self.is_energy;
        let on_its_chip = self.folder == other.folder
            && other.is_energy
            && (same_rail || (is_core(self) && !is_core(other)));
        let is_nested = other.subject < self.subject
            && (self.subject < Subject::Gpu || other.subject == Subject::Machine);
        on_its_chip || is_nested
    }
}

/// What a driver's sensor `id` measures, and for Grace's the name that the firmware gives it.
fn identify(folder: &Path, chip: &str, id: &str) -> (Subject, Option<String>) {
    let text = |file: &str| files::value::<String>(&folder.join(file)).unwrap_or_default();
    // An APU's sensor measures the package, which RAPL does already.
    let is_apu = || text("in1_label") == "vddnb" || text("device/device") == MI300A;
    let subject = match (chip, id) {
        ("power_meter", _) => {
            let info = text(&format!("{id}_oem_info"));
            return match info.split(' ').next() {
                Some("Module") => (Subject::Module, Some(info)),
                Some("Grace") => (Subject::Socket, Some(info)),
                Some("CPU" | "SysIO") => (Subject::InSocket, Some(info)),
                _ => (Subject::Machine, None),
            };
        }
        ("apm_xgene", _) => Subject::Socket,
        ("amdgpu", "power1") if !is_apu() => Subject::Gpu,
        // These drivers have sensors only for discrete cards. Some cards lack the first.
        ("i915" | "xe", "energy1") => Subject::Gpu,
        ("xe", "energy2") if !folder.join("energy1_input").exists() => Subject::Gpu,
        _ => Subject::Unknown,
    };
    (subject, None)
}

pub fn class(sysroot: &Path) -> PathBuf {
    sysroot.join("sys/class/hwmon")
}

pub fn list(sysroot: &Path) -> Vec<Sensor> {
    let (class, mut sensors) = (class(sysroot), Vec::<Sensor>::new());
    let mut folders = HashSet::new();
    for device in files::names(&class) {
        // Older drivers, acpi_power_meter among them, keep their files in device/.
        for folder in [class.join(&device), class.join(&device).join("device")] {
            let Ok(chip) = files::value::<String>(&folder.join("name")) else { continue };
            // Several links may lead to one device.
            if !folder.canonicalize().is_ok_and(|real| folders.insert(real)) {
                continue;
            }
            for file in files::names(&folder) {
                let Some((id, item)) = file.split_once('_') else { continue };
                let is_energy = id.starts_with("energy");
                let has_input = || folder.join(format!("{id}_input")).exists();
                let is_reading = item == "input" || (item == "average" && !has_input());
                if !is_reading || !(is_energy || id.starts_with("power")) {
                    continue;
                }
                let (subject, label) = identify(&folder, &chip, id);
                let label = label.or(files::value(&folder.join(format!("{id}_label"))).ok());
                let mut name = format!("{chip}/{}", label.as_deref().unwrap_or(id));
                let number = || id.trim_start_matches(char::is_alphabetic).to_owned();
                let rail = label.unwrap_or_else(number);
                if sensors.iter().any(|other| other.name == name) {
                    name = format!("{chip}/{device}-{id}");
                }
                let (chip, folder) = (chip.clone(), folder.clone());
                sensors.push(Sensor { chip, name, subject, rail, folder, file, is_energy });
            }
        }
    }
    sensors
}
