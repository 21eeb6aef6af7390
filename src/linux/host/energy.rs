//! The energy used between readings, where there is a counter.

use std::path::Path;
use std::time::Duration;

use seeker_core::Joules;

use crate::meters::EnergyMeter;

#[derive(Debug)]
pub(super) struct Energy {
    meter: Option<EnergyMeter>,
    /// The meter's present span is not the reading's.
    skipping: bool,
    pub longest_wait: Option<Duration>,
}

impl Energy {
    pub fn open(notices: &mut Vec<String>) -> Self {
        let meter = EnergyMeter::open(Path::new("/"));
        let meter = meter
            .map_err(|error| notices.push(format!("energy will not be measured: {error}")))
            .ok();
        let longest_wait = meter.as_ref().and_then(EnergyMeter::longest_wait);
        Self { meter, skipping: true, longest_wait }
    }

    pub fn has_counter(&self) -> bool {
        self.meter.is_some()
    }

    pub fn used(&mut self, notices: &mut Vec<String>) -> Option<Joules> {
        let meter = self.meter.as_mut()?;
        let used = meter.take().total();
        notices.append(&mut meter.take_notes());
        if std::mem::take(&mut self.skipping) { None } else { used }
    }

    /// Counters may start again from zero after a sleep.
    pub fn skip(&mut self) {
        self.skipping = true;
    }
}
