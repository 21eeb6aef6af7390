//! A small kernel: run queues, time slices, balancing and sleep, driven by events.
//!
//! A CPU is brought up to date only when something happens to it, so a task that runs
//! undisturbed costs nothing between two readings.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use fastrand::Rng;
use seeker_core::{CpuId, CpuSet, Knob};

use crate::clock::{GOVERNOR_PERIOD, RunningClock};
use crate::counters::Counters;
use crate::thread::{Activity, Thread};
use crate::{Job, MILLISECOND, Nanos, Scenario, nanos};

const TIME_SLICE: Nanos = 4 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A phase or a time slice ends.
    Cpu(usize),
    Wake(usize),
    Governor(usize),
}

pub struct Cpu {
    pub id: CpuId,
    pub clock: usize,
    pub counters: Counters,
    /// The first is running.
    pub queue: VecDeque<usize>,
    /// The moment up to which its running is accounted for.
    settled: Nanos,
    slice_end: Nanos,
    due: Option<Nanos>,
    /// Its running time since its governor last looked.
    busy: Nanos,
}

pub struct Kernel {
    pub now: Nanos,
    pub jobs: Vec<Job>,
    pub threads: Vec<Thread>,
    /// In order of number.
    pub cpus: Vec<Cpu>,
    pub clocks: Vec<RunningClock>,
    /// What the busy CPUs have drawn.
    pub joules: f64,
    /// Threads that have not exited for good.
    unfinished: usize,
    /// Per CPU number, its position in `cpus`.
    positions: Vec<usize>,
    /// Per job, its threads, and how many of them are at its barrier.
    barriers: Vec<(Range<usize>, usize)>,
    events: BTreeSet<(Nanos, Event)>,
    /// Threads that are running or waiting to, and CPUs that are running one.
    runnable: usize,
    busy_cpus: usize,
    rng: Rng,
}

impl Kernel {
    /// `knobs` has one for each of the scenario's clocks.
    pub fn new(scenario: &Scenario, knobs: &[Knob]) -> Self {
        let (hardware, all) = (&scenario.hardware, scenario.hardware.cpus());
        let mut positions = vec![0; all.end()];
        all.iter().enumerate().for_each(|(position, id)| positions[id.index()] = position);
        let mut cpus: Vec<_> = all.iter().map(Cpu::new).collect();
        let mut clocks = Vec::new();
        for (model, &knob) in hardware.clocks.iter().zip(knobs) {
            let members: Vec<_> = model.cpus.iter().map(|id| positions[id.index()]).collect();
            members.iter().for_each(|&cpu| cpus[cpu].clock = clocks.len());
            clocks.push(RunningClock::new(model.clone(), members, knob, hardware.governor));
        }
        let mut kernel = Self {
            now: 0,
            jobs: Vec::new(),
            threads: Vec::new(),
            cpus,
            clocks,
            joules: 0.0,
            unfinished: 0,
            positions,
            barriers: Vec::new(),
            events: BTreeSet::new(),
            runnable: 0,
            busy_cpus: 0,
            rng: Rng::with_seed(scenario.seed),
        };
        scenario.jobs.iter().for_each(|job| kernel.admit(job, &all));
        (0..kernel.clocks.len()).for_each(|clock| kernel.watch(clock));
        kernel
    }

    fn admit(&mut self, job: &Job, machine: &CpuSet) {
        let allowed = job.cpus.as_ref().map_or(machine.clone(), |cpus| cpus.intersection(machine));
        let copies = if job.phases.is_empty() { 0 } else { job.copies };
        let first = self.threads.len();
        let cpus: Vec<_> = allowed.iter().collect();
        for &cpu in cpus.iter().cycle().take(copies) {
            let allowed = if job.pinned { CpuSet::from_iter([cpu]) } else { allowed.clone() };
            self.events.insert((nanos(job.start), Event::Wake(self.threads.len())));
            self.threads.push(Thread::new(self.jobs.len(), allowed, self.rng.fork()));
            self.unfinished += 1;
        }
        self.barriers.push((first..self.threads.len(), 0));
        self.jobs.push(job.clone());
    }

    /// Handles the next event, or if there is none by `deadline`, goes there and returns false.
    pub fn advance(&mut self, deadline: Nanos) -> bool {
        let Some(&(time, event)) = self.events.first().filter(|&&(time, _)| time <= deadline)
        else {
            self.now = self.now.max(deadline);
            return false;
        };
        self.events.pop_first();
        self.now = self.now.max(time);
        match event {
            Event::Cpu(cpu) => self.attend(cpu),
            Event::Wake(thread) => self.wake(thread),
            Event::Governor(clock) => self.govern(clock),
        }
        true
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0 && !self.threads.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.runnable == 0
    }

    /// Accounts for what a CPU has run up to now.
    pub fn settle(&mut self, cpu: usize) {
        let cpu = &mut self.cpus[cpu];
        let time = self.now - std::mem::replace(&mut cpu.settled, self.now);
        let Some(&running) = cpu.queue.front().filter(|_| time > 0) else { return };
        let (clock, thread) = (&self.clocks[cpu.clock], &mut self.threads[running]);
        let run = thread.run(time, clock.actual(), clock.base());
        cpu.counters.count(running, thread.life, run);
        cpu.busy += time;
        self.joules += clock.actual().watts.0 * time as f64 / 1e9;
    }

    pub fn set_limit(&mut self, clock: usize, step: usize) {
        if self.clocks[clock].limit != step {
            self.retune(clock, |clock| clock.limit = step);
            self.clocks[clock].members.iter().for_each(|&cpu| self.cpus[cpu].counters.spoil_all());
        }
    }

    /// Narrows a thread to the CPUs of `group` that its owner allows, if there are any.
    pub fn set_mask(&mut self, id: usize, group: Option<&CpuSet>) {
        let thread = &mut self.threads[id];
        thread.mask.clone_from(&thread.allowed);
        if let Some(group) = group.filter(|group| group.intersects(&thread.allowed)) {
            thread.mask.intersect(group);
        }
        let cpu = thread.cpu;
        if thread.queued && !thread.mask.contains(self.cpus[cpu].id) {
            thread.truth.moves += 1;
            self.dequeue(id);
            self.enqueue(id, self.best_cpu(id));
            self.pull_work(cpu);
        }
    }

    fn retune(&mut self, clock: usize, change: impl FnOnce(&mut RunningClock)) {
        let members = 0..self.clocks[clock].members.len();
        members.clone().for_each(|member| self.settle(self.clocks[clock].members[member]));
        change(&mut self.clocks[clock]);
        members.for_each(|member| self.schedule(self.clocks[clock].members[member]));
    }

    fn watch(&mut self, id: usize) {
        let clock = &mut self.clocks[id];
        if clock.follows_load && !std::mem::replace(&mut clock.watching, true) {
            let period_began = self.now - self.now % GOVERNOR_PERIOD;
            self.events.insert((period_began + GOVERNOR_PERIOD, Event::Governor(id)));
            for member in 0..clock.members.len() {
                // Nothing changed while it was not watching, so the load so far is all or none.
                let cpu = self.clocks[id].members[member];
                self.settle(cpu);
                let cpu = &mut self.cpus[cpu];
                cpu.busy = if cpu.queue.is_empty() { 0 } else { self.now - period_began };
            }
        }
    }

    fn govern(&mut self, id: usize) {
        let (mut busiest, mut steady) = (0, true);
        for member in 0..self.clocks[id].members.len() {
            let cpu = self.clocks[id].members[member];
            self.settle(cpu);
            let busy = std::mem::take(&mut self.cpus[cpu].busy);
            steady &= busy == if self.cpus[cpu].queue.is_empty() { 0 } else { GOVERNOR_PERIOD };
            busiest = busiest.max(busy);
        }
        let step = self.clocks[id].step_for_load(busiest as f64 / GOVERNOR_PERIOD as f64);
        self.retune(id, |clock| (clock.wanted, clock.watching) = (step, false));
        if !steady {
            self.watch(id);
        }
    }

    /// Books a CPU's next event.
    fn schedule(&mut self, id: usize) {
        let cpu = &mut self.cpus[id];
        let due = cpu.queue.front().map(|&running| {
            let phase_end = self.threads[running].due(self.now, self.clocks[cpu.clock].actual());
            if cpu.queue.len() > 1 { phase_end.min(cpu.slice_end.max(self.now)) } else { phase_end }
        });
        if due != cpu.due {
            cpu.due.map(|old| self.events.remove(&(old, Event::Cpu(id))));
            due.map(|new| self.events.insert((new, Event::Cpu(id))));
            cpu.due = due;
        }
    }

    fn attend(&mut self, cpu: usize) {
        self.cpus[cpu].due = None;
        self.settle(cpu);
        let Some(&running) = self.cpus[cpu].queue.front() else { return };
        self.progress(running);
        let Cpu { queue, slice_end, .. } = &self.cpus[cpu];
        if queue.len() > 1 && *slice_end <= self.now {
            let preempted = queue[0];
            self.dequeue(preempted);
            let next = self.balanced_cpu(preempted);
            self.enqueue(preempted, next);
        }
        self.schedule(cpu);
    }

    fn wake(&mut self, id: usize) {
        let thread = &mut self.threads[id];
        if thread.activity == Activity::Absent {
            thread.spawn(&self.jobs[thread.job], self.now);
        }
        self.progress(id);
    }

    /// Takes a thread past the phases that are over, and puts it where its new one belongs.
    fn progress(&mut self, id: usize) {
        let thread = &mut self.threads[id];
        let (job, was_spinning) = (thread.job, thread.activity == Activity::Spinning);
        while thread.move_on(&self.jobs[job], self.now) {}
        let (activity, queued, cpu) = (thread.activity, thread.queued, thread.cpu);
        let wake = match activity {
            Activity::Sleeping(until) => Some(until),
            Activity::Absent => {
                self.unfinished -= usize::from(self.jobs[job].respawn.is_none());
                self.jobs[job].respawn.map(|gap| self.now.saturating_add(nanos(gap)))
            }
            _ => {
                if !queued {
                    self.enqueue(id, self.best_cpu(id));
                }
                if activity == Activity::Spinning && !was_spinning {
                    self.reach_barrier(job);
                }
                return;
            }
        };
        self.events.extend(wake.map(|time| (time, Event::Wake(id))));
        if queued {
            self.dequeue(id);
            self.pull_work(cpu);
        }
    }

    fn reach_barrier(&mut self, job: usize) {
        let (ranks, arrived) = &mut self.barriers[job];
        *arrived = (*arrived + 1) % ranks.len();
        if *arrived > 0 {
            return;
        }
        let ranks = ranks.clone();
        ranks.clone().for_each(|rank| self.settle(self.threads[rank].cpu));
        // Without seeker, every rank would have run or spun for as long as the slowest ran.
        let longest = ranks.clone().map(|rank| self.threads[rank].pass_base).fold(0.0, f64::max);
        for rank in ranks {
            let thread = &mut self.threads[rank];
            let cpu = thread.cpu;
            thread.credit(longest - thread.pass_base, self.clocks[self.cpus[cpu].clock].base());
            thread.end_pass(&self.jobs[job], self.now);
            self.progress(rank);
            self.schedule(cpu);
        }
    }

    /// The thread's last CPU if that is idle, else the allowed one with the shortest queue.
    fn best_cpu(&self, id: usize) -> usize {
        let Thread { mask, cpu: last, .. } = &self.threads[id];
        let queued = |cpu: usize| self.cpus[cpu].queue.len();
        let mut best = mask.contains(self.cpus[*last].id).then_some(*last);
        for cpu in mask.iter().map(|id| self.positions[id.index()]) {
            match best {
                Some(best) if queued(best) == 0 => break,
                Some(best) if queued(best) <= queued(cpu) => {}
                _ => best = Some(cpu),
            }
        }
        best.unwrap_or(*last)
    }

    /// Where a preempted thread waits. On a full machine it looks at just one other CPU.
    fn balanced_cpu(&mut self, id: usize) -> usize {
        if self.busy_cpus < self.cpus.len() {
            return self.best_cpu(id);
        }
        let Thread { mask, cpu: last, .. } = &self.threads[id];
        let other = self.rng.usize(..self.cpus.len());
        let shorter = self.cpus[other].queue.len() < self.cpus[*last].queue.len();
        if shorter && mask.contains(self.cpus[other].id) { other } else { *last }
    }

    /// Gives an idle CPU a thread that is waiting elsewhere.
    fn pull_work(&mut self, cpu: usize) {
        if self.runnable == self.busy_cpus || !self.cpus[cpu].queue.is_empty() {
            return;
        }
        let mut waiting = self.cpus.iter().flat_map(|other| other.queue.iter().skip(1));
        if let Some(&id) = waiting.find(|&&id| self.threads[id].mask.contains(self.cpus[cpu].id)) {
            self.dequeue(id);
            self.enqueue(id, cpu);
        }
    }

    fn enqueue(&mut self, id: usize, cpu: usize) {
        self.settle(cpu);
        if self.cpus[cpu].queue.is_empty() {
            self.watch(self.cpus[cpu].clock);
            self.cpus[cpu].switch(self.now);
            self.busy_cpus += 1;
        }
        self.cpus[cpu].queue.push_back(id);
        (self.threads[id].cpu, self.threads[id].queued) = (cpu, true);
        self.runnable += 1;
        self.schedule(cpu);
    }

    fn dequeue(&mut self, id: usize) {
        let cpu = self.threads[id].cpu;
        self.settle(cpu);
        if self.cpus[cpu].queue.len() == 1 {
            self.watch(self.cpus[cpu].clock);
            self.busy_cpus -= 1;
        }
        if self.cpus[cpu].queue.front() == Some(&id) {
            self.cpus[cpu].switch(self.now);
        }
        self.cpus[cpu].queue.retain(|&other| other != id);
        self.threads[id].queued = false;
        self.runnable -= 1;
        self.schedule(cpu);
    }
}

impl Cpu {
    fn new(id: CpuId) -> Self {
        let (counters, queue) = Default::default();
        Self { id, clock: 0, counters, queue, settled: 0, slice_end: 0, due: None, busy: 0 }
    }

    fn switch(&mut self, now: Nanos) {
        self.counters.spoil_window();
        self.slice_end = now + TIME_SLICE;
    }
}
