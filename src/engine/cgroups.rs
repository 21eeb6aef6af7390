//! Time, energy and delay, totalled per cgroup.

use std::collections::BTreeMap;

use seeker_core::{Moment, Pairs, Slowdown};
use seeker_log::{Cgroup, Name, Record};

use crate::bills::Bills;
use crate::consumption::Consumption;
use crate::recorder::escaped;
use crate::rules::lineage;
use crate::{CgroupStatus, Pooled, Recorder, Rules, recorder};

/// Past this many, the half that has been quiet longest is forgotten. The log keeps their totals.
const MAX_CGROUPS: usize = 4096;

#[derive(Debug, Default)]
struct Entry {
    tally: Consumption,
    active: Moment,
    logged: bool,
    /// The audit of the tasks directly in it, and of those and all below it.
    pairs: Pairs,
    subtree: Pairs,
}

#[derive(Debug, Default)]
pub(crate) struct Cgroups {
    entries: BTreeMap<Vec<u8>, Entry>,
    pub bills: Bills,
}

impl Cgroups {
    pub fn add(&mut self, path: &[u8], tally: Consumption, now: Moment, log: &mut dyn Recorder) {
        if tally.is_empty() {
            return;
        }
        self.bills.add(path, &tally);
        self.update(path, now, log, |entry| {
            entry.tally += tally;
            entry.logged = false;
        });
    }

    /// Adds what has been filed since the last call, in which time there were `count` control spans,
    /// to the audits.
    pub fn add_audits(&mut self, count: u64, now: Moment, log: &mut dyn Recorder) {
        let mut subtrees = BTreeMap::<Vec<u8>, Pairs>::new();
        for (path, entry) in
            self.entries.iter_mut().filter(|(_, it)| it.tally.audited != Pairs::default())
        {
            let audited = std::mem::take(&mut entry.tally.audited);
            entry.pairs += Pairs { count, ..audited };
            entry.logged = false;
            for path in lineage(path) {
                *subtrees.entry(if path.is_empty() { b"/" } else { path }.into()).or_default() +=
                    audited;
            }
        }
        for (path, audited) in subtrees {
            self.bills.add_pairs(&path, Pairs { count, ..audited });
            self.update(&path, now, log, |entry| entry.subtree += Pairs { count, ..audited });
        }
    }

    fn update(
        &mut self,
        path: &[u8],
        now: Moment,
        log: &mut dyn Recorder,
        change: impl FnOnce(&mut Entry),
    ) {
        if let Some(entry) = self.entries.get_mut(path) {
            entry.active = now;
            return change(entry);
        }
        if self.entries.len() >= MAX_CGROUPS {
            self.record(now, log);
            let mut entries: Vec<_> = std::mem::take(&mut self.entries).into_iter().collect();
            entries.sort_by_key(|(_, entry)| entry.active);
            self.entries.extend(entries.drain(MAX_CGROUPS / 2..));
        }
        let entry = Entry { active: now, logged: true, ..Entry::default() };
        change(self.entries.entry(path.to_vec()).or_insert(entry));
    }

    /// Logs the totals that have changed.
    pub fn record(&mut self, now: Moment, log: &mut dyn Recorder) {
        for (path, entry) in self.entries.iter_mut().filter(|(_, entry)| !entry.logged) {
            entry.logged = true;
            let totals = Cgroup {
                path: Name(path.clone()),
                run_time: entry.tally.run_time,
                joules: entry.tally.energy.map(|energy| energy.0),
                slowdown: entry.tally.slowdown().map(|slowdown| slowdown as f32),
            };
            log.record(now, &Record::Cgroup(totals));
            if entry.pairs.count > 0 {
                log.record(now, &recorder::audit(Some(path), entry.pairs.audit()));
            }
        }
    }

    /// The totals, with what the tasks have `unfiled` added in.
    pub fn status<'a>(
        &'a self,
        unfiled: impl Iterator<Item = (&'a [u8], Consumption)>,
        rules: Option<&Rules>,
        audited: bool,
    ) -> Vec<CgroupStatus> {
        let mut all: BTreeMap<&[u8], Consumption> =
            self.entries.iter().map(|(path, entry)| (path.as_slice(), entry.tally)).collect();
        for (path, tally) in unfiled.filter(|(_, tally)| !tally.is_empty()) {
            *all.entry(path).or_default() += tally;
        }
        let status = |(path, tally): (&[u8], Consumption)| {
            let (entry, rule) =
                (self.entries.get(path), rules.and_then(|rules| rules.of_cgroup(path)));
            let subtree = entry.map(|entry| entry.subtree).filter(|sums| sums.count > 0);
            CgroupStatus {
                path: escaped(path),
                cpu_seconds: tally.run_time.as_secs_f64(),
                waiting: tally.waited.share(),
                joules: tally.energy,
                slowdown: tally.slowdown(),
                cap_delay_seconds: tally.cap_delay_seconds.max(0.0),
                budget: rule.or(tally.budget),
                latency: rule.or(tally.budget).is_some_and(Slowdown::is_latency),
                has_rule: rule.is_some(),
                audit: audited.then(|| entry.map(|entry| entry.pairs.audit()).unwrap_or_default()),
                subtree_audit: subtree.map(|sums| Pooled { audit: sums.audit(), sums }),
            }
        };
        all.into_iter().map(status).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_flood_of_cgroups_is_bounded_and_every_total_reaches_the_log() {
        let (mut cgroups, mut logged) = (Cgroups::default(), 0);
        let mut log = |_: Moment, _: &Record| logged += 1;
        let tally = Consumption { run_time: Duration::from_secs(1), ..Consumption::default() };
        for n in 0..3 * MAX_CGROUPS {
            let now = Moment(Duration::from_secs(n as u64));
            cgroups.add(format!("/job{n}").as_bytes(), tally, now, &mut log);
            assert!(cgroups.entries.len() <= MAX_CGROUPS);
        }
        cgroups.record(Moment::default(), &mut log);
        assert_eq!(logged, 3 * MAX_CGROUPS);
        assert!(cgroups.entries.contains_key(format!("/job{}", 3 * MAX_CGROUPS - 2000).as_bytes()));
    }
}
