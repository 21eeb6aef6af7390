//! The folder that holds the lock, the journal and the socket.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::JournalError;
use crate::sysfs::FileError;

/// A folder that nobody else can write to. Root acts on what the journal says, so that matters.
/// It is held open, so it cannot be swapped for another afterwards.
#[derive(Debug)]
pub struct RuntimeDir {
    path: PathBuf,
    dir: File,
}

impl RuntimeDir {
    pub fn create(path: &Path) -> Result<Self, JournalError> {
        // A trailing slash would make the kernel follow a link.
        let path: PathBuf = path.components().collect();
        let refuse = |why| Err(JournalError::Unsafe { path: path.clone(), why });
        if path.is_symlink() {
            return refuse("it is a symbolic link");
        }
        let new = !path.exists();
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&path)
            .map_err(FileError::on("create", &path))?;
        let dir = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW)
            .open(&path);
        let dir = dir.map_err(FileError::on("open", &path))?;
        let facts = dir.metadata().map_err(FileError::on("examine", &path))?;
        if facts.uid() != nix::unistd::geteuid().as_raw() && facts.uid() != 0 {
            return refuse("it belongs to another user");
        }
        if facts.mode() & 0o022 != 0 {
            return refuse("others can write to it");
        }
        if new {
            // Whatever the umask, every user must be able to reach the socket.
            dir.set_permissions(Permissions::from_mode(0o755))
                .map_err(FileError::on("open up", &path))?;
        }
        Ok(Self { path, dir })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A short path to `name` that leads through the open folder.
    pub fn anchored(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.dir.as_raw_fd()).into()
    }

    pub(crate) fn open(&self, name: &str, flags: OFlag) -> Result<File, FileError> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let file = openat(&self.dir, name, flags, Mode::S_IRUSR | Mode::S_IWUSR);
        file.map(File::from).map_err(FileError::on("open", &self.path.join(name)))
    }
}
