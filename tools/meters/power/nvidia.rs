//! NVIDIA's GPUs, through the driver's own library, NVML.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use seeker_core::{Joules, Watts};
use seeker_linux::meters::gauge::{self, failure};
use seeker_linux::meters::rapl::Wrapping;
use seeker_linux::meters::{Channel, EnergyMeter, MeterError, PART_POWER, Parts, Scope, Source};

const CURE: &str = "install NVIDIA's driver, and check it with `nvidia-smi`";
const STALE: Duration = Duration::from_secs(5);

fn name(index: usize) -> String {
    format!("gpu-{index}")
}

#[derive(Clone)]
struct Gpu {
    nvml: Arc<Nvml>,
    index: u32,
}

impl Gpu {
    fn ask<T>(
        &self,
        question: impl FnOnce(&nvml_wrapper::Device<'_>) -> Result<T, NvmlError>,
    ) -> Result<T, MeterError> {
        let answer = self.nvml.device_by_index(self.index).and_then(|device| question(&device));
        answer.map_err(|error| failure(&name(self.index as usize), error.to_string()))
    }

    fn channel(self) -> Result<Channel, MeterError> {
        let (name, scope) = (name(self.index as usize), Scope::Intermittent);
        // GPUs before Volta count no energy.
        let Ok(last) = self.ask(|device| device.total_energy_consumption()) else {
            let read = move || Ok(Watts(f64::from(self.ask(|device| device.power_usage())?) / 1e3));
            return gauge::channel(name, scope, PART_POWER, read);
        };
        let counter = Counter { gpu: self, millijoules: Wrapping { range: None, last } };
        Ok(Channel::new(name, scope, PART_POWER, Box::new(counter)))
    }
}

struct Counter {
    gpu: Gpu,
    millijoules: Wrapping,
}

impl Source for Counter {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        let now = self.gpu.ask(|device| device.total_energy_consumption())?;
        Ok(self.millijoules.step(now).map(|step| Joules(step as f64 / 1e3)))
    }
}

fn through_library() -> Result<Parts, MeterError> {
    let absent = |error| MeterError::Absent { what: format!("no NVML ({error})"), cure: CURE };
    let nvml = Arc::new(Nvml::init().map_err(absent)?);
    let indices = 0..nvml.device_count().map_err(absent)?;
    Ok(indices.map(|index| Gpu { nvml: Arc::clone(&nvml), index }.channel()).collect())
}

/// From one of nvidia-smi's lines: the number of GPUs, the index of one, and its power if known.
fn parse(line: &str) -> Option<(usize, usize, Option<Watts>)> {
    let mut fields = line.split(',').map(str::trim);
    let (count, index) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    (index < count).then_some((count, index, fields.next()?.parse().ok().map(Watts)))
}

fn through_program() -> Result<Parts, MeterError> {
    let absent = |why| MeterError::Absent { what: format!("nvidia-smi {why}"), cure: CURE };
    let mut smi = Command::new("nvidia-smi");
    smi.args(["--query-gpu=count,index,power.draw", "--format=csv,noheader,nounits", "--loop=1"]);
    let child = smi.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| absent(format!("cannot be run ({error})")))?;
    let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    let mut readings = lines.map_while(Result::ok).filter_map(|line| parse(&line));
    let mut first = Vec::new();
    for (count, _, power) in readings.by_ref() {
        first.push((Instant::now(), power));
        if first.len() >= count {
            break;
        }
    }
    let (count, latest) = (first.len(), Arc::new(Mutex::new(first)));
    let shared = Arc::clone(&latest);
    std::thread::spawn(move || {
        let _ = crate::ticker::hold_signals();
        for (_, index, power) in readings.filter(|&(_, index, _)| index < count) {
            shared.lock().unwrap_or_else(PoisonError::into_inner)[index] = (Instant::now(), power);
        }
        child.wait()
    });
    let channel = |index| {
        let latest = Arc::clone(&latest);
        gauge::channel(name(index), Scope::Intermittent, PART_POWER, move || {
            let (when, power) = latest.lock().unwrap_or_else(PoisonError::into_inner)[index];
            let power = power.filter(|_| when.elapsed() < STALE);
            power.ok_or_else(|| failure(&name(index), "nvidia-smi gives no reading"))
        })
    };
    Ok((0..count).map(channel).collect())
}

/// Each GPU, in the order of their PCI addresses.
pub fn gpus() -> Result<Parts, MeterError> {
    // A static program, as in the RPM, cannot load a library that was built for another libc.
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    if maps.contains("/ld-") { through_library() } else { through_program() }
}

pub fn open() -> Result<EnergyMeter, MeterError> {
    let absent = MeterError::Absent { what: "no NVIDIA GPU".into(), cure: CURE };
    EnergyMeter::new("nvml", gpus()?, |_| true, absent)
}

#[test]
fn a_line_of_nvidia_smi_is_a_power_or_none() {
    for (line, want) in [
        ("2, 1, 71.25", Some((2, 1, Some(Watts(71.25))))),
        ("2, 0, [N/A]", Some((2, 0, None))),
        ("2, 2, 5", None),
        ("NVIDIA-SMI has failed, because it could not", None),
    ] {
        assert_eq!(parse(line), want, "{line}");
    }
}
