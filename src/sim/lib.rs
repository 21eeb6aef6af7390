//! The simulated machine.
//!
//! Internal to seeker: this API may change in any release.
