//! The power that the energy counter shows, however seldom it moves.

use crate::{Covers, Reading, Seconds, Watts};

/// The time over which a pause of the counter is forgotten.
const MEMORY: Seconds = Seconds(60.0);

#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    /// The mean between its last two updates.
    pub watts: Option<Watts>,
    /// The time between those, if the second came in the last reading.
    pub moved_after: Option<Seconds>,
    /// How long it may go without one. Zero if it moves within any reading.
    pub step: Seconds,
    /// How long it has now.
    pub still: Seconds,
}

impl Counter {
    pub fn observe(&mut self, reading: &Reading) {
        let span = Seconds::from(reading.span);
        self.step = (self.step * (1.0 - (span / MEMORY).min(1.0))).max(reading.energy_step.into());
        self.moved_after = None;
        match reading.energy {
            _ if span == Seconds::ZERO => {}
            None => (self.watts, self.still) = (None, self.still + span),
            Some(energy) if energy.0 == 0.0 => self.still += span,
            Some(energy) => {
                let still = std::mem::take(&mut self.still);
                let time = if self.watts.is_some() || self.step == Seconds::ZERO {
                    still + span
                } else {
                    span.max(self.step)
                };
                self.step = self.step.max(still);
                // A meter's own figure does not depend on when the ticks fell.
                let meter = reading.node_meter.filter(|_| reading.energy_covers != Covers::Package);
                self.watts = Some(meter.map_or(Watts(energy.0 / time.0), |meter| meter.watts));
                self.moved_after = Some(time);
            }
        }
    }
}
