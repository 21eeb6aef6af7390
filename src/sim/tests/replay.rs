//! Scenarios made from logs.

use std::time::Duration;

use seeker_core::classic::{Mutator, Settings};
use seeker_core::{Knob, Moment, PolicySettings, budget};
use seeker_engine::{Engine, Machine};
use seeker_log::{Entry, Record};
use seeker_sim::{Hardware, Job, Outcome, Phase, Scenario, ScenarioError, Simulator, Work};

fn classic() -> PolicySettings {
    PolicySettings::Classic(crate::classic::settings())
}

fn budget(percent: &str) -> PolicySettings {
    PolicySettings::Budget(budget::Settings::new(percent.parse().unwrap()))
}

fn run(scenario: &Scenario, policy: &PolicySettings) -> (Outcome, Vec<u8>) {
    let knob = if policy.max_slowdown().is_some() { Knob::Ceiling } else { Knob::Userspace };
    let mut machine = Simulator::new(scenario, knob);
    let mut engine = Engine::new(policy, machine.topology()).unwrap();
    let record = Record::Description(engine.description());
    let mut entries = vec![Entry { at: Duration::ZERO, record }];
    let mut log =
        |at: Moment, record: &Record| entries.push(Entry { at: at.0, record: record.clone() });
    engine.run(&mut machine, &mut log, Moment(scenario.length)).unwrap();
    (machine.outcome(), seeker_log::encode(entries))
}

fn load(log: &[u8]) -> Result<Scenario, ScenarioError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    Scenario::load(file.path().to_str().unwrap())
}

/// Fixed work, so that every policy does the same.
fn original(copies: usize) -> Scenario {
    let job = |name, phases| Job { copies, passes: Some(5), ..Job::new(name, phases) };
    let jobs = vec![
        job("compute", vec![Phase::Counted(Work::CPU, 2e10)]),
        job("memory", vec![Phase::Counted(Work::MEM, 2e9)]),
        job("chained", vec![Phase::Counted(Work::DEP, 2e9)]),
        job("napper", vec![Phase::Counted(Work::MEM, 1e9), Phase::Sleep(Duration::from_secs(2))]),
    ];
    let hardware = Hardware::uniform(4, 1, &[1100, 1400, 1700, 2000, 2200]);
    Scenario { length: Duration::from_secs(300), ..Scenario::new(hardware, jobs) }
}

#[test]
fn a_replay_says_what_another_policy_would_have_done() {
    for (case, copies, recorded, other) in [
        ("classic, then a budget", 1, classic(), budget("10")),
        ("a budget, then classic", 1, budget("10"), classic()),
        ("another budget", 1, budget("5"), budget("20")),
        ("with tasks queued", 2, classic(), classic()),
    ] {
        let original = original(copies);
        let (truth, _) = run(&original, &other);
        let (replayed, _) = run(&load(&run(&original, &recorded).1).unwrap(), &other);
        let both = format!("{case}\n{truth}\n{replayed}");
        assert!((replayed.seconds / truth.seconds - 1.0).abs() < 0.06, "{both}");
        assert!((replayed.saving.unwrap() - truth.saving.unwrap()).abs() < 0.03, "{both}");
        for name in ["compute", "memory", "chained", "napper"] {
            let (got, want) = (replayed.named(name), truth.named(name));
            assert!((got.instructions / want.instructions - 1.0).abs() < 0.02, "{name}: {both}");
            assert!((got.base_seconds / want.base_seconds - 1.0).abs() < 0.03, "{name}: {both}");
        }
    }
}

#[test]
fn work_seen_at_one_speed_only_is_taken_as_clock_bound_and_said_to_be() {
    let fixed = Settings { mutator: Mutator::Static, ..crate::classic::settings() };
    let scenario = load(&run(&original(1), &PolicySettings::Classic(fixed)).1).unwrap();
    assert!(scenario.name.contains("(for 100% of the CPU time the log does not say"));
    assert!(run(&scenario, &classic()).0.named("memory").slowdown.unwrap() > 0.5);
}

#[test]
fn a_torn_log_replays_and_a_damaged_doubled_or_empty_one_is_refused() {
    let (_, log) = run(&original(1), &classic());
    assert_eq!(load(&log[..log.len() / 2]).unwrap().jobs.len(), 4);
    let mut damaged = log.clone();
    damaged[log.len() / 2] ^= 1;
    let idle = run(&Scenario { jobs: Vec::new(), ..original(1) }, &classic()).1;
    for (bytes, want) in [
        (damaged, "damaged bytes at offset"),
        (log.repeat(2), "several runs"),
        (idle, "no task with counted instructions"),
    ] {
        let error = load(&bytes).unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
}

#[test]
fn mistimed_quanta_are_not_taken_for_changes_of_clock() {
    let (truth, log) = run(&original(1), &classic());
    let mistimed = seeker_log::Reader::new(&log[..]).enumerate().map(|(nth, entry)| {
        let mut entry = entry.unwrap();
        if let (Record::Sch(sch), 50) = (&mut entry.record, nth % 101) {
            sch.run_time = sch.run_time.mul_f64(0.9);
        }
        entry
    });
    let (replayed, _) = run(&load(&seeker_log::encode(mistimed)).unwrap(), &classic());
    let [got, want] = [replayed, truth].map(|outcome| outcome.named("memory").slowdown.unwrap());
    assert!((got - want).abs() < 0.02, "{got} against {want}");
}
