//! How busy the CPUs are that seeker does not count. The energy counter covers them too.

use std::time::Duration;

use seeker_core::{CpuSet, Moment};

use crate::procfs::MachineTimes;

/// `/proc/stat` is slow to read on a large machine, and counts in steps of 10 ms.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Unwatched {
    cpus: CpuSet,
    /// When their accounts were last read, and their running time then.
    last: Option<(Moment, Duration)>,
    /// The mean number of them that were busy before that.
    busy: f64,
}

impl Unwatched {
    pub fn new(online: &CpuSet, watched: &CpuSet) -> Self {
        let mut cpus = online.clone();
        cpus.subtract(watched);
        Self { cpus, ..Self::default() }
    }

    /// Their running time in the `span` up to `now`, at the rate of the last second or so.
    pub fn time(&mut self, now: Moment, span: Duration) -> Duration {
        if !self.cpus.is_empty() && self.last.is_none_or(|(then, _)| now - then >= PERIOD) {
            let accounts = MachineTimes::read()
                .unwrap_or_default()
                .cpus
                .into_iter()
                .filter(|&(id, _)| self.cpus.contains(id));
            let ran: Duration = accounts.map(|(_, account)| account.tasks).sum();
            if let Some((then, before)) = self.last.replace((now, ran)) {
                self.busy = ran.saturating_sub(before).div_duration_f64(now - then);
            }
        }
        span.mul_f64(self.busy)
    }
}
