//! A small kernel: run queues, time slices, balancing and sleep, driven by events.
//!
//! A CPU is brought up to date only when something happens to it, so a task that runs
//! undisturbed costs nothing between two readings.

mod barrier;
mod clocks;
mod daemon;
mod events;
mod running;
mod services;
mod shedding;
mod uncore;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use seeker_core::{CpuId, CpuSet, Khz, Knob, Watts};

use self::daemon::Daemon;
use self::events::{Event, Events};
use self::uncore::RunningUncore;
use crate::clock::RunningClock;
use crate::counters::Counters;
use crate::driver::Driver;
use crate::power::PowerLimiter;
use crate::rail::Rail;
use crate::requests::Service;
use crate::thread::{Activity, Thread};
use crate::tournament::Tournament;
use crate::{Both, Job, MILLISECOND, Nanos, Quirks, Scenario, UncoreModel, nanos};

pub const NOTE_PERIOD: std::time::Duration = std::time::Duration::from_millis(10);
const TIME_SLICE: Nanos = 4 * MILLISECOND;

pub struct Cpu {
    pub id: CpuId,
    pub clock: usize,
    pub counters: Counters,
    /// The first is running.
    pub queue: VecDeque<usize>,
    /// How many in `queue` are of jobs that are not pinned.
    unpinned: usize,
    /// The position of the other thread of its core, if the two contend.
    sibling: Option<usize>,
    /// A ceiling of its own, which only the scheduler heeds.
    parked: Option<Khz>,
    /// The daemon has it until then.
    held_until: Nanos,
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
    /// Per job.
    pub services: Vec<Option<Service>>,
    /// In order of number.
    pub cpus: Vec<Cpu>,
    pub clocks: Vec<RunningClock>,
    pub daemon: Daemon,
    pub quirks: Quirks,
    /// What the machine draws when idle.
    pub fixed: Watts,
    /// What the busy CPUs have drawn, and would have drawn in the same time with no daemon.
    pub joules: Both<f64>,
    pub noted_joules: Vec<f64>,
    uncore_model: Option<UncoreModel>,
    uncore: RunningUncore,
    driver: Driver,
    rails: Vec<Rail>,
    /// With `joules` as it was when they last looked.
    limiters: Option<(Both<PowerLimiter>, Both<f64>)>,
    /// Threads that have not exited for good.
    unfinished: usize,
    /// Per CPU number, its position in `cpus`.
    positions: Vec<usize>,
    /// Per job, its threads, and how many of them are at its barrier.
    barriers: Vec<(Range<usize>, usize)>,
    events: Events,
    /// Whether an [`Event::Balance`] is due.
    is_balancing: bool,
    queue_lengths: Tournament,
    /// The CPUs where a thread that another could take may be waiting.
    crowded: BTreeSet<usize>,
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
            clocks.push(RunningClock::new(model.clone(), members, knob, hardware));
        }
        if hardware.quirks.smt_contention > 0.0 {
            for second in 1..cpus.len() {
                let pair = [&cpus[second - 1], &cpus[second]];
                if pair[0].id.0 ^ 1 == pair[1].id.0
                    && pair.iter().all(|cpu| clocks[cpu.clock].model.smt)
                {
                    cpus[second - 1].sibling = Some(second);
                    cpus[second].sibling = Some(second - 1);
                }
            }
        }
        // Apart from the tasks' chance, so that their phases are the same on every machine.
        let mut chance = Rng::with_seed(scenario.seed.rotate_left(32) ^ 1);
        let ceilings = clocks.iter().map(|clock| clock.ceiling);
        let mut kernel = Self {
            now: 0,
            jobs: Vec::new(),
            threads: Vec::new(),
            services: Vec::new(),
            driver: Driver::new(&hardware.quirks, ceilings, chance.u64(..)),
            daemon: Daemon::new(chance),
            queue_lengths: Tournament::new(cpus.len().max(1), 0),
            events: Events::new(cpus.len()),
            is_balancing: false,
            cpus,
            clocks,
            quirks: hardware.quirks.clone(),
            fixed: hardware.fixed,
            joules: Both::same(0.0),
            noted_joules: Vec::new(),
            uncore_model: hardware.uncore.clone(),
            uncore: RunningUncore::default(),
            rails: Vec::new(),
            limiters: None,
            unfinished: 0,
            positions,
            barriers: Vec::new(),
            crowded: BTreeSet::new(),
            busy_cpus: 0,
            rng: Rng::with_seed(scenario.seed),
        };
        let all = Arc::new(all);
        scenario.jobs.iter().for_each(|job| kernel.admit(job, &all));
        kernel.power_on();
        kernel
    }

    fn admit(&mut self, job: &Job, machine: &Arc<CpuSet>) {
        let allowed =
            job.cpus.as_ref().map_or(machine.clone(), |cpus| cpus.intersection(machine).into());
        let copies = if job.phases.is_empty() { 0 } else { job.copies };
        let first = self.threads.len();
        let mask = |cpu| if job.pinned { CpuSet::from_iter([cpu]).into() } else { allowed.clone() };
        let masks: Vec<Arc<CpuSet>> = allowed.iter().take(copies).map(mask).collect();
        for (rank, allowed) in masks.iter().cycle().take(copies).cloned().enumerate() {
            self.events.insert((nanos(job.start), Event::Wake(self.threads.len())));
            self.threads.push(Thread::new(self.jobs.len(), rank, allowed, self.rng.fork()));
            self.unfinished += 1;
        }
        self.barriers.push((first..self.threads.len(), 0));
        let (workers, start) = (first..self.threads.len(), nanos(job.start));
        let requests = job.requests.as_ref().filter(|_| !workers.is_empty());
        self.events.extend(requests.map(|_| (start, Event::Arrival(self.jobs.len(), false))));
        self.services.push(requests.map(|it| Service::new(it, workers, start, self.rng.fork())));
        self.jobs.push(job.clone());
    }

    /// Handles the next event, or if there is none by `deadline`, goes there and returns false.
    pub fn advance(&mut self, deadline: Nanos) -> bool {
        let Some((time, event)) = self.events.pop(deadline) else {
            self.now = self.now.max(deadline);
            return false;
        };
        self.now = self.now.max(time);
        match event {
            Event::Cpu(cpu) => self.attend(cpu),
            Event::Wake(thread) => self.wake(thread),
            Event::Governor(clock) => self.govern(clock),
            Event::Write => self.finish_write(),
            Event::Ceiling(clock) => self.follow_ceiling(clock),
            Event::PowerLimit => self.limit_power(),
            Event::Uncore => self.follow_uncore(),
            Event::Rail(rail) => self.follow_rail(rail),
            Event::Arrival(job, arrives) => self.receive(job, arrives),
            Event::Balance => self.shed(),
            Event::Note => self.note_joules(),
        }
        true
    }

    /// Adds to [`Self::noted_joules`], now and after every [`NOTE_PERIOD`].
    pub fn note_joules(&mut self) {
        self.settle_all();
        self.noted_joules.push(self.joules.actual);
        self.events.insert((self.now + nanos(NOTE_PERIOD), Event::Note));
    }

    pub fn is_finished(&self) -> bool {
        self.unfinished == 0 && !self.threads.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.busy_cpus == 0
    }

    /// Narrows a thread to the CPUs of `group` that its owner allows, if there are any.
    pub fn set_mask(&mut self, id: usize, group: Option<&CpuSet>) {
        let thread = &mut self.threads[id];
        thread.narrowed.clear();
        if let Some(group) = group.filter(|group| group.intersects(&thread.allowed)) {
            thread.narrowed.clone_from(&thread.allowed);
            thread.narrowed.intersect(group);
        }
        let cpu = thread.cpu;
        if thread.queued && !thread.mask().contains(self.cpus[cpu].id) {
            thread.truth.moves += 1;
            self.dequeue(id);
            self.enqueue(id, self.best_cpu(id));
            self.pull_work(cpu);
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
        self.serve(id);
        let thread = &self.threads[id];
        let (activity, queued, cpu) = (thread.activity, thread.queued, thread.cpu);
        let wake = match activity {
            Activity::Sleeping(until) => Some(until),
            Activity::BetweenRequests => None,
            Activity::Absent => {
                self.unfinished -= usize::from(self.jobs[job].respawn.is_none());
                self.jobs[job].respawn.map(|gap| self.now.saturating_add(nanos(gap)))
            }
            _ => {
                if !queued {
                    self.enqueue(id, self.best_cpu(id));
                }
                if activity == Activity::Spinning && !was_spinning {
                    self.reach_barrier(id);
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

    /// The thread's last CPU if that is idle, else the allowed one with the shortest queue.
    fn best_cpu(&self, id: usize) -> usize {
        let (mask, last) = (self.threads[id].mask(), self.threads[id].cpu);
        let held = |cpu: usize| self.cpus[cpu].held_until > self.now;
        let queued = |cpu: usize| self.cpus[cpu].queue.len() + usize::from(held(cpu));
        let mut best = mask.contains(self.cpus[last].id).then_some(last);
        if best.is_some_and(|last| queued(last) == 0) {
            return last;
        }
        // The shortest queue from its first CPU to its last saves a search, if it may join that.
        let first = mask.first().map_or(0, |id| self.positions[id.index()]);
        let end = self.positions[mask.end() - 1] + 1;
        let shortest = self.queue_lengths.least_among(first..end).and_then(|cpu| {
            let sides = [first..cpu, cpu + 1..end].into_iter().filter(|_| held(cpu));
            let others = sides.filter_map(|side| self.queue_lengths.least_among(side));
            others.chain([cpu]).min_by_key(|&cpu| queued(cpu))
        });
        if let Some(cpu) = shortest.filter(|&cpu| mask.contains(self.cpus[cpu].id)) {
            return best.filter(|&last| queued(last) <= queued(cpu)).unwrap_or(cpu);
        }
        for cpu in mask.iter().map(|id| self.positions[id.index()]) {
            match best {
                Some(best) if queued(best) == 0 => break,
                Some(best) if queued(best) <= queued(cpu) => {}
                _ => best = Some(cpu),
            }
        }
        best.unwrap_or(last)
    }

    /// Where a preempted thread waits. On a full machine it looks at just one other CPU.
    fn balanced_cpu(&mut self, id: usize) -> usize {
        if self.busy_cpus < self.cpus.len() {
            return self.best_cpu(id);
        }
        let (mask, last) = (self.threads[id].mask(), self.threads[id].cpu);
        let other = self.rng.usize(..self.cpus.len());
        let shorter = self.cpus[other].queue.len() < self.cpus[last].queue.len();
        if shorter && mask.contains(self.cpus[other].id) { other } else { last }
    }

    /// Gives an idle CPU a thread that is waiting elsewhere.
    fn pull_work(&mut self, cpu: usize) {
        if !self.cpus[cpu].queue.is_empty() {
            return;
        }
        let mut waiting =
            self.crowded.iter().flat_map(|&other| self.cpus[other].queue.iter().skip(1));
        if let Some(&id) = waiting.find(|&&id| self.threads[id].mask().contains(self.cpus[cpu].id))
        {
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
            self.clocks[self.cpus[cpu].clock].busy += 1;
            self.demand(self.cpus[cpu].clock);
        }
        self.cpus[cpu].queue.push_back(id);
        (self.threads[id].cpu, self.threads[id].queued) = (cpu, true);
        self.cpus[cpu].unpinned += usize::from(!self.jobs[self.threads[id].job].pinned);
        self.queue_changed(cpu);
    }

    fn dequeue(&mut self, id: usize) {
        let cpu = self.threads[id].cpu;
        self.settle(cpu);
        if self.cpus[cpu].queue.len() == 1 {
            self.watch(self.cpus[cpu].clock);
            self.busy_cpus -= 1;
            self.clocks[self.cpus[cpu].clock].busy -= 1;
            self.demand(self.cpus[cpu].clock);
        }
        if self.cpus[cpu].queue.front() == Some(&id) {
            self.cpus[cpu].switch(self.now);
            self.cpus[cpu].queue.pop_front();
        } else {
            self.cpus[cpu].queue.retain(|&other| other != id);
        }
        self.threads[id].queued = false;
        self.cpus[cpu].unpinned -= usize::from(!self.jobs[self.threads[id].job].pinned);
        self.queue_changed(cpu);
    }

    fn queue_changed(&mut self, cpu: usize) {
        let Cpu { queue, unpinned, .. } = &self.cpus[cpu];
        self.queue_lengths.set(cpu, queue.len() as u32);
        if queue.len() > 1 && *unpinned > 0 {
            self.crowded.insert(cpu);
        } else {
            self.crowded.remove(&cpu);
        }
        self.schedule(cpu);
    }
}

impl Cpu {
    fn new(id: CpuId) -> Self {
        Self {
            id,
            clock: 0,
            counters: Counters::new(id),
            queue: VecDeque::new(),
            unpinned: 0,
            sibling: None,
            parked: None,
            held_until: 0,
            settled: 0,
            slice_end: 0,
            due: None,
            busy: 0,
        }
    }

    fn switch(&mut self, now: Nanos) {
        self.counters.switch();
        self.slice_end = now + TIME_SLICE;
    }
}
