//! `scaling_max_freq`, which is written as one request among several and read as their minimum.

use std::path::Path;
use std::time::{Duration, Instant};

use seeker_core::Khz;

use super::{GOVERNOR, MAX_FREQ, own};
use crate::sysfs::FileError;

/// The request that limits nothing. Writing back a value once read could make a passing
/// thermal limit last.
pub const NO_LIMIT: Khz = Khz(i32::MAX as u32);

/// A work item applies each request, usually within a millisecond.
pub const PATIENCE: Duration = Duration::from_millis(300);

/// The wait for that work item where the kernel cannot be made to apply a request at once.
const USUAL_DELAY: Duration = Duration::from_millis(10);

/// Drivers without a table round a limit to their own steps, by less than this.
pub const ROUNDING: Khz = Khz(50_000);

pub fn read(policy: &Path) -> Result<Khz, FileError> {
    own::read(policy.join(MAX_FREQ)).map(Khz)
}

pub fn write(policy: &Path, request: Khz) -> Result<(), FileError> {
    own::write(policy.join(MAX_FREQ), request.0)
}

/// Reads the limit with every request so far applied. Choosing the governor that a policy already
/// has makes the kernel apply them at once.
pub fn read_applied(policy: &Path) -> Result<Khz, FileError> {
    let governor = policy.join(GOVERNOR);
    if own::write(&governor, own::read::<String>(&governor)?).is_err() {
        std::thread::sleep(USUAL_DELAY);
    }
    read(policy)
}

/// Whether the limit `found` gives way to a higher `request`, as only one from user space does.
/// This must not wait for an answer, since a thermal limit that passed meanwhile would look the same.
pub fn gives_way(policy: &Path, found: Khz, request: Khz) -> Result<bool, FileError> {
    write(policy, request)?;
    Ok(read_applied(policy)? > found)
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
