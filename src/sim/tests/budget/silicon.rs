//! The promise and the saving, on machines with real processors' quirks.

use seeker_core::{CpuId, Khz, Watts};
use seeker_sim::{Governor, Phase, PowerCurve, Preset, Quirks, Work};

use super::*;

/// In percent.
const BUDGET: f64 = 5.0;
/// What a task's slowdown may pass its budget by.
const TOLERANCE: f64 = 0.005;

const MINUTE: u64 = 60;

fn on_the_worst_task(outcome: &Outcome) -> Effect {
    let slowdowns = outcome.tasks.iter().map(|task| task.slowdown.unwrap());
    Effect { slowdown: slowdowns.fold(f64::MIN, f64::max), saving: outcome.saving.unwrap() }
}

fn steady_work(preset: Preset, work: Work, full: bool) -> Scenario {
    let cpus = if preset == Preset::RaspberryPi { 4 } else { 16 };
    let hardware = preset.hardware(&(0..cpus).map(CpuId).collect());
    let copies = if full { cpus } else { cpus / 2 } as usize;
    Scenario::new(hardware, vec![Job::steady("task", copies, work)])
}

/// Each kind of work, on half of the CPUs and on all of them.
#[test]
fn steady_work_keeps_the_bound_and_loses_no_energy_on_every_preset() {
    for preset in Preset::ALL {
        for (work, full) in
            [Work::MEM, Work::MIX, Work::CPU].into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            let effect = on_the_worst_task(&govern(&steady_work(preset, work, full), 2 * MINUTE));
            let is_kept = effect.slowdown <= BUDGET / 100.0 + TOLERANCE;
            assert!(is_kept && effect.saving > -0.01, "{preset}, {work:?}, {full}: {effect:?}");
        }
    }
}

/// Where probes are over a second apart, a job has few cycles in which to find its pace.
#[test]
fn a_short_job_under_a_costly_daemon_keeps_its_bound_and_saves() {
    const SECONDS: u64 = 24;
    let quirks = Quirks { tick_cost: ms(3), write_cost: ms(3) / 2, ..Quirks::default() };
    let hardware = Hardware { quirks, noise: 0.01, ..Hardware::uniform(2, 1, &MHZ) };
    let plain = Scenario::new(hardware, vec![Job::steady("task", 1, Work::MEM)]);

    for seed in 0..8 {
        let effect = on_the_worst_task(&govern(&Scenario { seed, ..plain.clone() }, SECONDS));
        assert_within("saving", Some(effect.saving), 0.1, 1.0);
        assert_within("slowdown", Some(effect.slowdown), 0.0, BUDGET / 100.0);
    }
}

#[test]
fn a_barrier_job_on_every_cpu_of_512_policies_ends_on_time_and_saves_something() {
    const RANKS: u32 = 512;
    const STEP_MS: u64 = 50;
    let us = Duration::from_micros;
    let mhz: Vec<_> = (6..=15).map(|step| step * 200).collect();
    let mut hardware = Hardware {
        governor: Governor::Performance,
        noise: 0.01,
        quirks: Quirks {
            lag: us(500),
            tick_cost: us(40),
            read_cost: us(2),
            write_cost: us(25),
            sample_cost: us(2),
            stall_power: 0.7,
            ..Quirks::default()
        },
        ..Hardware::uniform(RANKS, 1, &mhz)
    };
    let curve = PowerCurve { top_watts: Watts(5.0), knee: 0.5, least_voltage: 0.7, leakage: 0.2 };
    hardware.clocks.iter_mut().for_each(|clock| clock.watts = curve.watts(&clock.steps));
    let instructions = STEP_MS as f64 * 1e6 / Work::MEM.nanos_at(Khz(3_000_000));
    let job = Job {
        copies: RANKS as usize,
        pinned: true,
        barrier: true,
        jitter: 0.02,
        passes: Some(MINUTE * 1000 / STEP_MS),
        ..Job::new("rank", vec![Phase::Counted(Work::MEM, instructions)])
    };
    let scenario = Scenario::new(hardware, vec![job]);

    let patience = 10 * MINUTE;
    let free = hold(&scenario, 1.0, patience);

    let effect = Effect::between(&free, &govern(&scenario, patience));
    assert!(effect.slowdown <= 0.06 && effect.saving > 0.05, "{effect:?}");
}

/// A memory path that follows late is the quirk that probes measure least surely.
#[test]
fn late_memory_keeps_the_bound_for_every_seed() {
    let mut worst: f64 = 0.0;
    for preset in [Preset::Skylake, Preset::SapphireRapids, Preset::HybridLaptop] {
        for copies in [1, 8] {
            let mut plain = steady_work(preset, Work::MEM, false);
            plain.jobs[0].copies = copies;
            let run =
                |seed| on_the_worst_task(&govern(&Scenario { seed, ..plain.clone() }, 2 * MINUTE));
            let effects: Vec<_> = (0..8).map(run).collect();
            let slowest = effects.iter().map(|effect| effect.slowdown).fold(0.0, f64::max);
            let least = effects.iter().map(|effect| effect.saving).fold(1.0, f64::min);
            println!(
                "{preset}, {copies} tasks: at most {slowest:.4} slower, at least {least:.4} saved"
            );
            worst = worst.max(slowest);
        }
    }
    assert!(worst <= BUDGET / 100.0 + TOLERANCE, "{worst}");
}

#[test]
fn memory_that_follows_later_than_the_first_checks_look_is_found_within_a_minute() {
    for lag_ms in [50, 100, 150] {
        for copies in [1, 8] {
            let mut scenario = steady_work(Preset::Skylake, Work::MEM, false);
            scenario.jobs[0].copies = copies;
            scenario.hardware.quirks.memory_lag = ms(lag_ms);
            let (mut machine, mut engine) =
                rig(scenario.hardware, scenario.jobs, &settings(BUDGET));
            let [first, both] = [1, 2].map(|n| run_to(&mut machine, &mut engine, n * MINUTE));
            for (first, both) in first.tasks.iter().zip(&both.tasks) {
                let slowdown = (both.delay_seconds() - first.delay_seconds())
                    / (both.base_seconds - first.base_seconds);
                let what = format!("{lag_ms} ms, {copies} tasks");
                assert_within(&what, Some(slowdown), -0.1, BUDGET / 100.0 + TOLERANCE);
            }
        }
    }
}
