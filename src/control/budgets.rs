//! The list of rules, as `seeker budget` and `seekerd --check` print it.

use std::fmt;

use seeker_core::{PolicySettings, Slowdown};
use serde::{Deserialize, Serialize};

/// Field names are public through `seeker budget --json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Budgets {
    /// That of a task that no rule covers. The classic policy has none, and ignores the rules.
    pub max_slowdown: Option<Slowdown>,
    /// Whether such a task has no budget, so that only the power cap slows it.
    pub only_capped: bool,
    /// The same, if it is a latency budget.
    pub max_latency: Option<Slowdown>,
    pub rules: Vec<RuleStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleStatus {
    /// `unit`, `cgroup` or `program`.
    pub kind: String,
    pub name: String,
    pub budget: Slowdown,
    /// Whether that is a latency budget.
    pub latency: bool,
    /// `config`, `job` or `command`.
    pub source: String,
    /// The first few cgroups or programs that it matches, and the number of them all.
    pub matches: Vec<String>,
    pub match_count: usize,
    /// The processes in or below those cgroups, or of those programs.
    pub processes: usize,
    /// A match that has another budget all the same, and that budget.
    pub overruled: Option<(String, Slowdown)>,
    pub overruled_by_latency: bool,
    /// Similar names that do exist, if it matches nothing.
    pub near: Vec<String>,
}

impl Budgets {
    pub fn new(policy: &PolicySettings, rules: Vec<RuleStatus>) -> Self {
        let default = policy.default_budget();
        Self {
            max_slowdown: default,
            only_capped: default != policy.max_slowdown(),
            max_latency: default.filter(|it| it.is_latency()),
            rules,
        }
    }
}

impl RuleStatus {
    /// What it matches, in words.
    pub fn coverage(&self) -> String {
        let mut text = match (self.match_count, &self.near[..]) {
            (0, []) => return "nothing now".into(),
            (0, near) => return format!("nothing now; similar names: {}", near.join(", ")),
            _ => self.matches.join(", "),
        };
        if self.match_count > self.matches.len() {
            text += &format!(" and {} more", self.match_count - self.matches.len());
        }
        text += &format!(
            " ({} process{})",
            self.processes,
            if self.processes == 1 { "" } else { "es" }
        );
        if let Some((name, budget)) = &self.overruled {
            let budget = budget.with_latency(self.overruled_by_latency);
            text += &format!("; but another rule gives {name} {budget}");
        }
        text
    }
}

impl fmt::Display for Budgets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer name shifts its own line only.
        const WIDEST: usize = 48;
        match self.max_slowdown.map(|budget| budget.with_latency(self.max_latency.is_some())) {
            Some(budget) => writeln!(f, "The budget is {budget} where no rule gives another.")?,
            None if self.only_capped => {
                writeln!(f, "Where no rule gives a budget, only the power cap slows a task.")?
            }
            None => writeln!(f, "The classic policy has no budget, and ignores the rules.")?,
        }
        let Some(width) = self.rules.iter().map(|rule| rule.name.chars().count()).max() else {
            return writeln!(f, "There are no rules.");
        };
        let width = width.clamp("NAME".len(), WIDEST);
        let budget = |rule: &RuleStatus| rule.budget.with_latency(rule.latency).to_string();
        let room =
            self.rules.iter().map(|rule| budget(rule).len()).fold("BUDGET".len(), usize::max);
        writeln!(f, "KIND     {:width$}  {:>room$}  SOURCE   MATCHES", "NAME", "BUDGET")?;
        self.rules.iter().try_for_each(|rule| {
            let RuleStatus { kind, name, source, .. } = rule;
            let budget = budget(rule);
            writeln!(f, "{kind:7}  {name:width$}  {budget:>room$}  {source:7}  {}", rule.coverage())
        })
    }
}
