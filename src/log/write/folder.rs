//! The folder of numbered log files, handled so that other users cannot steer root's writes.
//!
//! It is opened once, and every later operation is relative to that descriptor.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, XattrFlags};
use rustix::io::Errno;
use rustix::process::{Uid, getegid, geteuid};

use super::LogError;
use crate::frame::MAGIC;

/// As many as the kernel follows.
const MAX_LINKS: u32 = 40;
const NO_FOLLOW: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Folder {
    handle: OwnedFd,
    /// The prefix after its last slash.
    stem: OsString,
    path: PathBuf,
    reader: Option<u32>,
}

pub fn numbered(prefix: impl AsRef<OsStr>, number: u64) -> PathBuf {
    let mut name = prefix.as_ref().to_owned();
    name.push(number.to_string());
    name.into()
}

/// Root, this process's user, and the user who ran `sudo`.
fn is_trusted(uid: u32, reader: Option<u32>) -> bool {
    uid == 0 || uid == geteuid().as_raw() || Some(uid) == reader
}

impl Folder {
    /// Opens the folder of `prefix`, making what is missing of it.
    pub fn open(prefix: &Path, reader: Option<u32>) -> Result<Self, LogError> {
        // Not `Path::parent`, which would take the prefix `logs/` for a name.
        let bytes = prefix.as_os_str().as_bytes();
        let cut = bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let path =
            Path::new(if cut == 0 { ".".as_ref() } else { OsStr::from_bytes(&bytes[..cut]) });
        let opened = walk(None, path, reader, &mut 0)
            .and_then(|place| Ok(open_listable(&place, ".".as_ref())?));
        let handle = opened.map_err(|cause| LogError::Create { path: path.into(), cause })?;
        Ok(Self {
            handle,
            stem: OsStr::from_bytes(&bytes[cut..]).into(),
            path: path.into(),
            reader,
        })
    }

    /// Refuses a folder in which someone else could replace a log with a file of their own.
    pub fn check_private(&self) -> Result<(), LogError> {
        let stat = fs::fstat(&self.handle).map_err(|errno| self.error(errno.into()))?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        // Many systems give each user a group of their own, and make that user's folders 0775.
        let own_group = stat.st_gid == getegid().as_raw() || Some(stat.st_uid) == self.reader;
        let shared = mode.contains(Mode::WOTH) || (mode.contains(Mode::WGRP) && !own_group);
        if !is_trusted(stat.st_uid, self.reader) {
            Err(LogError::ForeignFolder { path: self.path.clone(), owner: stat.st_uid })
        } else if shared && !mode.contains(Mode::SVTX) {
            Err(LogError::SharedFolder { path: self.path.clone() })
        } else {
            Ok(())
        }
    }

    pub fn error(&self, cause: io::Error) -> LogError {
        LogError::Create { path: self.path.clone(), cause }
    }

    /// The numbers in use, by any kind of file, in rising order.
    fn numbers(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::Dir::read_from(&self.handle)? {
            let entry = entry?;
            let digits = entry.file_name().to_bytes().strip_prefix(self.stem.as_bytes());
            // Longer runs of digits are left alone, so that counting on can never overflow.
            let digits = digits.filter(|digits| digits.len() <= 18);
            numbers.extend(digits.and_then(|digits| {
                let number: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
                (number.to_string().as_bytes() == digits).then_some(number)
            }));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Makes a file numbered past all that are there, and at least `least`.
    pub fn create_next(&self, least: u64) -> io::Result<(u64, File)> {
        let mut number = self.numbers()?.last().map_or(0, |highest| highest + 1).max(least);
        loop {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_FOLLOW;
            let name = numbered(&self.stem, number);
            match fs::openat(&self.handle, name, flags, Mode::RUSR | Mode::WUSR) {
                Err(Errno::EXIST) => number += 1,
                opened => return Ok((number, opened?.into())),
            }
        }
    }

    /// Lets the user who ran `sudo` read `file`.
    pub fn share(&self, file: &File) -> io::Result<()> {
        let Some(reader) = self.reader.filter(|&uid| uid != geteuid().as_raw()) else {
            return Ok(());
        };
        fs::fsetxattr(file, "system.posix_acl_access", &read_acl(reader), XattrFlags::empty())
            .or_else(|_| fs::fchown(file, Some(Uid::from_raw_unchecked(reader)), None))
            .map_err(Into::into)
    }

    /// Deletes the oldest logs before `current` until the rest fit `bytes`. Returns their numbers.
    pub fn prune(&self, current: u64, bytes: u64) -> io::Result<Vec<u64>> {
        let (mut total, mut deleted) = (0_u64, Vec::new());
        for number in self.numbers()?.into_iter().rev().filter(|&number| number < current) {
            let name = numbered(&self.stem, number);
            let Some(size) = self.size_of_own_log(&name) else { continue };
            total = total.saturating_add(size);
            if total > bytes {
                fs::unlinkat(&self.handle, name, AtFlags::empty())?;
                deleted.push(number);
            }
        }
        Ok(deleted)
    }

    fn size_of_own_log(&self, name: &Path) -> Option<u64> {
        let stat = fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        if kind(&stat) != FileType::RegularFile || !is_trusted(stat.st_uid, self.reader) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | NO_FOLLOW;
        let mut file = File::from(fs::openat(&self.handle, name, flags, Mode::empty()).ok()?);
        let mut start = [0; MAGIC.len()];
        file.read_exact(&mut start).ok()?;
        (start == MAGIC).then_some(stat.st_size as u64)
    }
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn open_listable(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    fs::openat(parent, name, OFlags::RDONLY | OFlags::DIRECTORY | NO_FOLLOW, Mode::empty())
}

/// Resolves `path` one name at a time, following only links that a trusted user made.
fn walk(
    from: Option<OwnedFd>,
    path: &Path,
    reader: Option<u32>,
    links: &mut u32,
) -> io::Result<OwnedFd> {
    let mut place = match from {
        Some(place) => place,
        None => {
            let start = if path.is_absolute() { "/" } else { "." };
            fs::open(start, OFlags::PATH | NO_FOLLOW, Mode::empty())?
        }
    };
    for name in path {
        let next = open_or_make(&place, name)?;
        let stat = fs::fstat(&next)?;
        if kind(&stat) != FileType::Symlink {
            place = next;
            continue;
        }
        if !is_trusted(stat.st_uid, reader) {
            let owner = stat.st_uid;
            return Err(io::Error::other(format!(
                "{name:?} is a symbolic link that user {owner} made"
            )));
        }
        *links += 1;
        if *links > MAX_LINKS {
            return Err(Errno::LOOP.into());
        }
        let target = fs::readlinkat(&next, "", Vec::new())?;
        place = walk(Some(place), OsStr::from_bytes(target.as_bytes()).as_ref(), reader, links)?;
    }
    Ok(place)
}

fn open_or_make(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    let open = || fs::openat(parent, name, OFlags::PATH | NO_FOLLOW, Mode::empty());
    match open() {
        Err(Errno::NOENT) => {}
        opened => return opened,
    }
    let mode = Mode::from_raw_mode(0o755);
    match fs::mkdirat(parent, name, mode) {
        Err(Errno::EXIST) => return open(),
        made => made?,
    }
    // A strict umask must not keep the user who ran `sudo` from their log.
    let made = open_listable(parent, name)?;
    fs::fchmod(&made, mode)?;
    Ok(made)
}

/// `u::rw,u:READER:r,g::-,m::r,o::-`, laid out as in `linux/posix_acl_xattr.h`.
fn read_acl(reader: u32) -> Vec<u8> {
    const VERSION: u32 = 2;
    const NO_ID: u32 = u32::MAX;
    let entries: [(u16, u16, u32); 5] =
        [(0x01, 6, NO_ID), (0x02, 4, reader), (0x04, 0, NO_ID), (0x10, 4, NO_ID), (0x20, 0, NO_ID)];
    let mut acl = VERSION.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        acl.extend(tag.to_le_bytes());
        acl.extend(permissions.to_le_bytes());
        acl.extend(id.to_le_bytes());
    }
    acl
}
