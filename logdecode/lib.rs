//! The decodelog program.
//!
//! Internal to seeker: this API may change in any release.

pub fn main() -> std::process::ExitCode {
    todo!()
}
