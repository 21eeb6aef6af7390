//! The policies under seeker's control, on a machine that changes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use seeker_core::{DomainId, Khz, Knob, Moment, Topology};

use super::policy::read_khz;
use super::rivals::{Watch, Yielded};
use super::take::{Grip, Held, take};
use super::{GOVERNOR, MAX_FREQ, MIN_FREQ, SETSPEED, Scope, Survey, USERSPACE, domains, limit};
use crate::custody::{Journal, Key};
use crate::sysfs::{self, FileError};

/// How long a rival's new limit may take to show.
const RIVAL_PATIENCE: Duration = Duration::from_millis(50);
/// Drivers without a table round a limit to their own steps.
const ROUNDING: Khz = Khz(50_000);

#[derive(Debug)]
pub struct Clocks {
    /// Policies whose CPUs have gone offline stay here: they come back as they were left.
    held: Vec<Held>,
    /// Per domain, its top speed and its positions in `held`.
    domains: Vec<(Khz, Vec<usize>)>,
    watch: Watch,
    yielded: Yielded,
    /// Policies to give up at the next `arrange`, and why.
    lost: Vec<(PathBuf, String)>,
    /// The domains are no longer what `arrange` last returned.
    stale: bool,
    pub notices: Vec<String>,
}

impl Clocks {
    pub fn new() -> Self {
        Self {
            held: Vec::new(),
            domains: Vec::new(),
            watch: Watch::new(),
            yielded: Yielded::default(),
            lost: Vec::new(),
            stale: false,
            notices: Vec::new(),
        }
    }

    /// Takes what `scope` asks for and can be had, at top speed.
    ///
    /// # Errors
    /// Here and below: if the journal cannot be written.
    pub fn arrange(
        &mut self,
        survey: &Survey,
        scope: &Scope,
        journal: &mut Journal,
        now: Moment,
    ) -> Result<Topology, FileError> {
        self.listen(journal, now);
        self.give_up_lost(journal, now);
        let mut new = Vec::new();
        let mut known: HashMap<_, _> =
            self.held.iter_mut().map(|held| (held.policy.dir.clone(), held)).collect();
        for policy in survey.policies_in(scope).filter(|policy| !self.yielded.contains(&policy.dir))
        {
            self.watch.add(&policy.dir);
            match known.remove(&policy.dir) {
                // The limits that a ceiling shows are seeker's own.
                Some(held) if held.knob() == Knob::Ceiling => {
                    held.policy = super::Policy {
                        floor: held.policy.floor,
                        cap: held.policy.cap,
                        ..policy.clone()
                    };
                }
                Some(held) => held.policy = policy.clone(),
                None => new.push(policy.clone()),
            }
        }
        for taken in take(new, scope.knob, journal)? {
            match taken {
                Ok(held) => self.held.push(held),
                Err((policy, error)) => self.lost.push((policy.dir, error.to_string())),
            }
        }
        let tops: Vec<_> = self.among(&survey.policies).map(|at| (at, None)).collect();
        self.write(&tops, journal)?;
        self.give_up_lost(journal, now);
        // Those writes were seeker's own.
        self.watch.writes();

        let live: Vec<usize> = self.among(survey.policies_in(scope)).collect();
        let policies: Vec<_> =
            live.iter().map(|&at| (&self.held[at].policy, self.held[at].knob())).collect();
        let (domains, members): (Vec<_>, Vec<_>) = domains::group(&policies).into_iter().unzip();
        let positions =
            members.into_iter().map(|members| members.into_iter().map(|at| live[at]).collect());
        self.domains = domains.iter().map(|domain| domain.top()).zip(positions).collect();
        self.stale = false;
        Ok(Topology::new(domains).with_nodes(survey.nodes.clone()))
    }

    /// The positions of those of `policies` that are held.
    fn among<'a>(
        &self,
        policies: impl IntoIterator<Item = &'a super::Policy>,
    ) -> impl Iterator<Item = usize> {
        let dirs: HashSet<_> = policies.into_iter().map(|policy| &policy.dir).collect();
        (0..self.held.len()).filter(move |&at| dirs.contains(&self.held[at].policy.dir))
    }

    fn give_up_lost(&mut self, journal: &mut Journal, now: Moment) {
        let mut keys = Vec::new();
        for (dir, cause) in std::mem::take(&mut self.lost) {
            if !self.yielded.contains(&dir) {
                self.held.retain(|held| held.policy.dir != dir);
                self.yielded.add(&dir, cause, now);
                keys.extend([Key::Governor(dir.clone()), Key::Ceiling(dir)]);
            }
        }
        let debts: Vec<_> = keys.iter().filter_map(|key| journal.get(key).cloned()).collect();
        self.notices.extend(journal.conclude(super::restore(&debts)).failed);
    }

    /// Stops controlling anything. The journal still holds what is to be restored.
    pub fn let_go(&mut self) {
        self.held.clear();
        self.domains.clear();
        self.lost.clear();
    }

    pub fn set(
        &mut self,
        speeds: &[(DomainId, Khz)],
        journal: &mut Journal,
    ) -> Result<(), FileError> {
        let per_policy = |&(id, khz): &(DomainId, Khz)| {
            let (top, members) = &self.domains[id.0];
            let below_top = (khz < *top).then_some(khz);
            members.iter().map(move |&at| (at, below_top))
        };
        let writes: Vec<_> = speeds.iter().flat_map(per_policy).collect();
        self.write(&writes, journal)
    }

    fn write(
        &mut self,
        speeds: &[(usize, Option<Khz>)],
        journal: &mut Journal,
    ) -> Result<(), FileError> {
        for &(at, khz) in speeds {
            let held = &mut self.held[at];
            let request = held.request(khz);
            if request != held.written {
                held.earlier = Some(std::mem::replace(&mut held.written, request));
            }
            held.journal(journal);
        }
        journal.commit()?;
        for held in speeds.iter().map(|&(at, _)| at) {
            let held = &mut self.held[held];
            if let Err(error) = held.file.write(held.written.0) {
                // What is in force is still the earlier request.
                held.earlier =
                    held.earlier.map(|earlier| std::mem::replace(&mut held.written, earlier));
                held.journal(journal);
                self.stale = true;
                if !error.is_offline() {
                    self.lost.push((held.policy.dir.clone(), error.to_string()));
                }
            }
        }
        Ok(())
    }

    /// Hears of other programs' writes. Call it at every tick, before any speed is set.
    pub fn listen(&mut self, journal: &mut Journal, now: Moment) {
        let mut suspects = Vec::new();
        for (dir, file) in self.watch.writes() {
            self.yielded.heard(&dir, now);
            suspects.extend(
                self.held.iter().find(|held| held.policy.dir == dir).map(|held| (held, file)),
            );
        }
        // A write that was refused, or that changed nothing, is no conflict.
        limit::wait_for_each(suspects, RIVAL_PATIENCE, |&mut (held, file)| {
            let conflict = changed(held, file);
            if conflict {
                if file == MAX_FREQ {
                    journal.settle(&Key::Ceiling(held.policy.dir.clone()));
                }
                self.lost.push(rewritten(&held.policy.dir, file));
            }
            conflict || file == GOVERNOR
        });
    }

    /// Looks for what `listen` cannot hear: the kernel's own limits, and rivals that keep files open.
    pub fn check(&mut self, journal: &mut Journal, now: Moment) {
        for dir in self.yielded.expire(now) {
            self.notices.push(format!("{} has been quiet; taking it back", dir.display()));
            self.stale = true;
        }
        for &at in self.domains.iter().flat_map(|(_, members)| members) {
            let held = &mut self.held[at];
            let dir = &held.policy.dir;
            if changed(held, GOVERNOR) {
                self.lost.push(rewritten(dir, GOVERNOR));
            } else if held.grip == Grip::Userspace {
                self.stale |= changed(held, MAX_FREQ);
            } else if let Ok(found) = held.file.read().map(Khz) {
                let lifted =
                    held.written == limit::NO_LIMIT || held.earlier == Some(limit::NO_LIMIT);
                if !lifted && held.ours().all(|ours| found.0 > ours.0 + ROUNDING.0) {
                    self.lost.push(rewritten(dir, MAX_FREQ));
                } else if held.ours().next() == Some(found) && held.earlier.take().is_some() {
                    held.journal(journal);
                }
            }
        }
    }

    /// Whether it is time to `arrange` again.
    pub fn is_stale(&self) -> bool {
        self.stale || !self.lost.is_empty()
    }

    /// Why some policy is not, or will soon not be, under control.
    pub fn first_failure(&self) -> Option<&str> {
        self.lost.iter().map(|(_, cause)| cause).chain(self.problems()).next().map(String::as_str)
    }

    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.yielded.causes()
    }
}

fn rewritten(policy: &Path, file: &str) -> (PathBuf, String) {
    (policy.to_owned(), format!("another program wrote {}", policy.join(file).display()))
}

/// Whether `file` holds something other than what seeker left there.
fn changed(held: &Held, file: &str) -> bool {
    let path = held.policy.dir.join(file);
    match (file, held.grip) {
        (SETSPEED, grip) => grip == Grip::Userspace,
        (GOVERNOR, Grip::Userspace) => {
            sysfs::read::<String>(path).is_ok_and(|found| found != USERSPACE)
        }
        (GOVERNOR, _) => sysfs::read(path).is_ok_and(|found| Some(found) != held.policy.governor),
        (MIN_FREQ, _) => read_khz(path).is_some_and(|found| Some(found) > held.policy.floor),
        (_, Grip::Userspace) => read_khz(path).is_some_and(|found| Some(found) != held.policy.cap),
        (_, Grip::Ceiling { .. }) => {
            read_khz(path).is_some_and(|found| held.ours().all(|ours| ours != found))
        }
    }
}
