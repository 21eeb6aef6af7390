//! Books the work that is measured by group and not by thread: that of services, and of pools.
//!
//! A *pool* is the threads of a group that has a CPU to itself, and switches too often for clean
//! windows. Under a slowdown budget they count as one task there, with one account. Each CPU's pool
//! has a slot in the table of tasks, after those of the threads.

use super::Governor;
use crate::budget::clock::LIFTED;
use crate::budget::domain::Tick;
use crate::budget::dominant::{Dominant, Group};
use crate::budget::service::{CpuPressure, Pressure, Receipt, Visit};
use crate::budget::task::{TaskState, Terms};
use crate::{Counts, CpuId, CpuLoad, Plan, Reading, Sample, Seconds, Settlement, Slowdown, TaskId};

#[derive(Clone, Copy, Debug, Default)]
pub struct CpuState {
    dominant: Dominant,
    pressure: CpuPressure,
    /// The thread of its pool that ran last, to which the pool's delay is reported.
    member: Option<TaskId>,
}

impl Governor {
    fn first_pool(&self) -> usize {
        self.tasks.len() - self.cpus.len()
    }

    /// Makes room for so many threads, and for the pools of the present topology.
    pub(super) fn make_room(&mut self, threads: usize) {
        let first_pool = self.first_pool();
        let added = threads.saturating_sub(first_pool);
        let new_cpus = self.topology.cpus().end().saturating_sub(self.cpus.len());
        if added + new_cpus == 0 {
            return;
        }
        self.tasks.resize_with(self.tasks.len() + added, TaskState::default);
        self.tasks[first_pool..].rotate_right(added);
        self.listed.iter_mut().filter(|id| id.0 >= first_pool).for_each(|id| id.0 += added);
        self.tasks.resize_with(self.tasks.len() + new_cpus, TaskState::default);
        self.cpus.resize(self.cpus.len() + new_cpus, CpuState::default());
    }

    /// Books one CPU's samples, each by its thread or by its group.
    pub(super) fn book_cpu(
        &mut self,
        load: &CpuLoad,
        samples: &[Sample],
        reading: &Reading,
        tick: &Tick,
        plan: &mut Plan,
    ) {
        if self.topology.domain_of(load.cpu).is_none() {
            return;
        }
        let (cpu, span) = (&mut self.cpus[load.cpu.index()], Seconds::from(reading.span));
        let group_of = |sample: &Sample| self.tasks[sample.task.0].group;
        cpu.dominant.see(load, samples, group_of, plan.least_sample_period.is_none());
        cpu.pressure.see(load, span, tick.now);
        let dominant = cpu.dominant;
        let mut steady = dominant.group().and_then(|group| dominant.windows(group, load));
        let mut pool: Option<Sample> = None;
        for sample in samples {
            let task = &self.tasks[sample.task.0];
            let is_dominant = dominant.group() == Some(task.group);
            match task.terms {
                Terms::Latency => {
                    let mut exact = sample.clean;
                    if let Some(steady) = steady.as_mut().filter(|_| is_dominant) {
                        exact = std::mem::take(steady);
                    }
                    self.book_service(sample, exact, reading, tick, plan);
                }
                // A rank that sleeps while it waits switches often too, but its job governs it.
                Terms::Budget
                    if is_dominant && dominant.switches_often() && !sample.is_of_a_rank() =>
                {
                    match &mut pool {
                        Some(pool) => {
                            pool.total += sample.total;
                            pool.clean += sample.clean;
                        }
                        None => pool = Some(*sample),
                    }
                }
                _ => self.book_sample(sample.task, sample, load, reading, tick, plan),
            }
        }
        let Some(pool) = pool else { return };
        let slot = TaskId(self.first_pool() + load.cpu.index());
        self.cpus[load.cpu.index()].member = Some(pool.task);
        if self.tasks[slot.0].group != self.tasks[pool.task.0].group
            && let Some(task) = reading.tasks.get(pool.task)
        {
            self.tasks[slot.0].describe(task, self.settings.max_slowdown);
        }
        let pool = Sample { clean: steady.unwrap_or(pool.clean), ..pool };
        self.book_sample(slot, &pool, load, reading, tick, plan);
    }

    /// Reports each pool's settlements as those of a thread in it. The threads take turns at random.
    pub(super) fn report_pools(&self, plan: &mut Plan) {
        let first_pool = self.first_pool();
        plan.settlements.retain_mut(|settlement| {
            let Some(cpu) = settlement.task.0.checked_sub(first_pool) else { return true };
            let group = self.tasks[settlement.task.0].group;
            let member = self.cpus[cpu].member.filter(|id| self.tasks[id.0].group == group);
            member.inspect(|&member| settlement.task = member).is_some()
        });
    }

    fn book_service(
        &mut self,
        sample: &Sample,
        exact: Counts,
        reading: &Reading,
        tick: &Tick,
        plan: &mut Plan,
    ) {
        let Some(task) = reading.tasks.get(sample.task) else { return };
        self.auditor.add(sample, sample.total.instructions as f64, None);
        let (state, time) = (&mut self.tasks[sample.task.0], Seconds::from(sample.total.time));
        let moved = state.roaming.and_then(|roaming| self.topology.domain_of(roaming.on));
        if let Some((from, to)) = moved.zip(self.topology.domain_of(sample.cpu))
            && let Ok([from, to]) = self.domains.get_disjoint_mut([from.0, to.0])
            && from.clock.kind == to.clock.kind
        {
            to.services.adopt(state.group, &from.services);
        }
        // One thread is one server, however many CPUs it wanders over.
        let busy_period = self.cpus[sample.cpu.index()].pressure.busy_period();
        state.load.see(time, reading.span.into(), busy_period, tick.now);
        let visit = Visit {
            group: state.group,
            budget: task.budget.unwrap_or(self.settings.max_slowdown),
            has_rule: task.budget.is_some(),
            time,
            exact,
            pressure: Pressure { load: state.load.value(tick.now), own: 0.0 },
        };
        let Some(Receipt { charge, sensitivity, reason }) =
            self.book_visit(sample.cpu, visit, tick)
        else {
            return;
        };
        plan.settlements.push(Settlement {
            task: sample.task,
            time: sample.total.time,
            delay_seconds: charge.delay.0,
            sensitivity,
            reason,
        });
    }

    /// Books a service's work that is in no sample, and returns its delay. It is never measured.
    pub(super) fn book_untracked_service(
        &mut self,
        cpu: CpuId,
        cgroup: &[u8],
        rule: Option<Slowdown>,
        time: Seconds,
        tick: &Tick,
    ) -> Seconds {
        let budget = rule.unwrap_or(self.settings.max_slowdown);
        let visit = Visit {
            group: Group::of(cgroup, b"", budget, None),
            budget,
            has_rule: rule.is_some(),
            time,
            exact: Counts::default(),
            pressure: Pressure::default(),
        };
        self.book_visit(cpu, visit, tick).map_or(Seconds::ZERO, |receipt| receipt.charge.delay)
    }

    fn book_visit(&mut self, cpu: CpuId, visit: Visit, tick: &Tick) -> Option<Receipt> {
        let domain = &mut self.domains[self.topology.domain_of(cpu)?.0];
        let pressure = visit.pressure.max(self.cpus[cpu.index()].pressure.pressure(tick.now));
        let (visit, granted) = (Visit { pressure, ..visit }, domain.need.unwrap_or(LIFTED));
        domain.explained += visit.time;
        Some(domain.services.book(&visit, &domain.clock, granted, tick))
    }
}
