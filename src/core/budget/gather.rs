//! Gathers insensitive tasks on shared domains, so that those can slow down.
//!
//! Tasks only trade places, and get their own masks back at the next tick. So every CPU keeps the
//! load that the kernel gave it, the kernel has no cause to undo the trade, and no task is left
//! queued beside an idle CPU.

use super::task::{TaskState, Terms};
use super::tuning::TUNING;
use crate::{CpuId, Hint, Moment, Move, Plan, Reading, TaskId, Topology};

#[derive(Clone, Copy, Debug)]
struct Resident {
    task: TaskId,
    cpu: CpuId,
    share: f64,
}

/// The settled tasks of one domain.
#[derive(Clone, Debug, Default)]
struct Residents {
    /// Tasks trade only within a pool: one kind of core, beside the same memory.
    pool: (u8, usize),
    insensitive: Vec<Resident>,
    sensitive: Vec<Resident>,
    /// Whether a task that must stay keeps it fast anyway.
    pinned_fast: bool,
}

#[derive(Debug)]
pub struct Gatherer {
    /// By domain; empty if no trade could ever pay.
    domains: Vec<Residents>,
    order: Vec<usize>,
    moved: Vec<TaskId>,
    due: Moment,
}

impl Gatherer {
    pub fn new(topology: &Topology) -> Self {
        let all = topology.domains();
        let shared = all.iter().filter(|domain| domain.cpus.len() > 1).count();
        let residents = |domain: &crate::Domain| Residents {
            pool: (domain.kind.0, topology.node_of(&domain.cpus)),
            ..Residents::default()
        };
        Self {
            domains: all.iter().filter(|_| shared > 1).map(residents).collect(),
            order: Vec::new(),
            moved: Vec::new(),
            due: Moment::default(),
        }
    }

    pub fn is_moving(&self) -> bool {
        !self.moved.is_empty()
    }

    pub fn release(&mut self, reading: &Reading, plan: &mut Plan) {
        let alive = self.moved.drain(..).filter(|&task| reading.tasks.get(task).is_some());
        plan.moves.extend(alive.map(|task| Move { task, to: None }));
    }

    pub fn gather(
        &mut self,
        reading: &Reading,
        topology: &Topology,
        listed: &[TaskId],
        states: &[TaskState],
        plan: &mut Plan,
    ) {
        if self.domains.is_empty() || reading.now < self.due {
            return;
        }
        self.due = reading.now + TUNING.trade_period.into();
        self.survey(reading, topology, listed, states);
        let domains = &self.domains;
        self.order.clear();
        self.order.extend((0..domains.len()).filter(|&at| {
            let residents = &domains[at];
            !residents.insensitive.is_empty()
                && (residents.pinned_fast || !residents.sensitive.is_empty())
        }));
        self.order.sort_unstable_by_key(|&at| {
            (domains[at].pool, domains[at].pinned_fast, domains[at].sensitive.len(), at)
        });
        let order = std::mem::take(&mut self.order);
        let mut rest = &order[..];
        while let Some(&first) = rest.first() {
            let pool = self.domains[first].pool;
            let size = rest.partition_point(|&at| self.domains[at].pool == pool);
            self.clear_out(&rest[..size], reading, plan);
            rest = &rest[size..];
        }
        self.order = order;
    }

    fn survey(
        &mut self,
        reading: &Reading,
        topology: &Topology,
        listed: &[TaskId],
        states: &[TaskState],
    ) {
        for residents in &mut self.domains {
            residents.insensitive.clear();
            residents.sensitive.clear();
            residents.pinned_fast = false;
        }
        for &task in listed {
            let state = &states[task.0];
            let share = state.share;
            let Some(cpu) = state.cpu().filter(|_| share >= TUNING.busy_task) else { continue };
            let Some(domain) = topology.domain_of(cpu) else { continue };
            let sensitivity = match state.terms {
                Terms::Budget | Terms::Unbudgeted => state.curve.sensitivity().unwrap_or(1.0),
                Terms::Hinted(Hint::Low) => 0.0,
                Terms::Hinted(_) | Terms::Protected | Terms::Latency => 1.0,
            };
            let free = reading.tasks.get(task).is_some_and(|t| t.movable && t.allowed.len() > 1);
            let residents = &mut self.domains[domain.0];
            if sensitivity < TUNING.insensitive {
                residents.insensitive.push(Resident { task, cpu, share });
            } else if sensitivity > TUNING.sensitive {
                residents.sensitive.push(Resident { task, cpu, share });
                residents.pinned_fast |= !free;
            }
        }
    }

    /// Rids the first of these mixed domains of their sensitive tasks, at the cost of the last.
    /// A domain gains nothing until all have gone, so it trades all or none.
    fn clear_out(&mut self, mut mixed: &[usize], reading: &Reading, plan: &mut Plan) {
        while let [taker, givers @ ..] = mixed
            && !self.domains[*taker].pinned_fast
        {
            mixed = givers;
            let before = plan.moves.len();
            while let (Some(&leaver), Some(&giver)) =
                (self.domains[*taker].sensitive.last(), mixed.last())
            {
                let offered = &mut self.domains[giver].insensitive;
                let Some(at) = offered.iter().position(|&other| may_trade(other, leaver, reading))
                else {
                    mixed = &mixed[..mixed.len() - 1];
                    continue;
                };
                let comer = offered.swap_remove(at);
                self.domains[*taker].sensitive.pop();
                let trade = [(leaver.task, comer.cpu), (comer.task, leaver.cpu)];
                plan.moves.extend(trade.map(|(task, cpu)| Move { task, to: Some(cpu.index()) }));
            }
            if !self.domains[*taker].sensitive.is_empty() {
                plan.moves.truncate(before);
            }
            self.moved.extend(plan.moves[before..].iter().map(|step| step.task));
        }
    }
}

fn may_trade(a: Resident, b: Resident, reading: &Reading) -> bool {
    let may_go = |who: Resident, to: Resident| {
        reading
            .tasks
            .get(who.task)
            .is_some_and(|task| task.movable && task.allowed.contains(to.cpu))
    };
    may_go(a, b) && may_go(b, a) && (0.5..=2.0).contains(&(a.share / b.share))
}
