//! Why the runtime folder, its lock or its journal cannot be used.

use std::path::PathBuf;

use crate::sysfs::FileError;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(
        "{holder} is controlling the clocks already; end it first (for seekerd, with `seeker stop`)"
    )]
    Locked { holder: String },
    #[error(
        "{} is not safe as the runtime folder: {why}; name a folder that only you can write to \
         with --runtime-dir or SEEKER_RUNTIME_DIR", path.display()
    )]
    Unsafe { path: PathBuf, why: &'static str },
    #[error("{} {why}; check the governors and limits with `seeker doctor`, then delete that file", path.display())]
    Unreadable { path: PathBuf, why: String },
    #[error("{0}{hint}", hint = if .0.error.kind() == std::io::ErrorKind::PermissionDenied { "; run it with sudo" } else { "" })]
    File(FileError),
}

impl From<FileError> for JournalError {
    fn from(error: FileError) -> Self {
        Self::File(error)
    }
}
