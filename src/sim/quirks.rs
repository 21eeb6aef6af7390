//! What a real processor does that an ideal one does not.

use std::time::Duration;

use seeker_core::Watts;

/// The default is the ideal machine. `docs/simulator.md` describes each field under its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Quirks {
    /// From a write until the clock begins to follow it.
    pub lag: Duration,
    /// Each lag is randomly longer by up to this much.
    pub lag_spread: Duration,
    /// From then until the clock has arrived.
    pub ramp: Duration,
    /// The chance that a write of a higher speed succeeds and does nothing.
    pub lift_failure: f64,
    /// The writes that take effect in each `mailbox_window`. The rest succeed and do nothing.
    pub mailbox_writes: Option<u64>,
    pub mailbox_window: Duration,

    /// The daemon's CPU time for each tick, and at a tick for each CPU that ran.
    pub tick_cost: Duration,
    pub read_cost: Duration,
    /// Its CPU time for changing one domain's speed.
    pub write_cost: Duration,
    /// What one sampling interrupt takes from a busy CPU. Under a millisecond.
    /// As under Linux, the counters show it as the interrupted task's time, not as the daemon's.
    pub sample_cost: Duration,

    /// How many times faster than its figure the top step really is.
    pub boost: f64,
    /// The rate of reference cycles, as a share of the top step's figure.
    pub reference_rate: f64,
    /// The time between two updates of the energy counter.
    pub energy_step: Duration,
    /// The standard deviation of the error in each reading of instructions, cycles and energy.
    pub counter_noise: f64,

    /// The most that the machine may draw, on average over `power_window`.
    pub power_limit: Option<Watts>,
    pub power_window: Duration,
    /// The share of memory's latency, at the top speed, that scales with the memory path's clock.
    pub memory_share: f64,
    /// How long after the fastest of its busy cores that clock changes.
    pub memory_lag: Duration,
    /// How many CPUs share a memory path, and a voltage. Each is rounded up to whole clocks.
    pub memory_cpus: usize,
    pub voltage_cpus: usize,
    /// The extra cycles, as a share, that work takes beside a sibling thread that never stalls.
    pub smt_contention: f64,
    /// What a stalled CPU draws, as a share of what a working one does.
    pub stall_power: f64,

    /// Whether the scheduler pushes a lone task off a capped CPU, to an idle one with more speed.
    pub sheds: bool,
}

impl Default for Quirks {
    fn default() -> Self {
        Self {
            lag: Duration::ZERO,
            lag_spread: Duration::ZERO,
            ramp: Duration::ZERO,
            lift_failure: 0.0,
            mailbox_writes: None,
            mailbox_window: Duration::from_secs(60),
            tick_cost: Duration::ZERO,
            read_cost: Duration::ZERO,
            write_cost: Duration::ZERO,
            sample_cost: Duration::ZERO,
            boost: 1.0,
            reference_rate: 1.0,
            energy_step: Duration::ZERO,
            counter_noise: 0.0,
            power_limit: None,
            power_window: Duration::from_secs(1),
            memory_share: 0.0,
            memory_lag: Duration::ZERO,
            memory_cpus: 1,
            voltage_cpus: 1,
            smt_contention: 0.0,
            stall_power: 1.0,
            sheds: false,
        }
    }
}

impl Quirks {
    /// The daemon's CPU time for a tick at which `busy_cpus` had run, before any write.
    pub fn cost_of_tick(&self, busy_cpus: usize) -> Duration {
        self.tick_cost + self.read_cost * busy_cpus as u32
    }
}
