//! The budget policy, judged by the simulator's truth.

mod audit;
mod barrier;
mod behaviour;
mod cap;
mod cluster;
mod latency;
mod parallel;
mod promise;
mod protection;
mod silicon;
mod stuck;
mod uncore;

use std::time::Duration;

use seeker_core::{CpuSet, DomainId, Khz, Knob, Moment, PolicySettings, Slowdown, budget};
use seeker_engine::{Engine, Machine, NoLog, Platform, Rules, Subject};
use seeker_sim::{Hardware, Job, Outcome, Scenario, Simulator};

const MHZ: [u32; 5] = [1100, 1400, 1700, 2000, 2200];
const HOUR: u64 = 3600;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn percent(percent: f64) -> Slowdown {
    Slowdown::try_from(percent / 100.0).unwrap()
}

fn settings(budget: f64) -> PolicySettings {
    PolicySettings::Budget(budget::Settings::new(percent(budget)))
}

/// The truth has nothing that the simulated counter does not see, and the engine is told so.
fn told(mut engine: Engine, machine: &Simulator) -> Engine {
    if machine.has_energy_counter() {
        engine.set_platform(Platform::NONE);
    }
    engine
}

fn rig(hardware: Hardware, jobs: Vec<Job>, settings: &PolicySettings) -> (Simulator, Engine) {
    let mut rules = Rules::default();
    jobs.iter().for_each(|job| rules.set(Subject::Program(&job.name), job.budget).unwrap());
    let machine = Simulator::new(&Scenario::new(hardware, jobs), Knob::Ceiling);
    let mut engine = told(Engine::new(settings, machine.topology()).unwrap(), &machine);
    engine.set_rules(rules);
    (machine, engine)
}

/// An engine whose estimator has its prices revised by `lie`.
fn misled(
    machine: &Simulator,
    settings: budget::Settings,
    lie: impl FnMut(&mut [budget::Offer]) + Clone + 'static,
) -> Engine {
    let build = move |topology: &_| budget::build_with_estimator(&settings, topology, lie.clone());
    told(Engine::with_policy(build, machine.topology()).unwrap(), machine)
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

/// A run against the same with no daemon, in fractions.
#[derive(Clone, Copy, Debug)]
struct Effect {
    slowdown: f64,
    saving: f64,
}

impl Effect {
    /// By the wall clock, for work that ends.
    fn between(free: &Outcome, outcome: &Outcome) -> Self {
        let saving = 1.0 - outcome.joules.0 / free.joules.0;
        Self { slowdown: outcome.seconds / free.seconds - 1.0, saving }
    }
}

/// Runs with no daemon, but with each clock held at one step.
fn hold(scenario: &Scenario, share_of_top: f64, seconds: u64) -> Outcome {
    let mut machine = Simulator::new(scenario, Knob::Ceiling);
    let domains = machine.topology().domains().iter().enumerate();
    let speeds = domains.map(|(id, domain)| {
        let miss = |step: &Khz| (step.hz() / domain.top().hz() - share_of_top).abs();
        let nearest = domain.steps.iter().min_by(|a, b| miss(a).total_cmp(&miss(b)));
        (DomainId(id), *nearest.unwrap())
    });
    machine.set_speeds(&speeds.collect::<Vec<_>>()).unwrap();
    machine.wait(Moment(Duration::from_secs(seconds)), false).unwrap();
    machine.outcome()
}

/// At 5 %, for at most so many seconds.
fn govern(scenario: &Scenario, seconds: u64) -> Outcome {
    let mut machine = Simulator::new(scenario, Knob::Ceiling);
    let mut engine = told(Engine::new(&settings(5.0), machine.topology()).unwrap(), &machine);
    run_to(&mut machine, &mut engine, seconds)
}

#[track_caller]
fn assert_within(what: &str, got: Option<f64>, low: f64, high: f64) {
    println!("{what}: {got:.4?}");
    assert!(
        got.is_some_and(|got| (low..=high).contains(&got)),
        "{what}: {got:?}, not {low} to {high}"
    );
}
