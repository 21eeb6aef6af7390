//! Warnings of the configuration's rules that have matched nothing since it was read.

use seeker_engine::Rules;
use seeker_engine::rules::Rule;

use super::census::Population;
use super::coverage::RULES_WITH_NEAR_NAMES;

/// Each such rule, with the names that it may have been meant for.
#[derive(Default)]
pub struct Unmatched(Vec<(Rule, Vec<String>)>);

impl Unmatched {
    pub fn find(rules: &Rules, population: &Population) -> Self {
        if rules.is_empty() {
            return Self::default();
        }
        let census = population.census();
        // A lookup marks each rule that it meets.
        census.programs.keys().for_each(|name| rules.for_program(name).for_each(drop));
        census.cgroups.keys().for_each(|path| rules.for_cgroup(path).for_each(drop));
        let unmatched = rules.iter().filter(|rule| !rule.has_matched()).enumerate();
        let with_near = unmatched.map(|(place, rule)| {
            let near = (place < RULES_WITH_NEAR_NAMES).then(|| census.near(&rule.key));
            (rule.clone(), near.unwrap_or_default())
        });
        Self(with_near.collect())
    }

    /// A rule's warning ends when the loop first meets a task that it covers.
    pub fn warnings(&self) -> Vec<String> {
        let mut left = self.0.iter().filter(|(rule, _)| !rule.has_matched());
        let warning = |(rule, near): &(Rule, Vec<String>)| {
            let cure = match &near[..] {
                [] => "if it should, check its name".into(),
                near => format!("similar names: {}", near.join(", ")),
            };
            format!("the budget of {} for {} matches nothing yet; {cure}", rule.budget, rule.key)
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
