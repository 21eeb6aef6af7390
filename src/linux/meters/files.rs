//! Reading sysfs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use nix::sys::statfs::{SYSFS_MAGIC, statfs};

use super::MeterError;

const CURE: &str = "run as root, or have root grant read access with `chmod o+r` on that file";

/// Whether `path` is the running kernel's own, and not part of a copied tree.
pub fn is_live(path: &Path) -> bool {
    statfs(path).is_ok_and(|fs| fs.filesystem_type() == SYSFS_MAGIC)
}

fn failure(path: &Path, cause: io::Error) -> MeterError {
    MeterError::reading(path.display(), cause, CURE)
}

fn parse<T: FromStr>(bytes: &[u8]) -> io::Result<T> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim();
    text.parse().map_err(|_| io::Error::other(format!("it holds {text:?}")))
}

pub fn value<T: FromStr>(path: &Path) -> Result<T, MeterError> {
    fs::read(path).and_then(|bytes| parse(&bytes)).map_err(|cause| failure(path, cause))
}

/// The names in a folder, sorted; none if it is missing.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// A short file that is read again and again.
pub struct Attribute {
    path: PathBuf,
    file: File,
    /// In a copied tree, whatever refreshes the copy may replace the file.
    live: bool,
}

impl Attribute {
    pub fn open(path: PathBuf) -> Result<Self, MeterError> {
        let file = File::open(&path).map_err(|cause| failure(&path, cause))?;
        Ok(Self { live: is_live(&path), path, file })
    }

    pub fn read<T: FromStr>(&mut self) -> Result<T, MeterError> {
        self.try_read().map_err(|cause| failure(&self.path, cause))
    }

    fn try_read<T: FromStr>(&mut self) -> io::Result<T> {
        if !self.live {
            self.file = File::open(&self.path)?;
        }
        let mut bytes = [0; 32];
        let length = self.file.read_at(&mut bytes, 0)?;
        parse(&bytes[..length])
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
