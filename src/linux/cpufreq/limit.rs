//! `scaling_max_freq`, which is written as one request among several and read as their minimum.

use std::path::Path;
use std::time::{Duration, Instant};

use seeker_core::Khz;

use super::MAX_FREQ;
use crate::sysfs::{self, FileError};

/// The request that limits nothing. Writing back a value once read could make a passing
/// thermal limit last.
pub const NO_LIMIT: Khz = Khz(i32::MAX as u32);

/// A work item applies each request, usually within a millisecond.
pub const PATIENCE: Duration = Duration::from_millis(300);

/// Drivers without a table round a limit to their own steps, by less than this.
pub const ROUNDING: Khz = Khz(50_000);

pub fn read(policy: &Path) -> Result<Khz, FileError> {
    sysfs::read(policy.join(MAX_FREQ)).map(Khz)
}

pub fn write(policy: &Path, request: Khz) -> Result<(), FileError> {
    sysfs::write(policy.join(MAX_FREQ), request.0)
}

/// Polls until `done` has accepted each item or `patience` has run out, and returns the rest.
/// All wait together, since a machine may have hundreds of policies.
pub fn wait_for_each<T>(
    mut waiting: Vec<T>,
    patience: Duration,
    mut done: impl FnMut(&mut T) -> bool,
) -> Vec<T> {
    let deadline = Instant::now() + patience;
    loop {
        // Judged before the last look, so that being descheduled never costs that look.
        let last = Instant::now() >= deadline;
        waiting.retain_mut(|item| !done(item));
        if waiting.is_empty() || last {
            return waiting;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
}
