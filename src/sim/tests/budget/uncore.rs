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

/// The most that one fixed pair of steps saves within 5 %.
fn best_fixed(hardware: &Hardware, jobs: &[Job]) -> f64 {
    let scenario = Scenario::new(hardware.clone(), jobs.into());
    let saving = |core: Khz, uncore: Khz| {
        let mut machine = Simulator::new(&scenario, Knob::Ceiling);
        let speeds: Vec<_> = (0..hardware.clocks.len()).map(|id| (DomainId(id), core)).collect();
        machine.set_speeds(&speeds).unwrap();
        machine.set_uncore(0, uncore).unwrap();
        machine.wait(Moment(ms(5000)), false).unwrap();
        Some(machine.outcome()).filter(|outcome| worst(outcome) <= Some(0.05))?.saving
    };
    let uncores = &hardware.uncore.as_ref().unwrap().steps;
    let under = |&core: &Khz| uncores.iter().filter_map(move |&uncore| saving(core, uncore));
    hardware.clocks[0].steps.iter().flat_map(under).fold(0.0, f64::max)
}

/// Mixed work can afford only the first steps of either knob, which teach little about their power.
#[test]
fn every_kind_of_work_keeps_the_bound_and_gets_much_of_its_best_saving() {
    let skylake = Preset::Skylake.hardware(&"0-15".parse().unwrap());
    for (machine, hardware) in [("plain", hardware(10)), ("skylake", skylake)] {
        for (name, work, share) in
            [("cpu", Work::CPU, 0.7), ("mix", Work::MIX, 0.4), ("mem", Work::MEM, 0.7)]
        {
            for copies in [1, 4] {
                let (jobs, what) =
                    (vec![Job::steady(name, copies, work)], format!("{machine}: {copies} {name}"));
                let outcome = governed(hardware.clone(), jobs.clone(), &with_uncore());
                assert_within(&what, worst(&outcome), -0.1, 0.055);
                assert_within(&what, outcome.saving, share * best_fixed(&hardware, &jobs), 1.0);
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
        ("alone", None, with_uncore(), 800..=1500),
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
        let means = (20..30).map(|second| {
            run_to(&mut machine, &mut engine, second);
            engine.snapshot(0).uncores.first().map_or(0, |uncore| uncore.mean_khz.unwrap().0)
        });
        let mhz = means.sum::<u32>() / 10_000;
        assert!(range.contains(&mhz), "{case}: {mhz} MHz");
        assert_within(case, worst(&machine.outcome()), 0.0, 0.055);
    }
}
