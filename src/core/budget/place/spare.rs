//! Holds the idle clocks that would otherwise draw slowed tasks away.
//!
//! Linux 6.12 counts a ceiling as lost capacity, and pushes a lone task to an idle CPU that has 17 %
//! more. Pinning the task would stop that, but a program that sizes its threads by its mask, or a child
//! that inherits it, would be crippled. So the idle clocks that it may use get its ceiling too. Whatever
//! lands on those *spare* clocks shares one account, which can end that.

use crate::budget::attribute::Roster;
use crate::budget::payer::Kind;
use crate::budget::permit::Gate;
use crate::budget::setting::{LIFTED, SHEDDING_SPEED, Stretch};
use crate::{CpuSet, Khz, Moment, Reading, Seconds};

/// The kernel notices a busy CPU's faster step late, so the slowest of about this long counts.
const MEMORY: Seconds = Seconds(1.0);

#[derive(Debug, Default)]
pub struct Spare {
    /// The CPUs that slowed tasks may move to, and the share of their top step that is allowed there.
    reach: CpuSet,
    level: Option<f64>,
    lowered: Moment,
    /// By domain.
    pub is_held: Vec<bool>,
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
            }
            if level <= least {
                (least, self.lowered) = (level, reading.now);
            }
        }
        let stretch = Stretch { core: 1.0 / least - 1.0, uncore: 0.0 };
        let pools = roster.pools.last().into_iter().flatten();
        let visitors =
            pools.filter(|it| reading.now < it.expected_until).map(|it| &roster[it.payer]);
        let is_borne = (visitors.filter(|it| it.terms.has_budget))
            .all(|it| gate.passes(it, stretch, gate.timing.longest_cycle));
        self.level = (has_roamer && is_borne && least < SHEDDING_SPEED).then_some(least);
    }

    /// The ceiling for a domain that `is_light`.
    pub fn ceiling(&mut self, at: usize, domain: &crate::Domain, is_light: bool) -> Khz {
        let level = self.level.filter(|_| is_light && domain.cpus.intersects(&self.reach));
        self.is_held[at] = level.is_some();
        let fits = |step: &&Khz| level.is_some_and(|level| step.hz() / domain.top().hz() <= level);
        level.map_or(LIFTED, |_| *domain.steps.iter().rfind(fits).unwrap_or(&domain.steps[0]))
    }
}
