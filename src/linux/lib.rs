//! The real machine: cpufreq, counters, affinity, energy and the journal.
//!
//! Internal to seeker: this API may change in any release.

pub mod meters;
pub mod procfs;
