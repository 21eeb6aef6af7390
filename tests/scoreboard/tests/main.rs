//! The budget policy, judged on named cases and on the whole corpus.

mod audit;
mod board;
mod bound;
mod cap;
mod measured;

use seeker_scoreboard::{Case, Run, Verdict};
use seeker_sim::Scenario;

/// A scenario of this folder, or one that is built in, at a budget of 5 %.
fn case(name: &str) -> Case {
    let path = format!("{}/tests/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    let is_built_in = Scenario::built_in().any(|it| it == name);
    Case::new(Scenario::load(if is_built_in { name } else { &path }).unwrap())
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
