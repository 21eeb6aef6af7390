//! The energy used between readings, where there is a counter.

use std::path::Path;
use std::time::Duration;

use seeker_core::Joules;

use crate::meters::EnergyMeter;

#[derive(Debug)]
pub(super) struct Energy {
    meter: Option<EnergyMeter>,
    last: Option<Joules>,
    pub longest_wait: Option<Duration>,
}

impl Energy {
    pub fn open(notices: &mut Vec<String>) -> Self {
        let meter = EnergyMeter::open(Path::new("/"));
        let meter = meter
            .map_err(|error| notices.push(format!("energy will not be measured: {error}")))
            .ok();
        Self { longest_wait: meter.as_ref().and_then(EnergyMeter::longest_wait), meter, last: None }
    }

    pub fn used(&mut self) -> Option<Joules> {
        let total = self.meter.as_mut()?.total().ok();
        let before = std::mem::replace(&mut self.last, total);
        Some(total? - before?)
    }

    /// Counters may start again from zero after a sleep.
    pub fn skip(&mut self) {
        self.last = None;
    }
}
