//! The fault that ends a run before it starts.

use seeker_core::SettingsError;

/// Something that the user asked for cannot be: exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl From<SettingsError> for UsageError {
    fn from(error: SettingsError) -> Self {
        Self(error.0)
    }
}

impl From<clap::Error> for UsageError {
    fn from(error: clap::Error) -> Self {
        Self(error.to_string())
    }
}
