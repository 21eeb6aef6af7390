//! Reads the JSON that an earlier command has written, however it was saved since.

use std::path::Path;

use anyhow::{Result, ensure};
use seeker_toolkit::Lines;
use serde::de::DeserializeOwned;

/// Several times the measurement of a machine with the most CPUs.
const MOST_BYTES: usize = 32 << 20;

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let (mut lines, mut text) = (Lines::open(path)?, Vec::new());
    while let Some(line) = lines.next_line()? {
        text.extend(line);
        text.push(b'\n');
        ensure!(text.len() <= MOST_BYTES, "it is past the limit of {} MiB", MOST_BYTES >> 20);
    }
    Ok(serde_json::from_slice(&text)?)
}
