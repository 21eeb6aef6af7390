//! RAPL straight from the processor's registers.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use seeker_core::{CpuId, Joules};
use seeker_linux::meters::rapl::{self, Part, Processor, Wrapping};
use seeker_linux::meters::{EnergyMeter, MeterError, Source, files};

const RANGE: u64 = 1 << 32;

struct Layout {
    unit: u64,
    counters: &'static [(u64, Part)],
}

const INTEL: Layout = Layout {
    unit: 0x606,
    counters: &[
        (0x611, Part::Package),
        (0x639, Part::Cores),
        (0x641, Part::Gpu),
        (0x619, Part::Dram),
        (0x64d, Part::Platform),
    ],
};
const AMD: Layout = Layout { unit: 0xc001_0299, counters: &[(0xc001_029b, Part::Package)] };

/// Xeons from Haswell to Ice Lake, and Xeon Phi.
const FIXED_DRAM_UNIT: [u32; 8] = [0x3f, 0x4f, 0x56, 0x55, 0x6a, 0x6c, 0x57, 0x85];
/// Sapphire Rapids and Emerald Rapids.
const FIXED_PLATFORM_UNIT: [u32; 2] = [0x8f, 0xcf];

/// The unit of a counter that does not follow the unit register.
fn fixed_unit(processor: Processor, part: Part) -> Option<Joules> {
    let Processor::Intel { family: 6, model } = processor else { return None };
    match part {
        Part::Dram if FIXED_DRAM_UNIT.contains(&model) => Some(Joules(0.5f64.powi(16))),
        Part::Platform if FIXED_PLATFORM_UNIT.contains(&model) => Some(Joules(1.0)),
        _ => None,
    }
}

struct Device {
    path: PathBuf,
    file: File,
}

fn failure(path: &Path, cause: io::Error) -> MeterError {
    match cause.kind() {
        io::ErrorKind::NotFound => MeterError::Absent {
            what: format!("no {}", path.display()),
            cure: "run `modprobe msr`",
        },
        _ => MeterError::reading(path.display(), cause, "run as root, with CAP_SYS_RAWIO"),
    }
}

fn absent() -> MeterError {
    MeterError::Absent {
        what: "no RAPL registers".into(),
        cure: "they need an Intel or AMD processor, and are hidden from virtual machines",
    }
}

impl Device {
    /// Also returns the unit of its counters.
    fn open(
        sysroot: &Path,
        cpu: CpuId,
        layout: &Layout,
    ) -> Result<(Arc<Self>, Joules), MeterError> {
        let path = sysroot.join(format!("dev/cpu/{cpu}/msr"));
        let file = File::open(&path).map_err(|cause| failure(&path, cause))?;
        let device = Self { path, file };
        let exponent = device.read(layout.unit).map_err(|_| absent())? >> 8 & 0x1f;
        Ok((Arc::new(device), Joules(0.5f64.powi(exponent as _))))
    }

    /// The low half of a register; the rest is reserved.
    fn read(&self, address: u64) -> Result<u64, MeterError> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, address).map_err(|e| failure(&self.path, e))?;
        Ok(u64::from_le_bytes(bytes) % RANGE)
    }
}

struct Register {
    device: Arc<Device>,
    address: u64,
    unit: Joules,
    counter: Wrapping,
}

impl Source for Register {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        let step = self.counter.step(self.device.read(self.address)?);
        Ok(step.map(|step| Joules(step as f64 * self.unit.0)))
    }

    fn range(&self) -> Option<Joules> {
        Some(Joules(RANGE as f64 * self.unit.0))
    }
}

pub fn open(sysroot: &Path) -> Result<EnergyMeter, MeterError> {
    let processor = Processor::of(sysroot);
    let layout = match processor {
        Processor::Intel { .. } => INTEL,
        Processor::Amd => AMD,
        Processor::Other => return Err(absent()),
    };
    let online = files::value(&sysroot.join("sys/devices/system/cpu/online"))?;
    let mut parts = Vec::new();
    for (package, cpu) in rapl::packages(sysroot, &online)? {
        let (device, usual_unit) = match Device::open(sysroot, cpu, &layout) {
            Ok(opened) => opened,
            Err(error) => {
                parts.push(Err(error));
                continue;
            }
        };
        for &(address, part) in layout.counters {
            // A register that the processor lacks either faults or stays at zero.
            let Ok(last @ 1..) = device.read(address) else { continue };
            let unit = fixed_unit(processor, part).unwrap_or(usual_unit);
            let counter = Wrapping { range: Some(RANGE), last };
            let register = Register { device: Arc::clone(&device), address, unit, counter };
            parts.push(Ok(part.channel(&package, Box::new(register))));
        }
    }
    EnergyMeter::new("msr", parts, rapl::is_enough, absent())
}
