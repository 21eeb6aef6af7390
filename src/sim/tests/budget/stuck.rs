//! A clock that ignores a lift, and one that the hardware's power limit holds where it was.

use seeker_core::{CpuId, Watts};
use seeker_sim::{Preset, Quirks, Work};

use super::*;

/// When the daemon first gave up on a clock that stayed slow, if it did within two minutes.
fn gave_up(scenario: &Scenario, budget: f64) -> Option<u64> {
    let mut machine = Simulator::new(scenario, Knob::Ceiling);
    let mut engine = told(Engine::new(&settings(budget), machine.topology()).unwrap(), &machine);
    (10..=120).step_by(10).find(|&seconds| {
        run_to(&mut machine, &mut engine, seconds);
        engine.problems().any(|problem| problem.contains("stayed slow"))
    })
}

#[test]
fn a_clock_that_the_power_limit_holds_at_its_last_ceiling_is_not_stuck() {
    let mut alarms = Vec::new();
    for preset in [Preset::Skylake, Preset::SapphireRapids, Preset::HybridLaptop] {
        for name in ["mixed", "build"] {
            let scenario = Scenario::load(name).unwrap().with_preset(preset);
            for budget in [2.0, 5.0, 10.0] {
                let when = gave_up(&scenario, budget);
                alarms.extend(when.map(|at| format!("{} at {budget} %, by {at} s", scenario.name)));
            }
        }
    }
    assert!(alarms.is_empty(), "{alarms:#?}");
}

#[test]
fn a_clock_that_ignores_a_lift_is_found_with_or_without_a_power_limit() {
    let plain = Preset::Skylake.hardware(&(0..8).map(CpuId).collect());
    let limit = plain.quirks.power_limit.unwrap();
    // Under the lower limit, the other clocks use up what the stuck ones leave.
    for (power_limit, others) in [(None, 6), (Some(limit), 0), (Some(Watts(limit.0 * 0.7)), 6)] {
        // Firmware takes so many writes a minute, and the last may be a lowering.
        let found = (1..=8).filter_map(|writes| {
            let quirks =
                Quirks { power_limit, mailbox_writes: Some(writes), ..plain.quirks.clone() };
            let on = |cpus: &str, job| Job { cpus: cpus.parse().ok(), pinned: true, ..job };
            let jobs = vec![
                on("0-1", Job::steady("memory", 2, Work::MEM)),
                on("2-7", Job::steady("compute", others, Work::CPU)),
            ];
            gave_up(&Scenario::new(Hardware { quirks, ..plain.clone() }, jobs), 5.0)
        });
        assert!(found.count() > 0, "{power_limit:?}, {others} other tasks");
    }
}
