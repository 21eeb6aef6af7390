//! The least energy that slows no task by more than its budget.
//!
//! Time is cut into *cycles* by the wall clock (`calendar`). Each ends in a *lift* (`schedule`): a
//! few milliseconds with the ceilings raised, and now and then far longer. A tick runs one way, and
//! the `governor` takes each stage in turn:
//!
//! | Stage | Does | In |
//! |---|---|---|
//! | attribute | finds the *payer* of all that ran: a thread, or a pool of them on one clock | `attribute` |
//! | measure | compares a payer's rate inside a lift with its rate beside it | `measure` |
//! | charge | books the delay to its account, and to its job's | `ledger`, `job` |
//! | choose | prices each *setting* by the `model`s, and takes the cheapest within an *allowance* | `choose` |
//! | permit | refuses a setting whose worst case the accounts cannot cover | `ledger` |
//! | shield | raises a ceiling that would push its task onto another's core | `place` |
//! | cap | lowers the ceilings further, until the power fits | `cap` |
//! | set | gives each clock what its neediest payer asks, and moves tasks | `machine`, `place` |
//!
//! The promise rests on measure, charge and permit alone. An error in a model wastes energy, not time.
//! The audit reports the same measurements that the accounts are charged.
//!
//! A thread, a rank and a service differ only in their allowance. A thread has its budget, a rank
//! that waits has its slack too (`job`), and a service has what queueing leaves of it (`latency`).

mod attribute;
mod calendar;
mod cap;
mod choose;
mod governor;
mod job;
mod latency;
mod ledger;
mod machine;
mod measure;
mod mix;
mod model;
mod payer;
mod permit;
mod place;
mod schedule;
mod setting;
mod settings;
mod terms;

pub use self::cap::{CapStatus, OFFER_SLOWDOWNS};
pub use self::latency::allowed_extra;
pub use self::machine::Calibration;
pub use self::mix::Offer;
pub use self::settings::Settings;
use crate::{Policy, SettingsError, Topology};

pub fn build(settings: &Settings, topology: &Topology) -> Result<Box<dyn Policy>, SettingsError> {
    build_with_estimator(settings, topology, |_| {})
}

/// The same, with an estimator that may revise the price of every setting. The promise holds
/// whatever it says.
pub fn build_with_estimator(
    settings: &Settings,
    topology: &Topology,
    revise: impl FnMut(&mut [Offer]) + 'static,
) -> Result<Box<dyn Policy>, SettingsError> {
    settings.check()?;
    Ok(Box::new(governor::Governor::new(settings, topology, Box::new(revise))))
}
