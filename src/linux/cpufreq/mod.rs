//! Finding the clock domains and setting their speeds.

mod backoff;
mod clocks;
mod domains;
#[cfg(test)]
pub(crate) mod fake;
mod kinds;
mod limit;
mod own;
mod policy;
mod restore;
mod rivals;
mod saved;
mod survey;
mod take;
#[cfg(test)]
mod tests;
mod watch;

pub(crate) use clocks::Clocks;
pub use policy::Policy;
pub(crate) use policy::fixed_speeds;
pub(crate) use restore::restore;
pub use survey::{Scope, Survey};

const GOVERNOR: &str = "scaling_governor";
const SETSPEED: &str = "scaling_setspeed";
const MAX_FREQ: &str = "scaling_max_freq";
const MIN_FREQ: &str = "scaling_min_freq";
const USERSPACE: &str = "userspace";
