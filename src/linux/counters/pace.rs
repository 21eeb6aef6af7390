//! How often one CPU is sampled.

use std::time::Duration;

use super::windows::{Tally, Windows};

/// Shorter than a time slice, so that threads that share a CPU still get windows to themselves.
const WINDOW: Duration = Duration::from_millis(1);
/// With more switches than this in a window, hardly any is clean, so sampling often is wasted.
const CROWDED: f64 = 4.0;
const CROWDED_WINDOW: Duration = Duration::from_millis(4);
/// With more than this, counting them slows the work, so they are counted only now and then.
const FRANTIC: f64 = 20.0;
const DEAFNESS: Duration = Duration::from_millis(750);
/// Changing the period interrupts the CPU, so it grows only after this many quanta in a row.
const PATIENCE: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The lead's counts between samples.
    pub period: u64,
    /// A quarter of a window at the top speed, which bounds the rate of interrupts.
    shortest: u64,
    too_short: u32,
    deaf_until: Duration,
}

fn switches_per_window(tally: &Tally) -> f64 {
    tally.switches as f64 / tally.total.time.max(2 * WINDOW).div_duration_f64(WINDOW)
}

impl Pace {
    pub fn new(windows: &Windows) -> Self {
        let period = windows.counts_in(WINDOW);
        Self { period, shortest: period / 4, too_short: 0, deaf_until: Duration::ZERO }
    }

    /// Whether to count context switches in the quantum that starts `now`.
    pub fn listens(&mut self, tally: &Tally, now: Duration) -> bool {
        if now >= self.deaf_until && switches_per_window(tally) > FRANTIC {
            self.deaf_until = now + DEAFNESS;
        }
        now >= self.deaf_until
    }

    /// Returns whether the period has changed.
    pub fn review(&mut self, windows: &Windows, tally: &Tally) -> bool {
        if tally.total.time < 2 * WINDOW {
            return false;
        }
        let crowded = windows.listening.is_none() || switches_per_window(tally) > CROWDED;
        let wanted =
            windows.counts_in(if crowded { CROWDED_WINDOW } else { WINDOW }).max(self.shortest);
        self.too_short = if wanted > self.period * 3 / 2 { self.too_short + 1 } else { 0 };
        let change = self.too_short >= PATIENCE || self.period > wanted * 3 / 2;
        if change {
            (self.period, self.too_short) = (wanted, 0);
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use seeker_core::Khz;

    use super::super::group::Lead;
    use super::*;

    #[test]
    fn the_period_shrinks_at_once_and_grows_with_patience() {
        let mut windows = Windows::new(Lead::Cycles, Khz(3_000_000));
        let (mut pace, mut tally) = (Pace::new(&windows), Tally::default());
        tally.total.time = 25 * WINDOW;
        assert!(!pace.review(&windows, &tally));
        windows.speed_changed(Khz(1_000_000), Duration::ZERO);
        assert!(pace.review(&windows, &tally));
        assert_eq!(pace.period, 1_000_000);
        tally.switches = 2500;
        assert_eq!((1..20).find(|_| pace.review(&windows, &tally)), Some(PATIENCE));
        assert_eq!(pace.period, 4_000_000);
        assert!(!pace.listens(&tally, Duration::ZERO));
        tally.switches = 0;
        assert_eq!([DEAFNESS / 2, DEAFNESS].map(|now| pace.listens(&tally, now)), [false, true]);
    }
}
