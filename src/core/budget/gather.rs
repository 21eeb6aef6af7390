//! Gathers insensitive tasks on shared domains, so that those can slow down.
//!
//! Tasks only trade places, and get their own masks back at the next tick. So every CPU keeps the
//! load that the kernel gave it, the kernel has no cause to undo the trade, and no task is left
//! queued beside an idle CPU.

use std::time::Duration;

use super::tenant::{Tenant, Terms};
use crate::{CpuId, CpuSet, Hint, Moment, Move, Plan, Reading, TaskId, Topology};

/// A move costs a task its caches, so trades are this far apart.
const PERIOD: Duration = Duration::from_secs(1);
/// Tasks that run less than this share of the time move about by themselves.
const SETTLED: f64 = 0.2;
/// The sensitivities below which a task gains from slow company, and above which it spoils it.
const INSENSITIVE: f64 = 0.3;
const SENSITIVE: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
struct Seat {
    task: TaskId,
    cpu: CpuId,
    share: f64,
}

/// The settled tasks of one domain.
#[derive(Clone, Debug, Default)]
struct Company {
    /// Tasks trade only within a pool: one kind of core, beside the same memory.
    pool: (u8, usize),
    insensitive: Vec<Seat>,
    sensitive: Vec<Seat>,
    /// Whether a task that must stay keeps it fast anyway.
    spoilt: bool,
}

#[derive(Debug)]
pub struct Gatherer {
    /// By domain; empty if no trade could ever pay.
    companies: Vec<Company>,
    order: Vec<usize>,
    cpus: usize,
    moved: Vec<TaskId>,
    due: Moment,
}

impl Gatherer {
    pub fn new(topology: &Topology) -> Self {
        let domains = topology.domains();
        let shared = domains.iter().filter(|domain| domain.cpus.len() > 1).count();
        let company = |domain: &crate::Domain| Company {
            pool: (domain.kind.0, topology.node_of(&domain.cpus)),
            ..Company::default()
        };
        Self {
            companies: domains.iter().filter(|_| shared > 1).map(company).collect(),
            order: Vec::new(),
            cpus: topology.cpus().end(),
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
        listed: &[TaskId],
        tenants: &[Tenant],
        plan: &mut Plan,
    ) {
        if self.companies.is_empty() || reading.now < self.due {
            return;
        }
        self.due = reading.now + PERIOD;
        self.survey(reading, listed, tenants);
        let companies = &self.companies;
        self.order.clear();
        self.order.extend((0..companies.len()).filter(|&at| {
            let company = &companies[at];
            !company.insensitive.is_empty() && (company.spoilt || !company.sensitive.is_empty())
        }));
        self.order.sort_unstable_by_key(|&at| {
            (companies[at].pool, companies[at].spoilt, companies[at].sensitive.len(), at)
        });
        let order = std::mem::take(&mut self.order);
        let mut rest = &order[..];
        while let Some(&first) = rest.first() {
            let pool = self.companies[first].pool;
            let size = rest.partition_point(|&at| self.companies[at].pool == pool);
            self.clear_out(&rest[..size], reading, plan);
            rest = &rest[size..];
        }
        self.order = order;
    }

    fn survey(&mut self, reading: &Reading, listed: &[TaskId], tenants: &[Tenant]) {
        for company in &mut self.companies {
            company.insensitive.clear();
            company.sensitive.clear();
            company.spoilt = false;
        }
        for &task in listed {
            let tenant = &tenants[task.0];
            let share = tenant.account.share;
            let Some((cpu, domain)) = tenant.seat.filter(|_| share >= SETTLED) else { continue };
            let sensitivity = match tenant.terms {
                Terms::Budget => tenant.account.sensitivity().unwrap_or(1.0),
                Terms::Hinted(Hint::Low) => 0.0,
                Terms::Hinted(_) | Terms::Protected => 1.0,
            };
            let free = reading.tasks.get(task).is_some_and(|t| t.movable && t.allowed.len() > 1);
            let company = &mut self.companies[domain.0];
            if sensitivity < INSENSITIVE {
                company.insensitive.push(Seat { task, cpu, share });
            } else if sensitivity > SENSITIVE {
                company.sensitive.push(Seat { task, cpu, share });
                company.spoilt |= !free;
            }
        }
    }

    /// Rids the first of these mixed domains of their sensitive tasks, at the cost of the last.
    /// A domain gains nothing until all have gone, so it trades all or none.
    fn clear_out(&mut self, mut mixed: &[usize], reading: &Reading, plan: &mut Plan) {
        while let [taker, givers @ ..] = mixed
            && !self.companies[*taker].spoilt
        {
            mixed = givers;
            let before = plan.moves.len();
            while let (Some(&leaver), Some(&giver)) =
                (self.companies[*taker].sensitive.last(), mixed.last())
            {
                let offered = &mut self.companies[giver].insensitive;
                let Some(at) = offered.iter().position(|&seat| may_trade(seat, leaver, reading))
                else {
                    mixed = &mixed[..mixed.len() - 1];
                    continue;
                };
                let comer = offered.swap_remove(at);
                self.companies[*taker].sensitive.pop();
                let trade = [(leaver.task, comer.cpu), (comer.task, leaver.cpu)];
                plan.moves.extend(trade.map(|(task, cpu)| Move { task, to: Some(cpu.index()) }));
            }
            if !self.companies[*taker].sensitive.is_empty() {
                plan.moves.truncate(before);
            }
            self.moved.extend(plan.moves[before..].iter().map(|step| step.task));
        }
        if self.is_moving() && plan.groups.len() != self.cpus {
            plan.groups =
                (0..self.cpus as u32).map(|cpu| CpuSet::from_iter([CpuId(cpu)])).collect();
        }
    }
}

fn may_trade(a: Seat, b: Seat, reading: &Reading) -> bool {
    let may_go = |who: Seat, to: Seat| {
        reading
            .tasks
            .get(who.task)
            .is_some_and(|task| task.movable && task.allowed.contains(to.cpu))
    };
    may_go(a, b) && may_go(b, a) && (0.5..=2.0).contains(&(a.share / b.share))
}
