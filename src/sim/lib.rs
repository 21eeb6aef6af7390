//! The simulated machine.
//!
//! Internal to seeker: this API may change in any release.
//!
//! A [`Scenario`] says what hardware there is and what runs on it. A [`Simulator`] plays it in
//! virtual time, as a [`Machine`](seeker_engine::Machine), and knows the true [`Outcome`].

#![forbid(unsafe_code)]

mod addresses;
mod builtin;
mod clock;
mod counters;
mod driver;
mod file;
mod grid;
mod hardware;
mod histogram;
mod history;
mod job;
mod kernel;
mod node;
mod outcome;
mod power;
mod preset;
mod quirks;
mod rail;
mod ranks;
mod replay;
mod requests;
mod responses;
mod rhythm;
mod scenario;
mod simulator;
mod thread;
mod tournament;

pub use grid::{Grid, Point};
pub use hardware::{ClockModel, Governor, Hardware, UncoreModel};
pub use job::{Job, Phase, Work};
pub use node::Node;
pub use outcome::{Outcome, TaskOutcome};
pub use power::{BOOST_EXPONENT, PowerCurve};
pub use preset::Preset;
pub use quirks::Quirks;
pub use ranks::Ranks;
pub use requests::{Rate, Requests};
pub use responses::{Percentiles, ServiceOutcome};
pub use rhythm::Rhythm;
pub use scenario::{Scenario, ScenarioError};
pub use simulator::Simulator;

/// Virtual time, or a span of it, in nanoseconds.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;

fn nanos(span: std::time::Duration) -> Nanos {
    Nanos::try_from(span.as_nanos()).unwrap_or(Nanos::MAX)
}

/// A quantity as it is, and as it would be on the same machine with no daemon.
#[derive(Clone, Copy, PartialEq)]
struct Both<T> {
    actual: T,
    base: T,
}

impl<T: Copy> Both<T> {
    fn same(value: T) -> Self {
        Self { actual: value, base: value }
    }

    fn map<U>(self, change: impl Fn(T) -> U) -> Both<U> {
        Both { actual: change(self.actual), base: change(self.base) }
    }
}

/// A normal variate with a mean of 0 and a deviation of 1, by the Box-Muller transform.
fn normal(rng: &mut fastrand::Rng) -> f64 {
    let radius = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
    radius * (std::f64::consts::TAU * rng.f64()).cos()
}
