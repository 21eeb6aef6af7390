//! Holds idle clocks down, so that the kernel does not push a slowed task onto them.
//!
//! Linux 6.12 counts a ceiling as lost capacity. It moves a lone task off a CPU that has under 85 %
//! of its capacity, to any idle CPU with 17 % more (`need_active_balance`). So the *spare* CPUs
//! within reach of such a *roamer* are held at a ceiling no higher than its own. The kernel notices a
//! busy CPU's lift late, so they stay held through probes, and through a faster step taken in turn.
//!
//! Other work that lands on a held clock is charged its worst case, as on any slowed clock. The clock
//! is lifted before that passes the allowance, and stays lifted while the work keeps coming.

use super::Settings;
use super::calendar::BEAT;
use super::domain::{DomainState, Tick};
use super::task::TaskState;
use super::tuning::TUNING;
use crate::{CpuId, CpuSet, Khz, Moment, Reading, Seconds, Slowdown, TaskId, Topology};

/// The share of its top speed below which a CPU may shed its task. The kernel's figure is 100/117,
/// and interrupts and real-time threads take a little capacity too.
const SHEDDING_SPEED: f64 = 0.9;
/// How long a task stays a roamer after it last ran slowed. That outlasts the kernel's figures.
const MEMORY: Seconds = Seconds(1.0);

#[derive(Clone, Copy, Debug)]
pub struct Roaming {
    pub on: CpuId,
    /// Its last slow ceiling, as a share of the top speed.
    speed: f64,
    until: Moment,
}

/// Running beyond the background of interrupts and kernel workers, as a leaky bucket.
#[derive(Clone, Copy, Debug, Default)]
struct Landed {
    time: Seconds,
    is_too_much: bool,
}

impl Landed {
    /// It is small enough to drain within `visit_wait` of the end of the work.
    fn add(&mut self, time: Seconds, span: Seconds, most: Seconds) {
        let leak = TUNING.background / BEAT;
        let time = self.time + time - span * leak;
        self.time = time.clamp(Seconds::ZERO, most + TUNING.visit_wait * leak);
        self.is_too_much = self.time > most;
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Visitors {
    /// The roamer that last ran here, and all other work.
    roamer: Option<TaskId>,
    others: Landed,
    /// That work's running in this reading.
    ran: Seconds,
}

/// The CPUs that some tasks may use, and the least share of its top speed that any had.
#[derive(Debug, Default)]
struct Reach {
    cpus: CpuSet,
    speed: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Spares {
    /// By CPU.
    cpus: Vec<Visitors>,
    /// The CPUs that are held, and at what share of their top speed.
    spare: CpuSet,
    speed: f64,
    /// That of the roamers in this period of `MEMORY`, and in the last.
    reach: [Reach; 2],
    period_began: Moment,
    /// Brief processes may land on a different CPU each time, so all the spare ones share this.
    everywhere: Landed,
    /// Where work that cannot wait for a lift may wake, when it last did, and how long it is awaited.
    strict: CpuSet,
    strict_seen: Option<Moment>,
    strict_until: Moment,
}

impl Spares {
    pub fn new(topology: &Topology) -> Self {
        Self { cpus: vec![Visitors::default(); topology.cpus().end()], ..Self::default() }
    }

    /// Takes in who ran where, once each domain knows the `ceiling` that its own work needs.
    pub fn see(
        &mut self,
        reading: &Reading,
        topology: &Topology,
        domains: &[DomainState],
        tasks: &mut [TaskState],
        settings: &Settings,
        tick: &Tick,
    ) {
        let now = reading.now;
        if Seconds::from(now - self.period_began) >= MEMORY {
            self.reach.swap(0, 1);
            self.reach[0].cpus.clear();
            (self.reach[0].speed, self.period_began) = (None, now);
        }
        if now >= self.strict_until {
            self.strict.clear();
        }
        for load in reading.cpus.iter().filter(|load| topology.cpus().contains(load.cpu)) {
            self.cpus[load.cpu.index()].ran += load.total.time.saturating_sub(load.own).into();
        }
        for sample in &reading.samples {
            let found = topology.domain_of(sample.cpu).zip(reading.tasks.get(sample.task));
            let Some((id, task)) = found else { continue };
            let speed = domains[id.0].ceiling.hz() / topology[id].top().hz();
            let roaming = &mut tasks[sample.task.0].roaming;
            // A brief visitor to a pinned task's clock is gone before the kernel could move it.
            let stays = sample.total.time * 4 >= reading.span;
            if speed < SHEDDING_SPEED && stays && task.allowed.len() > 1 {
                *roaming = Some(Roaming { on: sample.cpu, speed, until: now + MEMORY.into() });
                self.reach[0].cpus.unite(&task.allowed);
                self.reach[0].speed = Some(self.reach[0].speed.map_or(speed, |it| it.min(speed)));
            }
            roaming.take_if(|roaming| now >= roaming.until);
            let cpu = &mut self.cpus[sample.cpu.index()];
            let mut is_at_home = cpu.others.is_too_much;
            if let Some(roaming) = roaming {
                (roaming.on, cpu.roamer) = (sample.cpu, Some(sample.task));
                is_at_home = !self.spare.contains(sample.cpu) || roaming.speed <= self.speed;
                cpu.ran = cpu.ran - sample.total.time.into();
            }
            let default = Some(settings.max_slowdown).filter(|_| settings.has_default);
            // Kernel threads have no promise, and busy work wakes where it last ran.
            let budget = task.budget.or(default.filter(|_| task.movable));
            if let Some(budget) = budget.filter(|&it| !is_at_home || it == Slowdown::NONE) {
                self.await_if_strict(budget, task.budget.is_some(), &task.allowed, settings, now);
            }
        }
        for budget in reading.untracked.iter().filter_map(|work| work.budget) {
            self.await_if_strict(budget, true, topology.cpus(), settings, now);
        }
        self.spare.clear();
        let (span, mut landed) = (Seconds::from(reading.span), Seconds::ZERO);
        for cpu in &mut self.cpus {
            let ran = std::mem::take(&mut cpu.ran).max(Seconds::ZERO);
            if !cpu.others.is_too_much {
                landed += ran.min(tick.quantum);
            }
            cpu.others.add(ran, span, tick.spare);
        }
        // One new task is only its own CPU's concern.
        self.everywhere.add(landed, span, tick.spare + tick.quantum);
    }

    /// A request, or work with a stricter budget than the default, has no allowance to spend.
    fn await_if_strict(
        &mut self,
        budget: Slowdown,
        has_rule: bool,
        cpus: &CpuSet,
        settings: &Settings,
        now: Moment,
    ) {
        if budget.is_latency() || budget == Slowdown::NONE || budget < settings.max_slowdown {
            let mut wait = TUNING.visit_wait;
            if has_rule {
                let gap = self.strict_seen.replace(now).map(|last| Seconds::from(now - last));
                wait = (gap.unwrap_or_default() * TUNING.visit_gaps)
                    .clamp(TUNING.strict_wait, TUNING.longest_strict_wait);
            }
            self.strict_until = self.strict_until.max(now + wait.into());
            self.strict.unite(cpus);
        }
    }

    /// Lowers the `ceiling` of each domain that is to be held.
    pub fn hold(
        &mut self,
        topology: &Topology,
        domains: &mut [DomainState],
        tasks: &[TaskState],
        now: Moment,
    ) {
        let mut has_roamers = false;
        for (cpu, state) in (0..).map(CpuId).zip(&self.cpus) {
            let roaming = state.roamer.and_then(|task| tasks[task.0].roaming);
            let has_roamer = roaming.is_some_and(|it| it.on == cpu && now < it.until);
            let is_seen =
                topology.domain_of(cpu).is_some_and(|id| now >= domains[id.0].blind_until);
            has_roamers |= has_roamer;
            if self.reach.iter().any(|reach| reach.cpus.contains(cpu))
                && is_seen
                && !(has_roamer || state.others.is_too_much || self.strict.contains(cpu))
            {
                self.spare.insert(cpu);
            }
        }
        let mut speed = self.reach.iter().filter_map(|reach| reach.speed).fold(1.0, f64::min);
        // An idle CPU on a busy clock draws the roamer anyway. If it is a core's second thread, the
        // kernel sends the roamer on to an idle core, and back again for as long as that is slower.
        for (domain, state) in topology.domains().iter().zip(&*domains) {
            let is_in_reach = self.reach.iter().any(|reach| reach.cpus.intersects(&domain.cpus));
            let unheld = if domain.cpus.is_subset(&self.spare) { 0 } else { domain.cpus.len() };
            let has_room = unheld as f64 > state.busy.max(1.0) + 0.5;
            if is_in_reach && has_room && state.busy >= TUNING.light_domain {
                speed = speed.max(state.ceiling.hz() / domain.top().hz());
            }
        }
        if !has_roamers || self.everywhere.is_too_much || speed >= SHEDDING_SPEED {
            return self.spare.clear();
        }
        self.speed = speed;
        for (domain, state) in topology.domains().iter().zip(domains) {
            let fits = |step: &&Khz| step.hz() / domain.top().hz() <= speed;
            let step = *domain.steps.iter().rfind(fits).unwrap_or(&domain.steps[0]);
            if domain.cpus.is_subset(&self.spare) {
                state.ceiling = state.ceiling.min(step);
                if state.probing {
                    state.call_off_probe();
                }
            }
        }
    }
}
