//! Choosing where to read energy.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;
use seeker_linux::meters::{EnergyMeter, MeterError, cray};

use super::{ipmi, msr, nvidia, sensors};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Backend {
    Perf,
    Powercap,
    Msr,
    Cray,
    Hwmon,
    Battery,
    Ipmi,
    Nvml,
}

impl Backend {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn is_rapl(self) -> bool {
        matches!(self, Self::Perf | Self::Powercap | Self::Msr)
    }

    pub fn stands_for_machine(self) -> bool {
        self != Self::Nvml
    }

    fn has_sensors(self) -> bool {
        matches!(self, Self::Hwmon | Self::Battery | Self::Ipmi)
    }
}

#[derive(Debug, clap::Args)]
pub struct Sources {
    /// Read this sensor: hwmon's CHIP or CHIP/LABEL, a battery, or an IPMI sensor in watts
    #[arg(long = "sensor", value_name = "NAME")]
    sensors: Vec<String>,
    /// An IPMI voltage sensor, to multiply by --amps
    #[arg(long, value_name = "NAME", requires = "amps")]
    volts: Option<String>,
    /// An IPMI current sensor
    #[arg(long, value_name = "NAME", requires = "volts")]
    amps: Option<String>,
    /// Read /sys, /proc and /dev under this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    sysroot: PathBuf,
}

impl Sources {
    pub fn open(&self, backend: Backend) -> Result<EnergyMeter, MeterError> {
        match backend {
            Backend::Perf => EnergyMeter::open_perf(&self.sysroot),
            Backend::Powercap => EnergyMeter::open_powercap(&self.sysroot),
            Backend::Msr => msr::open(&self.sysroot),
            Backend::Cray => cray::open(&self.sysroot),
            Backend::Nvml => nvidia::open(),
            Backend::Hwmon => sensors::hwmon(&self.sysroot, &self.sensors),
            Backend::Battery => sensors::batteries(&self.sysroot, &self.sensors),
            Backend::Ipmi => ipmi::open(&self.sensors, self.volts.clone().zip(self.amps.clone())),
        }
    }

    /// Like `open`, but runs ipmitool only on a machine that has the device.
    pub fn probe(&self, backend: Backend) -> Result<EnergyMeter, MeterError> {
        let device = self.sysroot.join("dev/ipmi0");
        if backend == Backend::Ipmi && !device.exists() {
            let what = format!("no {}", device.display());
            return Err(MeterError::Absent {
                what,
                cure: "on a server run `modprobe ipmi_devintf`",
            });
        }
        self.open(backend)
    }

    /// Opens the back end asked for, or else the first that works.
    pub fn choose(&self, asked: Option<Backend>) -> Result<EnergyMeter> {
        let fits = |backend: &Backend| match self.volts {
            Some(_) => *backend == Backend::Ipmi,
            None => self.sensors.is_empty() || backend.has_sensors(),
        };
        if let Some(backend) = asked.or(self.volts.as_ref().map(|_| Backend::Ipmi)) {
            if !fits(&backend) {
                bail!("{} has no such sensors; leave out --backend or the names", backend.name());
            }
            return Ok(self.open(backend)?);
        }
        let mut obstacles = String::new();
        let usual = Backend::value_variants().iter().copied().filter(|it| it.stands_for_machine());
        for backend in usual.filter(fits) {
            match self.probe(backend) {
                Ok(meter) if backend.is_rapl() || !self.sensors.is_empty() => return Ok(meter),
                Ok(meter) => {
                    note!("using {}, because of:{obstacles}", backend.name());
                    return Ok(meter);
                }
                Err(error) => obstacles += &format!("\n  {}: {error}", backend.name()),
            }
        }
        bail!("energy is unavailable:{obstacles}")
    }
}
