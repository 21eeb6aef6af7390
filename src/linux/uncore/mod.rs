//! Setting the ceilings of Intel's uncores.

mod survey;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use seeker_core::{CpuSet, Khz, Moment, Uncore};

pub use self::survey::{Package, packages, why_none};
use crate::journal::Journal;
use crate::limit::{Limit, Lost};

/// How long an uncore is left alone after a refusal, or at least after another program's write.
const BACK_OFF: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Held {
    package: u32,
    /// Each die's ceiling, and its floor.
    dies: Vec<(Limit, Khz)>,

    /// Why it is left alone for now, and until when at least.
    lost: Option<(String, Moment)>,
}

impl Held {
    fn each(
        &mut self,
        journal: &mut Journal,
        now: Moment,
        act: impl Fn(&mut Limit, Khz, &mut Journal) -> Result<(), Lost>,
    ) -> bool {
        let failure = self.dies.iter_mut().find_map(|(die, floor)| act(die, *floor, journal).err());
        if let Some(why) = failure {
            self.dies.iter_mut().for_each(|(die, _)| _ = die.set(u64::MAX, journal));
            let until = match why {
                Lost::ToRival(_) => "until that is undone",
                Lost::Refused(_) => "for a minute",
            };
            let why = format!(
                "{why}; seeker leaves the uncore of package {} alone {until}",
                self.package
            );
            self.lost = Some((why, now + BACK_OFF));
        }
        self.lost.is_none()
    }

    fn stays_lost(&self, now: Moment) -> bool {
        self.lost.as_ref().is_some_and(|&(_, until)| now < until)
            || self.dies.iter().any(|(die, _)| die.is_theirs())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Uncores {
    held: Vec<Held>,
    /// Why the others were not taken.
    obstacles: Vec<String>,
    /// They are no longer what `arrange` last returned.
    pub stale: bool,
}

impl Uncores {
    /// Takes each uncore that serves only `governed` CPUs and can be had, at its top speed.
    pub fn arrange(
        &mut self,
        root: &Path,
        governed: &CpuSet,
        journal: &mut Journal,
        now: Moment,
    ) -> Vec<Uncore> {
        for held in self.held.extract_if(.., |held| !held.stays_lost(now)) {
            held.dies.into_iter().for_each(|(die, _)| die.release(journal));
        }
        let all = packages(root);
        self.obstacles = Vec::from_iter(all.is_empty().then(|| why_none(root).to_owned()));
        self.stale = false;
        let mut taken = Vec::new();
        for package in all {
            if self.held.iter().all(|held| held.package != package.uncore.package) {
                match take(&package, governed, journal) {
                    Ok(held) => {
                        self.held.push(held);
                        taken.push(package.uncore);
                    }
                    Err(why) => self.obstacles.push(why),
                }
            }
        }
        taken
    }

    pub fn set(&mut self, package: u32, ceiling: Khz, journal: &mut Journal, now: Moment) {
        for held in self.held.iter_mut().filter(|it| it.package == package && it.lost.is_none()) {
            let set = |die: &mut Limit, floor: Khz, journal: &mut _| {
                die.set(ceiling.max(floor).0.into(), journal)
            };
            self.stale |= !held.each(journal, now, set);
        }
    }

    /// Looks for other programs' writes, and for their end.
    pub fn check(&mut self, journal: &mut Journal, now: Moment) {
        for held in &mut self.held {
            self.stale |= match held.lost {
                None => !held.each(journal, now, |die, _, journal| die.check(journal)),
                Some(_) => !held.stays_lost(now),
            };
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let lost = self.held.iter().filter_map(|held| Some(held.lost.as_ref()?.0.clone()));
        self.obstacles.iter().cloned().chain(lost)
    }
}

fn take(package: &Package, governed: &CpuSet, journal: &Journal) -> Result<Held, String> {
    let Uncore { package: id, cpus, .. } = &package.uncore;
    package.obstacle().map_or(Ok(()), Err)?;
    if !cpus.is_subset(governed) {
        return Err(format!(
            "the uncore of package {id} is left alone while seeker does not govern all of CPUs {cpus}"
        ));
    }
    let open = |die: &survey::Die| {
        let limit = Limit::open(&die.dir.join(survey::MAX_FREQ), journal);
        Ok((limit.map_err(|error| format!("{error}, so that uncore is left alone"))?, die.floor))
    };
    let dies = package.dies.iter().map(open).collect::<Result<_, String>>()?;

    Ok(Held { package: *id, dies, lost: None })
}
