//! The uncore as a second knob.

use seeker_sim::{Governor, Phase, Preset, UncoreModel, Work};

use super::*;

fn with_uncore() -> PolicySettings {
    PolicySettings::Budget(budget::Settings { uncore: true, ..budget::Settings::new(percent(5.0)) })
}

/// Four CPUs beside an uncore that draws a third of what they do.
fn hardware(climb_ms: u64) -> Hardware {
    let steps = (8..=24).map(|step| Khz(step * 100_000)).collect();
    let uncore = UncoreModel { steps, power_share: 0.7, memory_share: 0.5, climb: ms(climb_ms) };
    let (uncore, fixed) = (Some(uncore), seeker_core::Watts(15.0));
    let plain = Hardware::uniform(4, 1, &MHZ);
    Hardware { uncore, fixed, governor: Governor::Performance, noise: 0.01, ..plain }
}

fn worst(outcome: &Outcome) -> Option<f64> {
    outcome.tasks.iter().filter_map(|task| task.slowdown).reduce(f64::max)
}

fn governed(hardware: Hardware, jobs: Vec<Job>, settings: &PolicySettings) -> Outcome {
    let (mut machine, mut engine) = rig(hardware, jobs, settings);
    run_to(&mut machine, &mut engine, 60)
}

#[test]
fn every_kind_of_work_keeps_the_bound() {
    let skylake = Preset::Skylake.hardware(&"0-15".parse().unwrap());
    for (machine, hardware) in [("plain", hardware(10)), ("skylake", skylake)] {
        for (name, work) in [("cpu", Work::CPU), ("mix", Work::MIX), ("mem", Work::MEM)] {
            for copies in [1, 4] {
                let (jobs, what) =
                    (vec![Job::steady(name, copies, work)], format!("{machine}: {copies} {name}"));
                let outcome = governed(hardware.clone(), jobs, &with_uncore());
                assert_within(&what, worst(&outcome), -0.1, 0.055);
                assert_within(&what, outcome.saving, 0.0, 1.0);
            }
        }
    }
}

#[test]
fn a_task_that_turns_memory_bound_is_not_overdrawn() {
    for (climb_ms, phase_ms) in [(10, 450), (10, 3000), (30, 7000), (0, 20_000)] {
        let phases = [Work::CPU, Work::MEM].map(|work| Phase::Timed(work, ms(phase_ms))).into();
        let outcome = governed(hardware(climb_ms), vec![Job::new("turns", phases)], &with_uncore());
        assert_within(&format!("phases of {phase_ms} ms"), worst(&outcome), 0.0, 0.055);
    }
}

#[test]
fn the_neediest_decides_and_it_is_off_unless_asked_for() {
    let compute = Job { cgroup: "/a".into(), ..Job::steady("cpu", 2, Work::CPU) };
    let rare = vec![Phase::Counted(Work::MEM, 4e5), Phase::Sleep(ms(200))];
    let service = |budget| Job { budget: Some(budget), ..Job::new("service", rare.clone()) };
    for (case, other, settings, range) in [
        ("alone", None, with_uncore(), 800..=1800),
        ("not asked for", None, settings(5.0), 0..=0),
        ("memory-bound work", Some(Job::steady("mem", 1, Work::MEM)), with_uncore(), 2100..=2400),
        ("a budget of 0 %", Some(service(percent(0.0))), with_uncore(), 2400..=2400),
        (
            "a latency budget",
            Some(service(percent(5.0).with_latency(true))),
            with_uncore(),
            2400..=2400,
        ),
    ] {
        let jobs = [compute.clone()].into_iter().chain(other).collect();
        let (mut machine, mut engine) = rig(hardware(10), jobs, &settings);
        let means = (50..60).map(|second| {
            run_to(&mut machine, &mut engine, second);
            engine.snapshot(0).uncores.first().map_or(0, |uncore| uncore.mean_khz.unwrap().0)
        });
        let mhz = means.sum::<u32>() / 10_000;
        assert!(range.contains(&mhz), "{case}: {mhz} MHz");
        assert_within(case, worst(&machine.outcome()), 0.0, 0.055);
    }
}
