//! The schema, in the SQL that both databases speak.

use anyhow::{Result, ensure};

pub const VERSION: i64 = 1;
pub const CREATE_VERSION: &str =
    "CREATE TABLE IF NOT EXISTS ptop_schema (version INTEGER PRIMARY KEY)";
pub const READ_VERSION: &str = "SELECT MAX(version) FROM ptop_schema";
pub const CREATE_ENERGY: &str = include_str!("schema.sql");

/// What follows a statement's verb. A row that is sent twice has the same key both times.
pub fn into_energy(rows: usize, columns: usize) -> String {
    let row = format!("({})", vec!["?"; columns].join(","));
    format!("INTO ptop_energy VALUES {}", vec![row; rows].join(","))
}

pub fn check(version: i64) -> Result<()> {
    ensure!(
        version == VERSION,
        "its schema is version {version} and this seeker writes version {VERSION}; \
         upgrade seeker, or name another database"
    );
    Ok(())
}
