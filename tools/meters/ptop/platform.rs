//! The platform's parameters: what each device draws.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use seeker_core::{Joules, Watts};
use seeker_toolkit::Lines;
use serde::Deserialize;

use crate::procs::Traffic;

const LARGEST_FILE: usize = 1 << 20;

/// Watts, nanoseconds, bytes or megabytes a second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;
    fn try_from(number: f64) -> Result<Self, Self::Error> {
        let usable = (1e-6..=1e9).contains(&number);
        usable.then_some(Self(number)).ok_or("write a number above 0 and up to 1e9")
    }
}

/// What a device draws with nothing to do, and flat out.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub idle: Watts,
    pub most: Watts,
    /// The idle power was stated for this machine, and is not a default.
    pub idle_is_known: bool,
}

impl Draw {
    /// A missing end of the range keeps the default's proportion to the other.
    fn new(idle: Option<Amount>, most: Option<Amount>, default: (f64, f64)) -> Self {
        let ratio = default.1 / default.0;
        let low = idle.map(|idle| idle.0).or(most.map(|most| most.0 / ratio)).unwrap_or(default.0);
        let high = most.map_or(low * ratio, |most| most.0);
        Self { idle: Watts(low), most: Watts(high), idle_is_known: idle.is_some() }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Platform {
    cpu_idle_watts: Option<Amount>,
    cpu_max_watts: Option<Amount>,
    memory_idle_watts: Option<Amount>,
    memory_max_watts: Option<Amount>,
    miss_latency_ns: Option<Amount>,
    cache_line_bytes: Option<Amount>,
    disk_read_watts: Option<Amount>,
    disk_write_watts: Option<Amount>,
    disk_read_mb_per_s: Option<Amount>,
    disk_write_mb_per_s: Option<Amount>,
    network_receive_watts: Option<Amount>,
    network_send_watts: Option<Amount>,
    network_mb_per_s: Option<Amount>,
}

fn or(amount: Option<Amount>, default: f64) -> f64 {
    amount.map_or(default, |amount| amount.0)
}

fn transfer(bytes: u64, watts: f64, mb_per_s: f64) -> Joules {
    Joules(bytes as f64 / 1e6 / mb_per_s * watts)
}

impl Platform {
    pub fn load(path: &Path) -> Result<Self> {
        let (mut lines, mut text) = (Lines::open(path)?, String::new());
        while let Some(line) = lines.next_line()? {
            text.extend([&*String::from_utf8_lossy(line), "\n"]);
            ensure!(text.len() <= LARGEST_FILE, "{} is past the limit of 1 MiB", path.display());
        }
        Self::parse(&text).with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let platform: Self = toml::from_str(text)?;
        for (device, draw) in [("cpu", platform.cpu(1)), ("memory", platform.memory())] {
            ensure!(draw.idle < draw.most, "{device}_max_watts must be above {device}_idle_watts");
        }
        Ok(platform)
    }

    pub fn cpu(&self, cpus: usize) -> Draw {
        let idle = 4.0 + 0.75 * cpus as f64;
        Draw::new(self.cpu_idle_watts, self.cpu_max_watts, (idle, 4.0 * idle))
    }

    pub fn memory(&self) -> Draw {
        Draw::new(self.memory_idle_watts, self.memory_max_watts, (2.0, 6.0))
    }

    /// How long one cache miss keeps the memory busy, in seconds.
    pub fn miss_time(&self) -> f64 {
        or(self.miss_latency_ns, 80.0) / 1e9
    }

    pub fn memory_bytes(&self, misses: u64) -> u64 {
        (misses as f64 * or(self.cache_line_bytes, 64.0)) as u64
    }

    pub fn disk(&self, bytes: Traffic) -> Joules {
        let (read, write) = (or(self.disk_read_watts, 4.0), or(self.disk_write_watts, 5.0));
        transfer(bytes.inward, read, or(self.disk_read_mb_per_s, 1000.0))
            + transfer(bytes.outward, write, or(self.disk_write_mb_per_s, 500.0))
    }

    pub fn network(&self, bytes: Traffic) -> Joules {
        let speed = or(self.network_mb_per_s, 125.0);
        transfer(bytes.inward, or(self.network_receive_watts, 0.5), speed)
            + transfer(bytes.outward, or(self.network_send_watts, 0.5), speed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_costs_power_over_bandwidth() {
        let text = "\u{feff}disk_write_watts = 6\r\ndisk_write_mb_per_s = 100.0\r\n";
        let written = Traffic { inward: 0, outward: 50_000_000 };
        assert_eq!(Platform::parse(text).unwrap().disk(written), Joules(3.0));
    }

    #[test]
    fn a_mistake_is_refused_by_name_or_place() {
        for (text, wanted) in [
            ("cpu_idle_wats = 3", "cpu_idle_watts"),
            ("\ncpu_idle_watts = 2,5", "line 2"),
            ("network_mb_per_s = 0", "above 0"),
            ("miss_latency_ns = nan", "above 0"),
            ("cpu_idle_watts = 30\ncpu_max_watts = 20", "cpu_max_watts must be above"),
        ] {
            let error = Platform::parse(text).unwrap_err().to_string();
            assert!(error.contains(wanted), "{text}: {error}");
        }
    }
}
