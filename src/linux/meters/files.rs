//! Reading a meter's files, in sysfs or in a copy of it.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use nix::sys::statfs::{SYSFS_MAGIC, statfs};

use super::MeterError;
use crate::sysfs::{self, Attribute, FileError};

const CURE: &str = "run as root, or have root grant read access with `chmod o+r` on that file";

/// Whether `path` is the running kernel's own, and not part of a copied tree.
pub(super) fn is_live(path: &Path) -> bool {
    statfs(path).is_ok_and(|fs| fs.filesystem_type() == SYSFS_MAGIC)
}

fn failure(failure: FileError) -> MeterError {
    MeterError::reading(failure.path.display(), failure.error, CURE)
}

pub fn value<T: FromStr>(path: &Path) -> Result<T, MeterError> {
    sysfs::read(path).map_err(failure)
}

/// The names in a folder, sorted; none if it is missing.
pub fn names(folder: &Path) -> Vec<String> {
    let paths = sysfs::list(folder);
    paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
}

/// A file that is read again and again.
pub struct Polled {
    path: PathBuf,
    /// `None` in a copied tree, where whatever refreshes the copy may replace the file.
    kept_open: Option<Attribute>,
}

impl Polled {
    pub fn open(path: PathBuf) -> Result<Self, MeterError> {
        let attribute = Attribute::open(&path).map_err(failure)?;
        Ok(Self { kept_open: is_live(&path).then_some(attribute), path })
    }

    pub fn read<T: FromStr>(&self) -> Result<T, MeterError> {
        match &self.kept_open {
            Some(attribute) => attribute.read().map_err(failure),
            None => value(&self.path),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
