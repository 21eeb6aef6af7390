//! Sharing out an interval's energy. Nothing here reads the machine.

use std::ops::Add;
use std::time::Duration;

use seeker_core::Joules;

use super::platform::{Draw, Platform};
use crate::procs::Traffic;

/// Fewer sampled cycles than this say less about a process than its CPU time does.
const TELLING_CYCLES: u64 = 100_000_000;
/// No CPU runs at this many times the machine's mean clock.
const FASTEST_CLOCK: f64 = 4.0;

/// What a process, or several, did in an interval. None is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    pub cpu_time: Duration,
    pub cycles: Option<u64>,
    pub misses: Option<u64>,
    pub disk: Option<Traffic>,
    pub network: Option<Traffic>,
}

/// The sum of what is known.
fn known<T: Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).reduce(T::add)
}

impl Add for Activity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            cpu_time: self.cpu_time + other.cpu_time,
            cycles: known(self.cycles, other.cycles),
            misses: known(self.misses, other.misses),
            disk: known(self.disk, other.disk),
            network: known(self.network, other.network),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Energy {
    pub cpu: Joules,
    pub memory: Option<Joules>,
    pub disk: Option<Joules>,
    pub network: Option<Joules>,
}

impl Energy {
    pub fn total(&self) -> Joules {
        [self.memory, self.disk, self.network].into_iter().flatten().fold(self.cpu, Joules::add)
    }
}

/// The whole machine over an interval.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interval {
    pub time: Duration,
    pub cpus: usize,
    pub package: Option<Joules>,
    pub dram: Option<Joules>,
}

/// A device's idle energy and its working energy, when it was busy for a share `load` of the time.
fn divide(draw: Draw, load: f64, time: Duration, measured: Option<Joules>) -> (f64, f64) {
    let idle = (draw.idle * time).0;
    let working = ((draw.most * time).0 - idle) * load.min(1.0);
    let Some(Joules(measured)) = measured else { return (idle, working) };
    // A default idle power could be far off, so only its proportion is trusted.
    let idle = match draw.idle_is_known {
        _ if working <= 0.0 => measured,
        true => idle.min(measured),
        false => measured * (idle / (idle + working)),
    };
    (idle, measured - idle)
}

fn part(whole: f64, weight: f64, weights: f64) -> Joules {
    Joules(if weights > 0.0 { whole * weight / weights } else { 0.0 })
}

/// The idle energy, and that of each user of the machine. The last user is "all else".
pub fn share(platform: &Platform, interval: Interval, users: &[Activity]) -> (Energy, Vec<Energy>) {
    let all = users.iter().copied().fold(Activity::default(), Activity::add);
    let (seconds, busy) = (interval.time.as_secs_f64(), all.cpu_time.as_secs_f64());

    let counted = all.cycles.filter(|&all| all >= TELLING_CYCLES && busy > 0.0);
    let weight = |user: &Activity| {
        let time = user.cpu_time.as_secs_f64();
        let (Some(own @ TELLING_CYCLES..), Some(all)) = (user.cycles, counted) else { return time };
        let at_mean_clock = busy * own as f64 / all as f64;
        // A faster clock needs a higher voltage, so a cycle's cost rises about in line with it.
        // A process that ended has cycles but no time, and so no known clock.
        let clock = Some(at_mean_clock / time).filter(|clock| *clock < FASTEST_CLOCK);
        at_mean_clock * clock.unwrap_or(1.0)
    };
    let weights = users.iter().map(weight).sum();
    let load = busy / (seconds * interval.cpus as f64).max(f64::MIN_POSITIVE);
    let (cpu_idle, cpu) =
        divide(platform.cpu(interval.cpus), load, interval.time, interval.package);

    let memory = all.misses.map(|misses| {
        let load = misses as f64 * platform.miss_time() / seconds.max(f64::MIN_POSITIVE);
        (divide(platform.memory(), load, interval.time, interval.dram), misses as f64)
    });
    let energy = |user: &Activity| Energy {
        cpu: part(cpu, weight(user), weights),
        memory: user.misses.zip(memory).map(|(own, ((_, used), all))| part(used, own as f64, all)),
        disk: user.disk.map(|bytes| platform.disk(bytes)),
        network: user.network.map(|bytes| platform.network(bytes)),
    };
    let mut energies: Vec<_> = users.iter().map(energy).collect();
    if let (None, Some(all_else)) = (memory, energies.last_mut()) {
        all_else.memory = interval.dram;
    }
    let memory = memory.map(|((idle, _), _)| Joules(idle));
    (Energy { cpu: Joules(cpu_idle), memory, ..Energy::default() }, energies)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ran(ms: u64) -> Activity {
        Activity { cpu_time: Duration::from_millis(ms), ..Activity::default() }
    }

    fn cpu_joules(parameters: &str, package: Option<f64>, users: &[Activity]) -> Vec<f64> {
        let (time, package) = (Duration::from_millis(100), package.map(Joules));
        let interval = Interval { time, cpus: 2, package, dram: None };
        let (idle, users) = share(&Platform::parse(parameters).unwrap(), interval, users);
        [idle].iter().chain(&users).map(|row| (row.cpu.0 * 1e6).round() / 1e6).collect()
    }

    #[test]
    fn tasks_credited_with_more_time_than_passed_still_share_what_was_measured() {
        let users = [ran(80), ran(80), ran(80), ran(0)];
        assert_eq!(
            cpu_joules("cpu_idle_watts = 10", Some(10.0), &users),
            [1.0, 3.0, 3.0, 3.0, 0.0]
        );
        assert_eq!(cpu_joules("", Some(10.0), &users), [2.5, 2.5, 2.5, 2.5, 0.0]);
    }

    #[test]
    fn without_a_counter_power_rises_in_line_with_load() {
        let parameters = "cpu_idle_watts = 10\ncpu_max_watts = 50";
        assert_eq!(cpu_joules(parameters, None, &[ran(100), ran(50)]), [1.0, 2.0, 1.0]);
    }

    #[test]
    fn a_process_on_a_slower_clock_pays_less_for_its_time() {
        let at = |cycles| Activity { cycles: Some(cycles), ..ran(100) };
        let users = [at(300_000_000), at(100_000_000)];
        assert_eq!(cpu_joules("cpu_idle_watts = 20", Some(10.0), &users), [2.0, 7.2, 0.8]);
    }

    #[test]
    fn a_lone_light_process_is_not_charged_for_a_large_idle_machine() {
        assert!(cpu_joules("", Some(20.0), &[ran(1)])[1] < 0.5);
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(512))]
        #[test]
        fn shares_are_never_negative_and_add_up_to_what_was_measured(
            users in prop::collection::vec((0..300u64, 0..400_000_000u64, 0..3_000_000u64), 1..6),
            counters: bool, calibrated: bool, ms in 0..200u64, package in 0.0..20.0, dram in 0.0..2.0,
        ) {
            let users = Vec::from_iter(users.into_iter().map(|(ms, cycles, misses)| {
                let (cycles, misses) = counters.then_some((cycles, misses)).unzip();
                Activity { cycles, misses, ..ran(ms) }
            }));
            let parameters = if calibrated { "cpu_idle_watts = 30\nmemory_idle_watts = 5" } else { "" };
            let (time, cpus) = (Duration::from_millis(ms), 2);
            let interval = Interval { time, cpus, package: Some(Joules(package)), dram: Some(Joules(dram)) };
            let (idle, mut rows) = share(&Platform::parse(parameters).unwrap(), interval, &users);
            rows.push(idle);
            prop_assert!(rows.iter().all(|row| row.cpu.0 >= 0.0 && row.memory.is_none_or(|j| j.0 >= 0.0)));
            let sum: f64 = rows.iter().map(|row| row.total().0).sum();
            prop_assert!((sum - package - dram).abs() < 1e-9, "{sum}");
        }
    }
}
