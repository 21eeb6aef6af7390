//! Parallel jobs, and large machines.

use fastrand::Rng;
use seeker_core::{CpuId, CpuSet};
use seeker_sim::{Governor, Hardware, Job, Preset, Ranks, Scenario, Work};

use super::machines::{self, cpus, top};
use super::tasks::{counted, work};
use super::{between, pick, spread};
use crate::Case;

/// The most barriers that a job passes, which keeps the shortest steps quick to simulate.
const MOST_PASSES: f64 = 15_000.0;

pub fn job(rng: &mut Rng) -> Case {
    let hardware = Hardware { governor: Governor::Performance, ..machines::usual(rng) };
    let (top, count) = (top(&hardware), hardware.cpus().len());
    let (step, seconds) = (spread(rng, 0.002..2.0), between(rng, 20.0..240.0));
    let passes = (seconds / step).clamp(12.0, MOST_PASSES) as u64;
    let phases = match rng.u8(..3) {
        0 => [0.7, 0.3].map(|share| counted(work(rng, top), step * share, top)).into(),
        _ => vec![counted(work(rng, top), step, top)],
    };
    let light = between(rng, 0.3..0.95);
    // Both threads of a core have the same load.
    let loads = if rng.u8(..3) == 0 { vec![1.0, 1.0, light, light] } else { Vec::new() };
    let of_load = |half| (0..count as u32).filter(|cpu| cpu / 2 % 2 == half).map(CpuId).collect();
    let is_split = !loads.is_empty() && hardware.clocks.len() >= count / 2;
    let parts: Vec<CpuSet> = (0..2).filter(|_| is_split).map(of_load).collect();
    let in_runtime = if rng.u8(..4) == 0 { spread(rng, 0.02..1.0) } else { 0.0 };
    let ranks = Ranks {
        loads,
        shift_passes: (rng.u8(..3) == 0).then(|| spread(rng, 1.0..passes as f64) as u64),
        neighbours: rng.u8(..5) == 0,
        spin_ipc: pick(rng, &[0.05, 1.0, 2.5]),
        runtime_cycles: in_runtime * step * top.hz(),
        known_runtime: rng.u8(..8) > 0,
    };
    let job = Job {
        copies: pick(rng, &[count, count, count, (count / 2).max(4)]),
        pinned: true,
        barrier: true,
        jitter: pick(rng, &[0.0, 0.01, 0.03, 0.1, 0.3]),
        passes: Some(passes),
        ranks,
        ..Job::new("rank", phases)
    };
    Case { parts, ..Case::new(Scenario::new(hardware, vec![job])).lasting(600) }
}

/// A job, or as many tasks of their own, on every CPU of a server.
pub fn large(rng: &mut Rng) -> Case {
    let count = pick(rng, &[64, 128, 256, 512]);
    let preset = pick(rng, &[Preset::Skylake, Preset::SapphireRapids, Preset::EpycRome]);
    let hardware = Hardware { governor: Governor::Performance, ..preset.hardware(&cpus(0..count)) };
    let top = top(&hardware);
    let work = Work::measured(top, 0.3, between(rng, 0.02..0.4));
    let job = Job {
        copies: count as usize,
        pinned: true,
        barrier: rng.u8(..3) > 0,
        jitter: 0.05,
        ..Job::new("rank", vec![counted(work, spread(rng, 0.03..0.5), top)])
    };
    Case::new(Scenario::new(hardware, vec![job])).lasting(180)
}
