//! Warnings of the configuration's rules that match nothing.

use std::collections::BTreeSet;

use seeker_engine::Rules;
use seeker_engine::rules::{Kind, Rule};

use super::census::Population;
use super::coverage::RULES_WITH_NEAR_NAMES;

struct Finding {
    rule: Rule,
    /// The names that it may have been meant for.
    near: Vec<String>,
    /// It has matched before, so only another census can end its warning.
    lapsed: bool,
}

#[derive(Default)]
pub struct Unmatched(Vec<Finding>);

impl Unmatched {
    /// The rules that have never matched. Also a unit that has ended while a similar one runs:
    /// Debian's `postgresql.service` runs for a moment at boot, and `postgresql@15-main` for good.
    pub fn find(rules: &Rules, population: &Population) -> Self {
        if rules.is_empty() {
            return Self::default();
        }
        let census = population.census();
        // A lookup marks each rule that it meets.
        census.programs.keys().for_each(|name| rules.for_program(name).for_each(drop));
        let mut running = BTreeSet::new();
        for (path, &processes) in &census.cgroups {
            running.extend(rules.for_cgroup(path).filter(|_| processes > 0).map(|rule| &rule.key));
        }
        let has_ended = |rule: &Rule| rule.key.kind == Kind::Unit && !running.contains(&rule.key);
        let suspects = rules.iter().filter(|rule| !rule.has_matched() || has_ended(rule));
        let findings = suspects.enumerate().map(|(place, rule)| {
            let near = (place < RULES_WITH_NEAR_NAMES).then(|| census.near(&rule.key));
            let mut near = near.unwrap_or_default();
            near.retain(|name| *name != rule.key.name());
            Finding { rule: rule.clone(), near, lapsed: rule.has_matched() }
        });
        Self(findings.filter(|finding| !(finding.lapsed && finding.near.is_empty())).collect())
    }

    /// A rule's warning ends when the loop first meets a task that it covers.
    pub fn warnings(&self) -> Vec<String> {
        let mut left =
            self.0.iter().filter(|finding| finding.lapsed || !finding.rule.has_matched());
        let warning = |Finding { rule, near, .. }: &Finding| {
            let cure = match &near[..] {
                [] => "if it should, check its name".into(),
                near => format!("similar names: {}", near.join(", ")),
            };
            format!("the budget of {} for {} matches nothing now; {cure}", rule.budget, rule.key)
        };
        let mut warnings: Vec<_> = left.by_ref().take(RULES_WITH_NEAR_NAMES).map(warning).collect();
        match left.count() {
            0 => {}
            more => {
                warnings.push(format!("{more} more budgets match nothing; see `seeker budget`"))
            }
        }
        warnings
    }
}

#[test]
fn a_unit_that_has_ended_is_warned_of_while_a_similar_one_runs() {
    let mut rules = Rules::default();
    for unit in ["db", "backup"] {
        rules.set(seeker_engine::Subject::Unit(unit), "0".parse().ok()).unwrap();
        assert!(rules.of_cgroup(format!("/{unit}.service").as_bytes()).is_some());
    }
    let cgroups = [(b"/db@main.service".into(), 3), (b"/db.service".into(), 0)].into();
    let census = super::census::Census { cgroups, ..Default::default() };
    assert_eq!(
        Unmatched::find(&rules, &Population::Simulated(census.into())).warnings(),
        [
            "the budget of 0% for unit \"db.service\" matches nothing now; similar names: db@main.service"
        ]
    );
}
