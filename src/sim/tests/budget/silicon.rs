//! The promise and the saving, on machines with real processors' quirks.

use std::ops::Range;

use fastrand::Rng;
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

fn between(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start + rng.f64() * (range.end - range.start)
}

/// Half of the machines are free of each quirk, so that no quirk hides another.
fn perhaps(rng: &mut Rng, ideal: f64, range: Range<f64>) -> f64 {
    if rng.bool() { between(rng, range) } else { ideal }
}

/// Zero, or a time of up to `most_ms`, more often short than long.
fn delay(rng: &mut Rng, most_ms: f64) -> Duration {
    let share = perhaps(rng, 0.0, 0.0..1.0).powi(2);
    Duration::from_secs_f64(share * most_ms / 1e3)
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
        mailbox_window: ms(rng.u64(100..500)),
        tick_cost: delay(rng, 0.5),
        read_cost: delay(rng, 0.02),
        write_cost: delay(rng, 1.0),
        sample_cost: delay(rng, 0.02),
        boost: perhaps(rng, 1.0, 1.0..1.6),
        reference_rate: perhaps(rng, 1.0, 0.3..1.0),
        energy_step: delay(rng, 20.0),
        power_limit: rng.bool().then(|| Watts(idle.0 + busy.0 * between(rng, 0.3..1.0))),
        power_window: ms(rng.u64(500..3000)),
        memory_share: perhaps(rng, 0.0, 0.0..0.3),
        memory_lag: delay(rng, 50.0),
        memory_cpus: rng.usize(1..=8),
        voltage_cpus: if rng.bool() { rng.usize(2..=8) } else { 1 },
        smt_contention: perhaps(rng, 0.0, 0.2..0.9),
        stall_power: perhaps(rng, 1.0, 0.3..1.0),
        sheds: false,
    }
}

fn random_hardware(rng: &mut Rng) -> Hardware {
    let (slowest, gap) = (rng.u32(6..16) * 100, rng.u32(1..6) * 100);
    let mhz: Vec<_> = (0..rng.u32(2..=2400 / gap)).map(|step| slowest + step * gap).collect();
    let mut hardware = Hardware::uniform(rng.u32(1..=4), rng.u32(1..=2), &mhz);
    let curve = PowerCurve {
        top_watts: Watts(between(rng, 1.0..15.0)),
        knee: between(rng, 0.0..0.8),
        least_voltage: between(rng, 0.4..0.95),
        leakage: between(rng, 0.0..0.4),
    };
    hardware.clocks.iter_mut().for_each(|clock| clock.watts = curve.watts(&clock.steps));
    let busy = Watts(curve.top_watts.0 * hardware.cpus().len() as f64);
    let fixed = Watts(busy.0 * between(rng, 0.05..1.0));
    Hardware {
        fixed,
        governor: if rng.bool() { Governor::Ondemand } else { Governor::Performance },
        energy_counter: rng.u8(..4) > 0,
        noise: perhaps(rng, 0.0, 0.0..0.03),
        quirks: random_quirks(rng, fixed, busy),
        ..hardware
    }
}

/// The longest from a lift until the whole chip has followed.
fn response(quirks: &Quirks) -> Duration {
    quirks.lag + quirks.lag_spread + quirks.ramp + quirks.memory_lag
}

/// Steady or phased tasks, from one to one more than there are CPUs.
fn random_jobs(rng: &mut Rng, hardware: &Hardware) -> Vec<Job> {
    let top = *hardware.clocks[0].steps.last().unwrap();
    // The promise covers no phase that is over before a machine this slow can be probed.
    let shortest = ms(200) + 40 * response(&hardware.quirks);
    let phase = |rng: &mut Rng| {
        let sensitivity = [between(rng, 0.0..0.1), rng.f64(), 1.0][rng.usize(..3)];
        let work = Work::measured(top, between(rng, 0.2..2.5), sensitivity);
        Phase::Timed(work, shortest.mul_f64(between(rng, 1.0..8.0)))
    };
    let tasks = rng.usize(1..=hardware.cpus().len() + 1);
    let job = |task| {
        let phases = (0..rng.usize(1..=3)).map(|_| phase(rng)).collect();
        Job::new(&format!("task{task}"), phases)
    };
    (0..tasks).map(job).collect()
}

/// Judges each of two minutes. Returns the first breach, with all that it takes to repeat it.
fn breach(seed: u64) -> Option<String> {
    let mut rng = Rng::with_seed(seed);
    let hardware = random_hardware(&mut rng);
    let jobs = random_jobs(&mut rng, &hardware);
    let budget = between(&mut rng, 2.0..20.0);
    let (settings, quirks) = (settings(budget), &hardware.quirks);

    // What a task can lose at the slowest step before any policy could have raised its clock.
    let steps = &hardware.clocks[0].steps;
    let worst_loss = 1.0 - steps[0].hz() / (steps[steps.len() - 1].hz() * quirks.boost);
    let stuck = quirks.mailbox_writes.map_or(Duration::ZERO, |_| quirks.mailbox_window);
    let allowance = 2 * settings.quantum() + (2 * response(quirks) + stuck).mul_f64(worst_loss);

    // Only an audit finds a memory path that follows late, and that may take the first minute.
    let audit_needed = quirks.memory_share > 0.0 && !quirks.memory_lag.is_zero();

    let (mut machine, mut engine) = rig(hardware.clone(), jobs.clone(), &settings);
    let first = run_to(&mut machine, &mut engine, MINUTE);
    let both = run_to(&mut machine, &mut engine, 2 * MINUTE);
    for (first, both) in first.tasks.iter().zip(&both.tasks) {
        let early = ("first", first.delay_seconds(), first.base_seconds);
        let late = ("second", both.delay_seconds() - early.1, both.base_seconds - early.2);
        // What a task left unspent in the first minute it may spend in the second.
        let unspent = (budget / 100.0 * early.2 - early.1).max(0.0);
        for ((minute, delay, base), credit) in [(early, 0.0), (late, unspent)] {
            let allowed = (budget / 100.0 + TOLERANCE) * base + allowance.as_secs_f64() + credit;
            if delay > allowed && !(audit_needed && minute == "first") {
                return Some(format!(
                    "seed {seed}: in the {minute} minute {} lost {delay:.3} s of {base:.1} s, \
                     where a budget of {budget:.1} % allows {allowed:.3} s\n{hardware:?}\n{jobs:?}",
                    both.name
                ));
            }
        }
    }
    None
}

fn try_seeds(seeds: Range<u64>) {
    let breaches: Vec<_> = seeds.clone().filter_map(breach).collect();
    let headlines: Vec<_> = breaches.iter().filter_map(|text| text.lines().next()).collect();
    assert!(
        breaches.is_empty(),
        "{} of {} machines:\n{}\n\n{}",
        breaches.len(),
        seeds.count(),
        headlines.join("\n"),
        breaches[0]
    );
}

#[test]
fn the_promise_holds_under_random_quirks() {
    try_seeds(0..100);
}

#[test]
#[ignore = "the same, for a minute or two"]
fn the_promise_holds_on_a_thousand_machines() {
    try_seeds(100..1000);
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
