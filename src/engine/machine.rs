//! What the loop needs of a machine, real or simulated.

use std::time::Duration;

use seeker_core::{
    CpuId, CpuSet, DomainId, Khz, Moment, Move, PowerAlarm, Reading, Tasks, Topology,
};

pub type MachineError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampled {
    Steady,
    /// The topology changed or the machine slept. The reading has no samples, every domain is
    /// at its top speed, no task is narrowed, and the policy must start afresh.
    Changed,
    /// A simulated workload has finished. The reading is its last.
    Finished,
}

pub trait Machine {
    fn topology(&self) -> &Topology;

    /// How many CPUs are online, governed or not.
    fn cpus(&self) -> usize {
        self.topology().cpus().len()
    }

    /// Brings `reading`, which is the same one at every call, up to the present.
    /// The machine keeps `reading.tasks`, and starts with [`Reading::turn_over`].
    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError>;

    /// Changes the speeds of some domains, each to one of its steps. All start at the top.
    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError>;

    /// Takes up a new [`Plan::parked`](seeker_core::Plan::parked). A CPU that cannot have a ceiling
    /// of its own is passed over.
    fn park(&mut self, _cpus: &[(CpuId, Khz)]) -> Result<(), MachineError> {
        Ok(())
    }

    /// Changes the ceiling of the uncore at this place in the topology to one of its steps.
    fn set_uncore(&mut self, _at: usize, _ceiling: Khz) -> Result<(), MachineError> {
        Ok(())
    }

    /// From now on, interrupts a busy CPU no more often than this. With `None`, the machine
    /// keeps its usual pace. Counting goes on, and a reading still covers its whole span.
    fn limit_sampling(&mut self, _least_period: Option<Duration>) {}

    /// Ends the next wait when this alarm rings.
    fn watch_power(&mut self, _alarm: Option<PowerAlarm>) {}

    /// Changes affinities. A task that has gone or cannot be moved is passed over.
    fn place(
        &mut self,
        moves: &[Move],
        groups: &[CpuSet],
        tasks: &Tasks,
    ) -> Result<(), MachineError>;

    /// Lets time pass up to `deadline`; if `resting`, only until some work appears.
    /// Returns false if something else cut the wait short: a signal or a request.
    fn wait(&mut self, deadline: Moment, resting: bool) -> Result<bool, MachineError>;
}
