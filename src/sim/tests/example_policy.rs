//! The example of `docs/adding-a-policy.md`.

use std::time::Duration;

use seeker_core::{Counts, DomainId, Khz, Knob, Moment, Plan, Policy, Reading, State, Topology};
use seeker_engine::{Engine, Machine, NoLog};
use seeker_sim::{Scenario, Simulator};

/// Runs a domain at its slowest step while its IPC is under one half, and else at its fastest.
struct Threshold {
    topology: Topology,
    counts: Vec<Counts>,
}

impl Threshold {
    fn new(topology: &Topology) -> Self {
        let counts = vec![Counts::default(); topology.domains().len()];
        Self { topology: topology.clone(), counts }
    }
}

impl Policy for Threshold {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        &self.topology[domain].steps
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        self.counts.fill(Counts::default());
        for load in &reading.cpus {
            if let Some(domain) = self.topology.domain_of(load.cpu) {
                self.counts[domain.0] += load.total;
            }
        }
        // When in doubt, run fast.
        let sure = reading.cpus.iter().all(|load| !load.blind);
        for (id, domain) in self.topology.domains().iter().enumerate() {
            let stalled = sure && self.counts[id].ipc().is_some_and(|ipc| ipc < 0.5);
            plan.states[id] = State(if stalled { 0 } else { domain.steps.len() - 1 });
        }
        plan.next = reading.now + Duration::from_millis(50);
    }
}

#[test]
fn the_threshold_policy_slows_only_the_work_that_waits_on_memory() {
    let scenario = Scenario::load("mixed").unwrap();
    let mut machine = Simulator::new(&scenario, Knob::Userspace);
    let build = |topology: &Topology| Ok(Box::new(Threshold::new(topology)) as Box<dyn Policy>);
    let mut engine = Engine::with_policy(build, machine.topology()).unwrap();
    engine.run(&mut machine, &mut NoLog, Moment(scenario.length)).unwrap();

    let outcome = machine.outcome();
    println!("{outcome}");
    assert!(outcome.named("compute").slowdown.unwrap() < 0.001);
    assert!(outcome.saving.unwrap() > 0.25);
}

#[test]
fn the_manual_shows_this_code() {
    let squeezed = |code: &str| code.split_whitespace().collect::<String>();
    let blocks = crate::code_blocks(include_str!("../../../docs/adding-a-policy.md"), "rust");
    assert_eq!(blocks.len(), 2);
    for block in blocks {
        assert!(squeezed(include_str!("example_policy.rs")).contains(&squeezed(block)), "{block}");
    }
}
