//! The list of rules, as `seeker budget` and `seekerd --check` print it.

use std::fmt;

use seeker_core::Slowdown;
use serde::{Deserialize, Serialize};

/// Field names are public through `seeker budget --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Budgets {
    /// That of a task that no rule covers. The classic policy has none, and heeds no rule.
    pub max_slowdown: Option<Slowdown>,
    pub rules: Vec<RuleStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleStatus {
    /// `unit`, `cgroup` or `program`.
    pub kind: String,
    pub name: String,
    pub budget: Slowdown,
    /// `config` or `command`.
    pub source: String,
    /// The first few cgroups or programs that it matches, and the number of them all.
    pub matches: Vec<String>,
    pub match_count: usize,
    /// The processes in or below those cgroups, or of those programs.
    pub processes: usize,
    /// A match that has another budget all the same, and that budget.
    pub overruled: Option<(String, Slowdown)>,
    /// Similar names that do exist, if it matches nothing.
    pub near: Vec<String>,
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
            text += &format!("; but another rule gives {name} {budget}");
        }
        text
    }
}

impl fmt::Display for Budgets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer name shifts its own line only.
        const WIDEST: usize = 48;
        match self.max_slowdown {
            Some(budget) => writeln!(f, "The budget is {budget} where no rule gives another.")?,
            None => writeln!(f, "The classic policy has no budget, and heeds no rule.")?,
        }
        let Some(width) = self.rules.iter().map(|rule| rule.name.chars().count()).max() else {
            return writeln!(f, "There are no rules.");
        };
        let width = width.clamp("NAME".len(), WIDEST);
        writeln!(f, "KIND     {:width$}  BUDGET  SOURCE   MATCHES", "NAME")?;
        self.rules.iter().try_for_each(|rule| {
            let RuleStatus { kind, name, budget, source, .. } = rule;
            writeln!(f, "{kind:7}  {name:width$}  {budget:>6}  {source:7}  {}", rule.coverage())
        })
    }
}
