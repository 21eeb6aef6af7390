//! The state of a run, as the daemon and the tools show it.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod snapshot;
mod wording;

pub use snapshot::*;
pub use wording::*;
