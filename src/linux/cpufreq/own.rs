//! Seeker's own reads and writes of a policy's files, which must not pass for another program's.
//!
//! inotify does not say who caused an event. Passing over all the events of some span of time would
//! lose the ones that another program caused in it, so each of seeker's is accounted for exactly.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::sysfs::{Attribute, FileError};

thread_local! {
    /// The files written since [`take_writes`], once for each write. One thread does them all.
    static WRITES: RefCell<Vec<PathBuf>> = const { RefCell::new(Vec::new()) };
}

/// A read is heard when a file that was opened only for reading is closed, so this opens it for
/// writing too. A user who may not do that holds no policy.
pub fn read<T: FromStr>(path: impl AsRef<Path>) -> Result<T, FileError> {
    let path = path.as_ref();
    Attribute::open_to_write(path).or_else(|_| Attribute::open(path))?.read()
}

pub fn write(path: impl AsRef<Path>, value: impl Display) -> Result<(), FileError> {
    write_to(&Attribute::open_to_write(path.as_ref())?, value)
}

pub fn write_to(file: &Attribute, value: impl Display) -> Result<(), FileError> {
    file.write(value)?;
    WRITES.with_borrow_mut(|writes| writes.push(file.path().to_owned()));
    Ok(())
}

pub fn take_writes() -> Vec<PathBuf> {
    WRITES.take()
}
