//! Machines without RAPL: hwmon chips and batteries.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use seeker_core::{Joules, Watts};
use seeker_linux::meters::files::{self, Polled};
use seeker_linux::meters::rapl::Wrapping;
use seeker_linux::meters::{Channel, EnergyMeter, MeterError, Scope, Source};
use seeker_linux::meters::{MACHINE_POWER, PART_POWER};

use super::gauge;

/// Reads microwatts, microamperes or microvolts. Drivers disagree about the sign of a discharge.
fn micro(file: &Polled) -> Result<f64, MeterError> {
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

struct Sensor {
    chip: String,
    name: String,
    /// What it measures on its chip: its label, or else its number.
    subject: String,
    path: PathBuf,
    is_energy: bool,
}

impl Sensor {
    fn open(&self) -> Result<Channel, MeterError> {
        let (name, file) = (self.name.clone(), Polled::open(self.path.clone())?);
        if !self.is_energy {
            let read = move || micro(&file).map(Watts);
            return gauge::channel(name, Scope::Machine, MACHINE_POWER, read);
        }
        // hwmon states no range.
        let counter = Wrapping { range: None, last: file.read()? };
        let source = Box::new(Accumulator { microjoules: file, counter });
        Ok(Channel::new(name, Scope::Machine, MACHINE_POWER, source))
    }

    /// Whether `other` counts this one's energy too. A chip may give one rail as energy and as
    /// power, and `amd_energy` gives each core beside their socket.
    fn is_within(&self, other: &Self) -> bool {
        let is_core = |sensor: &Self| sensor.subject.starts_with("Ecore");
        let same_rail = self.subject == other.subject && !self.is_energy;
        self.path.parent() == other.path.parent()
            && other.is_energy
            && (same_rail || (is_core(self) && !is_core(other)))
    }

    fn answers_to(&self, wanted: &str) -> bool {
        self.name == wanted || self.chip == wanted
    }
}

fn list_hwmon(class: &Path) -> Vec<Sensor> {
    let mut sensors: Vec<Sensor> = Vec::new();
    let mut folders = HashSet::new();
    for device in files::names(class) {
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
                let label = files::value::<String>(&folder.join(format!("{id}_label"))).ok();
                let mut name = format!("{chip}/{}", label.as_deref().unwrap_or(id));
                let number = || id.trim_start_matches(char::is_alphabetic).to_owned();
                let subject = label.unwrap_or_else(number);
                if sensors.iter().any(|other| other.name == name) {
                    name = format!("{chip}/{device}-{id}");
                }
                let path = folder.join(&file);
                sensors.push(Sensor { chip: chip.clone(), name, subject, path, is_energy });
            }
        }
    }
    sensors
}

fn missing(kind: &str, name: &str, offered: &[&String]) -> MeterError {
    let what = format!("no {kind} {name:?} among {offered:?}");
    MeterError::Absent { what, cure: "give one of those names" }
}

/// Opens the sensors named `CHIP` or `CHIP/LABEL` in `wanted`, or all if it is empty.
pub fn hwmon(sysroot: &Path, wanted: &[String]) -> Result<EnergyMeter, MeterError> {
    let class = sysroot.join("sys/class/hwmon");
    let mut sensors = list_hwmon(&class);
    let absent = MeterError::Absent {
        what: format!("no power or energy sensor in {}", class.display()),
        cure: "on a server try `modprobe acpi_power_meter`",
    };
    if sensors.is_empty() {
        return Err(absent);
    }
    if let Some(name) = wanted.iter().find(|name| !sensors.iter().any(|s| s.answers_to(name))) {
        return Err(missing("sensor", name, &Vec::from_iter(sensors.iter().map(|s| &s.name))));
    }
    sensors.retain(|sensor| wanted.is_empty() || wanted.iter().any(|w| sensor.answers_to(w)));
    let mut parts: Vec<_> = sensors.iter().map(Sensor::open).collect();
    let opened = sensors.iter().zip(&parts).filter(|(_, part)| part.is_ok());
    let opened: Vec<_> = opened.map(|(sensor, _)| sensor).collect();
    // Only the user knows which of several sensors overlap.
    let adds_up = !wanted.is_empty() || opened.len() == 1;
    for (channel, sensor) in parts.iter_mut().flatten().zip(&opened) {
        if !adds_up || opened.iter().any(|other| sensor.is_within(other)) {
            channel.scope = Scope::Overlapping;
        }
    }
    EnergyMeter::new("hwmon", parts, |_| true, absent)
}

fn open_battery(folder: &Path, name: String) -> Result<Channel, MeterError> {
    let open = |name| Polled::open(folder.join(name));
    let status = open("status")?;
    let factors = match open("power_now") {
        Ok(power) => vec![power],
        Err(_) => vec![open("current_now")?, open("voltage_now")?],
    };
    gauge::channel(name, Scope::Machine, PART_POWER, move || {
        let state: String = status.read()?;
        if state != "Discharging" {
            let cause = io::Error::other(format!("it says {state:?}; unplug the charger"));
            return Err(MeterError::Failed { what: status.path().display().to_string(), cause });
        }
        factors.iter().map(micro).product::<Result<_, _>>().map(Watts)
    })
}

/// What tells one battery from another, since two drivers may each show the same one.
fn identity(folder: &Path) -> (PathBuf, String) {
    let text = |file| files::value::<String>(&folder.join(file)).unwrap_or_default();
    let serial = text("serial_number");
    match serial.trim_matches('0').is_empty() {
        true => (folder.canonicalize().unwrap_or_else(|_| folder.into()), serial),
        false => (text("model_name").into(), serial),
    }
}

/// Opens the batteries in `wanted`, or all that are discharging if it is empty.
pub fn batteries(sysroot: &Path, wanted: &[String]) -> Result<EnergyMeter, MeterError> {
    let class = sysroot.join("sys/class/power_supply");
    let says = |name: &str, file, text| {
        files::value::<String>(&class.join(name).join(file)).is_ok_and(|value| value == text)
    };
    let mut names = files::names(&class);
    // A wireless mouse has a battery too.
    names.retain(|name| says(name, "type", "Battery") && !says(name, "scope", "Device"));
    if let Some(name) = wanted.iter().find(|name| !names.contains(name)) {
        return Err(missing("battery", name, &Vec::from_iter(&names)));
    }
    names.retain(|name| match wanted {
        [] => says(name, "status", "Discharging"),
        _ => wanted.contains(name),
    });
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(identity(&class.join(name))));
    let absent = MeterError::Absent {
        what: format!("no discharging battery in {}", class.display()),
        cure: "on a laptop, unplug the charger",
    };
    let parts = names.into_iter().map(|name| open_battery(&class.join(&name), name)).collect();
    EnergyMeter::new("battery", parts, |_| true, absent)
}
