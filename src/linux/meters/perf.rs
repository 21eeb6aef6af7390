//! RAPL through perf's `power` PMU.

use std::io;
use std::path::Path;

use perf_event::events::Dynamic;
use perf_event::{Builder, Counter};
use seeker_core::{CpuId, Joules};

use super::rapl::{self, Part};
use super::{EnergyMeter, MeterError, PERF_CURE, Source, files};

const EVENTS: [(&str, Part); 5] = [
    ("energy-pkg", Part::Package),
    ("energy-cores", Part::Cores),
    ("energy-gpu", Part::Gpu),
    ("energy-ram", Part::Dram),
    ("energy-psys", Part::Platform),
];

struct Event {
    name: &'static str,
    counter: Counter,
    count: u64,
    joules_per_count: f64,
}

fn failure(name: &str, cause: io::Error) -> MeterError {
    MeterError::reading(format_args!("the perf event power/{name}/"), cause, PERF_CURE)
}

impl Event {
    fn open(pmu: &Path, name: &'static str, cpu: CpuId) -> Result<Self, MeterError> {
        let joules_per_count = files::value(&pmu.join(format!("events/{name}.scale")))?;
        let open = || {
            let event = Dynamic::builder(pmu)?.event(name)?.build().map_err(io::Error::other)?;
            // The PMU refuses every exclusion.
            let mut builder = Builder::new(event);
            builder.include_kernel().include_hv().any_pid().one_cpu(cpu.index());
            builder.enabled(true).build()
        };
        let counter = open().map_err(|cause| failure(name, cause))?;
        Ok(Self { name, counter, count: 0, joules_per_count })
    }
}

impl Source for Event {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        let count = self.counter.read().map_err(|cause| failure(self.name, cause))?;
        let step = count.wrapping_sub(std::mem::replace(&mut self.count, count));
        Ok(across_wrap(step.cast_signed()).map(|step| Joules(step as f64 * self.joules_per_count)))
    }
}

/// The true step, in the PMU's units of 2^-32 J.
///
/// The PMU of `intel_rapl_common.c`, which TPMI machines have, subtracts raw readings of a 32-bit
/// counter. So at a wrap the count falls by the counter's range, less the step. The fall shows the
/// counter's unit, a power of two, which the kernel rounds down to a whole nanojoule.
fn across_wrap(step: i64) -> Option<u64> {
    const NANOJOULES: u64 = 1_000_000_000;
    /// Units from 2^-20 to 2^-4 J, which is wider than any processor's.
    const UNITS: std::ops::RangeInclusive<u32> = 4..=20;
    u64::try_from(step).ok().or_else(|| {
        let fall = step.unsigned_abs();
        let unit = Some(fall.leading_zeros()).filter(|unit| UNITS.contains(unit))?;
        let range = (((NANOJOULES >> unit) << 32) / NANOJOULES) << 32;
        range.checked_sub(fall)
    })
}

pub fn open(sysroot: &Path) -> Result<EnergyMeter, MeterError> {
    let pmu = sysroot.join("sys/bus/event_source/devices/power");
    let absent = MeterError::Absent {
        what: format!("no package energy event in {}", pmu.display()),
        cure: "on Intel or AMD run `modprobe rapl`; a copied tree has no perf events",
    };
    // The number of a PMU in a copied tree would name some other PMU here.
    if !files::is_live(&pmu.join("events/energy-pkg")) {
        return Err(absent);
    }
    let packages = rapl::packages(sysroot, &files::value(&pmu.join("cpumask"))?)?;
    let mut parts = Vec::new();
    for (event, part) in EVENTS.into_iter().filter(|e| pmu.join("events").join(e.0).exists()) {
        let copies = if part == Part::Platform { 1 } else { packages.len() };
        for (package, cpu) in packages.iter().take(copies) {
            let source = Event::open(&pmu, event, *cpu);
            parts.push(source.map(|source| part.channel(package, Box::new(source))));
        }
    }
    EnergyMeter::new("perf", parts, rapl::is_enough, absent)
}

#[test]
fn a_wrap_that_the_kernel_does_not_handle_loses_no_energy() {
    // The kernel's scales for units of 2^-14 and 2^-16 J, and a step of 0.25 J or less.
    for scale in [262_143, 65_532] {
        let (before, after) = ((1_i64 << 32) - 1000, 3096);
        assert_eq!(across_wrap((after - before) * scale), Some(4096 * scale as u64));
        assert_eq!(across_wrap(4096 * scale), Some(4096 * scale as u64));
    }
    assert_eq!(across_wrap(-1 << 32), None, "a fall of a joule is no wrap");
}
