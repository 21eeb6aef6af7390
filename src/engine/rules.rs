//! Budgets for particular programs, cgroups and systemd units.

use std::collections::BTreeMap;

use seeker_core::{Slowdown, Task};

pub const MAX_RULES: usize = 65_536;

/// The kernel keeps only this many bytes of a program's name.
const NAME_BYTES: usize = 15;

/// What a rule applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject<'a> {
    Program(&'a str),
    /// A cgroup and all below it.
    Cgroup(&'a str),
    /// A cgroup of that name, wherever it is, and all below it. `nginx` means `nginx.service`.
    Unit(&'a str),
}

#[derive(Debug, thiserror::Error)]
#[error("there are {MAX_RULES} budgets already; clear some with `seeker budget --clear`")]
pub struct TooManyRules;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// Each kind of subject has its own table.
    tables: [BTreeMap<Vec<u8>, Slowdown>; 3],
}

const PROGRAMS: usize = 0;
const CGROUPS: usize = 1;
const UNITS: usize = 2;

impl Subject<'_> {
    fn key(self) -> (usize, Vec<u8>) {
        match self {
            Self::Program(name) => (PROGRAMS, name.bytes().take(NAME_BYTES).collect()),
            Self::Cgroup(path) => {
                let path = path.strip_prefix("/sys/fs/cgroup").unwrap_or(path);
                let parts = path.split('/').filter(|part| !part.is_empty());
                (CGROUPS, parts.flat_map(|part| ["/", part]).collect::<String>().into_bytes())
            }
            Self::Unit(name)
                if [".service", ".scope", ".slice"].iter().any(|end| name.ends_with(end)) =>
            {
                (UNITS, name.into())
            }
            Self::Unit(name) => (UNITS, format!("{name}.service").into_bytes()),
        }
    }
}

impl Rules {
    /// Sets a budget, or with `None` clears it.
    pub fn set(
        &mut self,
        subject: Subject<'_>,
        budget: Option<Slowdown>,
    ) -> Result<(), TooManyRules> {
        let (table, key) = subject.key();
        let full = self.tables.iter().map(BTreeMap::len).sum::<usize>() >= MAX_RULES;
        let table = &mut self.tables[table];
        match budget {
            Some(_) if full && !table.contains_key(&key) => return Err(TooManyRules),
            Some(budget) => table.insert(key, budget),
            None => table.remove(&key),
        };
        Ok(())
    }

    pub fn depend_on_cgroups(&self) -> bool {
        !(self.tables[CGROUPS].is_empty() && self.tables[UNITS].is_empty())
    }

    /// These rules, with `other`'s on top.
    pub fn overlaid(mut self, other: &Self) -> Self {
        self.tables
            .iter_mut()
            .zip(other.tables.clone())
            .for_each(|(ours, theirs)| ours.extend(theirs));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.tables.iter().all(BTreeMap::is_empty)
    }

    /// Where both its program and its cgroup have a budget, the stricter one: that keeps both promises.
    pub fn of_task(&self, task: &Task) -> Option<Slowdown> {
        let program = self.tables[PROGRAMS].get(&task.program).copied();
        let both = [program, self.of_cgroup(&task.cgroup)].into_iter().flatten();
        both.min_by(|a, b| a.fraction().total_cmp(&b.fraction()))
    }

    /// The budget of the nearest enclosing cgroup that has one.
    pub fn of_cgroup(&self, mut path: &[u8]) -> Option<Slowdown> {
        loop {
            let slash = path.iter().rposition(|&byte| byte == b'/');
            let name = &path[slash.map_or(0, |at| at + 1)..];
            if let Some(budget) = self.tables[CGROUPS].get(path).or(self.tables[UNITS].get(name)) {
                return Some(*budget);
            }
            path = &path[..slash?];
        }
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
        ] {
            let mut task = Task::new(Tid(1), program.as_bytes(), CpuSet::default());
            task.cgroup = cgroup.into();
            assert_eq!(rules.of_task(&task), want.parse().ok(), "{program} in {cgroup}");
        }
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
