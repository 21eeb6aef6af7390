//! What the tools share: table input, file output and progress.
//!
//! Internal to seeker: this API may change in any release.
