//! The state of a run, as the daemon and the tools show it.
//!
//! Internal to seeker: this API may change in any release.

#![forbid(unsafe_code)]

mod books;
mod delay;
mod node;
mod snapshot;
mod wording;

pub use books::*;
pub use delay::*;
pub use node::*;
pub use seeker_core::Covers;
pub use snapshot::*;
pub use wording::*;
