//! Figures and the audit in words, the same wherever they are shown.

use seeker_core::{Audit, Covers, Interval};

use crate::{NodeStatus, RestSource};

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

impl NodeStatus {
    /// What seeker takes the rest of the machine to draw, and why.
    pub fn rest_text(&self) -> String {
        let rest = self.rest_watts.0;
        let mut text = match (self.rest_source, &self.meter) {
            (RestSource::Measured, Some(meter)) if rest == 0.0 => {
                format!("none, since the {meter} meter counts the whole machine")
            }
            (RestSource::Measured, Some(meter)) => format!("{rest:.0} W, by the {meter} meter"),
            (RestSource::Measured, None) => format!("{rest:.0} W, measured"),
            (RestSource::Given, _) => format!("{rest:.0} W, from --platform-watts"),
            (RestSource::Assumed, _) if self.covers == Covers::Package => {
                format!("{rest:.0} W, assumed; it guides the choice of speeds, and is in no figure")
            }
            (RestSource::Assumed, _) => format!("{rest:.0} W, assumed but for the GPUs"),
        };
        text.extend(self.gpu_watts.map(|gpus| format!("; the GPUs now draw {:.0} W", gpus.0)));
        text
    }
}

/// Options as they would be typed. A flag has the value `true`.
pub fn options_text<'a>(options: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let option = |(name, value): (&String, &String)| match value.as_str() {
        "true" => format!("--{name}"),
        _ => format!("--{name} {value}"),
    };
    options.into_iter().map(option).collect::<Vec<_>>().join(" ")
}
