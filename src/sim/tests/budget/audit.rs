//! What the audit reports, against the simulator's truth.

use seeker_core::Watts;
use seeker_sim::{Governor, Quirks, Work};

use super::*;

#[test]
fn memory_that_follows_too_late_for_any_probe_is_found_charged_and_reported() {
    for lag in [15, 60] {
        let quirks = Quirks { memory_share: 0.15, memory_lag: ms(lag), ..Quirks::default() };
        let hardware =
            Hardware { governor: Governor::Performance, quirks, ..Hardware::uniform(1, 1, &MHZ) };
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
    let mut engine = misled(&machine, budget::Settings::new(percent(20.0)), |offers| {
        offers.iter_mut().for_each(|offer| offer.energy = 1.0 - offer.extra)
    });
    let mut said = false;
    for seconds in (30..=900).step_by(30) {
        run_to(&mut machine, &mut engine, seconds);
        said |= engine.problems().any(|problem| problem.contains("more energy"));
    }
    assert!(said);
    assert_within("slowdown", machine.outcome().tasks[0].slowdown, 0.0, 0.1);
}
