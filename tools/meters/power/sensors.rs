//! Machines without RAPL: hwmon chips and batteries.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use seeker_core::{Covers, Watts};
use seeker_linux::meters::files::{self, Polled};
use seeker_linux::meters::hwmon::{self, Sensor, Subject, micro};
use seeker_linux::meters::{Channel, EnergyMeter, MeterError, PART_POWER, Scope, gauge};

fn answers_to(sensor: &Sensor, wanted: &str) -> bool {
    sensor.name == wanted || sensor.chip == wanted
}

fn missing(kind: &str, name: &str, offered: &[&String]) -> MeterError {
    let what = format!("no {kind} {name:?} among {offered:?}");
    MeterError::Absent { what, cure: "give one of those names" }
}

fn warn_if_ambiguous(name: &str, sensors: &[Sensor]) {
    let those = |test: &dyn Fn(&Sensor) -> bool| {
        Vec::from_iter(sensors.iter().filter(|it| test(it)).map(|it| &it.name))
    };
    let others = those(&|it| it.was_denied(name));
    if !others.is_empty() {
        note!("{name:?} is the first of several such sensors; name {others:?} to read the others");
    }
    let machines = those(&|it| it.chip == name && it.subject == Subject::Machine);
    if machines.len() > 1 {
        note!("{name:?} adds up {machines:?}; if each measures the whole machine, name only one");
    }
}

/// Opens the sensors named `CHIP` or `CHIP/LABEL` in `wanted`, or all if it is empty.
pub fn hwmon(sysroot: &Path, wanted: &[String]) -> Result<EnergyMeter, MeterError> {
    let (class, mut sensors) = (hwmon::class(sysroot), hwmon::list(sysroot));
    let absent = MeterError::Absent {
        what: format!("no power or energy sensor in {}", class.display()),
        cure: "on a server try `modprobe acpi_power_meter`",
    };
    if sensors.is_empty() {
        return Err(absent);
    }
    if let Some(name) = wanted.iter().find(|name| !sensors.iter().any(|s| answers_to(s, name))) {
        return Err(missing("sensor", name, &Vec::from_iter(sensors.iter().map(|s| &s.name))));
    }
    wanted.iter().for_each(|name| warn_if_ambiguous(name, &sensors));
    sensors.retain(|sensor| wanted.is_empty() || wanted.iter().any(|w| answers_to(sensor, w)));
    let mut parts: Vec<_> = sensors.iter().map(|sensor| sensor.channel(Scope::Machine)).collect();
    let opened = sensors.iter().zip(&parts).filter(|(_, part)| part.is_ok());
    let opened: Vec<_> = opened.map(|(sensor, _)| sensor).collect();
    let machines = opened.iter().filter(|sensor| sensor.subject == Subject::Machine).count();
    let mut counted = Vec::new();
    for (channel, sensor) in parts.iter_mut().flatten().zip(&opened) {
        // Only the user knows how sensors of other things overlap.
        let is_understood = sensor.subject < Subject::Gpu && machines <= 1;
        let adds_up = !wanted.is_empty() || opened.len() == 1 || is_understood;
        match adds_up && !opened.iter().any(|other| sensor.is_within(other)) {
            true => counted.push(sensor.subject),
            false => channel.scope = Scope::Overlapping,
        }
    }
    let covers = (counted == [Subject::Machine]).then_some(Covers::Machine);
    Ok(EnergyMeter::new("hwmon", parts, |_| true, absent)?.covering(covers))
}

fn is_discharging(battery: &Path) -> bool {
    files::value::<String>(&battery.join("status")).is_ok_and(|state| state == "Discharging")
}

/// A laptop may drain `all` its batteries in turn, so this one gives nothing while another does.
fn open_battery(folder: PathBuf, name: String, all: Vec<PathBuf>) -> Result<Channel, MeterError> {
    let open = |name| Polled::open(folder.join(name));
    let factors = match open("power_now") {
        Ok(power) => vec![power],
        Err(_) => vec![open("current_now")?, open("voltage_now")?],
    };
    let scope = if all.len() > 1 { Scope::Intermittent } else { Scope::Machine };
    gauge::channel(name.clone(), scope, PART_POWER, move || {
        if is_discharging(&folder) {
            factors.iter().map(micro).product::<Result<_, _>>().map(Watts)
        } else if all.iter().any(|other| is_discharging(other)) {
            Ok(Watts(0.0))
        } else {
            Err(gauge::failure(&name, "no battery is discharging; unplug the charger"))
        }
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

/// Opens the batteries in `wanted`, or all if it is empty.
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
    let all: Vec<_> = names.iter().map(|name| class.join(name)).collect();
    names.retain(|name| match wanted {
        [] => all.iter().any(|battery| is_discharging(battery)),
        _ => wanted.contains(name),
    });
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(identity(&class.join(name))));
    let absent = MeterError::Absent {
        what: format!("no discharging battery in {}", class.display()),
        cure: "on a laptop, unplug the charger",
    };
    let open = |name: String| open_battery(class.join(&name), name, all.clone());
    let meter =
        EnergyMeter::new("battery", names.into_iter().map(open).collect(), |_| true, absent)?;
    Ok(meter.covering(wanted.is_empty().then_some(Covers::Machine)))
}
