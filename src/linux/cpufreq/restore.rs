//! Giving governors and ceilings back, unless somebody has changed them since.

use std::path::{Path, PathBuf};

use seeker_core::Khz;

use super::limit::{self, PATIENCE};
use super::policy::read_khz;
use super::{GOVERNOR, SETSPEED, USERSPACE};
use crate::custody::{Debt, Key, Outcome};
use crate::sysfs::{self, FileError};

/// Pays those of `debts` that concern cpufreq.
pub fn restore(debts: &[Debt]) -> Vec<(Key, Outcome)> {
    let mut outcomes = Vec::new();
    let mut ceilings = Vec::new();
    for debt in debts {
        match debt {
            Debt::Governor { policy, original, tunables, speed } => {
                let outcome = governor(policy, original, tunables, *speed);
                outcomes.push((debt.key(), outcome.unwrap_or_else(Outcome::failed)));
            }
            Debt::Ceiling { policy, original, ours } => match limit::read(policy) {
                Ok(found) => ceilings.push(Ceiling {
                    policy,
                    original: *original,
                    ours,
                    found,
                    outcome: None,
                }),
                Err(error) => outcomes.push((debt.key(), Outcome::failed(error))),
            },
            Debt::Mask(_) => {}
        }
    }
    restore_ceilings(&mut ceilings);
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
    let found: String = sysfs::read(&path)?;
    if found != USERSPACE && found != original {
        return Ok(Outcome::Superseded(format!("{} is now {found}", path.display())));
    }
    if found != original {
        sysfs::write(&path, original).inspect_err(|_| {
            // It stays under `userspace` for now, so let that be fast.
            _ = sysfs::write(policy.join(SETSPEED), limit::NO_LIMIT.0);
        })?;
    }
    if let Some(speed) = speed {
        sysfs::write(policy.join(SETSPEED), speed.0)?;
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

fn restore_ceilings(ceilings: &mut [Ceiling<'_>]) {
    // Below seeker's request lies a kernel limit, the driver's rounding, or somebody's new cap.
    // Only the last gives way when seeker's request is made again.
    let mut doubtful = Vec::new();
    for ceiling in ceilings.iter_mut().filter(|ceiling| !ceiling.ours.contains(&ceiling.found)) {
        match ceiling.ours.first() {
            Some(&last) if ceiling.found < last => {
                doubtful.extend(ceiling.write(last).then_some(ceiling))
            }
            _ => ceiling.superseded(),
        }
    }
    limit::wait_for_each(doubtful, PATIENCE, |ceiling| {
        let theirs = ceiling.risen();
        if theirs && ceiling.write(ceiling.found) {
            ceiling.superseded();
        }
        theirs
    });

    let mut written = Vec::new();
    for ceiling in ceilings.iter_mut().filter(|ceiling| ceiling.outcome.is_none()) {
        let top = read_khz(ceiling.policy.join("cpuinfo_max_freq")).unwrap_or(ceiling.original);
        if ceiling.write(ceiling.original) && ceiling.found < ceiling.original.min(top) {
            written.push(ceiling);
        }
    }
    // So that whoever looks next sees the restored value.
    limit::wait_for_each(written, PATIENCE, |ceiling| ceiling.risen());
}
