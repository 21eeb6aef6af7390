//! Reads a log while it is being written.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::poll::{PollFd, PollFlags, poll};
use seeker_toolkit::numbered;

/// Polling also works on network file systems, where inotify sees no other host's writes.
const POLL_MS: u8 = 100;

/// A file that ends only once a later one exists.
pub struct Growing {
    pub source: Box<dyn Read>,
    pub path: PathBuf,
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.source.read(buffer)? {
                // The writer finishes one file before it makes the next, so this read is the last.
                0 if successor(&self.path)?.is_some() => return self.source.read(buffer),
                0 => pause()?,
                length => return Ok(length),
            }
        }
    }
}

/// Sleeps, unless whoever reads our output leaves.
fn pause() -> io::Result<()> {
    match poll(&mut [PollFd::new(io::stdout().as_fd(), PollFlags::empty())], POLL_MS) {
        Ok(1) => Err(io::ErrorKind::BrokenPipe.into()),
        _ => Ok(()),
    }
}

/// The file with the next higher number. The size cap may have deleted some in between.
pub fn successor(path: &Path) -> io::Result<Option<PathBuf>> {
    let Some((stem, current)) = path.file_name().and_then(|name| numbered(name.as_ref())) else {
        return Ok(None);
    };
    let mut later = Vec::new();
    for entry in path.with_file_name(".").read_dir()? {
        let name = entry?.file_name();
        let found = numbered(name.as_ref()).filter(|&(s, number)| s == stem && number > current);
        later.extend(found.map(|(_, number)| (number, name.as_bytes().to_vec())));
    }
    Ok(later.into_iter().min().map(|(_, name)| path.with_file_name(OsStr::from_bytes(&name))))
}
