//! The kernel's and the C library's interfaces that only the meters use.

mod calendar;
mod counts;
mod tally;
mod tcp;
mod tracefs;

use std::io;

use nix::libc;
use seeker_linux::meters::{MeterError, PERF_CURE};

pub use calendar::LocalTime;
pub use counts::{Counted, Progress, Tap, Target};
pub use tally::EventSums;
pub use tcp::tcp_sockets;

/// Explains a failure to open a hardware counter of `what`.
pub fn counter_error(what: &str, cause: io::Error) -> MeterError {
    match cause.raw_os_error() {
        Some(libc::ENOENT | libc::EOPNOTSUPP) => MeterError::Absent {
            what: format!("no usable hardware counter of {what}"),
            cure: "in a virtual machine, enable the virtual PMU",
        },
        Some(libc::EMFILE) => MeterError::Absent {
            what: format!("no descriptor left for a counter of {what}"),
            cure: "raise the hard limit with `ulimit -Hn`",
        },
        _ => MeterError::reading(format_args!("the counter of {what}"), cause, PERF_CURE),
    }
}
