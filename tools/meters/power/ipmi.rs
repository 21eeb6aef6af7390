//! A server's management controller, through `ipmitool`. It is slow, so a thread asks it.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use seeker_core::{Covers, Watts};
use seeker_linux::meters::gauge::{self, Gauge};
use seeker_linux::meters::{EnergyMeter, MACHINE_POWER, MeterError, Scope};

const PACE: Duration = Duration::from_secs(1);
const STALE: Duration = Duration::from_secs(15);

enum Query {
    Dcmi,
    Power(String),
    Product { volts: String, amps: String },
}

/// The number on the line `LABEL : 12.1 (+/- 0) UNIT`. A controller reports a failed sensor as zero.
fn reading(report: &str, label: &str, unit: &str) -> Option<f64> {
    let mut fields = report.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == label)?;
    let number: f64 = value.trim().strip_suffix(unit)?.split(' ').next()?.parse().ok()?;
    (number.is_finite() && number > 0.0).then_some(number)
}

fn ask(arguments: [&str; 3], label: &str, unit: &str) -> Result<f64, String> {
    let mut ipmitool = Command::new("ipmitool");
    let output = ipmitool.env("LC_ALL", "C").args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run ipmitool ({error}); install it"))?;
    reading(&String::from_utf8_lossy(&output.stdout), label, unit).ok_or_else(|| {
        let complaint = seeker_log::Name(output.stderr.trim_ascii().to_vec());
        format!(
            "`ipmitool {}` gave no reading in {unit} ({complaint}); \
             run as root, and find the sensors' names with `ipmitool sensor`",
            arguments.join(" ")
        )
    })
}

impl Query {
    fn name(&self) -> String {
        match self {
            Self::Dcmi => "ipmi".into(),
            Self::Power(sensor) => format!("ipmi/{sensor}"),
            Self::Product { volts, amps } => format!("ipmi/{volts}*{amps}"),
        }
    }

    fn power(&self) -> Result<Watts, String> {
        let sensor = |name: &str, unit| ask(["sensor", "get", name], "Sensor Reading", unit);
        Ok(Watts(match self {
            Self::Dcmi => {
                ask(["dcmi", "power", "reading"], "Instantaneous power reading", "Watts")?
            }
            Self::Power(name) => sensor(name, "Watts")?,
            Self::Product { volts, amps } => sensor(volts, "Volts")? * sensor(amps, "Amps")?,
        }))
    }
}

fn failure(why: String) -> MeterError {
    gauge::failure("IPMI", why)
}

fn start(query: Query, pace: Duration) -> Result<Gauge, MeterError> {
    let first = query.power().map_err(failure)?;
    let latest = Arc::new(Mutex::new((Instant::now(), Ok(first))));
    let shared = Arc::downgrade(&latest);
    std::thread::spawn(move || {
        let _ = crate::ticker::hold_signals();
        while let Some(latest) = shared.upgrade() {
            std::thread::sleep(pace);
            let power = query.power();
            *latest.lock().unwrap_or_else(PoisonError::into_inner) = (Instant::now(), power);
        }
    });
    Ok(Box::new(move || {
        let (when, power) = latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if when.elapsed() > STALE {
            return Err(failure("ipmitool has stopped answering".into()));
        }
        power.map_err(failure)
    }))
}

/// The whole machine's power, asked for through DCMI at this pace.
pub fn gauge(pace: Duration) -> Result<Gauge, MeterError> {
    start(Query::Dcmi, pace)
}

/// With no sensor named, reads the whole machine through DCMI.
pub fn open(sensors: &[String], pair: Option<(String, String)>) -> Result<EnergyMeter, MeterError> {
    let mut queries: Vec<_> = sensors.iter().cloned().map(Query::Power).collect();
    queries.extend(pair.map(|(volts, amps)| Query::Product { volts, amps }));
    let covers = queries.is_empty().then_some(Covers::Machine);
    if queries.is_empty() {
        queries.push(Query::Dcmi);
    }
    let channel = |query: Query| {
        gauge::channel(query.name(), Scope::Machine, MACHINE_POWER, start(query, PACE)?)
    };
    let parts = queries.into_iter().map(channel).collect();
    Ok(EnergyMeter::new("ipmi", parts, |_| true, failure("it has no sensor".into()))?
        .covering(covers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_missing_or_mistaken_reading_is_none() {
        for (value, wanted) in [
            ("12.100 (+/- 0) Volts", Some(12.1)),
            ("0 (+/- 0) Volts", None),
            ("12,1 (+/- 0) Volts", None),
            ("40 (+/- 0) degrees C", None),
            ("No Reading", None),
        ] {
            let report = format!("Sensor ID : PS0/V_OUT (0x1)\n Sensor Reading        : {value}\n");
            assert_eq!(reading(&report, "Sensor Reading", "Volts"), wanted, "{value}");
        }
    }
}
