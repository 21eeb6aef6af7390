//! Taking control of policies. Each original is journalled before it is changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use seeker_core::{CpuSet, Khz, Knob};

use super::limit::{self, NO_LIMIT};
use super::saved::{READS_KEPT, Released};
use super::watch::Watch;
use super::{GOVERNOR, MAX_FREQ, MIN_FREQ, Policy, SETSPEED, USERSPACE, own};
use crate::journal::{Entry, Journal, Key};
use crate::sysfs::{self, Attribute, FileError};

/// A policy under seeker's control.
#[derive(Debug)]
pub(super) struct Held {
    pub policy: Policy,
    pub control: Control,
    /// The file that sets the speed. It stays open, so whoever opens it is another program.
    pub file: Attribute,
    /// What was last written, and before that while it may still be the one in force.
    pub written: Khz,
    pub earlier: Option<Khz>,
    /// The speed last asked of its domain; `None` is the top speed.
    pub wanted: Option<Khz>,
    /// A ceiling of its own, which it has in place of that.
    pub parked: Option<Khz>,
    /// When `file` was last opened with `O_TRUNC`.
    pub truncated: Option<SystemTime>,
    /// Seeker's values that other programs have read lately.
    reads: Vec<(Khz, Instant)>,
    /// It has been given up, and stays only until the domains are arranged again.
    pub lost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    Userspace,
    /// `original` is the administrator's cap, or no limit.
    Ceiling {
        original: Khz,
    },
}

impl Held {
    pub fn knob(&self) -> Knob {
        match self.control {
            Control::Userspace => Knob::Userspace,
            Control::Ceiling { .. } => Knob::Ceiling,
        }
    }

    /// The speed that it should have, which may be waiting to be written.
    pub fn due(&self) -> Option<Khz> {
        self.parked.or(self.wanted)
    }

    pub fn speed_file(&self) -> &'static str {
        if self.control == Control::Userspace { SETSPEED } else { MAX_FREQ }
    }

    /// The file that shows other programs a value of seeker's in place of the original.
    pub fn shown_in(&self) -> &'static str {
        if self.control == Control::Userspace { GOVERNOR } else { MAX_FREQ }
    }

    /// Whether a write now could undo another program's, or hide it.
    pub fn must_wait(&self, watch: &Watch) -> bool {
        watch.bursts.get(&self.policy.dir).is_some_and(|burst| {
            burst.wrote(self.speed_file())
                || burst.wrote(self.shown_in())
                || burst.lifted && burst.wrote(MIN_FREQ)
        })
    }

    /// Another program has read the file that seeker's value is shown in.
    pub fn note_read(&mut self) {
        let (now, ours): (_, Vec<_>) = (Instant::now(), self.ours().collect());
        self.reads.retain(|(khz, at)| now - *at < READS_KEPT && !ours.contains(khz));
        self.reads.extend(ours.into_iter().map(|khz| (khz, now)));
    }

    pub fn read_by_others(&self) -> Vec<Khz> {
        self.reads.iter().map(|&(khz, _)| khz).collect()
    }

    /// What other programs see of seeker's in its files, if anything.
    pub fn release(&self, journal: &Journal) -> Option<Released> {
        let key = if self.control == Control::Userspace { Key::Governor } else { Key::Ceiling };
        let mut entry = journal.get(&key(self.policy.dir.clone()))?.clone();
        if let Entry::Ceiling { ours, .. } = &mut entry {
            ours.extend(self.read_by_others());
        }
        Some(Released { entry, read: self.reads.last().map(|&(_, at)| at), is_shown: true })
    }

    /// Takes in what the policy's files show now. If it is `disturbed`, what another program has
    /// written there is yet to be judged against the settings from before.
    pub fn refresh(&mut self, shown: &Policy, disturbed: bool) {
        let before = std::mem::replace(&mut self.policy, shown.clone());
        self.policy.governor = before.governor;
        // The limits that a ceiling shows are seeker's own.
        if disturbed || self.control != Control::Userspace {
            self.policy.floor = before.floor;
            self.policy.cap = before.cap;
        }
    }

    /// What to write for `khz`, or with `None` for the top speed.
    pub fn request(&self, khz: Option<Khz>) -> Khz {
        match self.control {
            // The kernel clamps this to the limits.
            Control::Userspace => khz.or(self.policy.fastest()).unwrap_or(NO_LIMIT),
            Control::Ceiling { original } => khz.map_or(original, |khz| khz.min(original)),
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
        if let Control::Ceiling { original } = self.control {
            let ours = self.ours().collect();
            journal.record(Entry::Ceiling { policy: self.policy.dir.clone(), original, ours });
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Taken {
    pub held: Vec<Held>,
    /// Those that cannot be had, and why.
    pub refused: Vec<(Policy, String)>,
    /// Whether some policy was left, since another program was writing to it just then.
    pub postponed: bool,
    /// The CPUs on which a limit of the kernel's may have hidden an administrator's cap.
    pub limited_by_kernel: CpuSet,
}

/// Takes each policy. `requests` has the administrators' caps that are known from before.
///
/// # Errors
/// If the journal cannot be written.
pub(super) fn take(
    policies: Vec<Policy>,
    knob: Knob,
    requests: &HashMap<PathBuf, Khz>,
    watch: &mut Watch,
    journal: &mut Journal,
) -> Result<Taken, FileError> {
    let mut taken = Taken::default();
    for policy in policies {
        if watch.is_disturbed(&policy.dir) {
            taken.postponed = true;
            continue;
        }
        let userspace = policy.knob(knob) == Knob::Userspace && select_userspace(&policy, journal)?;
        let (name, control) = match userspace {
            true => (SETSPEED, Control::Userspace),
            false => (MAX_FREQ, Control::Ceiling { original: NO_LIMIT }),
        };
        match Attribute::open_to_write(&policy.dir.join(name)) {
            Ok(file) => taken.held.push(Held {
                policy,
                control,
                truncated: file.modified(),
                file,
                written: NO_LIMIT,
                earlier: None,
                wanted: None,
                parked: None,
                reads: Vec::new(),
                lost: false,
            }),
            Err(error) => taken.refused.push((policy, error.to_string())),
        }
    }
    for held in find_administrators_caps(&mut taken.held, journal)? {
        // The kernel keeps no record that can be read of a request above its own.
        let known = requests.get(&held.policy.dir).copied();
        let original = known.unwrap_or(NO_LIMIT);
        held.control = Control::Ceiling { original };
        held.policy.cap = known.filter(|&cap| cap != NO_LIMIT);
        if known.is_none() {
            taken.limited_by_kernel.unite(&held.policy.cpus);
        }
    }
    Ok(taken)
}

/// Returns false if the policy has no such governor.
fn select_userspace(policy: &Policy, journal: &mut Journal) -> Result<bool, FileError> {
    let Some(original) = policy.governor.clone() else { return Ok(false) };
    let key = Key::Governor(policy.dir.clone());
    // An entry that is yet to be restored holds the true original.
    let recorded = journal.get(&key).is_some() && original == USERSPACE;
    if !recorded {
        let tunables = tunables(&policy.dir, &original);
        let speed = policy.set_speed;
        journal.record(Entry::Governor { policy: policy.dir.clone(), original, tunables, speed });
        journal.commit()?;
    }
    let selected = recorded || own::write(policy.dir.join(GOVERNOR), USERSPACE).is_ok();
    if !selected {
        journal.remove(&key);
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
/// administrator's gives way to a write, so ask for one step more and see. Returns the policies
/// whose caps are the kernel's.
fn find_administrators_caps<'a>(
    held: &'a mut [Held],
    journal: &mut Journal,
) -> Result<Vec<&'a mut Held>, FileError> {
    let mut kernels = Vec::new();
    for held in held.iter_mut().filter(|held| held.knob() == Knob::Ceiling) {
        if let Some(Entry::Ceiling { original, .. }) =
            journal.get(&Key::Ceiling(held.policy.dir.clone()))
        {
            held.control = Control::Ceiling { original: *original };
            held.earlier = held.policy.cap.replace(*original);
            continue;
        }
        let steps = held.policy.all_steps();
        let with_step_above = |cap: Khz| Some((cap, *steps.iter().find(|&&step| step > cap)?));
        // The limit that was surveyed may have passed since.
        let capped = held.policy.cap.and_then(with_step_above).and_then(|(cap, _)| {
            with_step_above(limit::read_applied(&held.policy.dir).unwrap_or(cap))
        });
        held.policy.cap = capped.map(|(cap, _)| cap);
        let Some((cap, above)) = capped else { continue };
        held.control = Control::Ceiling { original: cap };
        (held.written, held.earlier) = (above, Some(cap));
        held.journal(journal);
        journal.commit()?;
        match limit::gives_way(&held.policy.dir, cap, above) {
            Ok(false) => kernels.push(held),
            Ok(true) if own::write_to(&held.file, cap.0).is_ok() => {
                (held.written, held.earlier) = (cap, Some(above));
            }
            // The first speed that is set will fail too, and the policy is given up then.
            _ => {}
        }
    }
    Ok(kernels)
}
