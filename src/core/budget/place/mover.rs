//! Parts the threads that can bear a slow clock from those that keep their clock fast.
//!
//! Sensitive threads trade places with insensitive ones, so every CPU keeps the load that the kernel
//! gave it. A mask is narrowed only until its thread has run on the new CPU. The kernel then has no
//! cause to move it back, and no task is left queued beside an idle CPU.

use crate::budget::attribute::Roster;
use crate::budget::machine::Machine;
use crate::budget::payer::{BUSY_SHARE, Kind, Payer};
use crate::{CpuId, CpuSet, Moment, Move, Plan, Reading, Seconds, TaskId, Tasks, Topology};

/// A move costs a task its caches, so they are this far apart.
const PERIOD: Seconds = Seconds(1.0);
/// The sensitivity below which a thread gains from slow company, and that above which it spoils it.
const SENSITIVITIES: [f64; 2] = [0.3, 0.5];

#[derive(Clone, Copy, Debug)]
struct Resident {
    task: TaskId,
    cpu: CpuId,
    share: f64,
}

impl Resident {
    fn may_replace(&self, other: &Self, tasks: &Tasks) -> bool {
        let is_allowed =
            tasks.get(self.task).is_some_and(|it| it.movable && it.allowed.contains(other.cpu));
        is_allowed && self.share < 2.0 * other.share
    }
}

#[derive(Debug, Default)]
pub struct Mover {
    /// By domain, its insensitive and its sensitive threads. Empty if no move could ever pay.
    domains: Vec<[Vec<Resident>; 2]>,
    /// The threads on their way.
    pub moving: Vec<(TaskId, CpuId)>,
    reviewed: Moment,
}

impl Mover {
    pub fn new(topology: &Topology) -> Self {
        let all = topology.domains();
        let can_pay = all.len() > 1 && all.iter().any(|domain| domain.cpus.len() > 1);
        Self {
            domains: vec![Default::default(); if can_pay { all.len() } else { 0 }],
            ..Self::default()
        }
    }

    /// Gives the threads that have arrived their masks back.
    pub fn release(&mut self, reading: &Reading, plan: &mut Plan) {
        let is_overdue = Seconds::from(reading.now - self.reviewed) > PERIOD / 2.0;
        self.moving.retain(|&(task, cpu)| {
            let is_done =
                is_overdue || reading.samples.iter().any(|it| (it.task, it.cpu) == (task, cpu));
            let lives = reading.tasks.get(task).is_some();
            plan.moves.extend((is_done && lives).then_some(Move { task, to: None }));
            lives && !is_done
        });
    }

    pub fn review(
        &mut self,
        reading: &Reading,
        roster: &Roster,
        machine: &Machine,
        plan: &mut Plan,
    ) {
        if self.domains.is_empty() || Seconds::from(reading.now - self.reviewed) < PERIOD {
            return;
        }
        self.reviewed = reading.now;
        self.domains.as_flattened_mut().iter_mut().for_each(Vec::clear);
        for payer @ &Payer { kind, cpu, share, domain, .. } in roster.planned() {
            let steps = &machine.clocks[domain.0].steps;
            let hinted = payer.terms.fixed(steps).filter(|_| payer.terms.has_budget);
            let sensitivity = hinted.map(|(step, _)| f64::from(step != steps[0]));
            let sensitivity = sensitivity.or(payer.response.sensitivity(0.0));
            let clear = sensitivity.filter(|it| !(SENSITIVITIES[0]..SENSITIVITIES[1]).contains(it));
            if let (Kind::Thread(task), Some(sensitivity), true) =
                (kind, clear, share >= BUSY_SHARE)
            {
                let sort = usize::from(sensitivity >= SENSITIVITIES[1]);
                self.domains[domain.0][sort].push(Resident { task, cpu, share });
            }
        }
        for taker in 0..self.domains.len() {
            let before = self.moving.len();
            if self.trade(taker, &reading.tasks, &machine.topology).is_none() {
                self.moving.truncate(before);
            }
        }
        // A move names a CPU by its number.
        plan.moves
            .extend(self.moving.iter().map(|&(task, cpu)| Move { task, to: Some(cpu.index()) }));
        if !self.moving.is_empty() && plan.groups.is_empty() {
            let cpus = 0..machine.topology.cpus().end() as u32;
            plan.groups = cpus.map(|cpu| CpuSet::from_iter([CpuId(cpu)])).collect();
        }
    }

    /// Rids a mixed domain of its sensitive threads, at the cost of others that are mixed too, or that
    /// have fewer to slow. It gains nothing until all have gone, so it trades all or none.
    fn trade(&mut self, taker: usize, tasks: &Tasks, topology: &Topology) -> Option<()> {
        // Threads move only within a pool: one kind of core, beside the same memory.
        let pool =
            |at: usize| topology.domains().get(at).map(|it| (it.kind, topology.node_of(&it.cpus)));
        let [insensitive, sensitive] = self.domains[taker].each_ref().map(Vec::len);
        while let Some(leaver) = self.domains[taker][1].pop().filter(|_| insensitive > 0) {
            let mut givers =
                self.domains.iter_mut().enumerate().rev().filter(|(at, [slow, fast])| {
                    let loses_less = !fast.is_empty() || slow.len() < insensitive + sensitive;
                    *at != taker && !slow.is_empty() && loses_less && pool(*at) == pool(taker)
                });
            let is_fair =
                |it: &Resident| it.may_replace(&leaver, tasks) && leaver.may_replace(it, tasks);
            let comer = givers.find_map(|(_, [slow, _])| {
                Some(slow.swap_remove(slow.iter().position(is_fair)?))
            })?;
            self.moving.extend([(leaver.task, comer.cpu), (comer.task, leaver.cpu)]);
        }
        if sensitive > 0 {
            self.domains[taker][0].clear();
        }
        Some(())
    }
}
