//! `seekerd --check`.

use std::fmt::Write;

use seeker_control::Budgets;
use seeker_engine::Rules;

use crate::budgets::{self, Unmatched};
use crate::console::say;
use crate::options::Settings;
use crate::target::Target;

/// Judges `settings` against the machine that they are for, and changes nothing. Returns the report.
pub fn check(settings: &Settings) -> anyhow::Result<String> {
    let population = Target::inspect(settings)?;
    let mut warnings = settings.warnings.clone();
    warnings.extend(Unmatched::find(&settings.rules, &population).warnings());
    warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    let budgets = Budgets::new(
        &settings.policy,
        budgets::list(
            [&settings.rules, &Rules::default(), &Rules::default()],
            &population.census(),
        ),
    );
    if settings.fixed.json {
        return Ok(serde_json::to_string_pretty(&budgets)? + "\n");
    }
    let mut report = budgets.to_string();
    match warnings.len() {
        0 => writeln!(report, "The configuration is valid.")?,
        _ => writeln!(report, "The configuration is valid, but see the warnings.")?,
    }
    Ok(report)
}
