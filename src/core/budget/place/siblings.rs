//! Keeps slowed tasks from being drawn onto another task's core.
//!
//! The idle SMT sibling of a faster CPU draws a slowed task as an idle clock does. The two then share
//! a core, which no account sees, and the kernel may never part them.
//!
//! So that sibling is *parked* at the spare clocks' ceiling, which leaves the clock to its busy CPU.
//! Some processors ignore the request of a CPU that sleeps, so that takes a thread that never rests,
//! and work on a parked CPU is charged. Any other core with work and room is *exposed*, and no task
//! that could be drawn there is slowed enough for that.

use crate::budget::attribute::Roster;
use crate::budget::calendar::WINDOW;
use crate::budget::machine::{Machine, SHORTEST_WINDOW};
use crate::budget::payer::Payer;
use crate::{CpuLoad, CpuSet, DomainId, Reading, Seconds, Topology};

#[derive(Debug, Default)]
pub struct Siblings {
    /// The CPUs that may be parked while they are idle, and those that are.
    parkable: CpuSet,
    pub parked: CpuSet,
    /// The domains that are exposed while they have work and room.
    pub exposed: Vec<DomainId>,
}

impl Siblings {
    /// Slowed tasks may move to `reach`. Nothing is parked beside work that never `bears` it.
    pub fn review(
        &mut self,
        roster: &Roster,
        topology: &Topology,
        reach: &CpuSet,
        bears: impl Fn(&Payer) -> bool,
    ) {
        self.parkable.clear();
        self.exposed.clear();
        if reach.intersects(topology.siblings()) {
            let cpus = |payer: &Payer| &topology[payer.domain].cpus;
            let keepers = roster.planned().filter(|payer| payer.keeps_a_cpu());
            keepers.for_each(|payer| self.parkable.unite(cpus(payer)));
            self.parkable.intersect(reach);
            self.parkable.intersect(topology.parkable());
            let objectors = roster.planned().filter(|payer| !bears(payer));
            objectors.for_each(|payer| self.parkable.subtract(cpus(payer)));

            let is_exposed = |id: &DomainId| {
                let has = |these| topology[*id].cpus.intersects(these);
                has(reach) && has(topology.siblings()) && !has(&self.parkable)
            };
            self.exposed.extend((0..topology.domains().len()).map(DomainId).filter(is_exposed));
        }
        self.parked.intersect(&self.parkable);
    }

    /// Parks the idle CPUs of busy clocks, and frees those that have worked.
    pub fn follow(&mut self, reading: &Reading, machine: &Machine) {
        if self.parkable.is_empty() {
            return;
        }
        // A shorter reading may hold no sample of a busy CPU.
        for cpu in self.parkable.iter().filter(|_| Seconds::from(reading.span) > WINDOW) {
            if machine.topology.domain_of(cpu).is_some_and(|id| machine.clocks[id.0].pace.is_busy) {
                self.parked.insert(cpu);
            }
        }
        let works = |it: &&CpuLoad| Seconds::from(it.total.time) - it.own.into() > SHORTEST_WINDOW;
        reading.cpus.iter().filter(works).for_each(|load| self.parked.remove(load.cpu));
    }
}
