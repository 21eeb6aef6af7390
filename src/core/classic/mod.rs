//! The published seeker algorithms.
//!
//! A task that retires few instructions per cycle is waiting on memory, and loses little on a
//! slow core. So a *scheduler* moves tasks between cores of different speeds at every quantum,
//! and a *mutator* changes the cores' speeds at every interval, by a bounded amount.
//!
//! The published steps are the public functions here. The policy that [`build`] makes adds what
//! a real machine needs: shared clocks, several kinds of core, and tasks that cannot move.

mod assignment;
mod auction;
mod layout;
#[cfg(test)]
mod mutator_tests;
mod optimal;
mod placement;
mod policy;
mod pool;
mod scheduler;
mod settings;
mod states;
mod task_table;

pub use auction::Auction;
pub use layout::{Demand, Slot, conservative, cpu_demand, domain_demand, is_busy, ondemand};
pub use optimal::{Optimal, demanded_layout};
pub use placement::place;
pub use scheduler::{Level, Request, Search, adaptive, hinted, ipc_eighths, ladder, select};
pub use settings::{MAX_STATES, Mutator, Scheduler, Settings};

use crate::{Policy, SettingsError, Topology};

pub fn build(settings: &Settings, topology: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
    Ok(Box::new(policy::Classic::new(settings, topology)?))
}
