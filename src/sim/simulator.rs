//! The simulated machine, as the loop sees it.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use seeker_core::{
    Counts, Covers, CpuId, CpuLoad, CpuSet, Domain, DomainId, Joules, Khz, Knob, Moment, Move,
    PowerAlarm, Reading, Sample, Task, TaskId, Tasks, Tid, Topology, Uncore, Untracked, Waiting,
    Watts,
};
use seeker_engine::{Machine, MachineError, Sampled};

use crate::counters::{Counters, ExactCounts, WINDOW};
use crate::kernel::{Kernel, NOTE_PERIOD};
use crate::node::SlowMeter;
use crate::thread::Activity;
use crate::{Nanos, Node, Outcome, Scenario, nanos, normal};

/// A process is tracked from the first reading that finds it alive after running for this many samples.
const WORTH_TRACKING: Nanos = 2;
/// A wait asks whether to go on after this many events.
const EVENTS_UNASKED: u32 = 64;
/// A look at the energy counter alone costs this many times less than a tick's fixed part.
const LOOKS_PER_TICK: Nanos = 2;
/// Thread ids count up from here, and wrap where the kernel's do.
const FIRST_TID: u32 = 1000;
const PID_MAX: u32 = 4_194_304;
/// The kernel keeps this much of a name.
const NAME_BYTES: usize = 15;

pub struct Simulator {
    name: String,
    kernel: Kernel,
    /// The same machine with no daemon, where there are response times to compare.
    base: Option<Kernel>,
    topology: Topology,
    epoch: Duration,
    /// Per domain, its clock.
    clocks: Vec<usize>,
    /// Per job.
    cgroups: Vec<Arc<[u8]>>,
    energy_counter: bool,
    node: Node,
    slow_meter: Option<SlowMeter>,
    noise: f64,
    rng: Rng,
    /// Per thread, the process that is tracked in its place.
    tracked: Vec<Option<(TaskId, u64)>>,
    /// Per task, its thread.
    threads: Vec<usize>,
    /// The running time between two samples, as the daemon last asked.
    window: Nanos,
    has_written: bool,
    power_alarm: Option<PowerAlarm>,
    read_at: Nanos,
    /// The energy counter at its last update, and as it was last read.
    meter: Meter,
    read_meter: Meter,
}

/// What the busy CPUs had drawn by some moment.
#[derive(Clone, Copy, Default)]
struct Meter {
    at: Nanos,
    joules: f64,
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
        let uncore = |it: &crate::UncoreModel| Uncore {
            package: 0,
            cpus: hardware.cpus(),
            steps: it.steps.clone(),
        };
        let siblings = kernel.siblings();
        let serves = scenario.jobs.iter().any(|job| job.requests.is_some());
        Self {
            base: serves.then(|| Kernel::new(scenario, &vec![Knob::Ceiling; knobs.len()])),
            name: scenario.name.clone(),
            tracked: vec![None; kernel.threads.len()],
            kernel,
            topology: Topology::new(domains)
                .with_smt(siblings, &hardware.cpus())
                .with_uncores(hardware.uncore.iter().map(uncore).collect()),
            epoch: scenario.epoch,
            clocks,
            cgroups: scenario.jobs.iter().map(|job| job.cgroup.as_bytes().into()).collect(),
            energy_counter: hardware.energy_counter,
            node: hardware.node.clone(),
            slow_meter: (hardware.node.meter)
                .map(|period| SlowMeter::new(period, Rng::with_seed(scenario.seed ^ 2).f64())),
            noise: hardware.noise,
            rng: Rng::with_seed(!scenario.seed),
            threads: Vec::new(),
            read_at: 0,
            window: WINDOW,
            has_written: false,
            power_alarm: None,
            meter: Meter::default(),
            read_meter: Meter::default(),
        }
    }

    /// The truth about the run so far.
    pub fn outcome(&self) -> Outcome {
        Outcome::of(&self.name, &self.kernel, self.base.as_ref(), self.node.watts())
    }

    /// Leaves the responses so far out of the outcome.
    pub fn forget_responses(&mut self) {
        for kernel in self.base.iter_mut().chain([&mut self.kernel]) {
            kernel.services.iter_mut().flatten().for_each(|it| it.responses = <_>::default());
        }
    }

    pub fn has_energy_counter(&self) -> bool {
        self.energy_counter
    }

    /// All that the energy counter would have shown so far, if it were exact.
    pub fn joules(&self) -> Joules {
        Joules(self.kernel.joules.actual)
            + self.counted_fixed() * Duration::from_nanos(self.kernel.now)
    }

    /// The part of the fixed draw that the energy counter sees.
    fn counted_fixed(&self) -> Watts {
        let rest = if self.node.counter_is_the_meter { self.node.watts().0 } else { 0.0 };
        Watts(self.kernel.fixed.0 + rest)
    }

    /// From now on, notes the true energy for [`Self::mean_powers`].
    pub fn note_energy(&mut self) {
        self.kernel.note_joules();
    }

    /// The mean power that an exact counter would have shown in each `window` that began after
    /// `settling`, at every hundredth of a second.
    pub fn mean_powers(&self, window: Duration, settling: Duration) -> impl Iterator<Item = Watts> {
        let notes = |time: Duration| time.div_duration_f64(NOTE_PERIOD).round() as usize;
        let windows = self.kernel.noted_joules.windows(notes(window) + 1).skip(notes(settling));
        windows.map(move |joules| {
            Watts(
                (joules[notes(window)] - joules[0]) / window.as_secs_f64() + self.counted_fixed().0,
            )
        })
    }

    /// The speed that a domain really has now.
    pub fn speed(&self, domain: DomainId) -> Khz {
        self.kernel.clocks[self.clocks[domain.0]].pace.actual.speed
    }

    /// The affinity now of each task in [`Outcome::tasks`].
    pub fn masks(&self) -> impl Iterator<Item = &CpuSet> {
        self.kernel.threads.iter().map(|thread| thread.mask())
    }

    /// The CPU time that the daemon's ticks, writes and samples have taken.
    pub fn daemon_time(&self) -> Duration {
        Duration::from_nanos(self.kernel.daemon.time)
    }

    /// As [`Machine::wait`], but ends early with false once `go_on`, which it asks often, does.
    pub fn wait_while(
        &mut self,
        deadline: Moment,
        resting: bool,
        mut go_on: impl FnMut() -> Result<bool, MachineError>,
    ) -> Result<bool, MachineError> {
        let mut alarm = self.power_alarm.filter(|_| !resting);
        let whole = loop {
            let (now, before) = (Moment(Duration::from_nanos(self.kernel.now)), self.meter);
            let look = alarm.map_or(deadline, |alarm| deadline.min(now + alarm.period));
            let whole = self.advance(look, resting, &mut go_on)?;
            let Some(alarm) = alarm.as_mut().filter(|_| whole && look < deadline) else {
                break whole;
            };
            self.kernel.run_daemon(nanos(self.kernel.quirks.cost_of_tick(0)) / LOOKS_PER_TICK);
            let (used, span) = self.gained_since(before);
            if alarm.rings(used, span) || self.kernel.is_finished() {
                break true;
            }
        };
        if let Some(base) = &mut self.base {
            while base.advance(self.kernel.now) {}
            base.settle_all();
        }
        Ok(whole)
    }

    fn advance(
        &mut self,
        deadline: Moment,
        resting: bool,
        mut go_on: impl FnMut() -> Result<bool, MachineError>,
    ) -> Result<bool, MachineError> {
        let mut events = 0_u32;
        let mut run = |kernel: &mut Kernel, until: Nanos, done: fn(&Kernel) -> bool| {
            while !done(kernel) && kernel.advance(until) {
                events = events.wrapping_add(1);
                if events.is_multiple_of(EVENTS_UNASKED) && !go_on()? {
                    kernel.settle_all();
                    return Ok::<_, MachineError>(false);
                }
            }
            Ok(true)
        };
        let kernel = &mut self.kernel;
        // Clear of the moment at which endless phases end.
        let mut deadline = nanos(deadline.0).min(Nanos::MAX / 2);
        if resting {
            if !run(kernel, deadline, |kernel| !kernel.is_idle())? {
                return Ok(false);
            }
            // Work is noticed at its first sample, and may have had to wait for the daemon's CPU.
            let begins = kernel.now.max(kernel.daemon.busy_until);
            deadline = deadline.min(begins.saturating_add(self.window));
        }
        deadline = deadline.max(kernel.daemon.busy_until);
        // Once every task has exited there is no more to see, but a further wait passes in full.
        let done = if kernel.is_finished() { |_: &Kernel| false } else { Kernel::is_finished };
        let step = nanos(kernel.quirks.energy_step);
        if step > 0 && deadline - deadline % step > self.meter.at {
            let update = deadline - deadline % step;
            if !run(kernel, update, done)? {
                return Ok(false);
            }
            kernel.settle_all();
            self.meter = Meter { at: update.min(kernel.now), joules: kernel.joules.actual };
        }
        let whole = run(kernel, deadline, done)?;
        kernel.settle_all();
        Ok(whole)
    }

    fn is_alive(&self, thread: usize, life: u64) -> bool {
        let thread = &self.kernel.threads[thread];
        thread.life == life && thread.activity != Activity::Absent
    }

    /// As on a real machine, a thread that has ended is kept for the reading with its last samples.
    fn forget_the_dead(&mut self, tasks: &mut Tasks) {
        let mut sampled = vec![];
        let mut has_samples = |kernel: &Kernel, thread: usize, life| {
            if sampled.is_empty() {
                sampled = vec![false; kernel.threads.len()];
                let shares = kernel.cpus.iter().flat_map(|cpu| &cpu.counters.shares);
                shares.for_each(|share| sampled[share.thread] = true);
            }
            sampled[thread] && kernel.threads[thread].life == life && !kernel.is_finished()
        };
        for thread in 0..self.tracked.len() {
            if let Some((task, life)) = self.tracked[thread]
                && !self.is_alive(thread, life)
                && !has_samples(&self.kernel, thread, life)
            {
                tasks.remove(task);
                self.tracked[thread] = None;
            }
        }
    }

    fn track(&mut self, id: usize, life: u64, tasks: &mut Tasks) -> Option<TaskId> {
        let thread = &self.kernel.threads[id];
        if let Some((task, _)) = self.tracked[id].filter(|tracked| tracked.1 == life) {
            return Some(task);
        }
        if !self.is_alive(id, life) {
            return None;
        }
        if thread.age / WORTH_TRACKING < self.window {
            return None;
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
            ..Task::new(tid, name, CpuSet::clone(&thread.allowed))
        })?;
        self.threads.resize(tasks.end(), 0);
        self.threads[task.0] = id;
        self.tracked[id] = Some((task, life));
        Some(task)
    }

    fn error(&mut self) -> f64 {
        self.noise * (2.0 * self.rng.f64() - 1.0) + self.counter_error()
    }

    fn counter_error(&mut self) -> f64 {
        let deviation = self.kernel.quirks.counter_noise;
        if deviation > 0.0 { deviation * normal(&mut self.rng) } else { 0.0 }
    }

    /// Jobs of one cgroup share an entry, unless the scenario gives them different budgets.
    fn add_untracked(&self, thread: usize, cpu: CpuId, total: Counts, all: &mut Vec<Untracked>) {
        let job = self.kernel.threads[thread].job;
        let (cgroup, budget) = (&self.cgroups[job], self.kernel.jobs[job].budget);
        let mut of_cpu = all.iter_mut().rev().take_while(|entry| entry.cpu == cpu);
        match of_cpu.find(|entry| entry.cgroup == *cgroup && entry.budget == budget) {
            Some(entry) => entry.total += total,
            None => all.push(Untracked { cpu, cgroup: cgroup.clone(), total, budget, ruled: None }),
        }
    }

    /// What the energy counter has gained, and in what time.
    fn gained_since(&mut self, before: Meter) -> (Joules, Duration) {
        let kernel = &self.kernel;
        if kernel.quirks.energy_step.is_zero() {
            self.meter = Meter { at: kernel.now, joules: kernel.joules.actual };
        }
        let span = Duration::from_nanos(self.meter.at - before.at);
        (Joules(self.meter.joules - before.joules) + self.counted_fixed() * span, span)
    }

    fn read_energy(&mut self) -> Option<Joules> {
        let (used, _) = self.gained_since(self.read_meter);
        self.read_meter = self.meter;
        self.energy_counter.then(|| Joules(used.0 * (1.0 + self.error())))
    }

    fn read_node(&mut self, reading: &mut Reading) {
        let fixed = Watts(self.kernel.fixed.0 + self.node.watts().0);
        let used = Joules(self.kernel.joules.actual) + fixed * reading.now.0;
        reading.node_meter = self.slow_meter.as_mut().and_then(|it| it.read(reading.now, used));
        reading.gpus.clear();
        reading.gpus.extend(self.node.gpus.iter().copied().map(Some));
        if self.node.counter_is_the_meter {
            reading.energy_covers = Covers::Machine;
            reading.energy_step = self.kernel.quirks.energy_step;
        }
    }

    /// What a thread's samples show of the `time` that it ran.
    fn read_waiting(
        &mut self,
        thread: usize,
        time: Duration,
        counters: &Counters,
        reading: &mut Reading,
    ) -> Option<Waiting> {
        let job = self.kernel.threads[thread].job;
        if !self.kernel.jobs[job].has_runtime() {
            return Some(Waiting::default());
        }
        let group = Tid(job as u32);
        counters.addresses.read(thread, time, group, || self.error(), &mut reading.windows)
    }

    fn read_cpu(&mut self, position: usize, reading: &mut Reading) {
        let cpu = &mut self.kernel.cpus[position];
        let (id, top) = (cpu.id, self.kernel.clocks[cpu.clock].top());
        let reference = Khz((f64::from(top.0) * self.kernel.quirks.reference_rate) as u32);
        let mut counters = std::mem::take(&mut cpu.counters);
        // Sparse samples may leave none in a reading, so the daemon reads the counters itself.
        if let Some(&running) = cpu.queue.front().filter(|_| self.kernel.daemon.window > WINDOW) {
            counters.close_window(running);
        }
        if !self.topology.cpus().contains(id) {
            reading.unwatched += Duration::from_nanos(counters.total.time);
        } else if counters.total.time > 0 {
            let errors = [self.error(), self.counter_error()];
            let counts = |tally: ExactCounts| tally.counts(reference, errors);
            let own = Duration::from_nanos(counters.own);
            reading.cpus.push(CpuLoad {
                cpu: id,
                total: counts(counters.total),
                steady: counts(counters.steady),
                switches: Some(counters.switches),
                own,
                interrupted: Duration::from_nanos(counters.interrupted)
                    .mul_f64(self.kernel.daemon.cost_known),
                blind: false,
            });
            for share in &counters.shares {
                let mut untracked = share.departed;
                match self.track(share.thread, share.life, &mut reading.tasks) {
                    Some(task) => {
                        let [total, clean] = [share.total, share.clean].map(counts);
                        let waiting =
                            self.read_waiting(share.thread, total.time, &counters, reading);
                        reading.samples.push(Sample { task, cpu: id, total, clean, waiting });
                    }
                    None => untracked += share.total,
                }
                if untracked.time > 0 {
                    self.add_untracked(share.thread, id, counts(untracked), &mut reading.untracked);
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

    fn cpus(&self) -> usize {
        self.kernel.cpus.len()
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        reading.turn_over();
        self.forget_the_dead(&mut reading.tasks);
        (0..self.kernel.cpus.len()).for_each(|cpu| self.read_cpu(cpu, reading));

        let now = self.kernel.now;
        reading.now = Moment(Duration::from_nanos(now));
        reading.wall = self.epoch + reading.now.0;
        reading.span = Duration::from_nanos(now - self.read_at);
        reading.counting = true;
        reading.sample_cost =
            Some(self.kernel.quirks.sample_cost.mul_f64(self.kernel.daemon.cost_known));
        reading.energy = self.read_energy();
        self.read_node(reading);
        reading.write_cost = self.has_written.then_some(self.kernel.quirks.write_cost);
        self.read_at = now;

        self.kernel.sample_every(self.window);
        self.kernel.run_daemon(nanos(self.kernel.quirks.cost_of_tick(reading.cpus.len())));
        Ok(if self.kernel.is_finished() { Sampled::Finished } else { Sampled::Steady })
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        for &(domain, speed) in speeds {
            let step = self.topology[domain].steps.binary_search(&speed);
            let step = step.map_err(|_| format!("domain {} has no step of {speed}", domain.0))?;
            self.kernel.write(self.clocks[domain.0], step);
            self.has_written = true;
        }
        Ok(())
    }

    fn park(&mut self, cpus: &[(CpuId, Khz)]) -> Result<(), MachineError> {
        self.kernel.park(cpus);
        self.has_written = true;
        Ok(())
    }

    fn set_uncore(&mut self, _: usize, ceiling: Khz) -> Result<(), MachineError> {
        self.kernel.write_uncore(ceiling);
        Ok(())
    }

    fn limit_sampling(&mut self, least_period: Option<Duration>) {
        self.window = least_period.map_or(WINDOW, nanos).clamp(WINDOW, Nanos::MAX / 2);
        self.kernel.sample_every(self.window);
    }

    fn watch_power(&mut self, alarm: Option<PowerAlarm>) {
        self.power_alarm = alarm;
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
        self.wait_while(deadline, resting, || Ok(true))
    }
}
