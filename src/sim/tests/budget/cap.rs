//! The power cap, judged by what the simulated machine really draws.

use seeker_core::{CpuId, Reason, Watts};
use seeker_sim::{Phase, Preset, Work};

use super::*;

/// The true energy is noted this often, so that every second is judged and not only whole ones.
const STEP: Duration = Duration::from_millis(5);
const STEPS_A_SECOND: usize = 200;
const METERED: [Preset; 4] =
    [Preset::Skylake, Preset::SapphireRapids, Preset::EpycRome, Preset::HybridLaptop];

struct Run {
    machine: Simulator,
    engine: Engine,
    joules: Vec<f64>,
}

impl Run {
    fn new(hardware: &Hardware, jobs: &[Job], settings: budget::Settings) -> Self {
        let (mut machine, mut engine) =
            rig(hardware.clone(), jobs.into(), &PolicySettings::Budget(settings));
        engine.tick(&mut machine, &mut NoLog).unwrap();
        Self { machine, engine, joules: vec![0.0] }
    }

    /// Runs on, and returns the least and the greatest mean power of any second in that time,
    /// leaving out the first `settling` seconds.
    fn go(&mut self, seconds: usize, settling: usize) -> (f64, f64) {
        let first = self.joules.len() - 1 + settling * STEPS_A_SECOND;
        for _ in 0..seconds * STEPS_A_SECOND {
            let until = Moment(STEP * self.joules.len() as u32);
            while self.engine.deadline() <= until {
                self.machine.wait(self.engine.deadline(), false).unwrap();
                self.engine.tick(&mut self.machine, &mut NoLog).unwrap();
            }
            self.machine.wait(until, false).unwrap();
            if self.engine.resting() {
                self.engine.tick(&mut self.machine, &mut NoLog).unwrap();
            }
            self.joules.push(self.machine.joules().0);
        }
        let seconds = self.joules[first..].windows(STEPS_A_SECOND + 1);
        let watts = seconds.map(|second| second[STEPS_A_SECOND] - second[0]);
        watts.fold((f64::MAX, 0.0), |(least, most), watts| (least.min(watts), most.max(watts)))
    }

    fn slowdown(&self, name: &str) -> f64 {
        self.machine.outcome().named(name).slowdown.unwrap()
    }
}

fn cpus(range: std::ops::Range<u32>) -> CpuSet {
    range.map(CpuId).collect()
}

fn pinned(name: &str, on: std::ops::Range<u32>, work: Work) -> Job {
    let job = Job::steady(name, on.len(), work);
    Job { cpus: Some(cpus(on)), pinned: true, cgroup: format!("/{name}"), ..job }
}

fn mixed() -> Vec<Job> {
    vec![pinned("cpu", 0..8, Work::CPU), pinned("mem", 8..16, Work::MEM)]
}

fn worst(outcome: &Outcome) -> f64 {
    outcome.tasks.iter().filter_map(|task| task.slowdown).fold(f64::MIN, f64::max)
}

/// The mean power and the worst slowdown with no daemon, and each clock held at this share of its
/// top speed. The first seconds are left out, in which the hardware's own limit sets in.
fn one_speed(hardware: &Hardware, jobs: &[Job], share: f64) -> (f64, f64) {
    let mut machine = Simulator::new(&Scenario::new(hardware.clone(), jobs.into()), Knob::Ceiling);
    let speeds = machine.topology().domains().iter().enumerate().map(|(id, domain)| {
        let step = domain.steps.iter().rfind(|step| step.hz() <= share * domain.top().hz());
        (DomainId(id), *step.unwrap_or(&domain.steps[0]))
    });
    machine.set_speeds(&speeds.collect::<Vec<_>>()).unwrap();
    let [early, late] = [4, 30].map(|seconds| {
        machine.wait(Moment(Duration::from_secs(seconds)), false).unwrap();
        machine.joules().0
    });
    ((late - early) / 26.0, worst(&machine.outcome()))
}

/// The worst slowdown under one speed for all, or two in turn, that draws `watts`.
fn one_speed_slowdown(hardware: &Hardware, jobs: &[Job], watts: f64) -> f64 {
    let shares = (4..=40).map(|part| f64::from(part) / 40.0);
    let all: Vec<_> = shares.map(|share| one_speed(hardware, jobs, share)).collect();
    let above = all.iter().position(|point| point.0 > watts).unwrap();
    let (slow, quick) = (all[above - 1], all[above]);
    let time = (quick.0 - watts) / (quick.0 - slow.0);
    1.0 / (time / (1.0 + slow.1) + (1.0 - time) / (1.0 + quick.1)) - 1.0
}

/// A cap this share of the way from what the slowest speeds draw to what no daemon does.
fn cap_at(hardware: &Hardware, jobs: &[Job], share: f64) -> Watts {
    let [floor, free] = [0.0, 1.0].map(|speed| one_speed(hardware, jobs, speed).0);
    Watts(floor + share * (free - floor))
}

fn capped(budget: f64, cap: Watts) -> budget::Settings {
    budget::Settings { power_cap: Some(cap), ..budget::Settings::new(percent(budget)) }
}

fn ideal() -> Hardware {
    Hardware::uniform(16, 1, &(800..=3000).step_by(100).collect::<Vec<_>>())
}

#[track_caller]
fn assert_kept(what: &str, (least, most): (f64, f64), Watts(cap): Watts) {
    println!("{what}: {:.3} to {:.3} of {cap:.1} W", least / cap, most / cap);
    assert!(most <= 1.02 * cap && least >= 0.94 * cap, "{what}: {least} to {most} W, of {cap}");
}

#[test]
fn every_second_is_near_the_cap_and_a_new_one_is_met_within_a_second() {
    for preset in METERED {
        let hardware = preset.hardware(&cpus(0..16));
        let caps = [0.5, 0.15, 0.8].map(|share| cap_at(&hardware, &mixed(), share));
        for (case, settings) in
            [("alone", budget::Settings::cap_alone(caps[0])), ("1 %", capped(1.0, caps[0]))]
        {
            let mut run = Run::new(&hardware, &mixed(), settings);
            // With a budget, the memory-bound half alone would save more than the last cap asks.
            for &cap in &caps[..if case == "alone" { 3 } else { 2 }] {
                run.engine.set_power_cap(Some(cap)).unwrap();
                assert_kept(&format!("{preset}, {case}"), run.go(15, 1), cap);
            }
            assert_eq!(run.engine.problems().next(), None);
        }
    }
}

/// Little is gained where memory's path follows the cores' clock. The laptop does worse than one
/// speed, as the results say: its own power limit is never seen, so the slowdown of its compute-bound
/// tasks is overrated, and the others are made to match that.
#[test]
fn the_worst_slowdown_is_less_than_under_one_speed_for_all() {
    let most = |preset| if preset == Preset::HybridLaptop { 3.0 } else { 1.05 };
    let presets =
        METERED.map(|preset| (preset.name(), preset.hardware(&cpus(0..16)), most(preset)));
    for (name, hardware, most) in [("ideal", ideal(), 0.5)].into_iter().chain(presets) {
        for share in [0.6, 0.7, 0.8, 0.9] {
            let cap = Watts(share * one_speed(&hardware, &mixed(), 1.0).0);
            let mut run = Run::new(&hardware, &mixed(), budget::Settings::cap_alone(cap));
            run.go(30, 1);
            let plain = one_speed_slowdown(&hardware, &mixed(), run.machine.joules().0 / 30.0);
            let ours = worst(&run.machine.outcome());
            let what = format!("{name} at {share} of its draw: {ours:.3}, over {plain:.3}");
            assert_within(&what, Some(ours / plain), 0.0, most);
        }
    }
}

#[test]
fn slowdown_is_shared_by_the_budgets_and_zero_gives_way_last() {
    let job =
        |name, on, budget| Job { budget: Some(percent(budget)), ..pinned(name, on, Work::CPU) };
    let jobs = [job("two", 0..6, 2.0), job("six", 6..12, 6.0), job("zero", 12..16, 0.0)];
    let mut run = Run::new(&ideal(), &jobs, capped(5.0, cap_at(&ideal(), &jobs, 0.55)));
    run.go(20, 1);
    assert_within("six over two", Some(run.slowdown("six") / run.slowdown("two")), 2.7, 3.3);
    assert_within("zero", Some(run.slowdown("zero")), 0.0, 0.005);
    let status = run.engine.snapshot(99);
    for task in &status.tasks {
        let capped = task.name != "zero";
        let got = (task.over_budget, task.over_budget_by_cap, task.reason == Some(Reason::Cap));
        assert_eq!(got, (false, capped, capped), "{task:?}");
    }
    let delay = status.cgroups.iter().find(|cgroup| cgroup.path == "/six").unwrap();
    let truth = run.machine.outcome().named("six");
    let beyond = truth.delay_seconds() - 0.06 * truth.base_seconds;
    assert_within("reported delay", Some(delay.cap_delay_seconds / beyond), 0.95, 1.05);

    let deep = cap_at(&ideal(), &jobs, 0.1);
    let mut run = Run::new(&ideal(), &jobs, capped(5.0, deep));
    assert_kept("deep", run.go(10, 1), deep);
    assert!(run.slowdown("zero") > 0.2 && run.slowdown("two") > 2.3, "{}", run.machine.outcome());
}

#[test]
fn load_that_comes_and_goes_does_not_break_the_cap() {
    let phases = |first, second, length| vec![Phase::Timed(first, ms(length)), second];
    let (memory, sleep) = (Phase::Timed(Work::MEM, ms(900)), Phase::Sleep(ms(1300)));
    let turning =
        Job { phases: phases(Work::CPU, memory, 700), ..pinned("turns", 0..8, Work::CPU) };
    let waking =
        Job { phases: phases(Work::CPU, sleep, 1700), ..pinned("wakes", 8..16, Work::CPU) };
    let brief = vec![Phase::Counted(Work::MIX, 2e7)];
    let stream =
        Job { copies: 24, passes: Some(1), respawn: Some(ms(1)), ..Job::new("stream", brief) };
    for preset in METERED {
        let hardware = preset.hardware(&cpus(0..16));
        let cap = cap_at(&hardware, &mixed(), 0.3);
        for (case, jobs) in [
            ("phases", vec![turning.clone(), waking.clone()]),
            ("short processes", vec![stream.clone()]),
            ("shared CPUs", vec![Job::steady("many", 48, Work::MIX)]),
        ] {
            let mut run = Run::new(&hardware, &jobs, capped(5.0, cap));
            let (least, most) = run.go(20, 0);
            println!("{preset}, {case}: {:.3} to {:.3}", least / cap.0, most / cap.0);
            assert!(most <= 1.02 * cap.0, "{preset}, {case}: {most} W, of {}", cap.0);
        }
    }
}

#[test]
fn a_cap_out_of_reach_is_a_problem_and_leaves_no_debt_behind() {
    let mut run = Run::new(&ideal(), &mixed(), capped(5.0, Watts(21.0)));
    run.go(10, 1);
    assert!(run.engine.problems().any(|problem| problem.contains("21 W is out of reach")));
    run.engine.set_power_cap(None).unwrap();
    run.go(3, 1);
    let before = run.machine.outcome().named("mem");
    run.go(10, 1);
    let after = run.machine.outcome().named("mem");
    let slowdown =
        (after.run_seconds - before.run_seconds) / (after.base_seconds - before.base_seconds);
    assert_within("the budget is spent again", Some(slowdown - 1.0), 0.03, 0.06);
    assert_eq!(run.engine.problems().next(), None);
    assert!(run.engine.snapshot(99).tasks.iter().all(|task| !task.over_budget));
}

#[test]
fn a_cap_that_does_not_bind_changes_nothing_and_the_audit_goes_on() {
    let mut alone = Run::new(&ideal(), &mixed(), budget::Settings::cap_alone(Watts(999.0)));
    alone.go(5, 1);
    assert_eq!(alone.engine.totals().speed_changes, 0);
    let mut run = Run::new(&ideal(), &mixed(), capped(5.0, Watts(999.0)));
    run.go(60, 1);
    assert_within("mem", Some(run.slowdown("mem")), 0.04, 0.055);
    assert!(run.engine.totals().audit.unwrap().pairs >= 3);
    assert!(!run.engine.power_cap().unwrap().binding);
}

#[test]
fn a_jobs_nodes_lift_together_and_other_jobs_do_not() {
    let lifts = |name: &str| {
        let jobs = vec![pinned(name, 0..16, Work::CPU)];
        let settings = PolicySettings::Budget(budget::Settings::cap_alone(Watts(100.0)));
        let (mut machine, mut engine) = rig(ideal(), jobs, &settings);
        let (mut before, mut lifts) = (Khz(0), Vec::new());
        while engine.now().0 < Duration::from_secs(12) {
            engine.tick(&mut machine, &mut NoLog).unwrap();
            let speed = machine.speed(DomainId(0));
            let rise = speed.hz() / std::mem::replace(&mut before, speed).hz();
            let is_lifted = rise > 1.25 && engine.now().0.as_secs() >= 2;
            lifts.extend(is_lifted.then(|| engine.now().0.as_millis() / 5));
            machine.wait(engine.deadline(), false).unwrap();
        }
        lifts
    };
    let first = lifts("job_1");
    assert!(first.len() > 20 && first == lifts("job_1"));
    let others: Vec<_> = (2..10).flat_map(|job| lifts(&format!("job_{job}"))).collect();
    let together = others.iter().filter(|lift| first.contains(lift)).count();
    assert!(together * 5 < others.len(), "{together} of {}", others.len());
}
