//! The control socket's messages, and the client and server behind every socket of seeker's.
//!
//! Internal to seeker: this API may change in any release.
//!
//! A client connects, sends one [`Request`] as a line of JSON, and reads one [`Reply`] until the
//! daemon hangs up. The C library sends [`Request::Hint`] without waiting, so its form is fixed.

#![forbid(unsafe_code)]

mod budgets;
pub mod caps;
mod client;
mod message;
mod percent;
mod report;
pub mod server;
pub mod socket;
pub mod stored;

pub use budgets::{Budgets, RuleStatus};
pub use client::{Client, ClientError, SOCKET, runtime_dir};
pub use message::{MAX_REQUEST_BYTES, Mode, Reply, Request, Status};
pub use percent::{fraction_warning, parse_budget};
pub use report::{JobReport, ReportedAudit, UNHELD};
pub use seeker_status::*;
