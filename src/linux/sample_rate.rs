//! `kernel.perf_event_max_sample_rate`, which the kernel lowers for good when sampling interrupts
//! are slow. Those may be seeker's, so it gives the value back. One that a program wrote stands.

use std::fs::File;
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::journal::{Entry, Journal, Key};
use crate::limit;
use crate::surroundings::HOST_ROOT;
use crate::sysfs::Attribute;

pub(crate) const FILE: &str = "proc/sys/kernel/perf_event_max_sample_rate";

/// Dropping it gives the value back, so drop the counters first.
#[derive(Debug)]
pub(crate) struct SampleRate {
    file: Attribute,
    original: u64,
    /// Hears programs, and not the kernel.
    writes: Inotify,
    /// procfs would otherwise replace the inode that is watched.
    _watched: File,
}

impl SampleRate {
    /// `None` without the privilege to give it back.
    pub fn watch() -> Option<Self> {
        // A service or a pod has a /proc of its own, which hears none of the machine's programs.
        let [own, hosts] = ["/", HOST_ROOT].map(|root| Path::new(root).join(FILE));
        Self::open(&own, if hosts.exists() { &hosts } else { &own })
    }

    fn open(path: &Path, watched: &Path) -> Option<Self> {
        let (file, _watched) = (Attribute::open_to_write(path).ok()?, File::open(watched).ok()?);
        let writes = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        writes.add_watch(watched, AddWatchFlags::IN_MODIFY).ok()?;
        Some(Self { original: file.read().ok()?, file, writes, _watched })
    }

    fn owed(&mut self) -> Option<Entry> {
        let found = self.file.read().ok()?;
        // Listening comes second, so that it hears the write of whatever was read.
        if self.writes.read_events().is_ok() || found > self.original {
            self.original = self.file.read().ok()?;
            return None;
        }
        let (file, original) = (self.file.path().into(), self.original);
        (found < original).then(|| Entry::Limit { file, original, ours: vec![found] })
    }

    /// Keeps the journal ready for a kill.
    pub fn check(&mut self, journal: &mut Journal) {
        match self.owed() {
            Some(entry) => journal.record(entry),
            None => journal.remove(&Key::Limit(self.file.path().into())),
        }
    }

    pub fn give_back(&mut self) {
        limit::restore(self.owed().as_slice());
    }
}

impl Drop for SampleRate {
    fn drop(&mut self) {
        self.give_back();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sysfs;

    #[test]
    fn the_kernels_value_is_undone_and_a_programs_stands() {
        // Each step is a value, and whether a program wrote it.
        for (steps, want) in [
            (&[(63_500, false), (50_500, false)][..], 100_000),
            (&[(10_000, true)], 10_000),
            (&[(63_500, false), (20_000, true), (15_000, false)], 20_000),
            (&[(63_500, false), (63_500, true)], 63_500),
            (&[(100_000, true), (63_500, false)], 100_000),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let [path, watched] = ["own", "hosts"].map(|name| folder.path().join(name));
            [&path, &watched].iter().for_each(|file| std::fs::write(file, "100000\n").unwrap());
            let mut rate = SampleRate::open(&path, &watched).unwrap();
            for &(value, is_programs) in steps {
                sysfs::write(&path, value).unwrap();
                if is_programs {
                    sysfs::write(&watched, value).unwrap();
                }
                rate.owed();
            }
            drop(rate);
            assert_eq!(sysfs::read::<u64>(&path).unwrap(), want, "{steps:?}");
        }
    }
}
