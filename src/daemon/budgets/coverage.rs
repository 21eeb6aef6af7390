//! Each rule, with what it matches.

use std::collections::BTreeMap;

use seeker_control::RuleStatus;
use seeker_core::Slowdown;
use seeker_engine::rules::{Key, lineage};
use seeker_engine::{Rules, Subject};
use seeker_log::Name;

use super::census::Census;

/// How many of a rule's matches are named.
const NAMED_MATCHES: usize = 3;
/// How many rules get near names, each of which takes a pass over the census.
pub const RULES_WITH_NEAR_NAMES: usize = 10;

fn shown(name: &[u8]) -> String {
    if name.is_empty() { "/".into() } else { Name(name.into()).to_string() }
}

/// The statuses of `rules`, which are a part of those `in_force`.
fn statuses(rules: &Rules, source: &str, in_force: &Rules, census: &Census) -> Vec<RuleStatus> {
    let blank = |key: &Key, budget: Slowdown| RuleStatus {
        kind: key.kind.to_string(),
        name: key.name(),
        budget,
        latency: budget.is_latency(),
        source: source.into(),
        matches: Vec::new(),
        match_count: 0,
        processes: 0,
        overruled: None,
        overruled_by_latency: false,
        near: Vec::new(),
    };
    let mut all: BTreeMap<_, _> =
        rules.iter().map(|rule| (&rule.key, blank(&rule.key, rule.budget))).collect();
    let mut enter = |key, name: &[u8], processes: usize, in_force: Option<Slowdown>| {
        let Some(status): Option<&mut RuleStatus> = all.get_mut(key) else { return };
        status.match_count += 1;
        status.processes += processes;
        if status.matches.len() < NAMED_MATCHES {
            status.matches.push(shown(name));
        }
        if let Some(other) = in_force.filter(|&budget| budget != status.budget)
            && status.overruled.is_none()
        {
            status.overruled = Some((shown(name), other));
            status.overruled_by_latency = other.is_latency();
        }
    };
    for (name, &processes) in &census.programs {
        let budgets = in_force.for_program(name).map(|rule| rule.budget);
        let strictest = budgets.reduce(Slowdown::and);
        rules.for_program(name).for_each(|rule| enter(&rule.key, name, processes, strictest));
    }
    for (path, &processes) in &census.cgroups {
        for rule in rules.for_cgroup(path) {
            // A unit's pattern may match an ancestor too, whose number includes these processes.
            let mut above = lineage(path).skip(1).flat_map(|path| rules.for_cgroup(path));
            let counted = above.any(|outer| outer.key == rule.key);
            enter(&rule.key, path, if counted { 0 } else { processes }, in_force.of_cgroup(path));
        }
    }
    let unmatched = all.iter_mut().filter(|(_, status)| status.match_count == 0);
    for (key, status) in unmatched.take(RULES_WITH_NEAR_NAMES) {
        status.near = census.near(key);
    }
    all.into_values().collect()
}

/// The configuration's rules, the jobs' own, and those that were ordered through the socket.
pub fn list([configured, jobs, ordered]: [&Rules; 3], census: &Census) -> Vec<RuleStatus> {
    let in_force = configured.clone().overlaid(&jobs.merged(ordered));
    let sources = [(configured, "config"), (jobs, "job"), (ordered, "command")];
    sources.into_iter().flat_map(|(rules, name)| statuses(rules, name, &in_force, census)).collect()
}

/// What to add to the reply to an order for `cgroup`, if that matches nothing.
pub fn unmatched_order(cgroup: &str, census: &Census) -> Option<String> {
    let mut alone = Rules::default();
    alone.set(Subject::Cgroup(cgroup), Some(Slowdown::NONE)).ok()?;
    let status = statuses(&alone, "", &alone, census).pop()?;
    (status.match_count == 0).then(|| format!("warning: it matches {}", status.coverage()))
}
