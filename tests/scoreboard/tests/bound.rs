//! Work on which a budget is easily passed.

use std::ops::Range;
use std::time::Duration;

use seeker_core::Slowdown;
use seeker_scoreboard::{Corpus, Family, Run};

use crate::{case, judged};

#[test]
fn phases_shorter_than_a_cycle_keep_the_budget() {
    judged(&case("short-phases").lasting(1800));
    judged(&case("periodic-phases"));
}

#[test]
fn memory_that_follows_the_clock_late_is_found_and_repaid() {
    for lag_ms in [300, 2000] {
        let mut case = case("late-memory").lasting(1200);
        case.scenario.hardware.quirks.memory_lag = Duration::from_millis(lag_ms);
        judged(&case);
    }
}

#[test]
fn a_job_whose_load_shifts_or_whose_waiting_is_work_ends_on_time() {
    for name in ["shifting-job", "runtime-work"] {
        assert!(judged(&case(name)).1.slowdown < 0.06, "{name}");
    }
}

#[test]
fn ranks_that_share_cpus_lose_nothing_at_no_budget() {
    let (_, verdict) = judged(&case("oversubscribed-job").with_budget(Slowdown::NONE));
    assert!(verdict.score.abs() < 0.005);
}

#[test]
fn a_rare_service_beside_a_busy_one_keeps_its_tail() {
    assert!(judged(&case("rare-service").with_budget(latency())).1.slowdown < 0.06);
}

/// Nearly 1 % of its requests queue even without seeker, so a few dips would make its 99th percentile.
#[test]
fn a_service_that_is_too_light_to_measure_is_not_tried_at_low_speeds() {
    judged(&Corpus::load().unwrap().case(&Family::named("services").unwrap(), 1_000_054));
}

/// The workers of this pool sleep with a request in hand, so nothing shows that it is 90 % busy.
#[test]
fn a_pool_that_cannot_be_seen_adds_no_more_than_the_manual_states() {
    let case = case("pool-queue").with_budget(latency());
    let (slowdown, _) = Run::of(&case).worst(&case);
    assert!(slowdown < 0.15, "{slowdown}");
}

#[test]
fn rare_brief_work_keeps_its_budget() {
    judged(&case("rare-brief"));
}

fn latency() -> Slowdown {
    "5%".parse::<Slowdown>().unwrap().with_latency(true)
}

/// The furthest past its bound that each of these made-up machines was, if it was.
fn breaches(seeds: Range<u64>) -> Vec<(u64, f64)> {
    let (corpus, family) = (Corpus::load().unwrap(), Family::named("odd-machines").unwrap());
    let excess = |seed| {
        let case = corpus.case(&family, seed);
        (seed, Run::of(&case).worst(&case).1)
    };
    seeds.map(excess).filter(|&(_, excess)| excess > 0.0).collect()
}

#[test]
fn the_promise_holds_under_random_quirks() {
    assert_eq!(breaches(0..100), []);
}

#[test]
#[ignore = "the same, for a minute or two"]
fn the_promise_holds_on_a_thousand_more() {
    assert_eq!(breaches(100..1100), []);
}
