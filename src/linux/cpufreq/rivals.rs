//! Other programs that write to cpufreq. There is no lock, so seeker yields instead of fighting.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use seeker_core::Moment;

use super::{GOVERNOR, MAX_FREQ, MIN_FREQ, SETSPEED};

/// How long a rival must be quiet before its policy is taken back. It doubles each time the
/// rival returns within `LONGEST_QUIET`, so that a slow writer is not fought either.
const QUIET: Duration = Duration::from_secs(5);
const LONGEST_QUIET: Duration = Duration::from_secs(320);

/// Hears of writes as they happen. That tells a program's cap from a thermal one, which no
/// reading can. Without inotify, the periodic check of values still finds most rivals.
#[derive(Debug)]
pub(super) struct Watch {
    inotify: Option<Inotify>,
    policies: HashMap<WatchDescriptor, PathBuf>,
}

impl Watch {
    pub fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        Self { inotify, policies: HashMap::new() }
    }

    pub fn add(&mut self, policy: &Path) {
        let watch = self
            .inotify
            .as_ref()
            .map(|inotify| inotify.add_watch(policy, AddWatchFlags::IN_CLOSE_WRITE));
        if let Some(Ok(watch)) = watch {
            self.policies.insert(watch, policy.to_owned());
        }
    }

    /// The policies and files written since the last call.
    pub fn writes(&self) -> Vec<(PathBuf, &'static str)> {
        let batches = std::iter::from_fn(|| self.inotify.as_ref()?.read_events().ok());
        let write = |event: nix::sys::inotify::InotifyEvent| {
            let name = event.name?;
            let file =
                [GOVERNOR, SETSPEED, MAX_FREQ, MIN_FREQ].into_iter().find(|&file| name == file)?;
            Some((self.policies.get(&event.wd)?.clone(), file))
        };
        batches.flatten().filter_map(write).collect()
    }
}

#[derive(Debug)]
struct Truce {
    /// Why the policy is not governed; `None` once it has been taken back.
    cause: Option<String>,
    quiet: Duration,
    last_heard: Moment,
}

/// The policies that seeker has given up for a while.
#[derive(Debug, Default)]
pub(super) struct Yielded(BTreeMap<PathBuf, Truce>);

impl Yielded {
    pub fn add(&mut self, policy: &Path, cause: String, now: Moment) {
        let recent =
            self.0.get(policy).filter(|truce| now - truce.last_heard < truce.quiet + LONGEST_QUIET);
        let quiet = recent.map_or(QUIET, |truce| (truce.quiet * 2).min(LONGEST_QUIET));
        let cause = format!("{cause}; yielding that policy until it has been quiet for {quiet:?}");
        self.0.insert(policy.to_owned(), Truce { cause: Some(cause), quiet, last_heard: now });
    }

    pub fn heard(&mut self, policy: &Path, now: Moment) {
        if let Some(truce) = self.0.get_mut(policy) {
            truce.last_heard = now;
        }
    }

    pub fn contains(&self, policy: &Path) -> bool {
        self.0.get(policy).is_some_and(|truce| truce.cause.is_some())
    }

    /// Ends the truces whose time is up, and returns their policies.
    pub fn expire(&mut self, now: Moment) -> Vec<PathBuf> {
        let over = self.0.iter_mut().filter(|(_, truce)| now - truce.last_heard >= truce.quiet);
        over.filter_map(|(policy, truce)| truce.cause.take().map(|_| policy.clone())).collect()
    }

    pub fn causes(&self) -> impl Iterator<Item = &String> {
        self.0.values().filter_map(|truce| truce.cause.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rival_that_keeps_returning_gets_ever_longer_truces() {
        let (mut yielded, policy) = (Yielded::default(), Path::new("policy0"));
        let at = |seconds| Moment(Duration::from_secs(seconds));
        yielded.add(policy, "x".into(), at(0));
        yielded.heard(policy, at(4));
        assert!(yielded.expire(at(8)).is_empty());
        assert_eq!(yielded.expire(at(9)), [policy]);
        assert!(!yielded.contains(policy));
        for (start, quiet) in [(12, 10), (5000, 5)] {
            yielded.add(policy, "x".into(), at(start));
            assert!(yielded.expire(at(start + quiet - 1)).is_empty());
            assert_eq!(yielded.expire(at(start + quiet)), [policy]);
        }
    }
}
