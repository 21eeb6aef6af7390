//! What the audit reports, against the simulator's truth.

use seeker_core::{CpuId, Interval, Watts};
use seeker_sim::{Governor, Phase, Preset, Ranks, Vices, Work};

use super::*;

fn holds(interval: Option<Interval>, truth: f64) -> bool {
    interval.is_some_and(|interval| (interval.low..=interval.high).contains(&truth))
}

/// Each real program's spans, as a length and an instruction rate over the program's mean.
type Rhythms = Vec<Vec<(Duration, f64)>>;

fn rhythms() -> Option<Rhythms> {
    let folder = seeker_testkit::data("data/traces")?;
    let read = |name| {
        let text = std::fs::read_to_string(folder.join(format!("npb-{name}.C.csv"))).unwrap();
        let numbers = |line: &str| line.split(',').map(|it| it.parse().unwrap()).collect();
        let rows: Vec<Vec<f64>> = text.lines().skip(1).map(numbers).collect();
        let [ns, instructions] = [0, 1].map(|at| rows.iter().map(|row| row[at]).sum::<f64>());
        let span = |row: &Vec<f64>| {
            (Duration::from_nanos(row[0] as u64), row[1] / row[0] * ns / instructions)
        };
        rows.iter().map(span).collect()
    };
    Some(["cg", "ep", "ft", "is", "mg"].map(read).into())
}

/// Tasks whose work changes at random, a real program's rhythm, or a job that spins at barriers.
/// Some start late, so the load drifts, and a third of the work has nothing to save.
fn random_jobs(seed: u64, top: Khz, rhythms: &Rhythms) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(seed);
    let tasks = random.usize(1..=4);
    let work = |random: &mut fastrand::Rng| {
        let sensitivity = [0.05, random.f64(), 1.0][random.usize(..3)];
        Work::measured(top, 0.3 + 2.0 * random.f64(), sensitivity)
    };
    let counted = |work: Work, time: Duration| {
        Phase::Counted(work, time.as_nanos() as f64 / work.nanos_at(top))
    };
    let kind = seed / 4 % 4;
    if kind == 0 {
        let step = counted(work(&mut random), ms(random.u64(3..300)));
        let loads = if random.bool() { vec![1.0, 0.4 + 0.6 * random.f64()] } else { Vec::new() };
        let ranks = Ranks { loads, spin_ipc: 0.05 + 3.0 * random.f64(), ..Ranks::default() };
        let job = Job {
            barrier: true,
            ranks,
            jitter: 0.3 * random.f64().powi(2),
            ..Job::new("rank", vec![step])
        };
        return vec![Job { copies: tasks.max(2), pinned: true, ..job }];
    }
    let job = |task: u64| {
        let phases = if kind == 1 {
            let Work { cycles, stall_ns } = work(&mut random);
            let span = |&(time, rate): &(_, f64)| {
                counted(Work { cycles: cycles / rate, stall_ns: stall_ns / rate }, time)
            };
            random.choice(rhythms).unwrap().iter().filter(|span| span.1 > 0.0).map(span).collect()
        } else {
            let phase = |_| Phase::Timed(work(&mut random), ms(random.u64(500..20_000)));
            (0..=(seed + task) % 3).map(phase).collect()
        };
        Job { start: ms(task * random.u64(..40_000)), ..Job::new(&format!("task{task}"), phases) }
    };
    (0..tasks as u64).map(job).collect()
}

/// Whether the intervals hold the slowdown and the saving of a few minutes of random work.
fn holds_the_truth(seed: u64, power_limit: bool, rhythms: &Rhythms) -> [bool; 2] {
    let preset = Preset::ALL[seed as usize % 4];
    let mut hardware = preset.hardware(&(0..4).map(CpuId).collect());
    hardware.vices.power_limit = hardware.vices.power_limit.filter(|_| power_limit);
    let top = *hardware.clocks[0].steps.last().unwrap();
    let jobs = random_jobs(seed, top, rhythms);
    let (mut machine, mut engine) = rig(hardware, jobs, &settings(5.0));
    let outcome = run_to(&mut machine, &mut engine, 180 + seed % 60);
    let base: f64 = outcome.tasks.iter().map(|task| task.base_seconds).sum();
    let delay: f64 = outcome.tasks.iter().map(|task| task.delay_seconds()).sum();
    let audit = engine.totals().audit.unwrap();
    [holds(audit.slowdown, delay / base), holds(audit.saving, outcome.saving.unwrap())]
}

fn assert_coverage(runs: u64, power_limit: bool) {
    let Some(rhythms) = rhythms() else { return };
    let results: Vec<_> =
        (0..runs).map(|seed| holds_the_truth(seed, power_limit, &rhythms)).collect();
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

#[test]
fn once_the_probes_agree_with_it_the_audit_costs_under_three_percent_of_the_saving() {
    let saved = |audit| {
        let settings = budget::Settings { audit, ..budget::Settings::new(percent(5.0)) };
        let jobs = vec![Job::steady("mem", 1, Work::MEM)];
        let (mut machine, mut engine) =
            rig(Hardware::uniform(1, 1, &MHZ), jobs, &PolicySettings::Budget(settings));
        let [early, late] = [200, 1200].map(|seconds| run_to(&mut machine, &mut engine, seconds));
        (late.full_speed_joules.0 - late.joules.0) - (early.full_speed_joules.0 - early.joules.0)
    };
    assert_within("the share that it costs", Some(1.0 - saved(true) / saved(false)), 0.0, 0.03);
}
