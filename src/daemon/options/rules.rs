//! The `[budgets]` tables of the configuration file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use seeker_control::{fraction_warning, parse_budget};
use seeker_engine::{Rules, Subject};
use toml::de::DeValue;

use super::source::{Source, option_name, scalar, unknown};
use super::usage::UsageError;

const SUBJECTS: [&str; 3] = ["cgroup", "unit", "program"];
const FORM: &str =
    "budgets go under [budgets.cgroup], [budgets.unit] or [budgets.program], as \"NAME\" = \"5%\"";
/// Finding a warning's line takes a pass over the file.
const MOST_WARNINGS: usize = 10;

/// One line of such a table.
pub(super) struct Entry<'a> {
    span: Range<usize>,
    name: &'a str,
    subject: Subject<'a>,
    value: &'a DeValue<'a>,
}

/// The entries under the key `budgets`, which is at `span`.
pub(super) fn entries<'a>(
    source: &Source<'_>,
    span: Range<usize>,
    budgets: &'a DeValue<'a>,
) -> Result<Vec<Entry<'a>>, UsageError> {
    let mut entries = Vec::new();
    for (kind, table) in budgets.as_table().ok_or_else(|| source.fault(span, FORM))? {
        let table = table.get_ref().as_table().ok_or_else(|| source.fault(kind.span(), FORM))?;
        let subject = match kind.get_ref().as_ref() {
            "cgroup" => Subject::Cgroup,
            "unit" => Subject::Unit,
            "program" => Subject::Program,
            other => return Err(source.fault(kind.span(), unknown(other, SUBJECTS.into_iter()))),
        };
        entries.extend(table.iter().map(|(key, value)| {
            let name = key.get_ref().as_ref();
            Entry { span: key.span(), name, subject: subject(name), value: value.get_ref() }
        }));
    }
    Ok(entries)
}

/// The rules and any warnings. It goes in the file's order, so that a fault is reported where it first arises.
pub(super) fn read(
    source: &Source<'_>,
    mut entries: Vec<Entry<'_>>,
    options: &[&str],
) -> Result<(Rules, Vec<String>), UsageError> {
    let (mut rules, mut warnings) = (Rules::default(), Vec::new());
    entries.sort_by_key(|entry| entry.span.start);
    let mut first_spans = BTreeMap::new();
    for Entry { span, name, subject, value } in entries {
        let shown = || name.chars().take(64).collect::<String>();
        let fault =
            |why: &dyn Display| source.fault(span.clone(), format_args!("{:?}: {why}", shown()));
        let text = scalar(value);
        // A line added at the end of the file falls into its last table. But a program may be
        // called `delta`, and only the budgets take a percentage.
        let option = option_name(name);
        let is_percentage = text.as_ref().is_some_and(|text| text.contains('%'));
        if ["max-slowdown", "max-latency"].contains(&&*option)
            || (options.contains(&&*option) && !is_percentage)
        {
            return Err(fault(
                &"this is an option, but it stands in a table of budgets; move it above the \
                  first line that starts with `[`",
            ));
        }
        // An unquoted `nginx.service` is a table.
        let text = text.ok_or_else(|| fault(&FORM))?;
        let budget = parse_budget(&text).map_err(|why| fault(&why))?;
        let key = subject.key().map_err(|why| fault(&why))?;
        if let Some(other) = rules.get(&key).filter(|&other| other != budget) {
            let line = source.line(&first_spans[&key]);
            return Err(fault(&format_args!(
                "line {line} gives {key} {other} already; remove one"
            )));
        }
        rules.set(subject, Some(budget)).map_err(|why| fault(&why))?;
        if let Some(warning) = fraction_warning(&text).filter(|_| warnings.len() < MOST_WARNINGS) {
            warnings.push(fault(&warning).0);
        }
        first_spans.entry(key).or_insert(span);
    }
    Ok((rules, warnings))
}
