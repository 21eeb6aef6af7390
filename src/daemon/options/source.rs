//! The configuration's text: its keys and values, and where in it a fault lies.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use toml::de::DeValue;

use super::usage::UsageError;

pub(super) struct Source<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

impl Source<'_> {
    pub fn line(&self, span: &Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    pub fn fault(&self, span: Range<usize>, why: impl Display) -> UsageError {
        UsageError(format!("{}, line {}: {why}", self.path.display(), self.line(&span)))
    }
}

/// A key as its option is spelt.
pub(super) fn option_name(key: &str) -> String {
    key.to_ascii_lowercase().replace('_', "-")
}

pub(super) fn unknown<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> String {
    let key: String = key.chars().take(64).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&key.to_ascii_lowercase(), name);
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    format!("unknown key {key:?}; the nearest known one is `{nearest}`")
}

pub(super) fn scalar(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(number.to_string()),
        DeValue::Float(number) => Some(number.to_string()),
        _ => None,
    }
}
