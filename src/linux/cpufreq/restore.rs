//! Giving governors and ceilings back, unless somebody has changed them since.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use seeker_core::Khz;

use super::limit::{self, PATIENCE, ROUNDING};
use super::policy::read_khz;
use super::saved::{Saved, Shown, file_of, was_written};
use super::{GOVERNOR, MAX_FREQ, SETSPEED, USERSPACE, own};
use crate::journal::{Entry, Key, Outcome};
use crate::sysfs::{self, FileError};

/// Restores those of `entries` that concern cpufreq. Nobody may have been listening for other
/// programs' writes, so this goes by the values that it finds.
pub fn restore(entries: &[Entry]) -> Vec<(Key, Outcome)> {
    restore_unless(entries, &mut |_| false)
}

/// Whether another program has written to a policy, and that is yet to be judged.
type IsDisturbed<'a> = &'a mut dyn FnMut(&Path) -> bool;

/// Like [`restore`], but asks right before each write, and fails the entries of a disturbed policy.
/// By value alone, a cap that equals seeker's would be lifted.
pub(super) fn restore_unless(
    entries: &[Entry],
    is_disturbed: IsDisturbed<'_>,
) -> Vec<(Key, Outcome)> {
    let mut outcomes = restore_own(entries, is_disturbed);
    let keys = |wanted: fn(&Outcome) -> bool| -> BTreeSet<Key> {
        outcomes.iter().filter(|(_, outcome)| wanted(outcome)).map(|(key, _)| key.clone()).collect()
    };
    let superseded = keys(|outcome| matches!(outcome, Outcome::Superseded(_)));
    let failed = keys(|outcome| matches!(outcome, Outcome::Failed(_)));
    let involved =
        |entry: &&Entry| matches!(entry, Entry::Saved { .. }) || superseded.contains(&entry.key());
    let policies: BTreeSet<_> = entries.iter().filter(involved).filter_map(Entry::policy).collect();
    let mut corrected = BTreeSet::new();
    let mut more = Vec::new();
    for policy in policies {
        let of_policy = || entries.iter().filter(|entry| entry.policy() == Some(policy));
        // Where restoring has failed, seeker's value is still its own.
        let readable = Shown::read(policy).ok();
        let Some(mut shown) =
            readable.filter(|_| !of_policy().any(|it| failed.contains(&it.key())))
        else {
            continue;
        };
        let mut saved = Saved::of(of_policy().find(|entry| matches!(entry, Entry::Saved { .. })));
        for file in [MAX_FREQ, GOVERNOR] {
            let mut rest = saved.clone();
            if let Some(entry) = rest.take(file, &shown, |value| was_written(policy, value)) {
                let done = restore_own(std::slice::from_ref(&entry), is_disturbed);
                if matches!(done[..], [(_, Outcome::Restored)]) {
                    shown.restore(&entry);
                    saved = rest;
                }
                corrected.insert(entry.key());
                more.extend(done);
            } else {
                // Whoever has overwritten seeker's value may have saved it first.
                let overwritten = of_policy()
                    .find(|entry| superseded.contains(&entry.key()) && file_of(entry) == file);
                overwritten.into_iter().for_each(|entry| saved.add(entry.clone(), true));
            }
        }
        let left = saved.into_entry(policy, &shown).map_or(Outcome::Void, Outcome::Pending);
        more.push((Key::Saved(policy.to_owned()), left));
    }
    outcomes.retain(|(key, _)| !corrected.contains(key));
    outcomes.extend(more);
    outcomes
}

/// Restores an entry whose file is known to hold seeker's value, without waiting for the kernel.
pub(super) fn put_back(entry: &Entry) -> Result<Outcome, FileError> {
    match entry {
        Entry::Governor { policy, original, tunables, speed } => {
            governor(policy, original, tunables, *speed)
        }
        Entry::Ceiling { policy, original, .. } => {
            limit::write(policy, *original).map(|()| Outcome::Restored)
        }
        _ => Ok(Outcome::Void),
    }
}

fn disturbed(policy: &Path) -> Outcome {
    Outcome::Failed(format!("another program is writing to {}", policy.display()))
}

fn restore_own(entries: &[Entry], is_disturbed: IsDisturbed<'_>) -> Vec<(Key, Outcome)> {
    let mut outcomes = Vec::new();
    let mut ceilings = Vec::new();
    for entry in entries {
        match entry {
            Entry::Governor { policy, .. } if is_disturbed(policy) => {
                outcomes.push((entry.key(), disturbed(policy)));
            }
            Entry::Governor { .. } => {
                outcomes.push((entry.key(), put_back(entry).unwrap_or_else(Outcome::failed)));
            }
            Entry::Ceiling { policy, original, ours } => match limit::read(policy) {
                Ok(found) => ceilings.push(Ceiling {
                    policy,
                    original: *original,
                    ours,
                    found,
                    outcome: None,
                }),
                Err(error) => outcomes.push((entry.key(), Outcome::failed(error))),
            },
            Entry::Mask(_) | Entry::Saved { .. } | Entry::Limit { .. } => {}
        }
    }
    restore_ceilings(&mut ceilings, is_disturbed);
    let outcome = |ceiling: Ceiling<'_>| {
        (Key::Ceiling(ceiling.policy.to_owned()), ceiling.outcome.unwrap_or(Outcome::Restored))
    };
    outcomes.extend(ceilings.into_iter().map(outcome));
    outcomes
}

fn governor(
    policy: &Path,
    original: &str,
    tunables: &[(PathBuf, String)],
    speed: Option<Khz>,
) -> Result<Outcome, FileError> {
    let path = policy.join(GOVERNOR);
    let found: String = own::read(&path)?;
    if found != USERSPACE && found != original {
        return Ok(Outcome::Superseded(format!("{} is now {found}", path.display())));
    }
    if found != original {
        own::write(&path, original).inspect_err(|_| {
            // It stays under `userspace` for now, so let that be fast.
            _ = own::write(policy.join(SETSPEED), limit::NO_LIMIT.0);
        })?;
    }
    if let Some(speed) = speed {
        own::write(policy.join(SETSPEED), speed.0)?;
    }
    for (path, value) in tunables {
        if sysfs::read::<String>(path).is_ok_and(|found| found != *value) {
            sysfs::write(path, value)?;
        }
    }
    Ok(Outcome::Restored)
}

struct Ceiling<'a> {
    policy: &'a Path,
    original: Khz,
    ours: &'a [Khz],
    found: Khz,
    /// `None` while the original is to be written.
    outcome: Option<Outcome>,
}

impl Ceiling<'_> {
    fn superseded(&mut self) {
        let what = format!("the ceiling of {} is now {}", self.policy.display(), self.found);
        self.outcome = Some(Outcome::Superseded(what));
    }

    /// Returns whether the write succeeded.
    fn write(&mut self, request: Khz) -> bool {
        limit::write(self.policy, request)
            .map_err(|error| self.outcome = Some(Outcome::failed(error)))
            .is_ok()
    }

    fn risen(&self) -> bool {
        limit::read(self.policy).is_ok_and(|now| now > self.found)
    }
}

/// A driver with no table may show a limit a little above the one that was asked for.
fn is_rounded(policy: &Path) -> bool {
    sysfs::words(policy.join("scaling_available_frequencies")).is_empty()
}

fn restore_ceilings(ceilings: &mut [Ceiling<'_>], is_disturbed: IsDisturbed<'_>) {
    // Below seeker's request lies a kernel limit, the driver's rounding, or somebody's new cap.
    // Only the last gives way when seeker's request is made again.
    for ceiling in ceilings.iter_mut().filter(|ceiling| !ceiling.ours.contains(&ceiling.found)) {
        ceiling.found = limit::read_applied(ceiling.policy).unwrap_or(ceiling.found);
        let Ceiling { policy, found, ours, .. } = *ceiling;
        match ours.first() {
            _ if ours.contains(&found) => {}
            _ if is_disturbed(policy) => ceiling.outcome = Some(disturbed(policy)),
            Some(&last) if found < last => match limit::gives_way(policy, found, last) {
                Ok(true) if ceiling.write(found) => ceiling.superseded(),
                Ok(_) => {}
                Err(error) => ceiling.outcome = Some(Outcome::failed(error)),
            },
            Some(&last) if found.0 - last.0 < ROUNDING.0 && is_rounded(policy) => {}
            _ => ceiling.superseded(),
        }
    }

    let mut written = Vec::new();
    for ceiling in ceilings.iter_mut().filter(|ceiling| ceiling.outcome.is_none()) {
        let top = read_khz(ceiling.policy.join("cpuinfo_max_freq")).unwrap_or(ceiling.original);
        if is_disturbed(ceiling.policy) {
            ceiling.outcome = Some(disturbed(ceiling.policy));
        } else if ceiling.write(ceiling.original) && ceiling.found < ceiling.original.min(top) {
            written.push(ceiling);
        }
    }
    // So that whoever looks next sees the restored value.
    limit::wait_for_each(written, PATIENCE, |ceiling| ceiling.risen());
}
