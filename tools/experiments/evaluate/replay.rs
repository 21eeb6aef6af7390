//! A machine made of one workload's sweep: a CPU and a clock for each copy of a task that
//! never ends.
//!
//! The policy gets only what a daemon would: noisy counters and energy at the speed it has set.
//! A table already holds all that its machine did at a steady speed, so of a preset's vices only
//! those apply that concern a change of speed, the counters or the daemon's own cost.

use std::time::Duration;

use seeker_core::{
    CoreKind, Counts, CpuId, CpuLoad, CpuSet, Domain, DomainId, Joules, Khz, Knob, Moment, Move,
    PolicySettings, Reading, Sample, Task, TaskId, Tasks, Tid, Topology, Waiting,
};
use seeker_engine::{Engine, Machine, MachineError, NoLog, Sampled};
use seeker_sim::{Addresses, Driver, ExactCounts, Preset, Vices};

use super::barrier::{Barrier, SPIN_IPC, Steps};
use super::rhythm::Rhythm;
use super::workload::{Outcome, Workload};

/// The standard deviation of each reading's error, as a fraction.
pub const NOISE: f64 = 0.02;
/// The work that wakes a resting daemon.
const WAKING: Duration = Duration::from_millis(20);
/// The usual time between two sampling interrupts.
const SAMPLING: Duration = Duration::from_millis(1);
/// A step that hides a boost is listed at least this far above the next, as ACPI's tables do.
const BOOST_MARK: Khz = Khz(1000);

/// How to replay.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub rhythm: Rhythm,
    pub duration: Duration,
    pub seed: u64,
    pub copies: u32,
    pub barrier: Option<Steps>,
    pub preset: Option<Preset>,
}

pub struct Replayed {
    /// The share of the work that was done at, or nearest to, each of the workload's points.
    pub shares: Vec<f64>,
    pub outcome: Outcome,
}

pub fn replay(
    workload: &Workload,
    policy: &PolicySettings,
    conditions: &Conditions,
) -> anyhow::Result<Replayed> {
    let mut machine = Replay::new(workload, conditions);
    let mut engine = Engine::new(policy, &machine.topology)?;
    engine
        .run(&mut machine, &mut NoLog, Moment(conditions.duration))
        .map_err(anyhow::Error::from_boxed)?;
    let work = |point| machine.copies.iter().map(|copy| copy.work[point]).sum::<f64>();
    let all: f64 = machine.copies.iter().map(|copy| copy.done).sum();
    let shares = (0..workload.points.len()).map(|point| work(point) / all).collect();
    // Without a barrier, the copies' mean work is what the same time would have done.
    let (wall, base, joules) = match machine.barrier.map(|barrier| barrier.opened) {
        Some(job) => (job.wall, job.base_seconds, job.joules),
        None => (machine.now, all / f64::from(conditions.copies), machine.joules),
    };
    anyhow::ensure!(
        base > 0.0,
        "no step ended within --duration; lengthen that, or shorten --barrier"
    );
    let slowdown = wall.as_secs_f64() / base - 1.0;
    let saving = 1.0 - joules / (base * workload.top().watts);
    Ok(Replayed { shares, outcome: Outcome { slowdown, saving } })
}

/// Counts, before their noise.
#[derive(Clone, Copy, Default)]
struct Running {
    time: Duration,
    instructions: f64,
    cycles: f64,
}

#[derive(Default)]
struct Progress {
    task: Option<TaskId>,
    /// The work done, in seconds at the top speed: by point, and in all.
    work: Vec<f64>,
    done: f64,
    /// How far it has been played.
    at: Duration,
    /// Under a barrier: where its samples land, and its running since the last.
    addresses: Addresses,
    unsampled: Duration,
    /// When the last write to its clock landed.
    written: Duration,
    /// Since the last reading: its running, the part of that after `written`, and the daemon's.
    total: Running,
    clean: Running,
    own: Duration,
}

struct Replay<'a> {
    workload: &'a Workload,
    rhythm: &'a Rhythm,
    vices: Vices,
    topology: Topology,
    /// The speeds of the cores, and of their memory paths, which make the same changes later.
    cores: Driver,
    memory_paths: Driver,
    random: fastrand::Rng,
    /// The wall clock at the start, which decides when the policy probes.
    epoch: Duration,
    now: Duration,
    /// The daemon has the first CPU until then.
    busy_until: Duration,
    sampling: Duration,
    has_written: bool,
    /// The energy used that the counter shows and has not been read, and that it has yet to show.
    shown_joules: f64,
    unshown_joules: f64,
    joules: f64,
    barrier: Option<Barrier>,
    /// By CPU.
    copies: Vec<Progress>,
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// The table's speeds as a driver lists them, which may understate the top one.
fn listed_steps(workload: &Workload, boost: f64) -> Vec<Khz> {
    let mut steps: Vec<_> = workload.points.iter().map(|point| point.khz).collect();
    if let [.., second, top] = &mut steps[..] {
        let listed = Khz((f64::from(top.0) / boost) as u32);
        *top = listed.max(Khz(second.0.saturating_add(BOOST_MARK.0))).min(*top);
    }
    steps
}

impl<'a> Replay<'a> {
    fn new(workload: &'a Workload, conditions: &'a Conditions) -> Self {
        let vices = conditions.preset.map(Preset::vices).unwrap_or_default();
        let domain = |cpu| Domain {
            cpus: CpuSet::from_iter([CpuId(cpu)]),
            kind: CoreKind::default(),
            steps: listed_steps(workload, vices.boost),
            knob: Knob::Userspace,
        };
        let copy = |cpu| Progress {
            work: vec![0.0; workload.points.len()],
            unsampled: SAMPLING * cpu / conditions.copies,
            ..Progress::default()
        };
        // Each workload has noise of its own, whatever its place in the file.
        let identity = workload.name.bytes().map(u64::from).chain(workload.threads.map(u64::from));
        let seed = identity
            .fold(conditions.seed, |seed, part| fastrand::Rng::with_seed(seed).u64(..) ^ part);
        let mut random = fastrand::Rng::with_seed(seed);
        let tops = || (0..conditions.copies).map(|_| workload.top().khz);
        let later = Vices { lag: vices.lag + vices.memory_lag, ..vices.clone() };
        Self {
            workload,
            rhythm: &conditions.rhythm,
            topology: Topology::new((0..conditions.copies).map(domain).collect()),
            cores: Driver::new(&vices, tops(), !seed),
            memory_paths: Driver::new(&later, tops(), !seed),
            vices,
            epoch: Duration::from_millis(random.u64(..1 << 40)),
            random,
            now: Duration::ZERO,
            busy_until: Duration::ZERO,
            sampling: SAMPLING,
            has_written: false,
            shown_joules: 0.0,
            unshown_joules: 0.0,
            joules: 0.0,
            barrier: conditions
                .barrier
                .map(|steps| Barrier::new(steps, conditions.copies as usize, seed)),
            copies: (0..conditions.copies).map(copy).collect(),
        }
    }

    /// One plus a normally distributed error, by the Box-Muller transform.
    fn blur(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
        1.0 + NOISE * radius * (std::f64::consts::TAU * self.random.f64()).cos()
    }

    fn advance(&mut self, until: Duration) {
        let all = 0..self.copies.len();
        while self.now < until {
            for id in all.clone() {
                while self.copies[id].at < until && self.work_left(id) > 0.0 {
                    self.run_steadily(id, until);
                }
            }
            self.now = self.copies.iter().map(|copy| copy.at).max().unwrap_or(until);
            for id in all.clone() {
                while self.copies[id].at < self.now {
                    self.run_steadily(id, self.now);
                }
            }
            let have_arrived = all.clone().all(|id| self.work_left(id) == 0.0);
            if let Some(barrier) = self.barrier.as_mut().filter(|_| have_arrived) {
                barrier.open(self.now, self.joules);
            }
        }
    }

    /// Before its next barrier, in seconds at the top speed.
    fn work_left(&self, id: usize) -> f64 {
        self.barrier.as_ref().map_or(f64::INFINITY, |barrier| barrier.left[id])
    }

    /// Runs one copy until something changes for it, at the latest `until`.
    fn run_steadily(&mut self, id: usize, until: Duration) {
        let left = self.work_left(id);
        let (workload, copy) = (self.workload, &mut self.copies[id]);
        let from = copy.at;
        let core = self.cores.ceiling(id, nanos(from));
        let memory_path = self.memory_paths.ceiling(id, nanos(from));
        let held_until = if id == 0 { self.busy_until } else { Duration::ZERO };
        let changes = [&self.cores, &self.memory_paths].map(|driver| driver.next_change(id));
        let changes = changes.into_iter().flatten().map(Duration::from_nanos);
        let changes = changes.chain([held_until, copy.written]);
        let end = changes.filter(|&at| at > from).fold(until, Duration::min);

        let (nearest, point) = workload.at(core);
        let (top, mut seconds) = (workload.top(), point.seconds);
        if memory_path != core {
            let late = |khz| workload.memory_path_seconds(khz, &self.vices);
            seconds += late(memory_path) - late(core);
        }
        // The counters show sampling interrupts as the task's own time.
        let useful = 1.0 - self.vices.sample_cost.div_duration_f64(self.sampling);
        let is_held = from < held_until;
        let pace = if is_held { 0.0 } else { useful * top.seconds / seconds };
        let to_barrier = Duration::try_from_secs_f64(left / pace).ok().filter(|_| left > 0.0);
        let arrival = to_barrier.filter(|&time| time < end - from);
        let span = arrival.unwrap_or(end - from);
        let work = arrival.map_or((span.as_secs_f64() * pace).min(left), |_| left);
        let time = if is_held { Duration::ZERO } else { span };
        let cycles = core.hz() * time.as_secs_f64();
        let worth =
            self.rhythm.instructions(copy.done + work) - self.rhythm.instructions(copy.done);
        let instructions = if left > 0.0 {
            worth * top.khz.hz() * top.ipc.unwrap_or(1.0)
        } else {
            cycles * SPIN_IPC
        };
        copy.at += span;
        copy.work[nearest] += work;
        copy.done += work;
        copy.own += span - time;
        let is_clean = from >= copy.written;
        for running in is_clean.then_some(&mut copy.clean).into_iter().chain([&mut copy.total]) {
            running.time += time;
            running.instructions += instructions;
            running.cycles += cycles;
        }
        if let Some(barrier) = &mut self.barrier {
            barrier.left[id] -= work;
            let (run, window) =
                (ExactCounts { time: nanos(time), instructions, cycles }, nanos(self.sampling));
            let unsampled = nanos(copy.unsampled) % window;
            copy.addresses.count(0, left == 0.0, run, window - unsampled, window);
            copy.unsampled = Duration::from_nanos(unsampled) + time;
            if is_held || !is_clean {
                copy.addresses.spoil_window();
            }
        }

        // The table's watts are those of a machine on which all run as this one does.
        let joules = point.watts * span.as_secs_f64() / self.copies.len() as f64;
        self.unshown_joules += joules;
        self.joules += joules;
    }

    /// What a copy's samples show of the `time` that it ran.
    fn read_waiting(
        &mut self,
        id: usize,
        time: Duration,
        reading: &mut Reading,
    ) -> Option<Waiting> {
        let mut addresses = std::mem::take(&mut self.copies[id].addresses);
        let waiting = addresses.read(0, time, Tid(1), || self.blur() - 1.0, &mut reading.windows);
        addresses.turn_over();
        self.copies[id].addresses = addresses;
        waiting
    }

    fn read_copy(&mut self, id: usize, task: TaskId, reading: &mut Reading) {
        let waiting = self.read_waiting(id, self.copies[id].total.time, reading);
        let errors = [(); 3].map(|()| self.blur());
        let reference = self.topology[DomainId(id)].top().hz() * self.vices.reference_rate;
        let counts = |Running { time, instructions, cycles }| Counts {
            time,
            instructions: (instructions * errors[0]) as u64,
            cycles: (cycles * errors[1]) as u64,
            ref_cycles: (reference * time.as_secs_f64() * errors[2]) as u64,
        };
        let (cpu, copy) = (CpuId(id as u32), &mut self.copies[id]);
        let [total, clean] = [&mut copy.total, &mut copy.clean].map(std::mem::take);
        let own = std::mem::take(&mut copy.own);
        reading.samples.push(Sample {
            task,
            cpu,
            total: counts(total),
            clean: counts(clean),
            waiting,
        });
        // The daemon's own code retires an instruction a cycle.
        let own_cycles = self.cores.ceiling(id, nanos(self.now)).hz() * own.as_secs_f64();
        let mut total = counts(total);
        total += counts(Running { time: own, instructions: own_cycles, cycles: own_cycles });
        reading.cpus.push(CpuLoad {
            cpu,
            total,
            steady: Counts::default(),
            switches: None,
            own,
            blind: false,
        });
    }
}

impl Machine for Replay<'_> {
    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        reading.turn_over();
        (reading.span, reading.now) = (Moment(self.now) - reading.now, Moment(self.now));
        (reading.wall, reading.counting) = (self.epoch + self.now, true);
        for copy in 0..self.copies.len() {
            if let Some(task) = self.copies[copy].task {
                self.read_copy(copy, task, reading);
            } else {
                let cpu = CpuId(copy as u32);
                let task = Task::new(Tid(cpu.0 + 1), b"workload", CpuSet::from_iter([cpu]));
                self.copies[copy].task = reading.tasks.insert(task);
            }
        }
        reading.energy = Some(Joules(std::mem::take(&mut self.shown_joules) * self.blur()));
        reading.write_cost = self.has_written.then_some(self.vices.write_cost);
        self.busy_until = self.now + self.vices.cost_of_tick(self.copies.len());
        Ok(Sampled::Steady)
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        for &(domain, khz) in speeds {
            let point = self.topology[domain].steps.binary_search(&khz);
            let point =
                point.map_err(|_| "the policy asked for a speed that is not in the table")?;
            self.busy_until += self.vices.write_cost;
            self.copies[domain.0].written = self.busy_until;
            self.has_written = true;
            for driver in [&mut self.cores, &mut self.memory_paths] {
                driver.write(domain.0, self.workload.points[point].khz, nanos(self.busy_until));
            }
        }
        Ok(())
    }

    fn limit_sampling(&mut self, least_period: Option<Duration>) {
        self.sampling = least_period.unwrap_or_default().max(SAMPLING);
    }

    fn place(&mut self, _: &[Move], _: &[CpuSet], _: &Tasks) -> Result<(), MachineError> {
        Ok(())
    }

    fn wait(&mut self, Moment(deadline): Moment, resting: bool) -> Result<bool, MachineError> {
        // There is always work here, and work ends a rest.
        let deadline = if resting { deadline.min(self.now + WAKING) } else { deadline };
        let deadline = deadline.max(self.busy_until).max(self.now);
        let stale = nanos(deadline).checked_rem(nanos(self.vices.energy_step)).unwrap_or(0);
        let update = deadline - Duration::from_nanos(stale);
        if update > self.now {
            self.advance(update);
            self.shown_joules += std::mem::take(&mut self.unshown_joules);
        }
        self.advance(deadline);
        Ok(true)
    }
}
