//! The policy for when in doubt: it only keeps the readings coming.

use std::time::Duration;

use seeker_core::{DomainId, Khz, Plan, Policy, Reading, Topology};

pub(crate) struct FullSpeed {
    tops: Vec<Khz>,
    quantum: Duration,
}

impl FullSpeed {
    pub fn boxed(topology: &Topology, quantum: Duration) -> Box<dyn Policy> {
        Box::new(Self {
            tops: topology.domains().iter().map(|domain| domain.top()).collect(),
            quantum,
        })
    }
}

impl Policy for FullSpeed {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        std::slice::from_ref(&self.tops[domain.0])
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        let on_time = plan.next + self.quantum;
        let kept_pace = reading.now >= plan.next && on_time > reading.now;
        plan.next = if kept_pace { on_time } else { reading.now + self.quantum };
        plan.resting = reading.cpus.is_empty();
    }
}
