//! Holds the idle clocks that would otherwise draw slowed tasks away.
//!
//! Linux 6.12 counts a ceiling as lost capacity, and pushes a lone task to an idle CPU that has 17 %
//! more. Pinning the task would stop that, but a program that sizes its threads by its mask, or a child
//! that inherits it, would be crippled. So the idle clocks that it may use get its ceiling too. Whatever
//! lands on those *spare* clocks shares one account, which can end that.

use super::siblings::Siblings;
use crate::budget::attribute::Roster;
use crate::budget::machine::Machine;
use crate::budget::payer::{Kind, Payer};
use crate::budget::permit::Gate;
use crate::budget::setting::{LIFTED, SHEDDING_SPEED, Stretch};
use crate::{CpuId, CpuSet, Domain, DomainId, Khz, Moment, Reading, Seconds};

/// The kernel notices a busy CPU's faster step late, so the slowest of about this long counts.
const MEMORY: Seconds = Seconds(1.0);

#[derive(Debug, Default)]
pub struct Spare {
    /// The CPUs that slowed tasks may move to, and the share of their top step that is allowed there.
    reach: CpuSet,
    level: Option<f64>,
    lowered: Moment,
    /// The domains of those tasks, and the share of their top step that the exposed cores leave them.
    roaming: Vec<DomainId>,
    floor: f64,
    /// By domain.
    pub is_held: Vec<bool>,
    pub siblings: Siblings,
}

impl Spare {
    /// Finds who is slowed by these `ceilings` and free to move, and whether the work that lands on the
    /// spare clocks can afford their speed.
    pub fn review(&mut self, reading: &Reading, roster: &Roster, gate: Gate, ceilings: &[Khz]) {
        let is_stale = Seconds::from(reading.now - self.lowered) > MEMORY;
        let mut least = self.level.filter(|_| !is_stale).unwrap_or(SHEDDING_SPEED);
        if is_stale {
            self.reach.clear();
        }
        let mut has_roamer = false;
        self.roaming.clear();
        for payer in roster.planned().filter(|payer| payer.kind != Kind::Brief) {
            let domain = &gate.machine.topology[payer.domain];
            let level = ceilings[payer.domain.0].hz() / domain.top().hz();
            let task = payer.thread.and_then(|id| reading.tasks.get(id));
            let Some(task) = task.filter(|it| !it.allowed.is_subset(&domain.cpus)) else {
                continue;
            };
            has_roamer = true;
            if level < SHEDDING_SPEED {
                self.reach.unite(&task.allowed);
                self.roaming.push(payer.domain);
            }
            if level <= least {
                (least, self.lowered) = (level, reading.now);
            }
        }
        let stretch = Stretch { core: 1.0 / least - 1.0, uncore: 0.0 };
        let pools = roster.pools.last().into_iter().flatten();
        let mut visitors =
            pools.filter(|it| reading.now < it.expected_until).map(|it| &roster[it.payer]);
        let bears =
            |payer: &Payer, time| !payer.terms.has_budget || gate.passes(payer, stretch, time);
        let is_borne = visitors.all(|it| bears(it, gate.timing.longest_cycle));
        self.level = (has_roamer && is_borne && least < SHEDDING_SPEED).then_some(least);
        let may_park = |payer: &Payer| {
            is_borne && (payer.capped_cycles > 0 || bears(payer, gate.timing.quantum))
        };
        self.siblings.review(roster, &gate.machine.topology, &self.reach, may_park);
    }

    /// Raises the `ceilings` of the tasks that an exposed core would draw. `lure` gives the ceiling of
    /// one that has work and room.
    pub fn shield(
        &mut self,
        machine: &Machine,
        ceilings: &mut [Khz],
        lure: impl Fn(DomainId) -> Option<Khz>,
    ) {
        let top = |id: DomainId| machine.topology[id].top().hz();
        let levels = self.siblings.exposed.iter().filter_map(|&id| Some(lure(id)?.hz() / top(id)));
        self.floor = levels.fold(0.0, f64::max).min(1.0) * SHEDDING_SPEED;
        for &id in &self.roaming {
            ceilings[id.0] =
                ceilings[id.0].max(machine.clocks[id.0].round_up(top(id) * self.floor));
        }
    }

    fn step(&self, domain: &Domain) -> Option<Khz> {
        let level = Some(self.level?.max(self.floor)).filter(|&level| level < SHEDDING_SPEED)?;
        let fits = |step: &&Khz| step.hz() / domain.top().hz() <= level;
        Some(*domain.steps.iter().rfind(fits).unwrap_or(&domain.steps[0]))
    }

    /// The ceiling for a domain that `is_light`.
    pub fn ceiling(&mut self, at: usize, domain: &Domain, is_light: bool) -> Khz {
        let is_spare = is_light && domain.cpus.intersects(&self.reach);
        let step = is_spare.then(|| self.step(domain)).flatten();
        self.is_held[at] = step.is_some();
        step.unwrap_or(LIFTED)
    }

    /// Lists the parked CPUs with their ceilings, once the clocks have been set.
    pub fn list_parked(&self, machine: &Machine, list: &mut Vec<(CpuId, Khz)>) {
        list.clear();
        list.extend(self.siblings.parked.iter().filter_map(|cpu| {
            let id = machine.topology.domain_of(cpu)?;
            let (domain, state) = (&machine.topology[id], machine.clocks[id.0].state());
            Some((cpu, self.step(domain)?.min(domain.steps[state.0])))
        }));
    }
}
