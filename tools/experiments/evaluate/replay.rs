//! A machine made of one workload's sweep: a CPU and a clock for each copy of a task that
//! never ends.
//!
//! The policy gets only what a daemon would: noisy counters and energy at the speed it has set.

use std::time::Duration;

use seeker_core::{
    CoreKind, Counts, CpuId, CpuLoad, CpuSet, Domain, DomainId, Joules, Khz, Knob, Moment, Move,
    PolicySettings, Reading, Sample, Task, TaskId, Tasks, Tid, Topology,
};
use seeker_engine::{Engine, Machine, MachineError, NoLog, Sampled};

use super::rhythm::Rhythm;
use super::workload::Workload;

/// The standard deviation of each reading's error, as a fraction.
pub const NOISE: f64 = 0.02;
/// The work that wakes a resting daemon.
const WAKING: Duration = Duration::from_millis(20);

/// How to replay.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub rhythm: Rhythm,
    pub duration: Duration,
    pub seed: u64,
    pub copies: u32,
}

/// The share of the work that the policy has done at each of the workload's points.
pub fn replay(
    workload: &Workload,
    policy: &PolicySettings,
    conditions: &Conditions,
) -> anyhow::Result<Vec<f64>> {
    let mut machine = Replay::new(workload, conditions);
    let mut engine = Engine::new(policy, &machine.topology)?;
    engine
        .run(&mut machine, &mut NoLog, Moment(conditions.duration))
        .map_err(anyhow::Error::from_boxed)?;
    let work = |point| machine.copies.iter().map(|copy| copy.work[point]).sum::<f64>();
    let all: f64 = machine.copies.iter().map(|copy| copy.done).sum();
    Ok((0..workload.points.len()).map(|point| work(point) / all).collect())
}

#[derive(Clone)]
struct Progress {
    task: Option<TaskId>,
    point: usize,
    /// The work done, in seconds at the top speed: by point, and in all.
    work: Vec<f64>,
    done: f64,
}

struct Replay<'a> {
    workload: &'a Workload,
    rhythm: &'a Rhythm,
    topology: Topology,
    random: fastrand::Rng,
    /// The wall clock at the start, which decides when the policy probes.
    epoch: Duration,
    now: Moment,
    /// By CPU.
    copies: Vec<Progress>,
}

impl<'a> Replay<'a> {
    fn new(workload: &'a Workload, conditions: &'a Conditions) -> Self {
        let domain = |cpu| Domain {
            cpus: CpuSet::from_iter([CpuId(cpu)]),
            kind: CoreKind::default(),
            steps: workload.points.iter().map(|point| point.khz).collect(),
            knob: Knob::Userspace,
        };
        let points = workload.points.len();
        let copy = Progress { task: None, point: points - 1, work: vec![0.0; points], done: 0.0 };
        // Each workload has noise of its own, whatever its place in the file.
        let identity = workload.name.bytes().map(u64::from).chain(workload.threads.map(u64::from));
        let seed = identity
            .fold(conditions.seed, |seed, part| fastrand::Rng::with_seed(seed).u64(..) ^ part);
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            workload,
            rhythm: &conditions.rhythm,
            topology: Topology::new((0..conditions.copies).map(domain).collect()),
            epoch: Duration::from_millis(random.u64(..1 << 40)),
            random,
            now: Moment::default(),
            copies: vec![copy; conditions.copies as usize],
        }
    }

    /// Adds a normally distributed error, by the Box-Muller transform.
    fn blur(&mut self, value: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
        value * (1.0 + NOISE * radius * (std::f64::consts::TAU * self.random.f64()).cos())
    }

    /// Runs one copy, and returns its counts and the machine's draw if all ran as it did.
    fn advance(&mut self, copy: usize, time: Duration) -> (Counts, f64) {
        let copy = &mut self.copies[copy];
        let (point, top) = (&self.workload.points[copy.point], self.workload.top());
        let (before, work) = (copy.done, time.as_secs_f64() * top.seconds / point.seconds);
        copy.work[copy.point] += work;
        copy.done += work;
        let worth = self.rhythm.instructions(before + work) - self.rhythm.instructions(before);
        let counts = Counts {
            time,
            instructions: self.blur(worth * top.khz.hz() * top.ipc.unwrap_or(1.0)) as u64,
            cycles: self.blur(point.khz.hz() * time.as_secs_f64()) as u64,
            ref_cycles: self.blur(top.khz.hz() * time.as_secs_f64()) as u64,
        };
        (counts, point.watts)
    }
}

impl Machine for Replay<'_> {
    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        reading.turn_over();
        (reading.span, reading.now) = (self.now - reading.now, self.now);
        (reading.wall, reading.counting) = (self.epoch + self.now.0, true);
        let mut watts = 0.0;
        for copy in 0..self.copies.len() {
            let cpu = CpuId(copy as u32);
            let Some(task) = self.copies[copy].task else {
                let task = Task::new(Tid(cpu.0 + 1), b"workload", CpuSet::from_iter([cpu]));
                self.copies[copy].task = reading.tasks.insert(task);
                continue;
            };
            let (total, draw) = self.advance(copy, reading.span);
            reading.samples.push(Sample { task, cpu, total, clean: total });
            reading.cpus.push(CpuLoad { cpu, total, own: Duration::ZERO, blind: false });
            watts += draw / self.copies.len() as f64;
        }
        reading.energy = Some(Joules(self.blur(watts * reading.span.as_secs_f64())));
        Ok(Sampled::Steady)
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        for &(domain, khz) in speeds {
            let point = self.workload.points.iter().position(|point| point.khz == khz);
            self.copies[domain.0].point =
                point.ok_or("the policy asked for a speed that is not in the table")?;
        }
        Ok(())
    }

    fn place(&mut self, _: &[Move], _: &[CpuSet], _: &Tasks) -> Result<(), MachineError> {
        Ok(())
    }

    fn wait(&mut self, deadline: Moment, resting: bool) -> Result<bool, MachineError> {
        // There is always work here, and work ends a rest.
        let deadline = if resting { deadline.min(self.now + WAKING) } else { deadline };
        self.now = self.now.max(deadline);
        Ok(true)
    }
}
