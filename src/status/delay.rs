//! When an estimate of delay is worth showing.

use std::time::Duration;

/// Seeker's own interruptions are settled before the running around them. Over less base time than a
/// sample's window, they would read as any slowdown at all.
const LEAST_BASE: Duration = Duration::from_millis(1);
/// A shorter task's slowdown says little: the promise allows it two quanta on top of its budget.
pub const LONG_ENOUGH_TO_RANK: Duration = Duration::from_secs(1);
/// A power cap's delay is told above this share. Less is within the promise's measuring error.
pub const LEAST_CAPPED: f64 = 0.005;

/// Some delay as a share of the base time, which the work would have taken without seeker.
pub fn slowdown_of(delay_seconds: f64, base_seconds: f64) -> Option<f64> {
    (base_seconds >= LEAST_BASE.as_secs_f64()).then(|| (delay_seconds / base_seconds).max(0.0))
}
