//! The latency budget, judged by response times against the same arrivals with no daemon.

use seeker_core::Reason;
use seeker_sim::{Governor, Phase, Preset, Rate, Requests, Work};

use super::*;

const BUDGET: f64 = 0.05;
/// The budget and a point.
const MOST_ADDED: f64 = 0.06;
/// A known failure, which the manual states: at 80 % load a few tails grow by more.
const MOST_ADDED_WHEN_BUSY: f64 = 0.15;
const WORKERS: usize = 4;

pub fn latency(budget: f64) -> Slowdown {
    percent(100.0 * budget).with_latency(true)
}

fn policy() -> PolicySettings {
    PolicySettings::Budget(budget::Settings::new(latency(BUDGET)))
}

/// A worker for each of a preset's four CPUs.
#[derive(Clone, Copy, Debug)]
struct Case {
    preset: Preset,
    governor: Governor,
    shared_queue: bool,
    work: Work,
    /// The mean time of a request, with every worker busy and no daemon.
    size_ms: f64,
}

impl Case {
    fn of(preset: Preset, work: Work, size_ms: f64) -> Self {
        Self { preset, governor: Governor::Performance, shared_queue: true, work, size_ms }
    }

    fn hardware(self) -> Hardware {
        let cpus: CpuSet = "0-3".parse().unwrap();
        Hardware { governor: self.governor, ..self.preset.hardware(&cpus) }
    }

    /// `loads` are shares of what the machine can do, each for so many milliseconds.
    fn service(self, loads: &[(f64, u64)]) -> Job {
        let flat_out = Scenario::new(self.hardware(), vec![Job::steady("", WORKERS, self.work)]);
        let mut machine = Simulator::new(&flat_out, Knob::Ceiling);
        machine.wait(Moment(ms(10_000)), false).unwrap();
        let done: Vec<_> = machine.outcome().tasks.iter().map(|it| it.instructions / 1e4).collect();
        // With a queue for each worker, the slowest core limits the load.
        let per_ms = match self.shared_queue {
            true => done.iter().sum::<f64>() / WORKERS as f64,
            false => done.iter().copied().fold(f64::MAX, f64::min),
        };
        let rate = |&(load, time): &(f64, u64)| Rate {
            per_second: load * WORKERS as f64 * 1e3 / self.size_ms,
            time: ms(time),
        };
        let rates = loads.iter().map(rate).collect();
        Job {
            copies: WORKERS,
            requests: Some(Requests { rates, spread: 0.7, shared_queue: self.shared_queue }),
            ..Job::new("service", vec![Phase::Counted(self.work, per_ms * self.size_ms)])
        }
    }

    /// Long enough for a hundred requests to lie beyond the 99th percentile.
    fn seconds(self) -> u64 {
        30.max(15 * self.size_ms as u64)
    }

    fn governed(self, job: &Job, seconds: u64) -> Outcome {
        let (mut machine, mut engine) = rig(self.hardware(), vec![job.clone()], &policy());
        run_to(&mut machine, &mut engine, seconds)
    }
}

fn added(outcome: &Outcome) -> [f64; 2] {
    outcome.services[0].added_latency().unwrap()
}

#[track_caller]
fn assert_kept(what: &str, outcome: &Outcome) {
    let [p50, p99] = added(outcome);
    assert_within(&format!("{what}: added to p50"), Some(p50), -1.0, MOST_ADDED);
    assert_within(&format!("{what}: added to p99"), Some(p99), -1.0, MOST_ADDED);
    assert_within(&format!("{what}: saving"), outcome.saving, -0.01, 1.0);
}

/// Every kind, size and load of request, with one queue and with a queue for each worker.
fn judge(preset: Preset) {
    let mut faults = Vec::new();
    for load in [0.2, 0.5, 0.8] {
        for work in [Work::MEM, Work::MIX, Work::CPU] {
            for (governor, shared_queue, size_ms) in [
                (Governor::Performance, true, 0.2),
                (Governor::Performance, true, 20.0),
                (Governor::Performance, false, 2.0),
                (Governor::Ondemand, true, 2.0),
                (Governor::Ondemand, false, 20.0),
            ] {
                let case = Case { preset, governor, shared_queue, work, size_ms };
                let job = case.service(&[(load, 3_600_000)]);
                let outcome = case.governed(&job, case.seconds());
                let ([p50, p99], saving) = (added(&outcome), outcome.saving.unwrap());

                let most = if load < 0.8 { MOST_ADDED } else { MOST_ADDED_WHEN_BUSY };
                if p50 > MOST_ADDED || p99 > most || saving < -0.02 {
                    faults.push(format!(
                        "{case:?} at {load}: {p50:.3}, {p99:.3}, saving {saving:.3}"
                    ));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "takes a minute"]
fn the_tail_is_kept_on_the_xeons() {
    [Preset::Skylake, Preset::SapphireRapids].into_iter().for_each(judge);
}

#[test]
#[ignore = "takes a minute"]
fn and_on_the_other_presets() {
    let presets = [Preset::EpycRome, Preset::HybridLaptop, Preset::RaspberryPi];
    presets.into_iter().for_each(judge);
}

#[test]
fn a_memory_bound_service_saves_and_a_compute_bound_one_keeps_its_tail() {
    for (preset, work, least_saving) in [
        (Preset::Skylake, Work::MEM, 0.08),
        // Its next step down is beyond the budget.
        (Preset::EpycRome, Work::MEM, -0.01),
        (Preset::EpycRome, Work::CPU, -0.01),
        (Preset::RaspberryPi, Work::MIX, -0.01),
    ] {
        let case = Case::of(preset, work, 2.0);
        let outcome = case.governed(&case.service(&[(0.5, 60_000)]), 20);
        assert_kept(&format!("{case:?}"), &outcome);
        assert_within("saving", outcome.saving, least_saving, 1.0);
    }
}

/// What is added to the responses from half a second after a step of the load, for two seconds.
fn after_a_step(case: Case, seed: u64) -> [f64; 2] {
    let job = case.service(&[(0.2, 10_000), (0.8, 60_000)]);
    let scenario = Scenario { seed, ..Scenario::new(case.hardware(), vec![job]) };
    let mut machine = Simulator::new(&scenario, Knob::Ceiling);
    let mut engine = told(Engine::new(&policy(), machine.topology()).unwrap(), &machine);
    engine.run(&mut machine, &mut NoLog, Moment(ms(10_500))).unwrap();
    machine.forget_responses();
    engine.run(&mut machine, &mut NoLog, Moment(ms(12_500))).unwrap();
    added(&machine.outcome())
}

#[test]
fn the_tail_is_back_half_a_second_after_the_load_rises() {
    let mut worst = 0.0_f64;
    for preset in Preset::ALL {
        for (work, size_ms) in [
            (Work::MEM, 0.2),
            (Work::MEM, 2.0),
            (Work::MIX, 2.0),
            (Work::MEM, 20.0),
            (Work::CPU, 20.0),
        ] {
            let [p50, p99] = after_a_step(Case::of(preset, work, size_ms), 1);
            println!("{preset} {work:?} {size_ms}: {p50:.3} {p99:.3}");
            worst = worst.max(p99);
        }
    }
    assert_within("added to p99", Some(worst), -1.0, MOST_ADDED);
}

#[test]
fn bursts_set_the_load_that_is_allowed_for() {
    for (size_ms, loads) in [(0.5, [(0.15, 900), (0.9, 100)]), (2.0, [(0.1, 2000), (1.1, 300)])] {
        for work in [Work::MEM, Work::CPU] {
            let case = Case::of(Preset::SapphireRapids, work, size_ms);
            assert_kept(&format!("{case:?}"), &case.governed(&case.service(&loads), 20));
        }
    }
}

#[test]
fn a_service_that_turns_compute_bound_gets_its_clock_back() {
    // The second kind has the first's rate at the slow step, and so shows only in a lift.
    for (later, within_ms) in [(Work::CPU, 200), (Work::DEP, 3500)] {
        let worker = |work: Work, loads: [f64; 2]| {
            let rates =
                loads.map(|load| Rate { per_second: 500.0 * load, time: ms(30_000) }).into();
            let instructions = 2e6 / work.nanos_at(Khz(2_200_000));
            Job {
                requests: Some(Requests { rates, ..Requests::steady(0.0) }),
                ..Job::new("service", vec![Phase::Counted(work, instructions)])
            }
        };
        let jobs = vec![worker(Work::MEM, [0.3, 0.0]), worker(later, [0.0, 0.3])];
        let hardware =
            Hardware { governor: Governor::Performance, ..Hardware::uniform(1, 1, &MHZ) };
        let (mut machine, mut engine) = rig(hardware, jobs, &policy());
        let slowed = run_to(&mut machine, &mut engine, 30).tasks[0].share_at(..Khz(2_200_000));
        assert_within("time slowed at first", slowed, 0.5, 1.0);
        engine.run(&mut machine, &mut NoLog, Moment(ms(30_000 + within_ms))).unwrap();
        machine.forget_responses();
        let outcome = run_to(&mut machine, &mut engine, 40);
        let [p50, p99] = outcome.services[1].added_latency().unwrap();
        assert_within("added later", Some(p50.max(p99)), -1.0, MOST_ADDED);
    }
}

#[test]
fn work_that_never_pauses_is_not_slowed_under_a_latency_budget() {
    let jobs = vec![Job::steady("batch", 1, Work::MEM)];
    let (mut machine, mut engine) = rig(Hardware::uniform(1, 1, &MHZ), jobs, &policy());
    assert_within("slowdown", run_to(&mut machine, &mut engine, 10).slowdown, -1e-9, 1e-9);
    let task = engine.snapshot(1).tasks.remove(0);
    assert_eq!((task.reason, task.latency), (Some(Reason::Load), true));
}

#[test]
fn threads_that_switch_often_are_measured_together_under_a_slowdown_budget() {
    let mhz: Vec<_> = (2..=6).map(|step| step * 500).collect();
    for (work, size_ms, workers, slow_share) in [
        (Work::MEM, 0.7, 1, 0.6..=1.0),
        (Work::MEM, 0.05, 16, 0.6..=1.0),
        (Work::DEP, 0.7, 16, 0.0..=0.1),
    ] {
        let instructions = size_ms * 1e6 / work.nanos_at(Khz(3_000_000));
        let job = Job {
            copies: workers,
            requests: Some(Requests::steady(500.0 / size_ms)),
            ..Job::new("service", vec![Phase::Counted(work, instructions)])
        };
        let hardware =
            Hardware { governor: Governor::Performance, ..Hardware::uniform(1, 1, &mhz) };
        let (mut machine, mut engine) = rig(hardware, vec![job], &settings(5.0));
        let all = run_to(&mut machine, &mut engine, 20).named("service");
        let (low, high) = slow_share.into_inner();
        assert_within("time at 2 GHz or less", all.share_at(..=Khz(2_000_000)), low, high);
        assert_within("slowdown", all.slowdown, 0.0, 0.055);
        let reported = engine.snapshot(0).cgroups[0].slowdown.zip(all.slowdown);
        assert_within("error", reported.map(|(told, truth)| told - truth), -0.01, 0.01);
    }
}
