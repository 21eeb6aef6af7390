//! Powercap's own limit on each package, set a little above the power cap. The hardware keeps that
//! while the daemon is stalled, though by slowing every core alike.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use seeker_core::Watts;

use crate::journal::Journal;
use crate::limit::{Limit, Lost};
use crate::sysfs;

/// Clear of the 2 % by which seeker may pass its cap, so that the limit seldom binds while it runs.
const HEADROOM: f64 = 1.05;
/// RAPL's unit of power, in microwatts. A whole number of them reads back as it was written.
const UNIT: u64 = 125_000;

#[derive(Debug, Default)]
pub(crate) struct Backstop {
    limits: BTreeMap<PathBuf, Limit>,
    pub problem: Option<String>,
}

/// Each package's long-term limit, if all have one that is switched on.
fn files(root: &Path) -> Option<Vec<PathBuf>> {
    let text = |zone: &Path, file| sysfs::read::<String>(zone.join(file)).unwrap_or_default();
    let mut zones = sysfs::list(root.join("sys/class/powercap"));
    zones.retain(|zone| {
        zone.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"intel-rapl:"))
            && text(zone, "name").starts_with("package-")
    });
    let file = |zone: &PathBuf| {
        let is_usable =
            text(zone, "constraint_0_name") == "long_term" && text(zone, "enabled") == "1";
        is_usable.then(|| zone.join("constraint_0_power_limit_uw"))
    };
    zones.iter().map(file).collect::<Option<Vec<_>>>().filter(|files| !files.is_empty())
}

impl Backstop {
    /// Limits the packages to equal parts of `watts`, or with `None` gives their limits back.
    /// Until then, a limit that another program has written is left to it, and is a problem.
    pub fn set(&mut self, watts: Option<Watts>, root: &Path, journal: &mut Journal) {
        if watts.is_none() {
            std::mem::take(&mut self.limits).into_values().for_each(|limit| limit.release(journal));
        }
        self.problem = watts.and_then(|watts| self.take(watts, root, journal).err()).map(|why| {
            format!("the power cap has no backstop, since {why}; seeker itself still keeps the cap")
        });
    }

    fn take(&mut self, watts: Watts, root: &Path, journal: &mut Journal) -> Result<(), Lost> {
        let none = || Lost::Refused("powercap has no long-term limit that is switched on".into());
        let files = files(root).ok_or_else(none)?;
        let each = (watts.0 * HEADROOM * 1e6 / files.len() as f64) as u64;
        let mut outcome = Ok(());
        for file in files {
            let limit = match self.limits.entry(file.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Limit::open(&file, journal)?),
            };
            // The other packages' limits must follow the cap all the same.
            outcome = outcome.and(limit.set(each.next_multiple_of(UNIT), journal));
        }
        outcome
    }
}
