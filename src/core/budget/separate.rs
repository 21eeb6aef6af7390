//! Moves batch work and services apart, where they share a clock and another is to spare.
//!
//! Batch work goes to a clock that is idle. If it may not move, the service's threads go instead.
//! A mask is narrowed only until its thread has run on the new CPU. The kernel then has no cause to
//! move it back, and no task is left queued beside an idle CPU.

use super::task::{TaskState, Terms};
use super::tuning::TUNING;
use crate::{CpuId, CpuSet, DomainId, Moment, Move, Plan, Reading, Seconds, TaskId, Topology};

/// The most threads of services that are followed on one clock. With more, they all stay.
const MOST_THREADS: usize = 16;

#[derive(Clone, Debug, Default)]
struct Sharers {
    /// The threads of services that have run here lately, and when each last did.
    threads: Vec<(TaskId, Moment)>,
    /// When a service last ran here that is not in that list.
    unknown: Option<Moment>,
    batch: Vec<TaskId>,
    /// All the running here since the last review.
    ran: Seconds,
}

impl Sharers {
    fn has_services(&self) -> bool {
        !self.threads.is_empty() || self.unknown.is_some()
    }
}

#[derive(Debug)]
pub struct Separator {
    /// By domain; empty if no move could ever pay.
    domains: Vec<Sharers>,
    /// The threads on their way, each with the domain that it leaves.
    moving: Vec<(TaskId, DomainId)>,
    reviewed: Moment,
}

fn is_service(task: &TaskState) -> bool {
    matches!(task.terms, Terms::Protected | Terms::Latency)
}

impl Separator {
    pub fn new(topology: &Topology) -> Self {
        let all = topology.domains();
        let can_pay = all.len() > 1 && all.iter().any(|domain| domain.cpus.len() > 1);
        let domains = vec![Sharers::default(); if can_pay { all.len() } else { 0 }];
        Self { domains, moving: Vec::new(), reviewed: Moment::default() }
    }

    pub fn is_moving(&self) -> bool {
        !self.moving.is_empty()
    }

    /// Notes who ran where, and gives the threads that have arrived their masks back.
    /// It tells `cleared` of each domain that the last of its services has now left.
    pub fn see(
        &mut self,
        reading: &Reading,
        topology: &Topology,
        tasks: &[TaskState],
        plan: &mut Plan,
        mut cleared: impl FnMut(DomainId),
    ) {
        if self.domains.is_empty() {
            return;
        }
        let departed = reading.tasks.departed();
        for sharers in self.domains.iter_mut().filter(|_| !departed.is_empty()) {
            let before = sharers.threads.len();
            sharers.threads.retain(|(id, _)| !departed.contains(id));
            sharers.unknown =
                sharers.unknown.max((sharers.threads.len() < before).then_some(reading.now));
        }
        for load in &reading.cpus {
            let Some(id) = topology.domain_of(load.cpu) else { continue };
            self.domains[id.0].ran += load.total.time.saturating_sub(load.own).into();
        }
        for work in &reading.untracked {
            let is_strict = work.budget.is_some_and(|it| it.is_latency() || it.fraction() == 0.0);
            if let Some(id) = topology.domain_of(work.cpu).filter(|_| is_strict) {
                self.domains[id.0].unknown = Some(reading.now);
            }
        }
        for sample in reading.samples.iter().filter(|sample| is_service(&tasks[sample.task.0])) {
            let Some(id) = topology.domain_of(sample.cpu) else { continue };
            let sharers = &mut self.domains[id.0];
            sharers.threads.retain(|&(thread, _)| thread != sample.task);
            match sharers.threads.len() < MOST_THREADS {
                true => sharers.threads.push((sample.task, reading.now)),
                false => sharers.unknown = Some(reading.now),
            }
        }
        let is_overdue = Seconds::from(reading.now - self.reviewed) > TUNING.trade_period / 2.0;
        self.moving.retain(|&(task, from)| {
            if departed.contains(&task) {
                return false;
            }
            let mut samples = reading.samples.iter().filter(|sample| sample.task == task);
            let has_left = samples.any(|sample| topology.domain_of(sample.cpu) != Some(from));
            let left = &mut self.domains[from.0];
            if has_left && left.threads.iter().any(|&(thread, _)| thread == task) {
                left.threads.retain(|&(thread, _)| thread != task);
                if !left.has_services() {
                    cleared(from);
                }
            }
            plan.moves.extend((has_left || is_overdue).then_some(Move { task, to: None }));
            !(has_left || is_overdue)
        });
    }

    pub fn review(
        &mut self,
        reading: &Reading,
        topology: &Topology,
        listed: &[TaskId],
        tasks: &[TaskState],
        plan: &mut Plan,
    ) {
        let (now, span) = (reading.now, Seconds::from(reading.now - self.reviewed));
        if self.domains.is_empty() || span < TUNING.trade_period || !plan.moves.is_empty() {
            return;
        }
        self.reviewed = now;
        for sharers in &mut self.domains {
            sharers.threads.retain(|&(_, then)| Seconds::from(now - then) < TUNING.strict_wait);
            sharers.unknown.take_if(|then| Seconds::from(now - *then) > TUNING.unknown_service);
            sharers.batch.clear();
        }
        for &id in listed {
            let task = &tasks[id.0];
            let may_save = task.curve.sensitivity().is_none_or(|it| it < TUNING.sensitive);
            // A pool of threads has a slot, but is no task that could be moved.
            let is_batch = task.terms == Terms::Budget && reading.tasks.get(id).is_some();
            if let Some(domain) = task.domain(topology)
                && is_batch
                && may_save
                && task.share >= TUNING.busy_task
            {
                self.domains[domain.0].batch.push(id);
            }
        }
        let is_idle = |sharers: &Sharers| sharers.ran < span * TUNING.light_service;
        let all = (0..self.domains.len()).map(DomainId);
        let mut spare: Vec<_> = Vec::new();
        let is_mixed = |it: &Sharers| it.has_services() && !it.batch.is_empty();
        if self.domains.iter().any(is_mixed) {
            spare.extend(all.clone().filter(|id| is_idle(&self.domains[id.0])));
        }
        for from in all {
            if is_mixed(&self.domains[from.0]) {
                let found =
                    spare.iter().position(|&to| self.part(from, to, reading, topology, plan));
                found.map(|at| spare.swap_remove(at));
            }
        }
        self.domains.iter_mut().for_each(|sharers| sharers.ran = Seconds::ZERO);
    }

    /// Sends all the batch work of one domain to another, or else all its services, if they may go.
    fn part(
        &mut self,
        from: DomainId,
        to: DomainId,
        reading: &Reading,
        topology: &Topology,
        plan: &mut Plan,
    ) -> bool {
        let pool = |id: DomainId| (topology[id].kind, topology.node_of(&topology[id].cpus));
        if pool(from) != pool(to) {
            return false;
        }
        let (sharers, cpus) = (&self.domains[from.0], &topology[to].cpus);
        let seats = |task: TaskId| -> CpuSet {
            let task = reading.tasks.get(task).filter(|task| task.movable);
            task.map(|task| task.allowed.intersection(cpus)).unwrap_or_default()
        };
        let mut taken: Vec<CpuId> = Vec::new();
        let mut seat = |&task: &TaskId| {
            let cpu = seats(task).iter().find(|cpu| !taken.contains(cpu))?;
            taken.push(cpu);
            Some(Move { task, to: Some(cpu.index()) })
        };
        let batch = sharers.batch.iter().map(&mut seat).collect::<Option<Vec<_>>>();
        let whole_domain = Some(topology.cpus().end() + to.0);
        let send = |&(task, _): &(TaskId, _)| {
            (!seats(task).is_empty()).then_some(Move { task, to: whole_domain })
        };
        let services = sharers.threads.iter().map(send).collect::<Option<Vec<_>>>();
        let batch = batch.filter(|_| !self.domains[to.0].has_services());
        let Some(moves) = batch.or(services.filter(|_| sharers.unknown.is_none())) else {
            return false;
        };
        self.moving.extend(moves.iter().map(|step| (step.task, from)));
        plan.moves.extend(moves);
        true
    }
}
