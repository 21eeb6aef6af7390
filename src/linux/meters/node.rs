//! The slow meters that the kernel offers: of the whole node, of Arm's processors, and of GPUs.

use std::path::Path;
use std::time::Duration;

use seeker_core::{Covers, Watts};

use super::gauge::{self, Gauge};
use super::hwmon::{self, Sensor, Subject};
use super::{EnergyMeter, MACHINE_POWER, MeterError, PART_POWER, cray, files};

pub const BMC: &str = "BMC";
/// How often `seeker feed` asks the BMC. Each time costs a run of ipmitool.
pub const BMC_PACE: Duration = Duration::from_secs(2);
/// Most meters have nothing new to say any sooner.
pub const PACE: Duration = Duration::from_secs(1);
/// A meter of the processors judges the audit and the cap, so it is read as often as it changes,
/// down to this.
const QUICKEST_PACE: Duration = Duration::from_millis(100);
/// A mean over longer than this cannot be set against the energy counter's.
const LONGEST_AVERAGING: Duration = Duration::from_secs(10);

pub struct SlowMeter {
    pub name: &'static str,
    pub covers: Covers,
    /// The time between its readings.
    pub pace: Duration,
    /// What the operator should know of how it was chosen.
    pub doubt: Option<String>,
    gauge: Gauge,
}

impl SlowMeter {
    pub fn read(&mut self) -> Result<Watts, MeterError> {
        check(self.name, (self.gauge)()?)
    }

    /// Whether it is to be preferred to the BMC, which is slower and costs more to ask.
    pub fn outranks_bmc(&self) -> bool {
        self.covers == Covers::Machine && self.name != "psys"
    }
}

/// A node always draws something. A meter that is not wired up says zero.
pub fn check(name: &str, power: Watts) -> Result<Watts, MeterError> {
    let what = format!("the {name} power meter");
    if power.0 == 0.0 {
        return Err(gauge::failure(&what, "it says 0 W"));
    }
    gauge::plausible(&what, MACHINE_POWER, power)
}

fn of_channel(name: &'static str, meter: EnergyMeter, channel: &str) -> Option<SlowMeter> {
    let gauge = gauge::of_channel(meter.into_channels().find(|it| it.name == channel)?);
    Some(SlowMeter { name, covers: Covers::Machine, pace: PACE, doubt: None, gauge })
}

fn of_sensors(sensors: &[Sensor], subject: Subject) -> Option<Result<SlowMeter, MeterError>> {
    let sensors: Vec<_> = sensors.iter().filter(|sensor| sensor.subject == subject).collect();
    let (name, covers, combine): (_, _, fn(f64, f64) -> f64) = match subject {
        // Nothing says whether several are parts or copies, and no watt may count twice.
        Subject::Machine => ("ACPI", Covers::Machine, f64::max),
        Subject::Module => ("Grace module", Covers::PackageAndGpus, |a, b| a + b),
        _ if sensors.first()?.chip == "power_meter" => ("Grace", Covers::Package, |a, b| a + b),
        _ => ("Ampere", Covers::Package, |a, b| a + b),
    };
    let averaging = sensors.first()?.averaging().filter(|time| !time.is_zero()).unwrap_or(PACE);
    if averaging > LONGEST_AVERAGING {
        let why = format!("it gives means over {} s, which is too slow", averaging.as_secs());
        return Some(Err(gauge::failure(&format!("the {name} power meter"), why)));
    }
    let quickest = if covers == Covers::Package { QUICKEST_PACE } else { PACE };
    let doubt = (subject == Subject::Machine && sensors.len() > 1).then(|| {
        format!(
            "{} ACPI power meters each claim the machine, so seeker takes the highest; if they are \
             parts of it, give the rest with --platform-watts",
            sensors.len()
        )
    });
    let gauges: Result<Vec<_>, _> = sensors.iter().map(|sensor| sensor.gauge()).collect();
    Some(gauges.map(|mut gauges| {
        let read = move || {
            gauges.iter_mut().try_fold(Watts(0.0), |all, read| Ok(Watts(combine(all.0, read()?.0))))
        };
        SlowMeter { name, covers, pace: averaging.max(quickest), doubt, gauge: Box::new(read) }
    }))
}

/// Each slow meter that the machine shows, the best first, or why it cannot be used.
pub fn meters(sysroot: &Path) -> Vec<Result<SlowMeter, MeterError>> {
    let sensors = hwmon::list(sysroot);
    let cray = match cray::open(sysroot) {
        Err(MeterError::Absent { .. }) => None,
        meter => meter.map(|meter| of_channel("Cray", meter, cray::NODE)).transpose(),
    };
    let psys = EnergyMeter::open(sysroot).ok().and_then(|rapl| of_channel("psys", rapl, "psys"));
    let [machine, module, socket] =
        [Subject::Machine, Subject::Module, Subject::Socket].map(|it| of_sensors(&sensors, it));
    [cray, machine, psys.map(Ok), module, socket].into_iter().flatten().collect()
}

/// AMD's and Intel's discrete GPUs, in the order of their PCI addresses, with their sensors' names.
pub fn gpus(sysroot: &Path) -> Vec<(String, Gauge)> {
    let mut sensors = hwmon::list(sysroot);
    sensors.retain(|sensor| sensor.subject == Subject::Gpu);
    sensors.sort_by_cached_key(Sensor::device);
    let open = |sensor: Sensor| {
        let (state, name) = (sensor.device().join("power/runtime_status"), sensor.name.clone());
        let mut gauge = sensor.gauge().map_err(|error| error.to_string());
        let read = move || {
            // Reading a card that sleeps would wake it.
            if files::value::<String>(&state).is_ok_and(|state| state == "suspended") {
                return Ok(Watts(0.0));
            }
            let gauge = gauge.as_mut().map_err(|why| gauge::failure(&name, why.as_str()))?;
            gauge::plausible(&name, PART_POWER, gauge()?)
        };
        (sensor.name, Box::new(read) as Gauge)
    };
    sensors.into_iter().map(open).collect()
}

/// Whether the kernel has found a BMC, which only `seeker feed` can ask.
pub fn has_bmc(sysroot: &Path) -> bool {
    !files::names(&sysroot.join("sys/class/ipmi")).is_empty()
}

/// Whether NVIDIA's driver is loaded. Only `seeker feed` can ask that, too.
pub fn has_nvidia_driver(sysroot: &Path) -> bool {
    sysroot.join("sys/module/nvidia").exists()
}
