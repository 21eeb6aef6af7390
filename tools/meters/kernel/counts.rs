//! Exact counts of hardware events on one CPU or in one thread.

use std::io;
use std::path::Path;
use std::time::Duration;

use perf_event::events::Hardware;
use perf_event::{Builder, Counter};
use seeker_core::{CpuId, Tid};
use seeker_linux::meters::files;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counted {
    /// Instructions, then cycles. They are on the PMU together or not at all.
    InstructionsAndCycles,
    CacheMisses,
    CacheReferences,
}

impl Counted {
    fn events(self) -> &'static [Hardware] {
        match self {
            Self::InstructionsAndCycles => &[Hardware::INSTRUCTIONS, Hardware::CPU_CYCLES],
            Self::CacheMisses => &[Hardware::CACHE_MISSES],
            Self::CacheReferences => &[Hardware::CACHE_REFERENCES],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Cpu(CpuId),
    /// With the threads that it starts later.
    Thread(Tid),
}

/// What happened between two reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Scaled up for any time that other users held the counters.
    Counts([f64; 2]),
    /// The target ran, but others held the counters throughout.
    Unknown,
    Offline,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    counts: [u64; 2],
    enabled: Duration,
    running: Duration,
}

impl Totals {
    fn since(self, earlier: Self, target: Target) -> Progress {
        let enabled = self.enabled.saturating_sub(earlier.enabled).as_secs_f64();
        let running = self.running.saturating_sub(earlier.running).as_secs_f64();
        let scaled = |i: usize| self.counts[i].saturating_sub(earlier.counts[i]) as f64;
        match target {
            _ if running > 0.0 => Progress::Counts([0, 1].map(|i| scaled(i) * enabled / running)),
            _ if enabled > 0.0 => Progress::Unknown,
            Target::Cpu(_) => Progress::Offline,
            Target::Thread(_) => Progress::Counts([0.0; 2]),
        }
    }
}

/// The types of the PMUs that each serve one kind of core; `[0]`, the default, if all are alike.
fn core_pmus() -> Vec<u64> {
    let devices = Path::new("/sys/bus/event_source/devices");
    let pmus = files::names(devices).into_iter().map(|name| devices.join(name));
    let of_cores = pmus.filter(|pmu| pmu.join("cpus").exists());
    let types: Vec<_> = of_cores.filter_map(|pmu| files::value(&pmu.join("type")).ok()).collect();
    if types.len() > 1 { types } else { vec![0] }
}

pub struct Tap {
    counted: Counted,
    target: Target,
    /// A thread needs a group on each kind of core.
    groups: Vec<Vec<Counter>>,
    last: Totals,
    user_only: bool,
}

impl Tap {
    /// Counts the kernel's share too, if that is permitted.
    pub fn open(counted: Counted, target: Target) -> io::Result<Self> {
        let pmus = if let Target::Cpu(_) = target { vec![0] } else { core_pmus() };
        let open = |user_only| {
            let groups = pmus.iter().map(|&pmu| open_group(counted, target, pmu, user_only));
            let groups = groups.collect::<io::Result<_>>()?;
            Ok(Self { counted, target, groups, last: Totals::default(), user_only })
        };
        open(false).or_else(|error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied => open(true),
            _ => Err(error),
        })
    }

    pub fn user_only(&self) -> bool {
        self.user_only
    }

    pub fn advance(&mut self) -> Progress {
        let Ok(now) = self.totals() else { return Progress::Unknown };
        let progress = now.since(std::mem::replace(&mut self.last, now), self.target);
        // Going offline ends a CPU's counters for good.
        if progress == Progress::Offline
            && let Ok(fresh) = Self::open(self.counted, self.target)
        {
            *self = fresh;
            return Progress::Unknown;
        }
        progress
    }

    fn totals(&mut self) -> io::Result<Totals> {
        let mut totals = Totals::default();
        for group in &mut self.groups {
            for (place, counter) in group.iter_mut().enumerate() {
                let data = counter.read_full()?;
                totals.counts[place] += data.count();
                if place == 0 {
                    // Each kind of core sees its own part of the one time that the thread ran.
                    totals.enabled = totals.enabled.max(data.time_enabled().unwrap_or_default());
                    totals.running += data.time_running().unwrap_or_default();
                }
            }
        }
        Ok(totals)
    }
}

fn open_group(
    counted: Counted,
    target: Target,
    pmu: u64,
    user_only: bool,
) -> io::Result<Vec<Counter>> {
    let open = |threads_only| {
        let mut group: Vec<Counter> = Vec::new();
        for &event in counted.events() {
            let mut builder = Builder::new(event);
            builder.attrs_mut().config |= pmu << 32;
            builder.exclude_kernel(user_only).enabled(!group.is_empty());
            match target {
                Target::Cpu(cpu) => builder.any_pid().one_cpu(cpu.index()),
                Target::Thread(tid) => {
                    builder.observe_pid(tid.0 as _).inherit(true).inherit_thread(threads_only)
                }
            };
            let counter = match group.first_mut() {
                Some(leader) => builder.build_with_group(leader)?,
                None => builder.build()?,
            };
            group.push(counter);
        }
        group[0].enable()?;
        Ok(group)
    };
    // Before Linux 5.13, inheritance cannot be kept from child processes.
    open(true).or_else(|error: io::Error| match error.kind() {
        io::ErrorKind::InvalidInput => open(false),
        _ => Err(error),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_scaled_and_a_counter_that_never_ran_is_unknown() {
        let (cpu, thread) = (Target::Cpu(CpuId(0)), Target::Thread(Tid(1)));
        for (case, target, count, enabled, running, wanted) in [
            ("multiplexed", cpu, 10, 4, 1, Progress::Counts([40.0; 2])),
            ("crowded out", thread, 0, 4, 0, Progress::Unknown),
            ("asleep", thread, 0, 0, 0, Progress::Counts([0.0; 2])),
            ("unplugged", cpu, 0, 0, 0, Progress::Offline),
        ] {
            let [enabled, running] = [enabled, running].map(Duration::from_secs);
            let now = Totals { counts: [count; 2], enabled, running };
            assert_eq!(now.since(Totals::default(), target), wanted, "{case}");
        }
    }
}
