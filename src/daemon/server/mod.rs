//! Answers clients on threads of their own, so that no client can delay a tick.

mod control;
mod exposition;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod link;
mod metrics;

pub use control::Socket;
pub use link::{InForce, Inbox, link};
pub use metrics::serve_metrics;
