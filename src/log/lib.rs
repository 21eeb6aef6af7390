//! Seeker's log format.

#![forbid(unsafe_code)]

mod record;

pub use record::*;
