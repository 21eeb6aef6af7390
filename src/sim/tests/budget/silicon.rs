//! The promise and the saving, on machines with real processors' vices.

use std::ops::Range;

use fastrand::Rng;
use seeker_core::{CpuId, Khz, Watts};
use seeker_sim::{Governor, Phase, PowerCurve, Preset, Vices, Work};

use super::*;

/// In percent.
const BUDGET: f64 = 5.0;
/// What a task's slowdown may pass its budget by.
const TOLERANCE: f64 = 0.005;
/// The least share of its best saving that memory-bound work must get.
const SHARE_OF_BEST: f64 = 0.7;
const MINUTE: u64 = 60;

/// The most that one fixed speed, or the work shared between two, saves within the budget.
fn best_saving(scenario: &Scenario, seconds: u64, effect: impl Fn(&Outcome) -> Effect) -> f64 {
    let steps = &scenario.hardware.clocks[0].steps;
    let shares = steps.iter().map(|step| step.hz() / steps[steps.len() - 1].hz());
    let fixed: Vec<_> = shares.map(|share| effect(&hold(scenario, share, seconds))).collect();
    let (within, over): (Vec<Effect>, Vec<_>) =
        fixed.iter().partition(|effect| effect.slowdown <= BUDGET / 100.0);
    let mixes = within.iter().flat_map(|quick| {
        over.iter().map(move |slow| {
            let share = (BUDGET / 100.0 - quick.slowdown) / (slow.slowdown - quick.slowdown);
            quick.saving + share * (slow.saving - quick.saving)
        })
    });
    within.iter().map(|effect| effect.saving).chain(mixes).fold(0.0, f64::max)
}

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

/// Two minutes of each kind of work, on half of the CPUs and on all of them. Memory-bound work on
/// all of them must get the share `when_full` of its best saving.
fn judge(preset: Preset, when_full: f64) {
    let mut failures = Vec::new();
    for (name, work) in [("memory", Work::MEM), ("mixed", Work::MIX), ("compute", Work::CPU)] {
        for full in [true, false] {
            let scenario = steady_work(preset, work, full);
            let Effect { slowdown, saving } = on_the_worst_task(&govern(&scenario, 2 * MINUTE));
            let best = best_saving(&scenario, 2 * MINUTE, on_the_worst_task);
            let share = if full { when_full } else { SHARE_OF_BEST };
            let least = if work == Work::MEM { share * best } else { -0.01 };
            let line = format!(
                "{preset}, {} {name} tasks: the worst is {slowdown:.4} slower; \
                 saved {saving:.4}, of at best {best:.4} and at least {least:.4}",
                scenario.jobs[0].copies
            );
            println!("{line}");
            if slowdown > BUDGET / 100.0 + TOLERANCE || saving < least {
                failures.push(line);
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn skylake() {
    judge(Preset::Skylake, SHARE_OF_BEST);
}

#[test]
fn sapphire_rapids() {
    judge(Preset::SapphireRapids, SHARE_OF_BEST);
}

#[test]
fn epyc_rome() {
    judge(Preset::EpycRome, SHARE_OF_BEST);
}

/// At its power limit, probes see a burst of speed that it could not keep up, and charge for that.
#[test]
fn hybrid_laptop() {
    judge(Preset::HybridLaptop, 0.2);
}

#[test]
fn raspberry_pi() {
    judge(Preset::RaspberryPi, SHARE_OF_BEST);
}

/// Otherwise a share of the best saving would be no test.
#[test]
fn memory_bound_work_has_something_to_save_on_every_preset() {
    for preset in Preset::ALL {
        let best = best_saving(&steady_work(preset, Work::MEM, true), 10, on_the_worst_task);
        assert!(best > 0.05, "{preset}: {best}");
    }
}

/// Where probes are over a second apart, a job has few cycles in which to find its pace.
#[test]
fn a_short_job_under_a_costly_daemon_gets_most_of_its_best_saving() {
    const SECONDS: u64 = 24;
    let vices = Vices { tick_cost: ms(3), write_cost: ms(3) / 2, ..Vices::default() };
    let hardware = Hardware { vices, noise: 0.01, ..Hardware::uniform(2, 1, &MHZ) };
    let plain = Scenario::new(hardware, vec![Job::steady("task", 1, Work::MEM)]);
    let best = best_saving(&plain, SECONDS, on_the_worst_task);
    for seed in 0..8 {
        let effect = on_the_worst_task(&govern(&Scenario { seed, ..plain.clone() }, SECONDS));
        assert_within("share of the best", Some(effect.saving / best), SHARE_OF_BEST, 1.0);
        assert_within("slowdown", Some(effect.slowdown), 0.0, BUDGET / 100.0);
    }
}

/// A barrier job of so many minutes on every CPU of 512 policies, and the best that it could save.
fn on_a_full_node(minutes: u64) -> (Effect, f64) {
    const RANKS: u32 = 512;
    const STEP_MS: u64 = 50;
    let us = Duration::from_micros;
    let mhz: Vec<_> = (6..=15).map(|step| step * 200).collect();
    let mut hardware = Hardware {
        governor: Governor::Performance,
        noise: 0.01,
        vices: Vices {
            lag: us(500),
            tick_cost: us(40),
            read_cost: us(2),
            write_cost: us(25),
            sample_cost: us(2),
            stall_power: 0.7,
            ..Vices::default()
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
        passes: Some(minutes * MINUTE * 1000 / STEP_MS),
        ..Job::new("rank", vec![Phase::Counted(Work::MEM, instructions)])
    };
    let scenario = Scenario::new(hardware, vec![job]);

    let patience = 10 * MINUTE;
    let free = hold(&scenario, 1.0, patience);
    let mut brief = scenario.clone();
    brief.jobs[0].passes = Some(100);
    let brief_free = hold(&brief, 1.0, patience);
    let best = best_saving(&brief, patience, |outcome| Effect::between(&brief_free, outcome));
    let effect = Effect::between(&free, &govern(&scenario, patience));
    println!("{effect:?}, of at best {best:.4}");
    (effect, best)
}

#[test]
fn a_barrier_job_on_every_cpu_of_512_policies_ends_on_time_and_saves_something() {
    let (effect, _) = on_a_full_node(1);
    assert!(effect.slowdown <= 0.06 && effect.saving > 0.05, "{effect:?}");
}

#[test]
#[ignore = "takes some seconds"]
fn that_job_gets_most_of_its_best_saving() {
    let (effect, best) = on_a_full_node(5);
    assert!(effect.slowdown <= 0.06 && effect.saving >= SHARE_OF_BEST * best, "{effect:?}");
}

fn between(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start + rng.f64() * (range.end - range.start)
}

/// Half of the machines are free of each vice, so that no vice hides another.
fn perhaps(rng: &mut Rng, ideal: f64, range: Range<f64>) -> f64 {
    if rng.bool() { between(rng, range) } else { ideal }
}

/// Zero, or a time of up to `most_ms`, more often short than long.
fn delay(rng: &mut Rng, most_ms: f64) -> Duration {
    let share = perhaps(rng, 0.0, 0.0..1.0).powi(2);
    Duration::from_secs_f64(share * most_ms / 1e3)
}

/// For a machine that draws `idle`, and `busy` more with every CPU at the top step.
fn random_vices(rng: &mut Rng, idle: Watts, busy: Watts) -> Vices {
    Vices {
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
        vices: random_vices(rng, fixed, busy),
        ..hardware
    }
}

/// The longest from a lift until the whole chip has followed.
fn response(vices: &Vices) -> Duration {
    vices.lag + vices.lag_spread + vices.ramp + vices.memory_lag
}

/// Steady or phased tasks, from one to one more than there are CPUs.
fn random_jobs(rng: &mut Rng, hardware: &Hardware) -> Vec<Job> {
    let top = *hardware.clocks[0].steps.last().unwrap();
    // The promise covers no phase that is over before a machine this slow can be probed.
    let shortest = ms(200) + 40 * response(&hardware.vices);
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
    let (settings, vices) = (settings(budget), &hardware.vices);

    // What a task can lose at the slowest step before any policy could have raised its clock.
    let steps = &hardware.clocks[0].steps;
    let worst_loss = 1.0 - steps[0].hz() / (steps[steps.len() - 1].hz() * vices.boost);
    let stuck = vices.mailbox_writes.map_or(Duration::ZERO, |_| vices.mailbox_window);
    let allowance = 2 * settings.quantum() + (2 * response(vices) + stuck).mul_f64(worst_loss);
    // The counters show a sampling interrupt as the task's own time, so the promise leaves it out.
    let sampling = vices.sample_cost.div_duration_f64(ms(1));
    // Only an audit finds a memory path that follows late, and that may take the first minute.
    let audit_needed = vices.memory_share > 0.0 && !vices.memory_lag.is_zero();

    let (mut machine, mut engine) = rig(hardware.clone(), jobs.clone(), &settings);
    let first = run_to(&mut machine, &mut engine, MINUTE);
    let both = run_to(&mut machine, &mut engine, 2 * MINUTE);
    for (first, both) in first.tasks.iter().zip(&both.tasks) {
        let early = ("first", first.delay_seconds(), first.base_seconds);
        let late = ("second", both.delay_seconds() - early.1, both.base_seconds - early.2);
        // What a task left unspent in the first minute it may spend in the second.
        let unspent = (budget / 100.0 * early.2 - early.1).max(0.0);
        for ((minute, delay, base), credit) in [(early, 0.0), (late, unspent)] {
            let allowed =
                (budget / 100.0 + TOLERANCE + sampling) * base + allowance.as_secs_f64() + credit;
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
fn late_memory_behind_a_slow_ramp_is_found_and_a_scarce_mailbox_leaves_no_clock_slow() {
    for seed in [448, 566, 2724, 546, 1700, 1828] {
        assert_eq!(breach(seed), None);
    }
}

#[test]
fn a_lag_first_taken_for_none_and_shared_memory_that_is_seldom_slow_are_found() {
    for seed in [751, 1373, 1985] {
        assert_eq!(breach(seed), None);
    }
}

#[test]
fn a_phase_that_gains_more_than_its_clock_through_smt_is_still_charged() {
    assert_eq!(breach(5653), None);
}

#[test]
fn the_promise_holds_under_random_vices() {
    try_seeds(0..100);
}

#[test]
#[ignore = "the same, for a minute or two"]
fn the_promise_holds_on_thousands_of_machines() {
    try_seeds(100..3000);
}

/// A memory path that follows late is the vice that probes measure least surely.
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
            scenario.hardware.vices.memory_lag = ms(lag_ms);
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
