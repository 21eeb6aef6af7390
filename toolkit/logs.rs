//! Reading logs, with the same warnings and exit status in every tool.

use std::fmt::Display;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use seeker_log::{Entry, ReadError, Reader, Record};

use crate::progress::{self, ProgressBar};
use crate::{open_input, warn};

/// A log's path as its prefix and its number: `log_` and 12 for `log_12`.
pub fn numbered(path: &Path) -> Option<(&[u8], u64)> {
    let bytes = path.as_os_str().as_bytes();
    let digits = bytes.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (prefix, digits) = bytes.split_at(bytes.len() - digits);
    Some((prefix, str::from_utf8(digits).ok()?.parse().ok()?))
}

/// `paths` as given, except that a shell's `log_1 log_10 log_2` is put in the order of writing.
pub fn in_order(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = paths.to_vec();
    let prefix = |path: &Path| numbered(path).map(|(prefix, _)| prefix.to_vec());
    for series in paths.chunk_by_mut(|a, b| prefix(a) == prefix(b)) {
        if series.is_sorted() {
            series.sort_by_key(|path| numbered(path).map(|(_, number)| number));
        }
    }
    paths
}

/// Reads past a log's faults, reports them, and remembers whether any record was lost to damage.
pub struct Logs {
    program: &'static str,
    bar: ProgressBar,
    damaged: bool,
}

impl Logs {
    pub fn new(program: &'static str) -> Self {
        Self { program, bar: ProgressBar::hidden(), damaged: false }
    }

    /// Hands each of `paths`, opened, to `read`, under a progress bar.
    pub fn open_each(
        &mut self,
        paths: &[PathBuf],
        mut read: impl FnMut(&mut Self, &str, Box<dyn Read>) -> Result<()>,
    ) -> Result<()> {
        let size = |path: &PathBuf| path.metadata().ok().filter(|m| m.is_file()).map(|m| m.len());
        self.bar = progress::bytes("reading", paths.iter().map(size).sum());
        let result = in_order(paths).iter().try_for_each(|path| {
            let (name, source) = open_input(path)?;
            let source = Box::new(self.bar.wrap_read(source));
            read(self, &name, source)
        });
        self.bar.finish_and_clear();
        result
    }

    pub fn read_files(
        &mut self,
        paths: &[PathBuf],
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        self.open_each(paths, |logs, name, source| logs.read(name, source, &mut each))
    }

    pub fn read(
        &mut self,
        name: &str,
        source: impl Read,
        mut each: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        for entry in Reader::new(source) {
            match entry {
                Ok(ref entry) => {
                    if let Record::Dropped(count) = entry.record {
                        let what =
                            format_args!("{count} records were dropped: a full or slow disk");
                        self.report(name, what);
                    }
                    each(entry)?;
                }
                Err(error @ ReadError::Torn { .. }) => self.report(name, error),
                Err(error @ ReadError::Damaged { .. }) => {
                    self.damaged = true;
                    self.report(name, error);
                }
                Err(ReadError::Io(error)) => return Err(error).context(name.to_owned()),
                Err(error) => return Err(error).context(name.to_owned()),
            }
        }
        Ok(())
    }

    fn report(&self, name: &str, what: impl Display) {
        self.bar.suspend(|| warn(format_args!("{}: {name}: {what}", self.program)));
    }

    pub fn damaged(&self) -> bool {
        self.damaged
    }

    /// Damage is a failure. A torn tail is not: any crash leaves one.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.damaged))
    }
}

#[test]
fn a_shells_order_is_mended_and_a_chosen_order_is_kept() {
    for (given, want) in [
        ("a_1 a_10 a_2 b_10 b_9", "a_1 a_2 a_10 b_9 b_10"),
        ("a_3 a_1", "a_3 a_1"),
        ("z - a", "z - a"),
    ] {
        let paths = |list: &str| list.split(' ').map(PathBuf::from).collect::<Vec<_>>();
        assert_eq!(in_order(&paths(given)), paths(want));
    }
}
