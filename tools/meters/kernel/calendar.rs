//! Local time, by the C library's rules for `TZ`.

use std::time::{SystemTime, UNIX_EPOCH};

use nix::libc;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LocalTime {
    pub month: i32,
    pub day: i32,
    pub hour: i32,
    pub minute: i32,
}

impl LocalTime {
    #[allow(unsafe_code)]
    pub fn of(time: SystemTime) -> Option<Self> {
        let seconds = time.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()?;
        let mut parts = std::mem::MaybeUninit::uninit();
        // SAFETY: both pointers are valid, and the result is null or points to `parts`, filled in.
        let parts = unsafe { libc::localtime_r(&seconds, parts.as_mut_ptr()).as_ref() }?;
        let (month, day) = (parts.tm_mon + 1, parts.tm_mday);
        Some(Self { month, day, hour: parts.tm_hour, minute: parts.tm_min })
    }
}
