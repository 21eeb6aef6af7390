//! Machines without RAPL: hwmon chips and batteries.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use seeker_core::{Joules, Watts};

use super::files::{self, Attribute};
use super::rapl::Unwrapped;
use super::{Channel, MeterError, Scope, Source};

/// Energy from readings of power, by the trapezoid rule.
#[derive(Clone, Debug, Default)]
pub struct Integral {
    last: Option<(Instant, Watts)>,
    total: Joules,
}

impl Integral {
    pub fn add(&mut self, now: Instant, power: Watts) -> Joules {
        if let Some((then, before)) = self.last.replace((now, power)) {
            self.total += Watts((before.0 + power.0) / 2.0) * now.duration_since(then);
        }
        self.total
    }
}

struct Gauge<F> {
    power: F,
    integral: Integral,
}

impl<F: FnMut() -> Result<Watts, MeterError> + Send> Source for Gauge<F> {
    fn read(&mut self) -> Result<Joules, MeterError> {
        let power = (self.power)()?;
        Ok(self.integral.add(Instant::now(), power))
    }

    fn pace(&self) -> Option<Duration> {
        Some(Duration::from_millis(500))
    }
}

fn gauge(
    power: impl FnMut() -> Result<Watts, MeterError> + Send + 'static,
) -> Result<Box<dyn Source>, MeterError> {
    let mut gauge = Gauge { power, integral: Integral::default() };
    gauge.read()?;
    Ok(Box::new(gauge))
}

/// Reads microwatts, microamperes or microvolts. Drivers disagree about the sign of a discharge.
fn micro(attribute: &mut Attribute) -> Result<f64, MeterError> {
    Ok(attribute.read::<i64>()?.unsigned_abs() as f64 / 1e6)
}

struct Accumulator {
    microjoules: Attribute,
    counter: Unwrapped,
}

impl Source for Accumulator {
    fn read(&mut self) -> Result<Joules, MeterError> {
        Ok(Joules(self.counter.advance(self.microjoules.read()?) as f64 / 1e6))
    }
}

struct Sensor {
    chip: String,
    name: String,
    path: PathBuf,
    is_energy: bool,
}

impl Sensor {
    fn open(&self) -> Result<Box<dyn Source>, MeterError> {
        let mut file = Attribute::open(self.path.clone())?;
        if !self.is_energy {
            return gauge(move || micro(&mut file).map(Watts));
        }
        // hwmon states no range, so a fall is taken for a fresh start.
        let counter = Unwrapped::new(file.read()?, 0);
        Ok(Box::new(Accumulator { microjoules: file, counter }))
    }

    fn answers_to(&self, wanted: &str) -> bool {
        self.name == wanted || self.chip == wanted
    }
}

fn list_hwmon(class: &Path) -> Vec<Sensor> {
    let mut sensors: Vec<Sensor> = Vec::new();
    for device in files::names(class) {
        // Older drivers, acpi_power_meter among them, keep their files in device/.
        for folder in [class.join(&device), class.join(&device).join("device")] {
            let Ok(chip) = files::value::<String>(&folder.join("name")) else { continue };
            for file in files::names(&folder) {
                let Some((id, item)) = file.split_once('_') else { continue };
                let is_energy = id.starts_with("energy");
                let has_input = || folder.join(format!("{id}_input")).exists();
                let is_reading = item == "input" || (item == "average" && !has_input());
                if !is_reading || !(is_energy || id.starts_with("power")) {
                    continue;
                }
                let label = files::value(&folder.join(format!("{id}_label")));
                let mut name = format!("{chip}/{}", label.unwrap_or_else(|_| id.to_owned()));
                if sensors.iter().any(|other| other.name == name) {
                    name = format!("{chip}/{device}-{id}");
                }
                let path = folder.join(&file);
                sensors.push(Sensor { chip: chip.clone(), name, path, is_energy });
            }
        }
    }
    sensors
}

fn missing(kind: &str, name: &str, offered: &[&String]) -> MeterError {
    let what = format!("no {kind} {name:?} among {offered:?}");
    MeterError::Absent { what, cure: "give one of those names" }
}

pub fn hwmon(sysroot: &Path, wanted: &[String]) -> Result<Vec<Channel>, MeterError> {
    let class = sysroot.join("sys/class/hwmon");
    let mut sensors = list_hwmon(&class);
    if sensors.is_empty() {
        return Err(MeterError::Absent {
            what: format!("no power or energy sensor in {}", class.display()),
            cure: "on a server try `modprobe acpi_power_meter`",
        });
    }
    if let Some(name) = wanted.iter().find(|name| !sensors.iter().any(|s| s.answers_to(name))) {
        return Err(missing("sensor", name, &Vec::from_iter(sensors.iter().map(|s| &s.name))));
    }
    sensors.retain(|sensor| wanted.is_empty() || wanted.iter().any(|w| sensor.answers_to(w)));
    // Only the user knows which of several sensors overlap.
    let adds_up = !wanted.is_empty() || sensors.len() == 1;
    let scope = if adds_up { Scope::Machine } else { Scope::Overlapping };
    let open = |sensor: Sensor| Ok(Channel { source: sensor.open()?, name: sensor.name, scope });
    sensors.into_iter().map(open).collect()
}

fn open_battery(folder: &Path) -> Result<Box<dyn Source>, MeterError> {
    let open = |name| Attribute::open(folder.join(name));
    let mut status = open("status")?;
    let mut factors = match open("power_now") {
        Ok(power) => vec![power],
        Err(_) => vec![open("current_now")?, open("voltage_now")?],
    };
    gauge(move || {
        let state: String = status.read()?;
        if state != "Discharging" {
            let cause = io::Error::other(format!("it says {state:?}; unplug the charger"));
            return Err(MeterError::Failed { what: status.path().display().to_string(), cause });
        }
        factors.iter_mut().map(micro).product::<Result<_, _>>().map(Watts)
    })
}

pub fn batteries(sysroot: &Path, wanted: &[String]) -> Result<Vec<Channel>, MeterError> {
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
    if names.is_empty() {
        return Err(MeterError::Absent {
            what: format!("no discharging battery in {}", class.display()),
            cure: "on a laptop, unplug the charger",
        });
    }
    let open = |name: String| {
        Ok(Channel { source: open_battery(&class.join(&name))?, name, scope: Scope::Machine })
    };
    names.into_iter().map(open).collect()
}
