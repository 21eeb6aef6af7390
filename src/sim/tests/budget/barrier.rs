//! A job whose ranks spin at a barrier is as slow as its slowest rank at each step. These
//! spin in no runtime that seeker knows, so only its calendar keeps them in step.

use seeker_sim::{Phase, Ranks, Work};

use super::*;

const NODES: usize = 64;
/// Each has a clock of its own.
const RANKS_PER_NODE: usize = 2;

fn check(name: &str, work: Work, step_ms: u64, jitter: f64, noise: f64) {
    let what = format!("{name}, {step_ms} ms steps, jitter {jitter}, noise {noise}");
    // Outside Slurm, nothing shows that the job has other nodes. The bound is then the budget and a
    // point, and an allowance of 0.1 s. The manual states the known failure for noisy work.
    let is_erratic = work != Work::MEM && jitter > 0.0;
    let unaided = if is_erratic { 0.11 } else { 0.06 + 0.1 / 20.0 };
    for (cgroup, most) in [("/system.slice/slurmstepd.scope/job_1/step_0", 0.06), ("/", unaided)] {
        let Effect { slowdown, saving } = run(cgroup, work, step_ms, jitter, noise);
        assert_within(&format!("{what}, in {cgroup}"), Some(slowdown), 0.0, most);
        assert!(saving > if work == Work::MEM { 0.05 } else { -0.05 }, "{what}: saved {saving}");
    }
}

/// Runs a job of about 20 s at 5 %.
fn run(cgroup: &str, work: Work, step_ms: u64, jitter: f64, noise: f64) -> Effect {
    let mhz: Vec<_> = (11..=22).map(|step| step * 100).collect();
    let ranks = (NODES * RANKS_PER_NODE) as u32;
    let hardware = Hardware { noise, ..Hardware::uniform(ranks, 1, &mhz) };
    let instructions = step_ms as f64 * 1e6 / work.nanos_at(Khz(2_200_000));
    let job = Job {
        copies: ranks as usize,
        pinned: true,
        barrier: true,
        jitter,
        cgroup: cgroup.into(),
        ranks: Ranks { known_runtime: false, ..Ranks::default() },
        passes: Some(20_000 / step_ms),
        ..Job::new("rank", vec![Phase::Counted(work, instructions)])
    };
    let scenario = Scenario::new(hardware, vec![job]);
    Effect::between(&hold(&scenario, 1.0, HOUR), &cluster::govern(&scenario, NODES))
}

#[test]
fn sixty_four_nodes_finish_within_the_budget_and_a_point() {
    check("mem", Work::MEM, 50, 0.0, 0.01);
    check("mix", Work::MIX, 20, 0.0, 0.02);
    check("cpu", Work::CPU, 100, 0.03, 0.0);
}

#[test]
#[ignore = "takes a minute"]
fn so_do_jobs_of_every_grain_and_balance() {
    for (name, work) in [("mem", Work::MEM), ("mix", Work::MIX), ("cpu", Work::CPU)] {
        for step_ms in [4, 30, 500] {
            for (jitter, noise) in [(0.0, 0.0), (0.0, 0.03), (0.03, 0.0), (0.2, 0.02)] {
                check(name, work, step_ms, jitter, noise);
            }
        }
    }
}
