//! The simulated machine, as the loop sees it.

use std::time::Duration;

use fastrand::Rng;
use seeker_core::{
    CpuLoad, CpuSet, Domain, DomainId, Joules, Khz, Knob, Moment, Move, Reading, Sample, Task,
    TaskId, Tasks, Tid, Topology, Watts,
};
use seeker_engine::{Machine, MachineError, Sampled};

use crate::counters::WINDOW;
use crate::kernel::Kernel;
use crate::thread::Activity;
use crate::{Nanos, Outcome, Scenario, nanos};

/// A process is tracked from the first reading that finds it alive after this much running.
const WORTH_TRACKING: Nanos = 2 * WINDOW;
/// Thread ids count up from here, and wrap where the kernel's do.
const FIRST_TID: u32 = 1000;
const PID_MAX: u32 = 4_194_304;
/// The kernel keeps this much of a name.
const NAME_BYTES: usize = 15;

pub struct Simulator {
    name: String,
    kernel: Kernel,
    topology: Topology,
    /// Per domain, its clock.
    clocks: Vec<usize>,
    fixed: Watts,
    energy_counter: bool,
    noise: f64,
    rng: Rng,
    /// Per thread, the process that is tracked in its place.
    tracked: Vec<Option<(TaskId, u64)>>,
    /// Per task, its thread.
    threads: Vec<usize>,
    read_at: Nanos,
    read_joules: f64,
}

impl Simulator {
    /// `knob` is the one that the policy prefers; a ceiling-only driver overrides it.
    pub fn new(scenario: &Scenario, knob: Knob) -> Self {
        let hardware = &scenario.hardware;
        let knob = if hardware.ceiling_only { Knob::Ceiling } else { knob };
        let (mut domains, mut clocks) = (Vec::new(), Vec::new());
        let mut knobs = vec![Knob::Ceiling; hardware.clocks.len()];
        for (id, clock) in hardware.clocks.iter().enumerate() {
            if scenario.governed.as_ref().is_none_or(|cpus| clock.cpus.is_subset(cpus)) {
                let (cpus, steps) = (clock.cpus.clone(), clock.steps.clone());
                domains.push(Domain { cpus, kind: clock.kind, steps, knob });
                clocks.push(id);
                knobs[id] = knob;
            }
        }
        let kernel = Kernel::new(scenario, &knobs);
        Self {
            name: scenario.name.clone(),
            tracked: vec![None; kernel.threads.len()],
            kernel,
            topology: Topology::new(domains),
            clocks,
            fixed: hardware.fixed,
            energy_counter: hardware.energy_counter,
            noise: hardware.noise,
            rng: Rng::with_seed(!scenario.seed),
            threads: Vec::new(),
            read_at: 0,
            read_joules: 0.0,
        }
    }

    /// The truth about the run so far.
    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.name, &self.kernel, self.fixed)
    }

    /// The speed that a domain really has now.
    pub fn speed(&self, domain: DomainId) -> Khz {
        self.kernel.clocks[self.clocks[domain.0]].actual().speed
    }

    /// The affinity now of each task in [`Outcome::tasks`].
    pub fn masks(&self) -> impl Iterator<Item = &CpuSet> {
        self.kernel.threads.iter().map(|thread| &thread.mask)
    }

    fn is_alive(&self, thread: usize, life: u64) -> bool {
        let thread = &self.kernel.threads[thread];
        thread.life == life && thread.activity != Activity::Absent
    }

    fn forget_the_dead(&mut self, tasks: &mut Tasks) {
        for thread in 0..self.tracked.len() {
            if let Some((task, life)) = self.tracked[thread]
                && !self.is_alive(thread, life)
            {
                tasks.remove(task);
                self.tracked[thread] = None;
            }
        }
    }

    fn track(&mut self, id: usize, life: u64, tasks: &mut Tasks) -> Option<TaskId> {
        let thread = &self.kernel.threads[id];
        if !self.is_alive(id, life) || thread.age < WORTH_TRACKING {
            return None;
        }
        if let Some((task, _)) = self.tracked[id] {
            return Some(task);
        }
        // Each thread has ids of its own, so that no two living processes share one.
        let places = self.tracked.len() as u64;
        let lives = (u64::from(PID_MAX - FIRST_TID) / places).max(1);
        let tid = Tid(FIRST_TID + ((life - 1) % lives * places) as u32 + id as u32);
        let job = &self.kernel.jobs[thread.job];
        let name = &job.name.as_bytes()[..job.name.len().min(NAME_BYTES)];
        let task = tasks.insert(Task {
            cgroup: job.cgroup.clone().into_bytes(),
            movable: job.movable,
            hint: job.hint,
            preset: job.budget,
            ..Task::new(tid, name, thread.allowed.clone())
        })?;
        self.threads.resize(tasks.end(), 0);
        self.threads[task.0] = id;
        self.tracked[id] = Some((task, life));
        Some(task)
    }

    fn error(&mut self) -> f64 {
        self.noise * (2.0 * self.rng.f64() - 1.0)
    }

    fn read_cpu(&mut self, position: usize, reading: &mut Reading) {
        let cpu = &mut self.kernel.cpus[position];
        let (id, top) = (cpu.id, self.kernel.clocks[cpu.clock].top());
        let mut counters = std::mem::take(&mut cpu.counters);
        if counters.total.time > 0 && self.topology.cpus().contains(id) {
            let error = self.error();
            let total = counters.total.counts(top, error);
            reading.cpus.push(CpuLoad { cpu: id, total, own: Duration::ZERO, blind: false });
            for share in &counters.shares {
                if let Some(task) = self.track(share.thread, share.life, &mut reading.tasks) {
                    let [total, clean] = [share.total, share.clean].map(|t| t.counts(top, error));
                    reading.samples.push(Sample { task, cpu: id, total, clean });
                }
            }
        }
        counters.turn_over();
        self.kernel.cpus[position].counters = counters;
    }
}

impl Machine for Simulator {
    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        reading.turn_over();
        self.forget_the_dead(&mut reading.tasks);
        (0..self.kernel.cpus.len()).for_each(|cpu| self.read_cpu(cpu, reading));

        let Kernel { now, joules, .. } = self.kernel;
        reading.wall = Duration::from_nanos(now);
        reading.now = Moment(reading.wall);
        reading.span = Duration::from_nanos(now - self.read_at);
        reading.counting = true;
        let used = joules - self.read_joules + (self.fixed * reading.span).0;
        reading.energy = self.energy_counter.then(|| Joules(used * (1.0 + self.error())));
        (self.read_at, self.read_joules) = (now, joules);
        Ok(if self.kernel.is_finished() { Sampled::Finished } else { Sampled::Steady })
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        for &(domain, speed) in speeds {
            let step = self.topology[domain].steps.binary_search(&speed);
            let step = step.map_err(|_| format!("domain {} has no step of {speed}", domain.0))?;
            self.kernel.set_limit(self.clocks[domain.0], step);
        }
        Ok(())
    }

    fn place(&mut self, moves: &[Move], groups: &[CpuSet], _: &Tasks) -> Result<(), MachineError> {
        for &Move { task, to } in moves {
            let Some(&thread) = self.threads.get(task.0) else { continue };
            let current = |(id, life)| id == task && self.is_alive(thread, life);
            if self.tracked[thread].is_some_and(current)
                && self.kernel.jobs[self.kernel.threads[thread].job].movable
            {
                self.kernel.set_mask(thread, to.map(|group| &groups[group]));
            }
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Moment, resting: bool) -> Result<bool, MachineError> {
        let kernel = &mut self.kernel;
        // Clear of the moment at which endless phases end.
        let mut deadline = nanos(deadline.0).min(Nanos::MAX / 2);
        if resting {
            while kernel.is_idle() && kernel.advance(deadline) {}
            // Work is noticed at its first sample.
            deadline = deadline.min(kernel.now + WINDOW);
        }
        while kernel.advance(deadline) && !kernel.is_finished() {}
        (0..kernel.cpus.len()).for_each(|cpu| kernel.settle(cpu));
        Ok(true)
    }
}
