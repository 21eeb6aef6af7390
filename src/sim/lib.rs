//! The simulated machine.
//!
//! Internal to seeker: this API may change in any release.
//!
//! A [`Scenario`] says what hardware there is and what runs on it. A [`Simulator`] plays it in
//! virtual time, as a [`Machine`](seeker_engine::Machine), and knows the true [`Outcome`].

#![forbid(unsafe_code)]

mod builtin;
mod clock;
mod counters;
mod file;
mod hardware;
mod history;
mod job;
mod kernel;
mod outcome;
mod replay;
mod scenario;
mod simulator;
mod thread;

pub use hardware::{Clock, Governor, Hardware};
pub use job::{Job, Phase, Work};
pub use outcome::{Outcome, TaskOutcome};
pub use scenario::{Scenario, ScenarioError};
pub use simulator::Simulator;

/// Virtual time, or a span of it, in nanoseconds.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;

fn nanos(span: std::time::Duration) -> Nanos {
    Nanos::try_from(span.as_nanos()).unwrap_or(Nanos::MAX)
}
