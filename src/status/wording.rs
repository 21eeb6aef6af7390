//! The audit in words, the same wherever it is shown.

use std::fmt;

use seeker_core::{Audit, Interval};

use crate::Covers;

/// Such as `4.2% (3.8% to 4.6%)`.
pub fn interval_text(interval: Interval) -> String {
    // Adding zero turns a rounded -0.0 into 0.0.
    let [mean, low, high] =
        [interval.mean, interval.low, interval.high].map(|part| (part * 1e3).round() / 10.0 + 0.0);
    format!("{mean:.1}% ({low:.1}% to {high:.1}%)")
}

impl fmt::Display for Covers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Package => "package",
            Self::Machine => "machine",
        })
    }
}

/// The audit on one line.
pub fn audit_text(audit: &Audit, covers: Covers) -> String {
    let Some(slowdown) = audit.slowdown.map(interval_text) else {
        return format!("not yet known, with {} pairs of spans so far", audit.pairs);
    };
    let saved = audit.saving.map_or_else(
        || "saving unknown".into(),
        |saving| format!("saved {} of the {covers}", interval_text(saving)),
    );
    format!("{saved}, slowed {slowdown}; {} pairs, 95% intervals", audit.pairs)
}
