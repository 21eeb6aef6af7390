//! The budget policy, judged by the simulator's truth.

mod audit;
mod barrier;
mod behaviour;
mod promise;
mod protection;
mod silicon;

use std::time::Duration;

use seeker_core::{Knob, Moment, PolicySettings, Slowdown, budget};
use seeker_engine::{Engine, Machine, NoLog, Rules, Subject};
use seeker_sim::{Hardware, Job, Outcome, Scenario, Simulator};

const MHZ: [u32; 5] = [1100, 1400, 1700, 2000, 2200];

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn percent(percent: f64) -> Slowdown {
    Slowdown::try_from(percent / 100.0).unwrap()
}

fn settings(budget: f64) -> PolicySettings {
    PolicySettings::Budget(budget::Settings::new(percent(budget)))
}

fn rig(hardware: Hardware, jobs: Vec<Job>, settings: &PolicySettings) -> (Simulator, Engine) {
    let mut rules = Rules::default();
    jobs.iter().for_each(|job| rules.set(Subject::Program(&job.name), job.budget).unwrap());
    let machine = Simulator::new(&Scenario::new(hardware, jobs), Knob::Ceiling);
    let mut engine = Engine::new(settings, machine.topology()).unwrap();
    engine.set_rules(rules);
    (machine, engine)
}

/// An engine whose estimator has its prices revised by `lie`.
fn misled(
    machine: &Simulator,
    budget: f64,
    lie: impl FnMut(&mut [budget::Offer]) + Clone + 'static,
) -> Engine {
    let settings = budget::Settings::new(percent(budget));
    let build = move |topology: &_| budget::build_with_estimator(&settings, topology, lie.clone());
    Engine::with_policy(build, machine.topology()).unwrap()
}

fn run_to(machine: &mut Simulator, engine: &mut Engine, seconds: u64) -> Outcome {
    engine.run(machine, &mut NoLog, Moment(Duration::from_secs(seconds))).unwrap();
    machine.outcome()
}

/// Twenty seconds at 5 %.
fn run(hardware: Hardware, jobs: Vec<Job>) -> Outcome {
    let (mut machine, mut engine) = rig(hardware, jobs, &settings(5.0));
    run_to(&mut machine, &mut engine, 20)
}

#[track_caller]
fn assert_within(what: &str, got: Option<f64>, low: f64, high: f64) {
    println!("{what}: {got:.4?}");
    assert!(
        got.is_some_and(|got| (low..=high).contains(&got)),
        "{what}: {got:?}, not {low} to {high}"
    );
}
