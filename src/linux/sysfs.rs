//! One-line files under `/sys`, with errors that name them.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::SystemTime;

pub const CPU_DIR: &str = "sys/devices/system/cpu";

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {error}", path.display())]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub error: io::Error,
}

impl FileError {
    pub fn on<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> Self {
        move |error| Self { action, path: path.to_owned(), error: error.into() }
    }

    /// All of a policy's files give EBUSY while its CPUs are offline.
    pub fn is_offline(&self) -> bool {
        self.error.raw_os_error() == Some(libc::EBUSY)
    }
}

/// A file that is kept open, since it is used at every tick.
#[derive(Debug)]
pub struct Attribute {
    path: PathBuf,
    file: File,
}

impl Attribute {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let file = File::open(path).map_err(FileError::on("read", path))?;
        Ok(Self { path: path.to_owned(), file })
    }

    pub fn open_to_write(path: &Path) -> Result<Self, FileError> {
        let file = OpenOptions::new().read(true).write(true).open(path);
        Ok(Self { path: path.to_owned(), file: file.map_err(FileError::on("write", path))? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read<T: FromStr>(&self) -> Result<T, FileError> {
        let mut page = [0; 4096];
        let length = self.file.read_at(&mut page, 0).map_err(FileError::on("read", &self.path))?;
        let text = String::from_utf8_lossy(&page[..length]);
        let line = text.lines().next().unwrap_or_default().trim();
        let unexpected =
            || io::Error::new(io::ErrorKind::InvalidData, format!("it holds {line:?}"));
        line.parse().map_err(|_| FileError::on("understand", &self.path)(unexpected()))
    }

    /// In sysfs, opening a file with `O_TRUNC` changes this time, and writing to it does not.
    pub fn modified(&self) -> Option<SystemTime> {
        self.file.metadata().and_then(|facts| facts.modified()).ok()
    }

    pub fn write(&self, value: impl std::fmt::Display) -> Result<(), FileError> {
        let line = format!("{value}\n");
        self.file.write_all_at(line.as_bytes(), 0).map_err(FileError::on("write", &self.path))
    }
}

pub fn read<T: FromStr>(path: impl AsRef<Path>) -> Result<T, FileError> {
    Attribute::open(path.as_ref())?.read()
}

pub fn write(path: impl AsRef<Path>, value: impl std::fmt::Display) -> Result<(), FileError> {
    Attribute::open_to_write(path.as_ref())?.write(value)
}

/// The words of a file, or none if it is absent.
pub fn words(path: impl AsRef<Path>) -> Vec<String> {
    read::<String>(path).unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

/// What a folder holds, in order of name, or nothing if it is absent.
pub fn list(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
