//! The policies that seeker leaves alone for a while, since another program sets them or they
//! refuse writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use seeker_core::{CpuSet, Moment};

use super::Policy;

/// How long another program must be quiet before its policy is taken back. It doubles each time
/// the program returns within `LONGEST_QUIET`, so that a slow writer is not fought either.
const QUIET: Duration = Duration::from_secs(5);
const LONGEST_QUIET: Duration = Duration::from_secs(320);

#[derive(Debug)]
struct Backoff {
    cpus: CpuSet,
    /// Why the policy is not governed; `None` once it has been taken back.
    cause: Option<String>,
    quiet: Duration,
    last_heard: Moment,
}

#[derive(Debug, Default)]
pub(super) struct Backoffs(BTreeMap<PathBuf, Backoff>);

impl Backoffs {
    pub fn add(&mut self, policy: &Policy, cause: &str, now: Moment) {
        let Policy { dir, cpus, .. } = policy;
        let recent =
            self.0.get(dir).filter(|last| now - last.last_heard < last.quiet + LONGEST_QUIET);
        let quiet = recent.map_or(QUIET, |last| (last.quiet * 2).min(LONGEST_QUIET));
        let cause = Some(format!(
            "{cause}; seeker leaves CPU {cpus} alone until nobody has set its speed for {} s",
            quiet.as_secs()
        ));
        self.0.insert(dir.clone(), Backoff { cpus: cpus.clone(), cause, quiet, last_heard: now });
    }

    pub fn heard(&mut self, policy: &Path, now: Moment) {
        if let Some(backoff) = self.0.get_mut(policy) {
            backoff.last_heard = now;
        }
    }

    pub fn contains(&self, policy: &Path) -> bool {
        self.0.get(policy).is_some_and(|backoff| backoff.cause.is_some())
    }

    /// Ends those whose time is up, and returns a notice for each.
    pub fn expire(&mut self, now: Moment) -> Vec<String> {
        let over = self.0.iter_mut().filter(|(_, it)| now - it.last_heard >= it.quiet);
        let notice = |(dir, backoff): (&PathBuf, &mut Backoff)| {
            backoff.cause.take()?;
            Some(format!("{} has been quiet; governing CPU {} again", dir.display(), backoff.cpus))
        };
        over.filter_map(notice).collect()
    }

    pub fn causes(&self) -> impl Iterator<Item = &String> {
        self.0.values().filter_map(|backoff| backoff.cause.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::Fake;
    use super::*;

    #[test]
    fn a_program_that_keeps_returning_is_left_alone_for_ever_longer() {
        let (mut backoffs, policy) = (Backoffs::default(), &Fake::new(1).survey().policies[0]);
        let at = |seconds| Moment(Duration::from_secs(seconds));
        backoffs.add(policy, "x", at(0));
        backoffs.heard(&policy.dir, at(4));
        assert!(backoffs.expire(at(8)).is_empty());
        assert_eq!(backoffs.expire(at(9)).len(), 1);
        assert!(!backoffs.contains(&policy.dir));
        for (start, quiet) in [(12, 10), (5000, 5)] {
            backoffs.add(policy, "x", at(start));
            assert!(backoffs.expire(at(start + quiet - 1)).is_empty());
            assert_eq!(backoffs.expire(at(start + quiet)).len(), 1);
        }
    }
}
