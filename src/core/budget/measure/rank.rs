//! One thread of a parallel program: how much of its running is work, and how fast that goes.

use derive_more::{Add, Mul};

use crate::{RankWindow, Sample, Seconds, Tid};

/// Sums of a rank's time.
#[derive(Clone, Copy, Debug, Default, Add, Mul)]
pub struct Effort {
    /// On a CPU, or kept from one by seeker.
    pub running: Seconds,
    /// The part of that which was not waiting.
    pub working: Seconds,
    /// What that work would have taken at full speed.
    pub base: Seconds,
    /// The waits that it was seen to end.
    pub waits: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Rank {
    pub group: Tid,
    /// In the last reading, in this cycle, and since its job last chose a lead.
    pub last: Effort,
    pub cycle: Effort,
    pub lately: Effort,
}

impl Rank {
    /// Takes in a sample in which work took `extra` longer than at full speed. Returns the instructions
    /// and the time of its windows that began and ended in work.
    pub fn see(
        &mut self,
        sample: &Sample,
        all: &[RankWindow],
        extra: f64,
        displaced: Seconds,
    ) -> (f64, Seconds) {
        let seen = sample.waiting.and_then(|waiting| waiting.rank);
        self.group = seen.map_or(self.group, |seen| seen.group);
        let windows = seen.map_or(&[][..], |seen| &all[seen.windows.0..seen.windows.1]).iter();
        let running = Seconds::from(sample.total.time);
        let working = running - sample.waited().waiting.into();
        let waits =
            windows.clone().filter(|it| it.began_waiting && !it.ended_waiting).count() as f64;
        let base = working / (1.0 + extra);
        self.last =
            Effort { running: running + displaced, working: working + displaced, base, waits };
        self.cycle = self.cycle + self.last;
        let work = windows.filter(|window| !window.began_waiting && !window.ended_waiting);
        let instructions: f32 = work.clone().map(|window| window.instructions).sum();
        (instructions.into(), Seconds(work.map(|window| f64::from(window.seconds)).sum()))
    }
}
