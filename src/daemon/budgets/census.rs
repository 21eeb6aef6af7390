//! The programs and cgroups that exist. The loop knows only those that have run lately.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use seeker_engine::rules::{Key, Kind, is_unit, lineage};
use seeker_linux::{cgroupfs, procfs};
use seeker_log::Name;
use seeker_sim::Scenario;

/// Users can make cgroups, so the search for empty ones must end somewhere.
const MOST_CGROUPS: usize = 200_000;
const MOST_NEAR_NAMES: usize = 3;
/// The least Jaro-Winkler similarity of a near name. `ngnix` and `nginx` have 0.95.
const NEAR: f64 = 0.8;

/// Each name, with its number of processes. A cgroup's number includes those below it.
#[derive(Debug, Default)]
pub struct Census {
    pub programs: BTreeMap<Vec<u8>, usize>,
    pub cgroups: BTreeMap<Vec<u8>, usize>,
}

/// Where a census comes from.
#[derive(Clone)]
pub enum Population {
    ThisMachine,
    Simulated(Arc<Census>),
}

impl Population {
    pub fn of(scenario: &Scenario) -> Self {
        let mut census = Census::default();
        for job in &scenario.jobs {
            census.add(job.name.as_bytes(), job.cgroup.as_bytes(), job.copies);
        }
        Self::Simulated(Arc::new(census))
    }

    /// On this machine it reads every process's files, so the loop must not wait for it.
    pub fn census(&self) -> Arc<Census> {
        match self {
            Self::ThisMachine => Arc::new(Census::of_this_machine()),
            Self::Simulated(census) => Arc::clone(census),
        }
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}

/// A name without its folders, wildcards and unit type, which would make unlike names look alike.
fn stem(name: &str) -> String {
    let name = last_part(name.trim_end_matches(['/', '*']));
    let name = name.rsplit_once('.').filter(|_| is_unit(name)).map_or(name, |(stem, _)| stem);
    name.replace(['*', '?'], "").to_lowercase()
}

impl Census {
    fn add(&mut self, program: &[u8], cgroup: &[u8], processes: usize) {
        *self.programs.entry(program.into()).or_default() += processes;
        for path in lineage(cgroup) {
            *self.cgroups.entry(path.into()).or_default() += processes;
        }
    }

    fn of_this_machine() -> Self {
        let mut census = Self::default();
        for pid in procfs::ids_in("/proc") {
            if let Some((program, cgroup)) = procfs::name(pid).zip(procfs::cgroup(pid)) {
                census.add(&program, &cgroup, 1);
            }
        }
        // Only the unified hierarchy's folders are the paths that tasks are known by.
        let mount = Path::new(cgroupfs::MOUNT);
        if cgroupfs::is_unified(mount) {
            // The root's name is empty.
            census.cgroups.entry(Vec::new()).or_default();
            for (_, path) in cgroupfs::walk(mount).take(MOST_CGROUPS).skip(1) {
                census.cgroups.entry(path.into_os_string().into_vec()).or_default();
            }
        }
        census
    }

    /// The names that `key` may have been meant for, the likeliest first.
    pub fn near(&self, key: &Key) -> Vec<String> {
        let names = if key.kind == Kind::Program { &self.programs } else { &self.cgroups };
        let names = names.keys().map(|name| Name(name.clone()).to_string());
        let names = names.filter_map(|name| match key.kind {
            Kind::Unit => is_unit(&name).then(|| last_part(&name).to_owned()),
            _ => Some(name),
        });
        let (wanted, wanted_stem) = (key.name(), stem(&key.name()));
        let likeness = |name: &str| match stem(name) {
            // An instance of a template, however long its name.
            stem if stem.split('@').next() == Some(&wanted_stem) => 1.0,
            stem => strsim::jaro_winkler(&stem, &wanted_stem),
        };
        let near = names.map(|name| (likeness(&name), name)).filter(|(score, _)| *score >= NEAR);
        // Among like stems, the whole path decides.
        let score = |(own, name): (f64, String)| (own + strsim::jaro(&name, &wanted) / 100.0, name);
        let mut near: Vec<_> = near.filter(|(_, name)| !name.is_empty()).map(score).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        near.dedup();
        near.into_iter().take(MOST_NEAR_NAMES).map(|(_, name)| name).collect()
    }
}
