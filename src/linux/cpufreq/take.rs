//! Taking control of policies. Each original is journalled before it is changed.

use std::path::{Path, PathBuf};

use seeker_core::{Khz, Knob};

use super::limit::{self, NO_LIMIT, PATIENCE};
use super::policy::read_khz;
use super::{GOVERNOR, MAX_FREQ, Policy, SETSPEED, USERSPACE};
use crate::custody::{Debt, Journal, Key};
use crate::sysfs::{self, Attribute, FileError};

/// A policy under seeker's control.
#[derive(Debug)]
pub(super) struct Held {
    pub policy: Policy,
    pub grip: Grip,
    /// The file that sets the speed. It stays open, so any writer that closes it is a rival.
    pub file: Attribute,
    /// What was last written, and before that while it may still be the one in force.
    pub written: Khz,
    pub earlier: Option<Khz>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grip {
    Userspace,
    /// `original` is the administrator's cap, or no limit.
    Ceiling {
        original: Khz,
    },
}

impl Held {
    pub fn knob(&self) -> Knob {
        match self.grip {
            Grip::Userspace => Knob::Userspace,
            Grip::Ceiling { .. } => Knob::Ceiling,
        }
    }

    /// What to write for `khz`, or with `None` for the top speed.
    pub fn request(&self, khz: Option<Khz>) -> Khz {
        match self.grip {
            // The kernel clamps this to the limits.
            Grip::Userspace => khz.or(self.policy.fastest()).unwrap_or(NO_LIMIT),
            Grip::Ceiling { original } => khz.map_or(original, |khz| khz.min(original)),
        }
    }

    /// What reading the ceiling may give if nobody else interferes.
    pub fn ours(&self) -> impl Iterator<Item = Khz> + use<> {
        let fastest = self.policy.fastest().unwrap_or(NO_LIMIT);
        [Some(self.written), self.earlier]
            .into_iter()
            .flatten()
            .map(move |request| request.min(fastest))
    }

    /// Brings the journal's record of a ceiling up to date.
    pub fn journal(&self, journal: &mut Journal) {
        if let Grip::Ceiling { original } = self.grip {
            let ours = self.ours().collect();
            journal.owe(Debt::Ceiling { policy: self.policy.dir.clone(), original, ours });
        }
    }
}

type Taken = Result<Held, (Policy, FileError)>;

/// Takes each policy, at its top speed, or says why it cannot be had.
///
/// # Errors
/// If the journal cannot be written.
pub(super) fn take(
    policies: Vec<Policy>,
    knob: Knob,
    journal: &mut Journal,
) -> Result<Vec<Taken>, FileError> {
    let mut taken = Vec::new();
    for policy in policies {
        let userspace = policy.knob(knob) == Knob::Userspace && select_userspace(&policy, journal)?;
        let (name, grip) = match userspace {
            true => (SETSPEED, Grip::Userspace),
            false => (MAX_FREQ, Grip::Ceiling { original: NO_LIMIT }),
        };
        taken.push(match Attribute::open_to_write(&policy.dir.join(name)) {
            Ok(file) => Ok(Held { policy, grip, file, written: NO_LIMIT, earlier: None }),
            Err(error) => Err((policy, error)),
        });
    }
    find_administrators_caps(taken.iter_mut().flatten(), journal)?;
    Ok(taken)
}

/// Returns false if the policy has no such governor.
fn select_userspace(policy: &Policy, journal: &mut Journal) -> Result<bool, FileError> {
    let Some(original) = policy.governor.clone() else { return Ok(false) };
    let key = Key::Governor(policy.dir.clone());
    // A debt left unpaid holds the true original.
    let owed = journal.get(&key).is_some() && original == USERSPACE;
    if !owed {
        let tunables = tunables(&policy.dir, &original);
        let speed = (original == USERSPACE).then(|| read_khz(policy.dir.join(SETSPEED))).flatten();
        journal.owe(Debt::Governor { policy: policy.dir.clone(), original, tunables, speed });
        journal.commit()?;
    }
    let selected = owed || sysfs::write(policy.dir.join(GOVERNOR), USERSPACE).is_ok();
    if !selected {
        journal.settle(&key);
    }
    Ok(selected)
}

/// Leaving a governor discards its tunables. They are per policy or global, as the driver chooses.
fn tunables(policy: &Path, governor: &str) -> Vec<(PathBuf, String)> {
    let files =
        [policy.join(governor), policy.with_file_name(governor)].into_iter().flat_map(sysfs::list);
    files.filter_map(|path| sysfs::read(&path).ok().map(|value| (path, value))).collect()
}

/// A cap in force is the administrator's, to be kept, or the kernel's, which will pass. Only the
/// administrator's gives way to a write, so ask for one step more and see.
fn find_administrators_caps<'a>(
    held: impl Iterator<Item = &'a mut Held>,
    journal: &mut Journal,
) -> Result<(), FileError> {
    let mut tried = Vec::new();
    for held in held.filter(|held| held.knob() == Knob::Ceiling) {
        if let Some(Debt::Ceiling { original, .. }) =
            journal.get(&Key::Ceiling(held.policy.dir.clone()))
        {
            held.grip = Grip::Ceiling { original: *original };
            held.earlier = held.policy.cap.replace(*original);
            continue;
        }
        let Some(cap) = held.policy.cap else { continue };
        let Some(above) = held.policy.all_steps().into_iter().find(|&step| step > cap) else {
            held.policy.cap = None;
            continue;
        };
        (held.grip, held.written, held.earlier) =
            (Grip::Ceiling { original: cap }, above, Some(cap));
        held.journal(journal);
        journal.commit()?;
        // If this fails, so will the first speed that is set, and the policy is given up then.
        if held.file.write(above.0).is_ok() {
            tried.push((held, cap));
        }
    }
    let gave_way = |(held, cap): &mut (&mut Held, Khz)| {
        let rose = held.file.read().is_ok_and(|now| Khz(now) > *cap);
        if rose && held.file.write(cap.0).is_ok() {
            held.earlier = Some(std::mem::replace(&mut held.written, *cap));
        }
        rose
    };
    for (held, _) in limit::wait_for_each(tried, PATIENCE, gave_way) {
        held.grip = Grip::Ceiling { original: NO_LIMIT };
        held.policy.cap = None;
    }
    Ok(())
}
