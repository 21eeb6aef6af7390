//! Caps that are easily passed, or kept at too high a price.

use seeker_core::{Watts, budget::Settings};
use seeker_scoreboard::{Case, Run};

use crate::{case, job_on, judged};

fn capped(case: Case, watts: f64) -> Case {
    Case { settings: Settings::cap_alone(Watts(watts)), ..case }
}

#[test]
fn a_cap_costs_a_job_no_more_than_it_must_on_any_size_of_node() {
    for cpus in [16, 256, 512, 1024] {
        let mean = |run: Run| run.outcome.joules.0 / run.outcome.seconds;
        let budgeted = mean(Run::of(&job_on(cpus).lasting(120)));
        // The second is over the most that the hardware allows itself.
        for (watts, most) in [(1.02 * budgeted, 0.07), (10.0 * f64::from(cpus), 0.01)] {
            let (_, verdict) = judged(&capped(job_on(cpus), watts));
            assert!(verdict.slowdown < most, "{cpus} CPUs at {watts} W: {verdict}");
        }
    }
}

#[test]
fn bursts_that_no_second_would_notice_are_hardly_slowed() {
    assert!(judged(&capped(case("cap-bursts"), 66.0)).1.slowdown < 0.04);
}

#[test]
fn a_slow_counter_keeps_the_cap() {
    judged(&capped(case("cap-slow-counter"), 61.0));
}

#[test]
fn a_budget_that_a_job_chose_does_not_change_its_share() {
    let mut case = case("cap-fair");
    case.settings.power_cap = Some(Watts(210.0));
    let tasks = judged(&case).0.outcome.tasks;
    let [generous, zero] = [0, 32].map(|at| tasks[at].slowdown.unwrap());
    assert!((generous - zero).abs() < 0.02 && zero < 0.25, "{generous} and {zero}");
}
