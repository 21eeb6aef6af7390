//! Something in seeker's way, with its cure.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The machine cannot be governed.
    Fatal,
    /// It can, but not by this user.
    Privilege,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub cause: String,
    pub cure: String,
}

impl Problem {
    pub(crate) fn new(
        severity: Severity,
        cause: impl fmt::Display,
        cure: impl Into<String>,
    ) -> Self {
        Self { severity, cause: cause.to_string(), cure: cure.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.cure)
    }
}
