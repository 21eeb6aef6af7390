//! A job whose ranks spin at a barrier is as slow as its slowest rank at each step.

use seeker_core::{DomainId, Joules, Khz, Plan, Policy, Reading, Topology};
use seeker_sim::{Phase, Work};

use super::*;

const NODES: u32 = 64;
/// Each has a clock of its own.
const RANKS_PER_NODE: usize = 2;

/// A policy for each node, which sees only that node's CPUs, through noise of its own.
struct Cluster {
    nodes: Vec<(Box<dyn Policy>, Plan)>,
}

impl Policy for Cluster {
    fn frequencies(&self, _: DomainId) -> &[Khz] {
        self.nodes[0].0.frequencies(DomainId(0))
    }

    fn step(&mut self, all: &Reading, plan: &mut Plan) {
        let energy = all.energy.map(|energy| Joules(energy.0 / f64::from(NODES)));
        let mut reading = Reading { energy, ..all.clone() };
        plan.next = Moment(Duration::MAX);
        let nodes = self.nodes.iter_mut().zip(plan.states.chunks_mut(RANKS_PER_NODE));
        for (node, ((policy, own), states)) in nodes.enumerate() {
            reading.samples.clear();
            reading
                .samples
                .extend(all.samples.iter().filter(|s| s.cpu.index() / RANKS_PER_NODE == node));
            own.turn_over();
            policy.step(&reading, own);
            states.copy_from_slice(&own.states);
            plan.next = plan.next.min(own.next);
        }
    }
}

/// The job's length by the wall clock, and its energy.
fn finish(hardware: &Hardware, job: &Job, budget: Option<f64>) -> (f64, f64) {
    let (mut machine, mut engine) = rig(hardware.clone(), vec![job.clone()], &settings(0.0));
    if let Some(budget) = budget {
        let cluster = move |topology: &Topology| {
            let node = |domains: &[_]| {
                Ok((settings(budget).build(&Topology::new(domains.to_vec()))?, Plan::default()))
            };
            let nodes = topology.domains().chunks(RANKS_PER_NODE).map(node);
            Ok(Box::new(Cluster { nodes: nodes.collect::<Result<_, _>>()? }) as Box<dyn Policy>)
        };
        engine = Engine::with_policy(cluster, machine.topology()).unwrap();
    }
    let outcome = run_to(&mut machine, &mut engine, 600);
    (outcome.tasks[0].ended_seconds.unwrap(), outcome.joules.0)
}

/// Runs a job of about 20 s at 5 %, and returns the share of energy saved.
fn check(name: &str, work: Work, step_ms: u64, jitter: f64, noise: f64) -> f64 {
    let mhz: Vec<_> = (11..=22).map(|step| step * 100).collect();
    let ranks = NODES * RANKS_PER_NODE as u32;
    let hardware = Hardware { noise, ..Hardware::uniform(ranks, 1, &mhz) };
    let instructions = step_ms as f64 * 1e6 / work.nanos_at(Khz(2_200_000));
    let job = Job {
        copies: ranks as usize,
        pinned: true,
        barrier: true,
        jitter,
        passes: Some(20_000 / step_ms),
        ..Job::new("rank", vec![Phase::Counted(work, instructions)])
    };
    let [free, governed] = [None, Some(5.0)].map(|budget| finish(&hardware, &job, budget));
    let saving = 1.0 - governed.1 / free.1;
    let what =
        format!("{name}, {step_ms} ms steps, jitter {jitter}, noise {noise}, saving {saving:.3}");
    assert_within(&what, Some(governed.0 / free.0 - 1.0), 0.0, 0.06);
    saving
}

#[test]
fn sixty_four_nodes_finish_within_the_budget_and_a_point() {
    assert!(check("mem", Work::MEM, 50, 0.0, 0.01) > 0.2);
    assert!(check("mix", Work::MIX, 20, 0.0, 0.02) > 0.06);
    check("cpu", Work::CPU, 100, 0.03, 0.0);
}

#[test]
#[ignore = "takes a minute"]
fn so_do_jobs_of_every_grain_and_balance() {
    for (name, work) in [("mem", Work::MEM), ("mix", Work::MIX), ("cpu", Work::CPU)] {
        for step_ms in [4, 30, 500] {
            for (jitter, noise) in [(0.0, 0.0), (0.0, 0.03), (0.03, 0.0), (0.2, 0.02)] {
                check(name, work, step_ms, jitter, noise);
            }
        }
    }
}
