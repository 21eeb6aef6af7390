//! Answers clients on threads of their own, so that no client can delay a tick.

mod clients;
mod control;
mod exposition;
mod link;
mod metrics;

pub use control::Socket;
pub use link::{Inbox, link};
pub use metrics::serve_metrics;
