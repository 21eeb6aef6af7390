//! Parallel jobs, judged by their wall time. The policy sees their waiting only through samples.

use seeker_core::{Khz, Watts};
use seeker_sim::{Governor, Phase, Ranks, Work};

use super::*;

const TOP: Khz = Khz(3_000_000);
/// The budget and a point.
const MOST_LATE: f64 = 0.06;

/// Clocks of 1 to 3 GHz, whose readings have 2 % of noise.
fn node(cpus: u32, per_domain: u32) -> Hardware {
    let mhz: Vec<_> = (5..=15).map(|step| step * 200).collect();
    Hardware {
        governor: Governor::Performance,
        fixed: Watts(1.875 * f64::from(cpus)),
        noise: 0.02,
        ..Hardware::uniform(cpus / per_domain, per_domain, &mhz)
    }
}

/// Each step takes `step_ms` at full speed, before any jitter or load.
fn job(copies: usize, work: Work, step_ms: u64, seconds: u64) -> Job {
    let instructions = step_ms as f64 * 1e6 / work.nanos_at(TOP);
    Job {
        copies,
        pinned: true,
        barrier: true,
        passes: Some(seconds * 1000 / step_ms),
        ..Job::new("rank", vec![Phase::Counted(work, instructions)])
    }
}

/// Against the same job with no daemon, by the wall clock.
fn effect(scenario: &Scenario, outcome: &Outcome) -> Effect {
    Effect::between(&hold(scenario, 1.0, HOUR), outcome)
}

fn on_one_node(scenario: &Scenario) -> Effect {
    effect(scenario, &govern(scenario, HOUR))
}

/// 64 memory-bound ranks, for a minute or for 60 steps.
fn judge_sixty_four(nodes: usize, cases: &[(u64, f64)], seeds: u64) {
    let mut failures = Vec::new();
    for &(step_ms, jitter) in cases {
        let job = Job { jitter, ..job(64, Work::MEM, step_ms, 60.max(step_ms * 60 / 1000)) };
        let plain = Scenario::new(node(64, if nodes == 1 { 2 } else { 1 }), vec![job]);
        for seed in 0..seeds {
            let scenario = Scenario { seed, ..plain.clone() };
            let effect = effect(&scenario, &cluster::govern(&scenario, nodes));
            let line = format!("{step_ms} ms steps, jitter {jitter}, seed {seed}: {effect:.4?}");
            failures.extend((effect.slowdown > MOST_LATE || effect.saving < 0.0).then_some(line));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

const CORNERS: [(u64, f64); 5] = [(2, 0.03), (2, 0.3), (30, 0.1), (2000, 0.0), (2000, 0.3)];

fn grid() -> Vec<(u64, f64)> {
    let jitters = |step_ms| [0.0, 0.03, 0.1, 0.3].map(|jitter| (step_ms, jitter));
    [2, 30, 300, 2000].into_iter().flat_map(jitters).collect()
}

#[test]
fn sixty_four_ranks_on_one_node_end_on_time() {
    judge_sixty_four(1, &CORNERS, 1);
}

#[test]
#[ignore = "takes minutes"]
fn on_one_node_that_holds_for_every_grain_and_jitter() {
    judge_sixty_four(1, &grid(), 2);
}

#[test]
#[ignore = "takes minutes"]
fn and_so_it_does_on_sixty_four() {
    judge_sixty_four(64, &grid(), 1);
}

#[test]
fn ranks_of_every_shape_end_on_time_and_slack_is_reclaimed() {
    let plain = Ranks::default;
    let unequal = || Ranks { loads: vec![1.0, 0.5], ..plain() };
    let shifting = |passes| Ranks { shift_passes: Some(passes), ..unequal() };
    let mut failures = Vec::new();
    for (case, work, step_ms, jitter, ranks, saves) in [
        ("unequal", Work::CPU, 20, 0.0, unequal(), true),
        ("unequal, short steps", Work::CPU, 5, 0.01, unequal(), true),
        ("work as brief as a sample", Work::CPU, 2, 0.01, unequal(), false),
        ("steps that keep exact time with the samples", Work::CPU, 2, 0.0, unequal(), false),
        ("unequal, long steps", Work::CPU, 1000, 0.0, unequal(), false),
        ("unequal, with jitter", Work::CPU, 20, 0.1, unequal(), false),
        ("unequal and memory-bound", Work::MEM, 20, 0.0, unequal(), true),
        ("the heavy rank changes at each barrier", Work::CPU, 20, 0.0, shifting(1), false),
        ("the same, with long steps", Work::CPU, 2000, 0.0, shifting(1), false),
        ("it changes after five long steps", Work::CPU, 1000, 0.0, shifting(5), false),
        ("it changes every ten seconds", Work::CPU, 20, 0.0, shifting(500), false),
        ("neighbours", Work::MEM, 20, 0.2, Ranks { neighbours: true, ..plain() }, true),
        ("unequal neighbours", Work::CPU, 20, 0.0, Ranks { neighbours: true, ..unequal() }, true),
        ("a fast spin", Work::MEM, 5, 0.2, Ranks { spin_ipc: 3.0, ..plain() }, true),
        ("a slow spin", Work::MEM, 5, 0.2, Ranks { spin_ipc: 0.05, ..plain() }, true),
        (
            "a slow spin beside computing",
            Work::CPU,
            2,
            0.3,
            Ranks { spin_ipc: 0.05, ..plain() },
            false,
        ),
        (
            "a tenth is work in the runtime",
            Work::MEM,
            10,
            0.05,
            Ranks { runtime_cycles: 3e6, ..plain() },
            false,
        ),
        ("half is", Work::MEM, 10, 0.05, Ranks { runtime_cycles: 3e7, ..plain() }, false),
        (
            "an unknown runtime",
            Work::MEM,
            50,
            0.03,
            Ranks { known_runtime: false, ..plain() },
            false,
        ),
    ] {
        let job = Job { jitter, ranks, ..job(8, work, step_ms, 120) };
        let effect = on_one_node(&Scenario::new(node(8, 1), vec![job]));
        let line = format!("{case}: {effect:.4?}");
        println!("{line}");
        let least_saving = if saves { 0.1 } else { -0.01 };
        failures
            .extend((effect.slowdown > MOST_LATE || effect.saving < least_saving).then_some(line));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_program_that_only_seems_to_wait_harms_no_neighbour() {
    let ranks = Ranks { runtime_cycles: 3e8, ..Ranks::default() };
    let seeming = Job { ranks, ..job(1, Work::MEM, 5, 3000) };
    let neighbour = Job { cgroup: "/other".into(), ..Job::steady("neighbour", 1, Work::CPU) };
    let outcome = govern(&Scenario::new(node(2, 2), vec![seeming, neighbour]), 60);
    assert_within("the neighbour's slowdown", outcome.named("neighbour").slowdown, 0.0, 0.055);
}

#[test]
fn the_shapes_of_lammps_end_on_time() {
    for (name, least_saving) in [("balanced", 0.02), ("unequal", 0.2), ("moving", 0.02)] {
        let mut scenario = Scenario::load(&format!("lammps-{name}")).unwrap();
        scenario.jobs[0].passes = Some(12_000);
        let effect = on_one_node(&scenario);
        println!("{name}: {effect:.4?}");
        assert!(
            effect.slowdown <= MOST_LATE && effect.saving >= least_saving,
            "{name}: {effect:?}"
        );
    }
}
