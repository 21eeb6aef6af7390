//! Gives the runnable tasks of each pool their states, and the states their CPUs.

use std::time::Duration;

use super::placement::{Exchange, first_free, least_crowded};
use super::pool::Pool;
use super::task_table::{Entry, Location, Mask, TaskTable};
use super::{Level, Request};
use crate::{CpuSet, Hint, Move, Plan, State};

/// One pool's places. Each list is per state.
#[derive(Debug)]
struct Occupancy {
    cpus: Vec<u32>,
    tasks: Vec<u32>,
    /// Members that were parked when the layout was last read, the lowest last.
    parked: Vec<Vec<usize>>,
    exchange: Exchange,
}

impl Occupancy {
    fn read(&mut self, pool: &Pool) {
        self.cpus.fill(0);
        self.parked.iter_mut().for_each(Vec::clear);
        for (at, member) in pool.members.iter().enumerate().rev() {
            if member.slot.is_awake() {
                self.cpus[member.slot.state.0] += member.width;
            } else {
                self.parked[member.slot.state.0].push(at);
            }
        }
    }

    /// Wakes the parked domain that suits a request best: the task's own, among equals.
    fn wake(&mut self, pool: &mut Pool, request: Request, own: usize) -> Option<State> {
        request.choices(self.cpus.len()).find(|&state| {
            let listed = std::iter::from_fn(|| self.parked[state.0].pop());
            let fits = |&at: &usize| {
                let slot = pool.members[at].slot;
                slot.state == state && !slot.is_awake()
            };
            let Some(at) = std::iter::once(own).chain(listed).find(fits) else { return false };
            pool.members[at].slot.parked = 0;
            self.cpus[state.0] += pool.members[at].width;
            true
        })
    }
}

#[derive(Debug)]
pub(super) struct Assignment {
    states: usize,
    occupancies: Vec<Occupancy>,
    /// The layout has changed since the groups were made.
    outdated: bool,
    /// Per group: there is one for each state of each pool, and last the CPUs confined to.
    revisions: Vec<u64>,
    confine: Option<CpuSet>,
    /// The CPUs that run a task that cannot move.
    taken: CpuSet,
    scratch: Vec<CpuSet>,
}

impl Assignment {
    pub fn new(pools: &[Pool], states: usize, confine: Option<CpuSet>) -> Self {
        let occupancy = |pool: &Pool| Occupancy {
            cpus: vec![0; states],
            tasks: vec![0; states],
            parked: (0..states).map(|_| Vec::with_capacity(pool.members.len())).collect(),
            exchange: Exchange::new(states),
        };
        Self {
            states,
            occupancies: pools.iter().map(occupancy).collect(),
            outdated: true,
            revisions: vec![0; pools.len() * states + 1],
            confine,
            taken: CpuSet::default(),
            scratch: vec![CpuSet::default(); states],
        }
    }

    pub fn layout_changed(&mut self) {
        self.outdated = true;
    }

    /// Sets each listed task's `given`.
    pub fn place(&mut self, pools: &mut [Pool], table: &mut TaskTable) {
        self.count(pools, table);
        for &id in &table.listed {
            let entry = &mut table.entries[id.0];
            let (Some(location), Some(request)) = (entry.placed(), entry.request) else { continue };
            let (occupancy, pool) =
                (&mut self.occupancies[location.pool], &mut pools[location.pool]);
            if entry.ran() || entry.given.is_none() {
                entry.given.inspect(|state| occupancy.tasks[state.0] -= 1);
                entry.given = first_free(request, &occupancy.cpus, &occupancy.tasks)
                    .or_else(|| {
                        occupancy
                            .wake(pool, request, location.member)
                            .inspect(|_| self.outdated = true)
                    })
                    .or_else(|| least_crowded(request, &occupancy.cpus, &occupancy.tasks));
                entry.given.inspect(|state| occupancy.tasks[state.0] += 1);
            }
            if let (Some(state), Some(level)) =
                (entry.given, bargaining_level(entry, location, pool))
            {
                occupancy.exchange.offer(id, state, level);
            }
        }
        for occupancy in &mut self.occupancies {
            occupancy.exchange.settle(|id, state| table.entries[id.0].given = Some(state));
        }
    }

    /// Counts each runnable task against the state that it is in.
    fn count(&mut self, pools: &[Pool], table: &mut TaskTable) {
        for (occupancy, pool) in self.occupancies.iter_mut().zip(pools) {
            occupancy.tasks.fill(0);
            if self.outdated {
                occupancy.read(pool);
            }
        }
        self.taken.clear();
        for id in &table.listed {
            let entry = &mut table.entries[id.0];
            let Some(location) = entry.location.filter(|_| entry.runnable) else {
                entry.given = None;
                continue;
            };
            // A task that was just moved may have spent most of its quantum elsewhere.
            let held = entry.mobile && !self.outdated && matches!(entry.mask, Mask::Group(..));
            if !held || entry.given.is_none() {
                let slot = pools[location.pool].members[location.member].slot;
                entry.given = slot.is_awake().then_some(slot.state);
            }
            if !entry.mobile {
                // However many are pinned to a CPU, they fill only that one.
                if self.taken.contains(location.cpu) {
                    continue;
                }
                self.taken.insert(location.cpu);
            }
            entry.given.inspect(|state| self.occupancies[location.pool].tasks[state.0] += 1);
        }
    }

    /// Plans the changes of affinity. With `idle_cpu`, no state gets more tasks than it has CPUs:
    /// the rest may run anywhere, so that none is kept queued.
    pub fn narrow(
        &mut self,
        pools: &[Pool],
        table: &mut TaskTable,
        idle_cpu: bool,
        plan: &mut Plan,
    ) {
        if std::mem::take(&mut self.outdated) {
            self.regroup(pools, &mut plan.groups);
        }
        let anywhere = self.confine.as_ref().map(|_| self.revisions.len() - 1);
        // One state has every CPU, and there is nothing to narrow.
        let uniform = matches!(&pools, [pool] if pool.members.iter().all(|member| {
            member.slot.is_awake() && member.slot.state == pool.members[0].slot.state
        }));
        // Tasks listed late are let go first, so the same ones are from quantum to quantum.
        for &task in table.listed.iter().rev() {
            let entry = &mut table.entries[task.0];
            let mut group = anywhere.filter(|_| entry.ordinary && !entry.is_ignored());
            if let (Some(location), Some(State(state))) = (entry.placed(), entry.given) {
                let occupancy = &mut self.occupancies[location.pool];
                if occupancy.tasks[state] > occupancy.cpus[state] && (idle_cpu || entry.roams) {
                    occupancy.tasks[state] -= 1;
                } else if !uniform || entry.roams {
                    group = Some(location.pool * self.states + state);
                }
            }
            let mask = group.map_or(Mask::Owners, |at| Mask::Group(at, self.revisions[at]));
            if std::mem::replace(&mut entry.mask, mask) != mask {
                plan.moves.push(Move { task, to: group });
            }
        }
    }

    fn regroup(&mut self, pools: &[Pool], groups: &mut Vec<CpuSet>) {
        if groups.len() != self.revisions.len() {
            groups.resize(self.revisions.len() - 1, CpuSet::default());
            groups.push(self.confine.clone().unwrap_or_default());
        }
        for (pool, first) in pools.iter().zip((0..).step_by(self.states)) {
            self.scratch.iter_mut().for_each(CpuSet::clear);
            for member in pool.members.iter().filter(|member| member.slot.is_awake()) {
                self.scratch[member.slot.state.0].unite(&member.cpus);
            }
            for (cpus, group) in self.scratch.iter().zip(first..) {
                if *cpus != groups[group] {
                    groups[group].clone_from(cpus);
                    self.revisions[group] += 1;
                }
            }
        }
    }
}

/// Whether a CPU that ran for `time` in `span` had no idle time to speak of.
pub(super) fn is_full(time: Duration, span: Duration) -> bool {
    time * 8 >= span * 7
}

/// A task's level in the exchange, unless it takes no part.
fn bargaining_level(entry: &Entry, location: Location, pool: &Pool) -> Option<Level> {
    let Some(hint) = entry.hint else { return entry.level };
    let served = entry.given == entry.request.map(|request| request.state)
        || pool.members[location.member].has_a_hinted_task_alone();
    (!served).then_some(match hint {
        Hint::Low => Level::Low,
        Hint::Mid => Level::Middle,
        Hint::High | Hint::Ignore => Level::High,
    })
}
