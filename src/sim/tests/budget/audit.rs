//! What the audit reports, against the simulator's truth.

use seeker_core::{CpuId, Interval, Watts};
use seeker_sim::{Governor, Phase, Preset, Vices, Work};

use super::*;

fn holds(interval: Option<Interval>, truth: f64) -> bool {
    interval.is_some_and(|interval| (interval.low..=interval.high).contains(&truth))
}

/// Whether the intervals hold the slowdown and the saving of a few minutes of random work.
fn holds_the_truth(seed: u64, power_limit: bool) -> [bool; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let preset = Preset::ALL[seed as usize % 4];
    let mut hardware = preset.hardware(&(0..4).map(CpuId).collect());
    hardware.vices.power_limit = hardware.vices.power_limit.filter(|_| power_limit);
    let top = *hardware.clocks[0].steps.last().unwrap();
    let tasks = random.usize(1..=4);
    let job = |task| {
        let phase = |_| {
            let sensitivity = [0.05, random.f64(), 1.0][random.usize(..3)];
            let work = Work::measured(top, 0.3 + 2.0 * random.f64(), sensitivity);
            Phase::Timed(work, ms(random.u64(500..20_000)))
        };
        Job::new(&format!("task{task}"), (0..=(seed + task) % 3).map(phase).collect())
    };
    let jobs = (0..tasks as u64).map(job).collect();
    let (mut machine, mut engine) = rig(hardware, jobs, &settings(5.0));
    let outcome = run_to(&mut machine, &mut engine, 180 + seed % 60);
    let base: f64 = outcome.tasks.iter().map(|task| task.base_seconds).sum();
    let delay: f64 = outcome.tasks.iter().map(|task| task.delay_seconds()).sum();
    let audit = engine.totals().audit.unwrap();
    [holds(audit.slowdown, delay / base), holds(audit.saving, outcome.saving.unwrap())]
}

fn assert_coverage(runs: u64, power_limit: bool) {
    let results: Vec<_> = (0..runs).map(|seed| holds_the_truth(seed, power_limit)).collect();
    let share = |at: usize| results.iter().filter(|held| held[at]).count() as f64 / runs as f64;
    let shares = [share(0), share(1)];
    println!(
        "power limit {power_limit}: the slowdown and the saving are held in {shares:?} of runs"
    );
    assert!(shares.iter().all(|&share| share >= 0.9), "{shares:?}");
}

#[test]
#[ignore = "takes some seconds"]
fn the_intervals_hold_the_truth_nine_times_in_ten() {
    assert_coverage(200, false);
}

#[test]
#[ignore = "takes some seconds"]
fn so_they_do_under_a_power_limit() {
    assert_coverage(200, true);
}

#[test]
fn memory_that_follows_too_late_for_any_probe_is_found_charged_and_reported() {
    for lag in [15, 60] {
        let vices = Vices { memory_share: 0.15, memory_lag: ms(lag), ..Vices::default() };
        let hardware =
            Hardware { governor: Governor::Performance, vices, ..Hardware::uniform(1, 1, &MHZ) };
        let (mut machine, mut engine) =
            rig(hardware, vec![Job::steady("mem", 1, Work::MEM)], &settings(5.0));
        let outcome = run_to(&mut machine, &mut engine, 600);
        assert_within(&format!("{lag} ms late"), outcome.tasks[0].slowdown, 0.03, 0.055);
        let totals = engine.totals();
        assert_within("bias", totals.calibration.unwrap().probe_bias, 0.1, 0.3);
        let error =
            totals.audit.unwrap().saving.map(|saving| saving.mean - outcome.saving.unwrap());
        assert_within("the error of the measured saving", error, -0.015, 0.015);
    }
}

#[test]
fn a_policy_that_costs_energy_stands_down_and_says_why() {
    let hardware = Hardware { fixed: Watts(200.0), ..Hardware::uniform(1, 1, &MHZ) };
    let (mut machine, _) = rig(hardware, vec![Job::steady("cpu", 1, Work::CPU)], &settings(20.0));
    let mut engine = misled(&machine, 20.0, |offers| {
        offers.iter_mut().for_each(|offer| offer.energy = 1.0 - offer.extra)
    });
    let mut said = false;
    for seconds in (30..=900).step_by(30) {
        run_to(&mut machine, &mut engine, seconds);
        said |= engine.problems().any(|problem| problem.contains("more energy"));
    }
    assert!(said);
    assert_within("slowdown", machine.outcome().tasks[0].slowdown, 0.02, 0.1);
}
