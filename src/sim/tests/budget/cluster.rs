//! Many nodes that run one job and exchange nothing.

use seeker_core::{DomainId, Joules, Khz, Plan, Policy, Reading, Topology};

use super::*;

/// A policy for each node, which sees only that node's CPUs, through noise of its own.
struct Cluster {
    nodes: Vec<Node>,
}

struct Node {
    policy: Box<dyn Policy>,
    plan: Plan,
    cpus: CpuSet,
}

impl Policy for Cluster {
    fn frequencies(&self, _: DomainId) -> &[Khz] {
        self.nodes[0].policy.frequencies(DomainId(0))
    }

    fn step(&mut self, all: &Reading, plan: &mut Plan) {
        let energy = all.energy.map(|energy| Joules(energy.0 / self.nodes.len() as f64));
        let mut reading = Reading { energy, ..all.clone() };
        plan.next = Moment(Duration::MAX);
        let domains = plan.states.len() / self.nodes.len();
        let (mut samples, mut loads) = (&all.samples[..], &all.cpus[..]);
        for (node, states) in self.nodes.iter_mut().zip(plan.states.chunks_mut(domains)) {
            let own = samples.iter().take_while(|it| node.cpus.contains(it.cpu)).count();
            samples.split_off(..own).unwrap().clone_into(&mut reading.samples);
            let own = loads.iter().take_while(|it| node.cpus.contains(it.cpu)).count();
            loads.split_off(..own).unwrap().clone_into(&mut reading.cpus);
            node.plan.turn_over();
            node.policy.step(&reading, &mut node.plan);
            states.copy_from_slice(&node.plan.states);
            plan.next = plan.next.min(node.plan.next);
        }
    }
}

/// Runs a scenario to its end at 5 %, with its clocks shared out among `nodes`.
pub fn govern(scenario: &Scenario, nodes: usize) -> Outcome {
    if nodes == 1 {
        return super::govern(scenario, HOUR);
    }
    let cluster = move |topology: &Topology| {
        let node = |domains: &[_]| {
            let own = Topology::new(domains.to_vec());
            Ok(Node {
                policy: settings(5.0).build(&own)?,
                plan: Plan::default(),
                cpus: own.cpus().clone(),
            })
        };
        let all = topology.domains().chunks(topology.domains().len() / nodes).map(node);
        Ok(Box::new(Cluster { nodes: all.collect::<Result<_, _>>()? }) as Box<dyn Policy>)
    };
    let mut machine = Simulator::new(scenario, Knob::Ceiling);
    let mut engine = told(Engine::with_policy(cluster, machine.topology()).unwrap(), &machine);
    run_to(&mut machine, &mut engine, HOUR)
}
