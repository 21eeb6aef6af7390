//! RAPL through perf's `power` PMU, where the kernel handles wraps and units.

use std::io;
use std::path::Path;

use perf_event::events::Dynamic;
use perf_event::{Builder, Counter};
use seeker_core::{CpuId, Joules};

use super::rapl::{self, Part, Wrapping};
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
    count: Wrapping,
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
        Ok(Self {
            name,
            counter,
            count: Wrapping { range: Some(u64::MAX), last: 0 },
            joules_per_count,
        })
    }
}

impl Source for Event {
    fn step(&mut self) -> Result<Option<Joules>, MeterError> {
        let count = self.counter.read().map_err(|cause| failure(self.name, cause))?;
        Ok(self.count.step(count).map(|step| Joules(step as f64 * self.joules_per_count)))
    }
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
