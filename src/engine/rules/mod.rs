//! Budgets for particular programs, cgroups and systemd units.

mod pattern;
mod subject;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use seeker_core::{Slowdown, Task};

use self::subject::PROGRAM_NAME_BYTES;
pub use self::subject::{Key, Kind, MAX_PATTERNS, MAX_RULES, RuleError, Subject, is_unit};

/// How many cgroups' budgets are kept, so that a tick tries no pattern.
const REMEMBERED: usize = 4096;

#[derive(Clone, Debug)]
pub struct Rule {
    pub key: Key,
    pub budget: Slowdown,
    /// Shared by all copies of the rule.
    matched: Arc<AtomicBool>,
}

impl Rule {
    /// Whether any lookup has ever met it.
    pub fn has_matched(&self) -> bool {
        self.matched.load(Ordering::Relaxed)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, self.budget) == (&other.key, other.budget)
    }
}

type ByName = BTreeMap<Vec<u8>, Rule>;

/// The rules from one source, by their [`Kind`].
#[derive(Clone, Debug, Default, PartialEq)]
struct Table {
    plain: [ByName; 3],
    patterns: [ByName; 3],
}

impl Table {
    fn matching<'a>(&'a self, kind: Kind, name: &[u8]) -> impl Iterator<Item = &'a Rule> {
        let matches = if kind == Kind::Cgroup { pattern::matches_path } else { pattern::matches };
        let patterns = self.patterns[kind as usize].values();
        let patterns = patterns.filter(move |rule| matches(&rule.key.name, name));
        let rules = self.plain[kind as usize].get(name).into_iter().chain(patterns);
        rules.inspect(|rule| rule.matched.store(true, Ordering::Relaxed))
    }

    /// Those for the cgroup `path` itself.
    fn at<'a>(&'a self, path: &[u8]) -> impl Iterator<Item = &'a Rule> {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        self.matching(Kind::Cgroup, path).chain(self.matching(Kind::Unit, name))
    }

    fn iter(&self) -> impl Iterator<Item = &Rule> {
        let kinds = self.plain.iter().zip(&self.patterns);
        kinds.flat_map(|(plain, patterns)| plain.values().chain(patterns.values()))
    }
}

/// A cgroup's path and then each of its ancestors', down to the root's, which is empty.
pub fn lineage(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let own = path.strip_suffix(b"/").unwrap_or(path);
    std::iter::successors(Some(own), |path| Some(&path[..path.iter().rposition(|&b| b == b'/')?]))
}

fn strictest(budgets: impl Iterator<Item = Slowdown>) -> Option<Slowdown> {
    budgets.reduce(Slowdown::and)
}

/// A copy shares its tables until one of them is changed.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    own: Arc<Table>,
    /// Where one of these is for a cgroup, none of `own` for that same cgroup counts.
    overlay: Arc<Table>,
    remembered: RefCell<HashMap<Vec<u8>, Option<Slowdown>>>,
}

impl PartialEq for Rules {
    fn eq(&self, other: &Self) -> bool {
        (&self.own, &self.overlay) == (&other.own, &other.overlay)
    }
}

impl Rules {
    /// Sets a budget, or with `None` clears it.
    pub fn set(&mut self, subject: Subject<'_>, budget: Option<Slowdown>) -> Result<(), RuleError> {
        let key = subject.key()?;
        if budget.is_some() && self.get(&key).is_none() {
            let count = |tables: &[ByName; 3]| tables.iter().map(ByName::len).sum::<usize>();
            let patterns = count(&self.own.patterns);
            if count(&self.own.plain) + patterns >= MAX_RULES {
                return Err(RuleError::TooMany);
            }
            if key.is_pattern() && patterns >= MAX_PATTERNS {
                return Err(RuleError::TooManyPatterns);
            }
        }
        self.remembered.get_mut().clear();
        let own = Arc::make_mut(&mut self.own);
        let tables = if key.is_pattern() { &mut own.patterns } else { &mut own.plain };
        let table = &mut tables[key.kind as usize];
        match budget {
            Some(budget) => {
                table.insert(key.name.clone(), Rule { key, budget, matched: Arc::default() })
            }
            None => table.remove(&key.name),
        };
        Ok(())
    }

    /// The budget that was set for just this subject, any overlay aside.
    pub fn get(&self, key: &Key) -> Option<Slowdown> {
        let tables = if key.is_pattern() { &self.own.patterns } else { &self.own.plain };
        tables[key.kind as usize].get(&key.name).map(|rule| rule.budget)
    }

    /// Each rule, any overlay aside.
    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.own.iter()
    }

    /// The rules for a program of this name, any overlay aside.
    pub fn for_program(&self, name: &[u8]) -> impl Iterator<Item = &Rule> {
        self.own.matching(Kind::Program, &name[..name.len().min(PROGRAM_NAME_BYTES)])
    }

    /// The rules for one step of a [`lineage`], any overlay aside.
    pub fn for_cgroup(&self, path: &[u8]) -> impl Iterator<Item = &Rule> {
        self.own.at(path)
    }

    fn have_any(&self, kinds: &[Kind]) -> bool {
        let tables = [&self.own, &self.overlay];
        let mut maps = tables.into_iter().flat_map(|table| [&table.plain, &table.patterns]);
        maps.any(|maps| kinds.iter().any(|&kind| !maps[kind as usize].is_empty()))
    }

    pub fn depend_on_cgroups(&self) -> bool {
        self.have_any(&[Kind::Cgroup, Kind::Unit])
    }

    pub fn is_empty(&self) -> bool {
        !self.have_any(&[Kind::Cgroup, Kind::Unit, Kind::Program])
    }

    /// One table of these rules and `other`'s, which replace any for the same subject.
    pub fn merged(&self, other: &Self) -> Self {
        if self.is_empty() {
            return other.clone();
        }
        let mut own = Table::clone(&self.own);
        let theirs = other.own.plain.iter().chain(&other.own.patterns);
        for (ours, theirs) in own.plain.iter_mut().chain(&mut own.patterns).zip(theirs) {
            ours.extend(theirs.clone());
        }
        Self { own: Arc::new(own), ..Self::default() }
    }

    /// These rules, with `other`'s for cgroups and units on top.
    pub fn overlaid(self, other: &Self) -> Self {
        Self { own: self.own, overlay: Arc::clone(&other.own), remembered: RefCell::default() }
    }

    /// Where both its program and its cgroup have a budget, the stricter one: that keeps both promises.
    pub fn of_task(&self, task: &Task) -> Option<Slowdown> {
        let programs = self.for_program(&task.program).map(|rule| rule.budget);
        strictest(programs.chain(self.of_cgroup(&task.cgroup)))
    }

    /// The budget of the nearest enclosing cgroup that has one; the strictest, if it has several.
    pub fn of_cgroup(&self, path: &[u8]) -> Option<Slowdown> {
        if !self.depend_on_cgroups() {
            return None;
        }
        let mut remembered = self.remembered.borrow_mut();
        if let Some(&budget) = remembered.get(path) {
            return budget;
        }
        // The walk goes on to the root, so that every rule that covers the path has matched.
        let budget = lineage(path).fold(None, |nearer, path| {
            let of = |table: &Table| strictest(table.at(path).map(|rule| rule.budget));
            nearer.or(of(&self.overlay)).or(of(&self.own))
        });
        if remembered.len() >= REMEMBERED {
            remembered.clear();
        }
        remembered.insert(path.into(), budget);
        budget
    }
}

#[cfg(test)]
mod tests {
    use seeker_core::{CpuSet, Tid};

    use super::*;

    #[test]
    fn the_nearest_cgroup_and_the_stricter_rule_win() {
        let mut rules = Rules::default();
        for (subject, budget) in [
            (Subject::Cgroup("/sys/fs/cgroup/batch/"), "20"),
            (Subject::Cgroup("batch/urgent"), "1"),
            (Subject::Unit("nginx"), "0"),
            (Subject::Program("a-very-long-program-name"), "10"),
            (Subject::Cgroup("/system.slice/nginx.service"), "30"),
            (Subject::Unit("postgresql@.service"), "2"),
            (Subject::Unit("docker-*.scope"), "3"),
            (Subject::Cgroup("/slurm/*/job_?"), "4"),
            (Subject::Program("python3*"), "6"),
            (Subject::Cgroup("/**/pods/low"), "7"),
        ] {
            rules.set(subject, budget.parse().ok()).unwrap();
        }
        for (program, cgroup, want) in [
            ("x", "/batch/job", "20"),
            ("x", "/batch/urgent/step", "1"),
            ("x", "/batchelor", "none"),
            ("x", "/system.slice/nginx.service/worker", "0"),
            ("a-very-long-pro", "/batch", "10"),
            ("a-very-long-pro", "/batch/urgent", "1"),
            ("x", "/", "none"),
            ("x", "/system.slice/postgresql@15-main.service", "2"),
            ("x", "/system.slice/docker-ab12.scope/init", "3"),
            ("x", "/slurm/uid_7/job_1/step_0", "4"),
            ("x", "/slurm/uid_7/deeper/job_1", "none"),
            ("python3.12", "/batch", "6"),
            ("x", "/pods/low/a", "7"),
            ("x", "/pods/node/pods/low/a", "7"),
            ("x", "/pods/other/low", "none"),
        ] {
            let mut task = Task::new(Tid(1), program.as_bytes(), CpuSet::default());
            task.cgroup = cgroup.into();
            assert_eq!(rules.of_task(&task), want.parse().ok(), "{program} in {cgroup}");
        }
    }

    #[test]
    fn an_order_overrules_the_files_rules_for_its_own_cgroup_only() {
        let (mut file, mut orders) = (Rules::default(), Rules::default());
        file.set(Subject::Unit("db"), Some(Slowdown::NONE)).unwrap();
        orders.set(Subject::Cgroup("/a/db.service"), "9".parse().ok()).unwrap();
        orders.set(Subject::Cgroup("/b"), "9".parse().ok()).unwrap();
        let rules = file.overlaid(&orders);
        assert_eq!(rules.of_cgroup(b"/a/db.service"), "9".parse().ok());
        assert_eq!(rules.of_cgroup(b"/b/db.service"), Some(Slowdown::NONE));
    }

    #[test]
    fn a_full_table_answers_rightly_and_refuses_more() {
        let mut rules = Rules::default();
        let mut add = |path: &str| rules.set(Subject::Cgroup(path), Some(Slowdown::NONE));
        (0..MAX_PATTERNS).for_each(|n| add(&format!("/p{n}-*")).unwrap());
        assert_eq!(add("/*"), Err(RuleError::TooManyPatterns));
        (MAX_PATTERNS..MAX_RULES).for_each(|n| add(&format!("/c{n}")).unwrap());
        assert_eq!(add("/more"), Err(RuleError::TooMany));
        for n in 0..2 * REMEMBERED {
            let found = rules.of_cgroup(format!("/p{n}-x").as_bytes());
            assert_eq!(found.is_some(), n < MAX_PATTERNS);
            assert!(rules.remembered.borrow().len() <= REMEMBERED);
        }
        assert_eq!(rules.iter().filter(|rule| rule.has_matched()).count(), MAX_PATTERNS);
        rules.set(Subject::Cgroup("/p1-*"), None).unwrap();
        assert_eq!(rules.of_cgroup(b"/p1-x"), None);
    }

    #[test]
    fn the_root_cgroup_covers_everything_until_cleared() {
        let mut rules = Rules::default();
        rules.set(Subject::Cgroup("/"), Some(Slowdown::NONE)).unwrap();
        assert_eq!(rules.of_cgroup(b"/"), Some(Slowdown::NONE));
        assert_eq!(rules.of_cgroup(b"/a/b"), Some(Slowdown::NONE));
        rules.set(Subject::Cgroup("/sys/fs/cgroup"), None).unwrap();
        assert!(rules.is_empty());
    }
}
