//! When to stop listening for context switches and forks.
//!
//! Each costs a little: while any CPU counts switches, even with its event disabled, the kernel
//! does extra work at every switch on every CPU. That is felt only in a storm of them. If no work
//! runs unbroken meanwhile, there is nothing to measure either, and all CPUs stop listening for a while.

use std::time::Duration;

use super::tally::Tally;

/// The time over which they are counted for each verdict.
const OBSERVATION: Duration = Duration::from_millis(100);
/// A storm has more than this many of either in a second, which costs about 0.4 % of a CPU.
const SWITCHES: f64 = 50_000.0;
const FORKS: f64 = 2_000.0;
/// Unbroken work is worth measuring if it is this much of one CPU's.
const WORTH_MEASURING: f64 = 0.1;
/// The first and the longest back-off. Each change interrupts every CPU, so they grow rarer.
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(1500), Duration::from_secs(8));

#[derive(Debug, Default)]
pub struct Storm {
    /// When the present observation began, or the next begins.
    observed_from: Duration,
    switches: u64,
    forks: usize,
    unbroken: Duration,
    /// The last back-off, if the storm has not let up since.
    back_off: Duration,
}

impl Storm {
    pub fn see(&mut self, tally: &Tally) {
        self.switches += tally.switches;
        self.unbroken += tally.shares.iter().map(|share| share.alone.time).sum();
    }

    /// Whether to listen in the quantum that starts `now`, after one with so many `forks`.
    pub fn listens(&mut self, now: Duration, forks: usize) -> bool {
        // Forks that are heard during a back-off belong to no observation.
        self.forks += if now > self.observed_from { forks } else { 0 };
        if now >= self.observed_from + OBSERVATION {
            let seconds = (now - self.observed_from).as_secs_f64();
            let storm = (self.switches as f64 / SWITCHES).max(self.forks as f64 / FORKS) > seconds
                && self.unbroken.as_secs_f64() < WORTH_MEASURING * seconds;
            let longer = (self.back_off * 2).clamp(BACK_OFF.0, BACK_OFF.1);
            let back_off = if storm { longer } else { Duration::ZERO };
            *self = Self { observed_from: now + back_off, back_off, ..Self::default() };
        }
        now >= self.observed_from
    }
}

#[cfg(test)]
mod tests {
    use seeker_core::Tid;

    use super::super::{CgroupId, Thread};
    use super::*;

    const QUANTUM: Duration = Duration::from_millis(25);

    /// The share of a minute's quanta in which it listens.
    fn listening(switches_per_second: u64, forks_per_second: usize, unbroken: Duration) -> f64 {
        let (mut storm, mut tally) = (Storm::default(), Tally::default());
        tally.switches = switches_per_second / 40;
        tally.share(Thread { pid: Tid(1), tid: Tid(1) }, CgroupId(0)).alone.time = unbroken;
        let heard = (1..=2400).filter(|&tick| {
            let listens = storm.listens(QUANTUM * tick, forks_per_second / 40);
            if listens {
                storm.see(&tally);
            }
            listens
        });
        heard.count() as f64 / 2400.0
    }

    #[test]
    fn only_a_storm_with_nothing_to_measure_beside_it_stops_the_counting() {
        assert!((0.01..0.02).contains(&listening(300_000, 0, Duration::ZERO)));
        assert!((0.01..0.02).contains(&listening(0, 5000, Duration::ZERO)));
        assert_eq!(listening(300_000, 5000, QUANTUM), 1.0);
        assert_eq!(listening(20_000, 1000, Duration::ZERO), 1.0);
    }
}
