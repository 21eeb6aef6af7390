//! The simulator, made to answer signals and requests as the real machine does.

use std::time::{Duration, Instant};

use seeker_core::{CpuId, CpuSet, DomainId, Khz, Moment, Move, Reading, Tasks, Topology};
use seeker_engine::{Machine, MachineError, Sampled};
use seeker_linux::Waiter;
use seeker_sim::Simulator;

/// How often a simulation at full pace looks for signals, by the wall clock.
const ATTENTION: Duration = Duration::from_millis(20);
/// A paced simulation cannot know when work will appear, so it looks this often.
const LONGEST_REST: Duration = Duration::from_millis(250);

pub struct Simulated {
    pub simulator: Simulator,
    waiter: Waiter,
    realtime: bool,
    looked: Instant,
    now: Moment,
    /// An empty topology, while paused.
    paused: Option<Topology>,
    changed: bool,
}

impl Simulated {
    pub fn new(simulator: Simulator, waiter: Waiter, realtime: bool) -> Self {
        Self {
            simulator,
            waiter,
            realtime,
            looked: Instant::now(),
            now: Moment::default(),
            paused: None,
            changed: false,
        }
    }

    pub fn set_paused(&mut self, paused: bool) {
        (self.paused, self.changed) = (paused.then(Topology::default), true);
    }

    fn let_go(&mut self, tasks: &Tasks) -> Result<(), MachineError> {
        let domains = self.simulator.topology().domains().iter().enumerate();
        let tops: Vec<_> = domains.map(|(id, domain)| (DomainId(id), domain.top())).collect();
        self.simulator.set_speeds(&tops)?;
        self.simulator.park(&[])?;
        if let Some(top) = self.simulator.topology().uncores().first().map(|uncore| uncore.top()) {
            self.simulator.set_uncore(0, top)?;
        }
        let moves: Vec<_> = tasks.iter().map(|(task, _)| Move { task, to: None }).collect();
        self.simulator.place(&moves, &[], tasks)
    }
}

impl Machine for Simulated {
    fn topology(&self) -> &Topology {
        self.paused.as_ref().unwrap_or(self.simulator.topology())
    }

    fn cpus(&self) -> usize {
        self.simulator.cpus()
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        let sampled = self.simulator.sample(reading)?;
        self.now = reading.now;
        if self.changed || self.paused.is_some() {
            // As on a real machine, the kernel's accounts stand in for the counters.
            for sample in reading.samples.drain(..) {
                let cgroup = reading.tasks.get(sample.task).map(|task| task.cgroup[..].into());
                reading.accounted.extend(cgroup.map(|cgroup| (cgroup, sample.total.time)));
            }
            let untracked = reading.untracked.drain(..);
            reading.accounted.extend(untracked.map(|work| (work.cgroup, work.total.time)));
            reading.cpus.clear();
        }
        if std::mem::take(&mut self.changed) {
            self.let_go(&reading.tasks)?;
            return Ok(Sampled::Changed);
        }
        Ok(sampled)
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        self.simulator.set_speeds(speeds)
    }

    fn park(&mut self, cpus: &[(CpuId, Khz)]) -> Result<(), MachineError> {
        self.simulator.park(cpus)
    }

    fn set_uncore(&mut self, at: usize, ceiling: Khz) -> Result<(), MachineError> {
        self.simulator.set_uncore(at, ceiling)
    }

    fn limit_sampling(&mut self, least_period: Option<Duration>) {
        self.simulator.limit_sampling(least_period);
    }

    fn watch_power(&mut self, alarm: Option<seeker_core::PowerAlarm>) {
        self.simulator.watch_power(alarm);
    }

    fn place(
        &mut self,
        moves: &[Move],
        groups: &[CpuSet],
        tasks: &Tasks,
    ) -> Result<(), MachineError> {
        self.simulator.place(moves, groups, tasks)
    }

    fn wait(&mut self, mut deadline: Moment, resting: bool) -> Result<bool, MachineError> {
        if self.realtime && resting {
            deadline = deadline.min(self.now + LONGEST_REST);
        }
        if self.realtime && !self.waiter.wait(deadline, &[])? {
            return Ok(false);
        }
        // One wait on a large machine can take seconds, so signals are heard within it too.
        let mut undisturbed = || {
            if self.looked.elapsed() < ATTENTION {
                return Ok(true);
            }
            self.looked = Instant::now();
            Ok(self.waiter.wait(Moment::default(), &[])?)
        };
        let resting = resting && self.paused.is_none();
        Ok(undisturbed()? && self.simulator.wait_while(deadline, resting, undisturbed)?)
    }
}
