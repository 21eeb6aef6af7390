//! Figures and the audit in words, the same wherever they are shown.

use seeker_core::{Audit, Covers, Interval};

/// Such as `4.2%`.
pub fn percent_text(fraction: f64) -> String {
    // Adding zero turns a rounded -0.0 into 0.0.
    format!("{:.1}%", (fraction * 1e3).round() / 10.0 + 0.0)
}

/// Such as `4.2% (3.8% to 4.6%)`.
pub fn interval_text(interval: Interval) -> String {
    let [mean, low, high] = [interval.mean, interval.low, interval.high].map(percent_text);
    format!("{mean} ({low} to {high})")
}

/// The audit on one line.
pub fn audit_text(audit: &Audit, covers: Covers) -> String {
    let Some(slowdown) = audit.slowdown.map(interval_text) else {
        return "not yet known; it takes about a minute of load".into();
    };
    let saved = audit.saving.map_or_else(
        || "saving unknown".into(),
        |saving| format!("saved {} of the {covers}", interval_text(saving)),
    );
    format!("{saved}, slowed {slowdown}; {} pairs, 95% intervals", audit.pairs)
}

/// Options as they would be typed. A flag has the value `true`.
pub fn options_text<'a>(options: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let option = |(name, value): (&String, &String)| match value.as_str() {
        "true" => format!("--{name}"),
        _ => format!("--{name} {value}"),
    };
    options.into_iter().map(option).collect::<Vec<_>>().join(" ")
}
