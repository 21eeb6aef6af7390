//! Settings that the shipped unit is not prepared for.

use std::io;
use std::path::{Path, PathBuf};

use seeker_linux::JournalError;
use seeker_log::LogError;

/// systemd sets this for a unit with `RuntimeDirectory=`.
fn units_runtime_dir() -> Option<PathBuf> {
    std::env::var_os("RUNTIME_DIRECTORY").map(PathBuf::from).filter(|dir| dir.ends_with("seeker"))
}

/// Adds the cure to the failure to make a folder that the unit forbids.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    let cause = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(LogError::Create { cause, .. }), _) => cause,
        (_, Some(JournalError::File(file))) => &file.error,
        _ => return error,
    };
    if cause.kind() != io::ErrorKind::ReadOnlyFilesystem || units_runtime_dir().is_none() {
        return error;
    }
    anyhow::anyhow!(
        "{error}; to let the service write there, make the folder, run `systemctl edit seekerd` and \
         add ReadWritePaths=FOLDER under [Service]"
    )
}

/// The unit's other commands do not read the configuration.
pub fn problem(runtime_dir: &Path) -> Option<String> {
    let expected = [units_runtime_dir()?, seeker_control::runtime_dir()];
    (!expected.iter().any(|dir| dir == runtime_dir)).then(|| {
        format!(
            "the service would not restore the machine after a crash, since it looks in {}; in place \
             of runtime-dir, set Environment=SEEKER_RUNTIME_DIR in seekerd.service and seeker-feed.service",
            expected[1].display()
        )
    })
}
