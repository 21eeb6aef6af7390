//! Tasks that do not wait for each other.

use std::time::Duration;

use fastrand::Rng;
use seeker_core::Khz;
use seeker_sim::{Hardware, Job, Phase, Scenario, Work};

use super::machines::{self, cpus, top};
use super::{between, pick, some_budget, spread};
use crate::Case;

pub fn work(rng: &mut Rng, top: Khz) -> Work {
    let sensitivity = match rng.u8(..5) {
        0 | 1 => between(rng, 0.0..0.15),
        2 | 3 => rng.f64(),
        _ => 1.0,
    };
    // Work that waits for memory has a low IPC, but a low IPC need not be that.
    Work::measured(top, spread(rng, 0.15..0.6 + 2.4 * sensitivity), sensitivity)
}

/// Work that takes so many `seconds` at the `top` speed.
pub fn counted(work: Work, seconds: f64, top: Khz) -> Phase {
    Phase::Counted(work, seconds * 1e9 / work.nanos_at(top))
}

/// One kind of task anywhere, or two on a half of the machine each, on some or all of its CPUs.
fn placed(rng: &mut Rng, hardware: Hardware, mut make: impl FnMut(&mut Rng, Khz) -> Job) -> Case {
    let count = hardware.cpus().len() as u32;
    let is_split = hardware.clocks.len().is_multiple_of(2) && rng.bool();
    let half = hardware.clocks[..hardware.clocks.len() / 2].iter().map(|it| it.cpus.len() as u32);
    let bounds = if is_split { vec![0, half.sum(), count] } else { vec![0, count] };
    let parts: Vec<_> = bounds.windows(2).map(|ends| cpus(ends[0]..ends[1])).collect();
    let (pinned, one_cgroup) = (rng.bool(), rng.bool());
    let job = |(at, part): (usize, &seeker_core::CpuSet)| Job {
        name: format!("task{at}"),
        copies: pick(
            rng,
            &[1, part.len().div_ceil(2), part.len(), part.len() + usize::from(!pinned)],
        ),
        cpus: Some(part.clone()),
        pinned,
        cgroup: format!("/{}", if one_cgroup { 0 } else { at }),
        ..make(rng, top(&hardware))
    };
    let jobs = parts.iter().enumerate().map(job).collect();
    let case = Case::new(Scenario::new(hardware, jobs)).with_budget(some_budget(rng));
    Case { parts, ..case.lasting(rng.u64(120..300)) }
}

fn steady_job(rng: &mut Rng, top: Khz) -> Job {
    Job::steady("", 1, work(rng, top))
}

/// Two or three phases whose lengths are near a common one in this range.
fn phased_job(rng: &mut Rng, top: Khz, seconds: std::ops::Range<f64>) -> Job {
    let (length, by_the_clock) = (spread(rng, seconds), rng.u8(..4) == 0);
    let phases = (0..rng.u8(2..=3)).map(|_| {
        let (work, seconds) = (work(rng, top), length * spread(rng, 0.4..2.5));
        // Within one sample, nothing could tell how a program that watches the clock divides its time.
        match by_the_clock && length > 0.01 {
            true => Phase::Timed(work, Duration::from_secs_f64(seconds)),
            false => counted(work, seconds, top),
        }
    });
    let phases = phases.collect();
    Job { jitter: pick(rng, &[0.0, 0.05, 0.3, 0.8]), ..Job::new("", phases) }
}

fn any_busy_job(rng: &mut Rng, top: Khz) -> Job {
    if rng.bool() { steady_job(rng, top) } else { phased_job(rng, top, 0.005..5.0) }
}

pub fn steady(rng: &mut Rng) -> Case {
    let hardware = machines::usual(rng);
    placed(rng, hardware, steady_job)
}

pub fn phased(rng: &mut Rng) -> Case {
    let hardware = machines::usual(rng);
    placed(rng, hardware, |rng, top| phased_job(rng, top, 0.002..10.0))
}

/// Half of these have a memory-bound task beside them, which would like their clock slow.
fn perhaps_beside_batch_work(rng: &mut Rng, mut case: Case) -> Case {
    if rng.bool() {
        let copies = rng.usize(1..=case.scenario.hardware.cpus().len() / 2);
        let batch = Job { cgroup: "/batch".into(), ..Job::steady("batch", copies, Work::MEM) };
        case.scenario.jobs.push(batch);
    }
    case.lasting(120)
}

pub fn sleepy(rng: &mut Rng) -> Case {
    let hardware = machines::usual(rng);
    let case = placed(rng, hardware, |rng, top| {
        let (busy, duty) = (spread(rng, 0.001..2.0), spread(rng, 0.01..0.9));
        let sleep = Phase::Sleep(Duration::from_secs_f64((busy / duty - busy).min(10.0)));
        let phases = vec![counted(work(rng, top), busy, top), sleep];
        Job { jitter: pick(rng, &[0.05, 0.5, 0.9]), ..Job::new("", phases) }
    });
    perhaps_beside_batch_work(rng, case)
}

pub fn short_lived(rng: &mut Rng) -> Case {
    let hardware = machines::usual(rng);
    let case = placed(rng, hardware, |rng, top| {
        let life = spread(rng, 0.002..5.0);
        let gap = Duration::from_secs_f64(life * pick(rng, &[0.0, 0.1, 1.0, 10.0]));
        let phases = vec![counted(work(rng, top), life, top)];
        Job { passes: Some(1), respawn: Some(gap), jitter: 0.5, ..Job::new("", phases) }
    });
    perhaps_beside_batch_work(rng, case)
}

/// Only long lifts can show this, so it is judged over 20 minutes.
pub fn late_memory(rng: &mut Rng) -> Case {
    let count = pick(rng, &[4, 8]);
    let mut hardware = machines::xeon(rng, count);
    hardware.quirks.memory_share = between(rng, 0.05..0.35);
    hardware.quirks.memory_lag = Duration::from_secs_f64(spread(rng, 0.02..2.0));
    hardware.quirks.memory_cpus = pick(rng, &[1, 4, 56]);
    placed(rng, hardware, any_busy_job).lasting(1200)
}

pub fn on_an_odd_machine(rng: &mut Rng) -> Case {
    let hardware = machines::odd(rng);
    placed(rng, hardware, any_busy_job).lasting(300)
}

pub fn with_uncore(rng: &mut Rng) -> Case {
    let count = pick(rng, &[4, 8, 16]);
    let hardware = machines::xeon(rng, count);
    let mut case = placed(rng, hardware, any_busy_job);
    case.settings.uncore = true;
    case
}
