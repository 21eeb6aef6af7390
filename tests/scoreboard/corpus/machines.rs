//! Machines for the corpus: the presets, an ideal one, and some with random quirks.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use seeker_core::{CpuId, CpuSet, Khz, Watts};
use seeker_sim::{Governor, Hardware, PowerCurve, Preset, Quirks};

use super::{between, pick};

pub fn cpus(range: Range<u32>) -> CpuSet {
    range.map(CpuId).collect()
}

/// The speed of its first CPU with no ceiling.
pub fn top(hardware: &Hardware) -> Khz {
    let listed = hardware.clocks[0].steps.last().expect("a clock has a step");
    Khz((f64::from(listed.0) * hardware.quirks.boost) as u32)
}

/// A preset or the ideal machine, with 4 to 16 CPUs.
pub fn usual(rng: &mut Rng) -> Hardware {
    let count = pick(rng, &[4, 8, 8, 16]);
    let hardware = match Preset::ALL.get(rng.usize(..=Preset::ALL.len())) {
        Some(Preset::RaspberryPi) => Preset::RaspberryPi.hardware(&cpus(0..4)),
        Some(preset) => preset.hardware(&cpus(0..count)),
        None => Hardware::uniform(count, 1, &(1200..=3000).step_by(200).collect::<Vec<_>>()),
    };
    Hardware { governor: pick(rng, &[Governor::Performance, Governor::Ondemand]), ..hardware }
}

pub fn xeon(rng: &mut Rng, count: u32) -> Hardware {
    let preset = pick(rng, &[Preset::Skylake, Preset::SapphireRapids]);
    Hardware { governor: Governor::Performance, ..preset.hardware(&cpus(0..count)) }
}

/// Half of the machines are free of each quirk, so that no quirk hides another.
fn perhaps(rng: &mut Rng, ideal: f64, range: Range<f64>) -> f64 {
    if rng.bool() { between(rng, range) } else { ideal }
}

/// Zero, or a time of up to `most_ms`, more often short than long.
fn delay(rng: &mut Rng, most_ms: f64) -> Duration {
    Duration::from_secs_f64(perhaps(rng, 0.0, 0.0..1.0).powi(2) * most_ms / 1e3)
}

/// For a machine that draws `idle`, and `busy` more with every CPU at the top step.
fn random_quirks(rng: &mut Rng, idle: Watts, busy: Watts) -> Quirks {
    Quirks {
        counter_noise: 0.0,
        lag: delay(rng, 50.0),
        lag_spread: delay(rng, 10.0),
        ramp: delay(rng, 20.0),
        lift_failure: perhaps(rng, 0.0, 0.0..0.3),
        // No policy can help a clock that is stuck, so the windows are short beside the run.
        mailbox_writes: (rng.u8(..4) == 0).then(|| rng.u64(2..40)),
        mailbox_window: Duration::from_millis(rng.u64(100..500)),
        tick_cost: delay(rng, 0.5),
        read_cost: delay(rng, 0.02),
        write_cost: delay(rng, 1.0),
        sample_cost: delay(rng, 0.04),
        boost: perhaps(rng, 1.0, 1.0..1.6),
        reference_rate: perhaps(rng, 1.0, 0.3..1.0),
        energy_step: delay(rng, 20.0),
        power_limit: rng.bool().then(|| Watts(idle.0 + busy.0 * between(rng, 0.3..1.0))),
        power_window: Duration::from_millis(rng.u64(500..3000)),
        memory_share: perhaps(rng, 0.0, 0.0..0.3),
        memory_lag: delay(rng, 50.0),
        memory_cpus: rng.usize(1..=8),
        voltage_cpus: if rng.bool() { rng.usize(2..=8) } else { 1 },
        smt_contention: perhaps(rng, 0.0, 0.2..0.9),
        stall_power: perhaps(rng, 1.0, 0.3..1.0),
        sheds: rng.bool(),
    }
}

pub fn odd(rng: &mut Rng) -> Hardware {
    let (slowest, gap) = (rng.u32(6..16) * 100, rng.u32(1..6) * 100);
    let mhz: Vec<_> = (0..rng.u32(2..=2400 / gap)).map(|step| slowest + step * gap).collect();
    let width = rng.u32(1..=2);
    let mut hardware = Hardware::uniform(rng.u32(1..=4), width, &mhz);
    let curve = PowerCurve {
        top_watts: Watts(between(rng, 1.0..15.0)),
        knee: between(rng, 0.0..0.8),
        least_voltage: between(rng, 0.4..0.95),
        leakage: between(rng, 0.0..0.4),
    };
    for clock in &mut hardware.clocks {
        clock.watts = curve.watts(&clock.steps);
        // Under Linux, the threads of a core are always one domain.
        clock.smt = width == 2;
    }
    let busy = Watts(curve.top_watts.0 * hardware.cpus().len() as f64);
    let fixed = Watts(busy.0 * between(rng, 0.05..1.0));
    Hardware {
        fixed,
        governor: pick(rng, &[Governor::Performance, Governor::Ondemand]),
        energy_counter: rng.u8(..4) > 0,
        noise: perhaps(rng, 0.0, 0.0..0.03),
        quirks: random_quirks(rng, fixed, busy),
        ..hardware
    }
}
