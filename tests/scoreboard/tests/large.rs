//! A large node, whose writes and samples cost more, against a small one.

use crate::{job_on, judged};

/// Probes are sixteen times as far apart there, so it learns later. This fails once that costs little.
#[test]
fn known_failure_a_node_of_512_cpus_gets_less_of_the_best_saving_than_one_of_16() {
    for barrier in [false, true] {
        let [small, large] = [16, 512].map(|cpus| {
            let mut case = job_on(cpus).lasting(300);
            case.scenario.jobs[0].barrier = barrier;
            let (run, verdict) = judged(&case);
            assert!(run.totals.calibration.unwrap().allowance_seconds.0 <= 0.4);
            verdict.score / verdict.best
        });
        assert!(large > small / 3.0 && large < small - 0.05, "{small} and {large}");
    }
}
