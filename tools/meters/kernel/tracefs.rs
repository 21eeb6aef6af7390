//! The layout of a tracepoint's records.

use std::path::Path;
use std::{fs, io};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

const TRACEFS: &str = "/sys/kernel/tracing";

pub struct Format(String);

impl Format {
    pub fn of(tracepoint: &str) -> io::Result<Self> {
        let read = || fs::read_to_string(format!("{TRACEFS}/events/{tracepoint}/format")).map(Self);
        if Path::new(TRACEFS).join("events").try_exists()? {
            return read();
        }
        // A thread with a mount table of its own leaves the machine's as it was.
        let privately = || {
            let none = None::<&str>;
            unshare(CloneFlags::CLONE_NEWNS)?;
            mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)?;
            mount(Some("tracefs"), TRACEFS, Some("tracefs"), MsFlags::empty(), none)?;
            read()
        };
        std::thread::scope(|scope| scope.spawn(privately).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn number_after<T: std::str::FromStr>(&self, label: &str) -> io::Result<T> {
        let rest = self.0.split_once(label).map(|(_, rest)| rest);
        let digits = rest.and_then(|rest| rest.split([';', '\n']).next());
        let missing = || io::Error::other(format!("its format lacks {label:?}"));
        digits.and_then(|digits| digits.parse().ok()).ok_or_else(missing)
    }

    pub fn id(&self) -> io::Result<u64> {
        self.number_after("\nID: ")
    }

    pub fn offset(&self, field: &str) -> io::Result<usize> {
        self.number_after(&format!(" {field};\toffset:"))
    }
}
