//! The policies under seeker's control, on a machine that changes.

use std::collections::{HashMap, HashSet};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use seeker_core::{CpuId, CpuSet, DomainId, Khz, Moment, Topology};

use super::backoff::Backoffs;
use super::policy::fixed_speeds;
use super::restore::restore_unless;
use super::saved::Released;
use super::take::{Control, Held, take};
use super::watch::{SETTLE, Watch};
use super::{Policy, Scope, Survey, domains, limit, own};
use crate::journal::{Entry, Journal, Restored};
use crate::sysfs::FileError;

#[derive(Debug)]
pub struct Clocks {
    /// Policies whose CPUs have gone offline stay here: they come back as they were left.
    pub(super) held: Vec<Held>,
    /// Per domain, its top speed and its positions in `held`.
    pub(super) domains: Vec<(Khz, Vec<usize>)>,
    /// Policies that are not taken, since their governors keep them at one low speed.
    pub(super) fixed: Vec<Policy>,
    /// Each policy's cap from user space, where it is known. A thermal limit can hide it later.
    pub(super) requests: HashMap<PathBuf, Khz>,
    pub(super) released: HashMap<PathBuf, Released>,
    pub(super) watch: Watch,
    pub(super) backoffs: Backoffs,
    /// Policies that have refused a write, to give up at the next `arrange`.
    refused: Vec<(Policy, String)>,
    /// The domains are no longer what `arrange` last returned.
    pub(super) stale: bool,
    /// Some policy was not taken, since another program was writing to it just then.
    pub(super) postponed: bool,
    pub(super) checks: u32,
    pub notices: Vec<String>,
}

impl Clocks {
    pub fn new() -> Self {
        Self {
            held: Vec::new(),
            domains: Vec::new(),
            fixed: Vec::new(),
            requests: HashMap::new(),
            released: HashMap::new(),
            watch: Watch::new(),
            backoffs: Backoffs::default(),
            refused: Vec::new(),
            stale: false,
            postponed: false,
            checks: 0,
            notices: Vec::new(),
        }
    }

    /// Reads the machine for [`Self::arrange`]. First it restores the policies that it no longer
    /// holds and could not restore before, as when their CPUs were offline.
    pub fn survey(&mut self, root: &Path, journal: &mut Journal, now: Moment) -> Survey {
        self.listen(journal, now);
        self.restore_unheld(journal, |_| true);
        Survey::read(root)
    }

    fn restore_unheld(
        &mut self,
        journal: &mut Journal,
        wanted: impl Fn(&Path) -> bool,
    ) -> Restored {
        let held: HashSet<&Path> =
            self.held.iter().filter(|held| !held.lost).map(|held| &*held.policy.dir).collect();
        self.watch.hear_writes();
        let free =
            |dir: &Path| wanted(dir) && !held.contains(dir) && !self.watch.bursts.contains_key(dir);
        let entries: Vec<Entry> =
            journal.entries().filter(|entry| entry.policy().is_some_and(free)).cloned().collect();
        journal.conclude(restore_unless(&entries, &mut |dir| self.watch.is_disturbed(dir)))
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
        self.stale = false;
        self.give_up_lost(journal, now);
        let new = self.find_new(survey, scope);
        // What was read until now was not yet seeker's. What is read while it takes them may be.
        self.hear_reads();
        let taken = take(new, scope.knob, &self.requests, &mut self.watch, journal)?;
        self.postponed = taken.postponed;
        self.refused.extend(taken.refused);
        if !taken.limited_by_kernel.is_empty() {
            self.notices.push(hidden_cap_warning(&taken.limited_by_kernel));
        }
        for held in taken.held {
            if let Control::Ceiling { original } = held.control {
                self.requests.insert(held.policy.dir.clone(), original);
            }
            self.held.push(held);
        }
        self.held.iter_mut().for_each(|held| held.parked = None);
        let tops: Vec<_> = self.among(&survey.policies).map(|at| (at, None)).collect();
        self.request(tops, journal)?;
        self.give_up_lost(journal, now);

        let live: Vec<usize> = self.among(survey.policies_in(scope)).collect();
        let policies: Vec<_> =
            live.iter().map(|&at| (&self.held[at].policy, self.held[at].knob())).collect();
        let (domains, members): (Vec<_>, Vec<_>) = domains::group(&policies).into_iter().unzip();
        let positions =
            members.into_iter().map(|members| members.into_iter().map(|at| live[at]).collect());
        self.domains = domains.iter().map(|domain| domain.top()).zip(positions).collect();
        Ok(survey.topology_of(domains))
    }

    /// Brings the held policies up to date with `survey`, and returns those to take.
    fn find_new(&mut self, survey: &Survey, scope: &Scope) -> Vec<Policy> {
        self.watch.hear_writes();
        self.fixed.clear();
        let mut new = Vec::new();
        let mut known: HashMap<_, _> =
            self.held.iter_mut().map(|held| (held.policy.dir.clone(), held)).collect();
        for policy in survey.policies_in(scope) {
            self.watch.add(&policy.dir);
            let disturbed = self.watch.bursts.contains_key(&policy.dir);
            match known.remove(&policy.dir) {
                Some(held) => held.refresh(policy, disturbed),
                None if self.backoffs.contains(&policy.dir) => {}
                None if policy.ignores(scope.knob) && !disturbed => self.fixed.push(policy.clone()),
                None => new.push(policy.clone()),
            }
        }
        new
    }

    /// The positions of those of `policies` that are held.
    fn among<'a>(
        &self,
        policies: impl IntoIterator<Item = &'a Policy>,
    ) -> impl Iterator<Item = usize> {
        let dirs: HashSet<_> = policies.into_iter().map(|policy| &policy.dir).collect();
        (0..self.held.len()).filter(move |&at| dirs.contains(&self.held[at].policy.dir))
    }

    fn give_up_lost(&mut self, journal: &mut Journal, now: Moment) {
        self.held.retain(|held| !held.lost);
        let refused = std::mem::take(&mut self.refused);
        if !refused.is_empty() {
            refused.iter().for_each(|(policy, cause)| self.backoffs.add(policy, cause, now));
            let restored = self
                .restore_unheld(journal, |dir| refused.iter().any(|(policy, _)| policy.dir == dir));
            self.notices.extend(restored.failed);
        }
    }

    /// Stops controlling anything, and gives back each policy that no other program keeps writing to.
    /// The journal still holds the rest.
    pub fn let_go(&mut self, journal: &mut Journal, now: Moment) -> Restored {
        self.settle(journal, now);
        self.hear_reads();
        for held in self.held.drain(..).filter(|held| !held.lost) {
            self.released.extend(held.release(journal).map(|value| (held.policy.dir, value)));
        }
        self.domains.clear();
        self.fixed.clear();
        self.refused.clear();
        let mut restored = self.restore_unheld(journal, |_| true);
        if !self.watch.bursts.is_empty() {
            self.settle(journal, now);
            restored = restored.then(self.restore_unheld(journal, |_| true));
        }
        self.hear_reads();
        self.released.values_mut().for_each(|value| value.is_shown = false);
        restored
    }

    /// Restoring must know which values are another program's, so this waits for its last writes.
    fn settle(&mut self, journal: &mut Journal, now: Moment) {
        limit::wait_for_each(vec![()], 3 * SETTLE, |()| {
            self.listen(journal, now);
            self.watch.bursts.is_empty()
        });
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
        self.request(speeds.iter().flat_map(per_policy).collect(), journal)
    }

    /// Gives a ceiling of its own to each policy whose CPUs are all among these, and to no other.
    /// Returns what that leaves to [write](Self::write).
    pub(crate) fn park(&mut self, cpus: &[(CpuId, Khz)]) -> Vec<(usize, Option<Khz>)> {
        let ceiling = |cpu| Some(cpus[cpus.binary_search_by_key(&cpu, |&(id, _)| id).ok()?].1);
        let mut changes = Vec::new();
        for &at in self.domains.iter().flat_map(|(_, members)| members) {
            let held = &mut self.held[at];
            let before = held.due();
            held.parked = held.policy.cpus.iter().map(ceiling).min().flatten();
            changes.extend((held.due() != before).then_some((at, held.due())));
        }
        changes
    }

    /// Each speed is for a position in `held`; `None` is the top speed.
    fn request(
        &mut self,
        mut speeds: Vec<(usize, Option<Khz>)>,
        journal: &mut Journal,
    ) -> Result<(), FileError> {
        speeds.iter().for_each(|&(at, khz)| self.held[at].wanted = khz);
        speeds.retain(|&(at, _)| self.held[at].parked.is_none());
        self.write(&speeds, journal)
    }

    /// Writes the speeds, except to policies that another program is writing to.
    pub(crate) fn write(
        &mut self,
        speeds: &[(usize, Option<Khz>)],
        journal: &mut Journal,
    ) -> Result<(), FileError> {
        self.hear_reads();
        let mut changes = Vec::with_capacity(speeds.len());
        for &(at, khz) in speeds {
            let held = &mut self.held[at];
            if !held.lost && !held.must_wait(&self.watch) {
                changes.push((at, held.written, held.earlier));
                let request = held.request(khz);
                if request != held.written {
                    held.earlier = Some(std::mem::replace(&mut held.written, request));
                }
                held.journal(journal);
            }
        }
        journal.commit()?;
        // A value that is overwritten can never be read again, so listen right before each write.
        self.watch.hear_writes();
        for (at, written, earlier) in changes {
            let held = &mut self.held[at];
            let outcome =
                (!held.must_wait(&self.watch)).then(|| own::write_to(&held.file, held.written.0));
            self.watch.hear_writes();
            if matches!(outcome, Some(Ok(()))) {
                continue;
            }
            (held.written, held.earlier) = (written, earlier);
            held.journal(journal);
            if let Some(Err(error)) = outcome {
                self.stale = true;
                // A new governor refuses a speed too, and that is judged as another program's write.
                if !error.is_offline() && !held.must_wait(&self.watch) {
                    held.lost = true;
                    self.refused.push((held.policy.clone(), error.to_string()));
                }
            }
        }
        Ok(())
    }

    /// Whether it is time to `arrange` again.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// Becomes readable when another program writes to a policy.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.watch.alarm()
    }

    /// Why some policy is not, or will soon not be, under control.
    pub fn first_failure(&self) -> Option<String> {
        let refused = self.refused.iter().map(|(_, cause)| cause.clone());
        let disturbed = self.held.iter().filter(|held| held.must_wait(&self.watch));
        let disturbed =
            disturbed.map(|held| format!("another program wrote to {}", held.policy.dir.display()));
        refused.chain(disturbed).chain(self.problems()).next()
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let fixed = fixed_speeds(&self.fixed).map(|(cause, cure)| format!("{cause}; {cure}"));
        self.backoffs.causes().cloned().chain(fixed)
    }

    /// Why other programs' writes go unheard.
    pub fn deafness(&self) -> Option<String> {
        self.watch.problem()
    }
}

fn hidden_cap_warning(cpus: &CpuSet) -> String {
    format!(
        "warning: the kernel is limiting the speed of CPU {cpus}, as it does when they are hot. \
         That hides any higher cap in scaling_max_freq, and such a cap is now lost: if you had \
         set one, set it again when the limit has passed"
    )
}
