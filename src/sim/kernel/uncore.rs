//! The uncore: its ceiling, and the power that a lower one spares.

use seeker_core::Khz;

use super::{Event, Kernel};
use crate::{Nanos, nanos};

#[derive(Default)]
pub struct RunningUncore {
    /// The ceiling last written, and when the uncore will have followed it.
    asked: Option<(Khz, Nanos)>,
    /// The watts that it draws less than at its top, and up to when those are accounted for.
    spared: f64,
    settled: Nanos,
}

impl Kernel {
    /// A lower ceiling binds at once. A higher one leaves the climb to the firmware.
    pub fn write_uncore(&mut self, khz: Khz) {
        self.run_daemon(nanos(self.quirks.write_cost));
        let rises = self.uncore.asked.is_some_and(|(before, _)| khz > before);
        let lag = self.uncore_model.as_ref().filter(|_| rises).map_or(0, |it| nanos(it.climb));
        let due = self.now.max(self.daemon.busy_until) + lag;
        self.uncore.asked = Some((khz, due));
        self.events.insert((due, Event::Uncore));
    }

    pub(super) fn follow_uncore(&mut self) {
        let Some((khz, _)) = self.uncore.asked.filter(|&(_, due)| due <= self.now) else { return };
        self.settle_uncore();
        self.uncore.spared =
            self.uncore_model.as_ref().map_or(0.0, |it| it.spared(khz) * self.fixed.0);
        (0..self.clocks.len())
            .for_each(|id| self.retune(id, |clock| clock.uncore.actual = Some(khz)));
    }

    pub(super) fn settle_uncore(&mut self) {
        let since = std::mem::replace(&mut self.uncore.settled, self.now);
        self.joules.actual -= self.uncore.spared * (self.now - since) as f64 / 1e9;
    }
}
