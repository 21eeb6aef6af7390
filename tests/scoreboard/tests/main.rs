//! The budget policy, judged on named cases and on the whole corpus.

mod audit;
mod board;
mod bound;
mod cap;
mod large;
mod measured;

use seeker_core::{CpuId, CpuSet};
use seeker_scoreboard::{Case, Run, Verdict};
use seeker_sim::{Governor, Hardware, Preset, Scenario};

/// A scenario of this folder, or one that is built in, at a budget of 5 %.
fn case(name: &str) -> Case {
    let path = format!("{}/tests/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let is_built_in = Scenario::built_in().any(|it| it == name);
    Case::new(Scenario::load(if is_built_in { name } else { &path }).unwrap())
}

/// A memory-bound job with a rank on each CPU of a Sapphire Rapids.
fn job_on(cpus: u32) -> Case {
    let mut case = case("cap-job").lasting(30);
    let hardware = Preset::SapphireRapids.hardware(&(0..cpus).map(CpuId).collect::<CpuSet>());
    case.scenario.hardware = Hardware { governor: Governor::Performance, ..hardware };
    case.scenario.jobs[0].copies = cpus as usize;
    case
}

/// Runs a case, which must keep its bound.
#[track_caller]
fn judged(case: &Case) -> (Run, Verdict) {
    let run = Run::of(case);
    let verdict = run.verdict(case);
    println!("{}: {verdict} {:?}", case.scenario.name, run.problems);
    assert!(verdict.excess <= 0.0, "{}: {verdict}", case.scenario.name);
    (run, verdict)
}
