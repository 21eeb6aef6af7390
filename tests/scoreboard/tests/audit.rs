//! Work on which an audit is easily wrong.

use seeker_core::Slowdown;
use seeker_scoreboard::{Case, Verdict};
use seeker_sim::Preset;

use crate::{case, judged};

#[track_caller]
fn audited(case: Case) -> Verdict {
    let (run, verdict) = judged(&case);
    let holds =
        verdict.audit.iter().all(|it| it.is_some_and(|(interval, truth)| interval.holds(truth)));
    assert!(holds && run.problems.is_empty(), "{}: {verdict}", case.scenario.name);
    verdict
}

#[test]
fn with_no_clock_lowered_it_finds_only_what_watching_costs() {
    for name in ["audit-phases", "lammps-moving", "build", "audit-sample-cost"] {
        let verdict = audited(case(name).lasting(300).with_budget(Slowdown::NONE));
        assert!(verdict.audit.iter().flatten().all(|(it, _)| it.half_width() < 0.005), "{name}");
    }
}

#[test]
fn phases_are_not_taken_for_a_slowdown_or_a_loss() {
    for name in ["audit-phases", "audit-phases-skylake", "server"] {
        assert!(audited(case(name).lasting(1200)).score > 0.02, "{name}");
    }
}

#[test]
fn a_power_limit_that_it_cannot_read_is_not_taken_for_its_own_saving() {
    audited(case("audit-tdp").lasting(1200));
    audited(case("audit-full-node"));
}

#[test]
fn the_saving_of_an_idle_machine_is_that_of_the_whole_run() {
    audited(Case::new(case("laptop").scenario.with_preset(Preset::Skylake)).lasting(1200));
}

#[test]
fn steady_work_is_known_to_two_points_in_half_an_hour() {
    for preset in Preset::ALL {
        let mut steady = case("audit-full-node").lasting(1800);
        steady.scenario.jobs[0].copies = 4;
        let steady = Case::new(steady.scenario.with_preset(preset));
        let (_, verdict) = judged(&steady);
        assert!(verdict.audit[0].is_some(), "{preset:?}");
        for (interval, _) in verdict.audit.into_iter().flatten() {
            assert!(interval.half_width() < 0.02, "{preset:?}: {verdict}");
        }
    }
}

/// Slowed work leaves power to other work, and only the longest lifts show that.
#[test]
fn known_failure_under_a_power_limit_the_slowdown_of_mixed_work_is_overstated() {
    let overstated = [0, 1, 2, 3].map(|seed| {
        let mut scenario = case("mixed").scenario.with_preset(Preset::Skylake);
        scenario.seed += seed;
        let audit = judged(&Case::new(scenario).lasting(1200)).1.audit;
        let [(slowdown, truth), (saving, saved)] = audit.map(Option::unwrap);
        assert!(saving.holds(saved) && slowdown.low - truth < 0.01);
        slowdown.mean - truth
    });
    assert!(overstated.iter().all(|&by| by > 0.0), "{overstated:?}");
}
