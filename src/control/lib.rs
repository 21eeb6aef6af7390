//! The control socket's messages and client.
//!
//! Internal to seeker: this API may change in any release.
