//! The lock that lets one program at a time change the clocks.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use seeker_core::Tid;

use crate::journal::{JournalError, RuntimeDir};
use crate::procfs;
use crate::sysfs::FileError;

const NAME: &str = "lock";
/// A killed daemon holds the lock until the kernel has closed all its counters.
const DYING: Duration = Duration::from_secs(20);

/// The lock lasts as long as the file stays open.
pub(super) fn take(dir: &RuntimeDir, program: &str) -> Result<File, JournalError> {
    let mut lock = dir.open(NAME, OFlag::O_RDWR | OFlag::O_CREAT)?;
    let (path, start) = (dir.path().join(NAME), Instant::now());
    let mut last_try = false;
    loop {
        match lock.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => {
                return Err(FileError::on("lock", &path)(error).into());
            }
            Err(TryLockError::WouldBlock) => {}
        }
        let mut name = [0; 100];
        let length = lock.read_at(&mut name, 0).map_err(FileError::on("read", &path))?;
        let name = String::from_utf8_lossy(&name[..length]);
        if last_try {
            let holder =
                Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("another seeker");
            return Err(JournalError::Locked { holder: holder.to_owned() });
        }
        last_try = is_healthy(&name) == Some(true) || start.elapsed() > DYING;
        std::thread::sleep(Duration::from_millis(10));
    }
    // The name is a courtesy: a full disk must not stand in the way of restoring.
    _ = lock.set_len(0).and_then(|()| writeln!(lock, "{program} (process {})", std::process::id()));
    Ok(lock)
}

/// Whether the named process lives, with no SIGKILL on its way.
fn is_healthy(holder: &str) -> Option<bool> {
    let pid = Tid(holder.trim().strip_suffix(')')?.rsplit(' ').next()?.parse().ok()?);
    let pending = u64::from_str_radix(&procfs::status_field(pid, "ShdPnd")?, 16).ok()?;
    Some(pending & 1 << (libc::SIGKILL - 1) == 0)
}
