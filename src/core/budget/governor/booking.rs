//! Charges all that ran in a reading to some account.

use std::time::Duration;

use super::Governor;
use crate::budget::calendar::BEAT;
use crate::budget::clock::{LIFTED, Pace};
use crate::budget::domain::Tick;
use crate::budget::promise::Charge;
use crate::budget::task::{TaskState, Terms};
use crate::budget::tuning::TUNING;
use crate::budget::unplanned::Unplanned;
use crate::{
    Counts, CpuLoad, Hint, Khz, Plan, Reading, Reason, Sample, Seconds, Settlement, Task, TaskId,
};

impl Governor {
    pub(super) fn book(&mut self, reading: &Reading, plan: &mut Plan) {
        self.auditor.enter(reading, reading.rest.audited);
        self.prices.power.rest = reading.rest;
        self.follow_tasks(reading, plan);
        self.read_uncores(reading);
        self.read_clocks(reading);
        let tick = self.tick();
        let mut samples = &reading.samples[..];
        for load in &reading.cpus {
            let here = samples.iter().take_while(|sample| sample.cpu <= load.cpu).count();
            let here = samples.split_off(..here).unwrap_or_default();
            self.book_cpu(load, here, reading, &tick, plan);
            self.note_unsampled(load, here, reading);
        }
        self.jobs.book(reading.span.into(), &mut self.tasks, &tick);
        self.settle_jobs(plan);
        if self.fresh || reading.cpus.iter().any(|load| load.blind) {
            self.book_unseen(reading, plan);
        }
        self.book_uncores();
        let mut delay = self.book_unplanned(reading, &tick);
        plan.settlements.iter().for_each(|settlement| delay += Seconds(settlement.delay_seconds));
        if !reading.span.is_zero() && reading.counting {
            let own = reading.cpus.iter().map(|load| load.own).sum::<Duration>();
            self.cycle.cost.time += Seconds::from(own) * self.per_cycle(reading.span.into());
            plan.saved = Some(self.prices.power.close(
                reading.span.into(),
                reading.energy.filter(|_| reading.energy_step.is_zero()),
                delay,
                own.into(),
            ));
        }
    }

    /// The share of seeker's cost in a reading that a longer period would spread out. Between
    /// probes, the rest follows the time, as reading the samples does.
    fn per_cycle(&self, span: Seconds) -> f64 {
        if self.cycle.measuring {
            1.0
        } else if self.cap.is_some() {
            // The cap's own ticks come however long the period is.
            0.0
        } else {
            (Seconds::from(self.settings.quantum) / span).min(1.0)
        }
    }

    fn follow_tasks(&mut self, reading: &Reading, plan: &mut Plan) {
        self.make_room(reading.tasks.end());
        for &id in reading.tasks.departed() {
            let task = &mut self.tasks[id.0];
            let charge = task.depart();
            settle(plan, id, charge, task, LIFTED);
            *task = TaskState::new(task.listed);
        }
        let describe = |(id, task): (TaskId, &Task)| {
            let state = &mut self.tasks[id.0];
            if state.describe(task, self.settings.max_slowdown)
                && let Some(domain) = state.domain(&self.topology)
                && state.account.budget() >= self.settings.max_slowdown.fraction()
            {
                // The rule that the domain was looking after may be gone.
                self.domains[domain.0].unplanned[1] = Unplanned::strict();
            }
            if task.budget.is_none() && !self.settings.has_default {
                state.terms = Terms::Unbudgeted;
            }
        };
        match self.fresh {
            true => reading.tasks.iter().for_each(describe),
            false => reading.tasks.described().for_each(describe),
        }
    }

    /// Totals the reading by domain, and follows each domain's real speed.
    fn read_clocks(&mut self, reading: &Reading) {
        for domain in &mut self.domains {
            domain.total = Counts::default();
            domain.clean = Counts::default();
            domain.explained = Seconds::ZERO;
            domain.unsampled = Charge::default();
        }
        for load in &reading.cpus {
            let Some(id) = self.topology.domain_of(load.cpu) else { continue };
            let domain = &mut self.domains[id.0];
            domain.total += load.total;
            domain.explained += load.own.into();
            domain.ran += load.total.time.saturating_sub(load.own).into();
            if load.blind || !reading.counting {
                domain.blind_until = reading.now + BEAT.into();
                domain.lift();
            }
        }
        for sample in &reading.samples {
            if let Some(id) = self.topology.domain_of(sample.cpu) {
                self.domains[id.0].clean += sample.clean;
            }
        }
        let mut fastest: Option<f64> = None;
        for domain in &mut self.domains {
            let speed = |counts: Counts| {
                counts
                    .speed()
                    .filter(|_| Seconds::from(counts.time) >= TUNING.shortest_window)
                    .map(Khz::hz)
            };
            let hz = speed(domain.clean).or_else(|| speed(domain.total));
            domain.clock.observe(
                reading.span.into(),
                domain.total.time.into(),
                hz,
                &mut self.calibrator,
            );
            if let Some(hz) = hz.filter(|_| domain.total.time * 2 > reading.span) {
                fastest = Some(fastest.unwrap_or(0.0).max(hz / domain.clock.top_hz));
            }
        }
        self.fastest = fastest.unwrap_or(1.0).min(1.0);
        self.power_limit.observe(reading);
        self.power_limit.end_held_lifts(&mut self.domains, self.calibrator.tolerance());
    }

    fn note_unsampled(&mut self, load: &CpuLoad, samples: &[Sample], reading: &Reading) {
        let Some(id) = self.topology.domain_of(load.cpu) else { return };
        let sampled = samples.iter().map(|sample| sample.total.time).sum::<Duration>();
        let time = load.total.time.saturating_sub(load.own + sampled).into();
        let delay = most_taken(time, load, reading);
        self.domains[id.0].unsampled += Charge { time, delay };
    }

    /// Books a sample to the task in `slot`: its own thread, or its pool.
    pub(super) fn book_sample(
        &mut self,
        slot: TaskId,
        sample: &Sample,
        load: &CpuLoad,
        reading: &Reading,
        tick: &Tick,
        plan: &mut Plan,
    ) {
        let Some(id) = self.topology.domain_of(sample.cpu) else { return };
        let span = Seconds::from(reading.span);
        let per_cycle = self.per_cycle(span);
        let (task, domain) = (&mut self.tasks[slot.0], &mut self.domains[id.0]);
        if sample.total.time.is_zero() {
            return;
        }
        let work = task.sift(sample, &reading.windows, &domain.clock, tick);
        self.auditor.add(sample, work.instructions, task.follower().map(|it| it.critical));
        if task.terms == Terms::Hinted(Hint::Ignore) {
            return;
        }
        if !std::mem::replace(&mut task.listed, true) {
            self.listed.push(slot);
        }
        let (time, budget) = (Seconds::from(sample.total.time), task.account.budget());
        domain.explained += time;
        let mut charge = task.run(sample, work, &domain.clock, &mut self.bias, tick);
        if !load.own.is_zero() {
            let displaced =
                Seconds::from(load.own) * share_of_the_rest(time, load, span).min(task.share);
            charge += task.displace(displaced);
            self.auditor.displace(sample.task, displaced);
            self.cycle.cost.displace(displaced * per_cycle, budget);
        }
        for beside in on_siblings(load, reading) {
            charge += task.contend(Seconds::from(beside) * (work.time / span).min(1.0));
        }
        let fixed = task.fixed_need(&domain.clock);
        if matches!(task.terms, Terms::Protected | Terms::Unbudgeted)
            || (task.need.is_none() && fixed.is_none())
        {
            let (worst, strict) = (
                domain.worst(time, tick.tolerance),
                budget < self.settings.max_slowdown.fraction(),
            );
            domain.unplanned[usize::from(strict || budget == 0.0)].add(
                worst,
                most_taken(time, load, reading),
                budget,
            );
        }
        if let Some((need, _)) = fixed {
            domain.demand(need);
            domain.needs_uncore |= need == LIFTED;
        } else if let Some((need, _)) =
            task.need.filter(|_| !domain.clock.is_lifted() && !domain.probing)
        {
            if !task.affords(
                domain.clock.ceilings(),
                tick.quantum.min(tick.left),
                &domain.clock,
                tick,
            ) {
                task.need = Some((LIFTED, Reason::Budget));
                domain.lift();
            }
            domain.demand(need);
        }
        settle(plan, slot, charge, task, domain.need.unwrap_or(LIFTED));
    }

    pub(super) fn settle_jobs(&mut self, plan: &mut Plan) {
        for (id, charge) in self.jobs.charges.drain(..) {
            let task = &mut self.tasks[id.0];
            let domain = task.domain(&self.topology);
            let granted = domain.and_then(|domain| self.domains[domain.0].need);
            settle(plan, id, charge, task, granted.unwrap_or(LIFTED));
        }
    }

    /// Where the counters missed some of the reading, the tasks are taken to have run as usual, and
    /// are charged the worst case.
    fn book_unseen(&mut self, reading: &Reading, plan: &mut Plan) {
        for &id in &self.listed {
            let task = &mut self.tasks[id.0];
            let Some(domain) = task.domain(&self.topology) else {
                continue;
            };
            let clock = &self.domains[domain.0].clock;
            if clock.pace != Pace::Full
                && (self.fresh || self.domains[domain.0].blind_until > reading.now)
            {
                let charge = task.run_unseen(reading.span.into(), clock, reading.now);
                settle(plan, id, charge, task, LIFTED);
            }
        }
    }

    /// Books the work that is in no sample, and returns its delay.
    fn book_unplanned(&mut self, reading: &Reading, tick: &Tick) -> Seconds {
        let (default, mut delay) = (self.settings.max_slowdown, Seconds::ZERO);
        for work in &reading.untracked {
            if work.budget.unwrap_or(default).is_latency() {
                let time = work.total.time.into();
                delay +=
                    self.book_untracked_service(work.cpu, &work.cgroup, work.budget, time, tick);
                continue;
            }
            let Some(id) = self.topology.domain_of(work.cpu) else { continue };
            let (domain, budget) = (&mut self.domains[id.0], work.budget.unwrap_or(default));
            let time = work.total.time.into();
            let worst = domain.add_unsampled(time, budget.fraction(), budget < default, tick);
            domain.explained += worst.time;
            delay += worst.delay;
        }
        for load in reading.cpus.iter().filter(|_| default.is_latency()) {
            let Some(id) = self.topology.domain_of(load.cpu) else { continue };
            let rest = Seconds::from(self.domains[id.0].total.time) - self.domains[id.0].explained;
            if rest > TUNING.shortest_window {
                delay += self.book_untracked_service(load.cpu, b"", None, rest, tick);
            }
        }
        let span = Seconds::from(reading.span);
        let (per_cycle, cost) = (self.per_cycle(span), &mut self.cycle.cost);
        for domain in &mut self.domains {
            let time = Seconds::from(domain.total.time);
            if time > domain.explained {
                let rest = time - domain.explained;
                delay += domain.add_unsampled(rest, default.fraction(), false, tick).delay;
            }
            if let Some(speed) = domain.total.speed().filter(|_| span > Seconds::ZERO) {
                let hz = domain.clock.denoise(speed.hz(), tick.tolerance);
                self.prices.power.add(&domain.clock, time / span, hz);
            }
            let background = domain.background(self.calibrator.stride());
            let kept = domain.unplanned.each_mut().map(|work| {
                work.book(background, &domain.clock, tick, |time, budget| {
                    cost.displace(time * per_cycle, budget)
                })
            });
            let idle = time == Seconds::ZERO && span >= TUNING.window * 2.0;
            // A service is idle between its requests.
            if kept.contains(&false) {
                domain.lift();
            } else if idle && !domain.services.is_busy() {
                domain.demand(LIFTED);
            }
            if let Some(need) = domain.services.review(background, &domain.clock, tick.now) {
                domain.demand(need);
            }
        }
        delay
    }
}

/// The share of a CPU that some running had while seeker was not on it. That work was runnable for
/// as much of seeker's time.
fn share_of_the_rest(time: Seconds, load: &CpuLoad, span: Seconds) -> f64 {
    if time > Seconds::ZERO { time / (span - load.own.into()).max(time) } else { 0.0 }
}

/// Seeker's running on each other thread of a CPU's core.
fn on_siblings(load: &CpuLoad, reading: &Reading) -> impl Iterator<Item = Duration> {
    reading.contended.iter().filter(|(cpu, _)| *cpu == load.cpu).map(|&(_, time)| time)
}

/// The most that seeker took from some running on a CPU, there and on the other thread of its core.
fn most_taken(time: Seconds, load: &CpuLoad, reading: &Reading) -> Seconds {
    let beside = Seconds::from(on_siblings(load, reading).sum::<Duration>());
    (Seconds::from(load.own) + beside * TUNING.sibling_loss)
        * share_of_the_rest(time, load, reading.span.into())
}

pub(super) fn settle(
    plan: &mut Plan,
    id: TaskId,
    charge: Charge,
    task: &mut TaskState,
    granted: Khz,
) {
    let charge = task.rank.as_mut().map_or(charge, |rank| rank.report(charge));
    plan.settlements.push(Settlement {
        task: id,
        time: charge.time.into(),
        delay_seconds: charge.delay.0,
        sensitivity: task.curve.sensitivity(),
        reason: task.reason(granted),
    });
}
