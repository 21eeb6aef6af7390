//! How often one CPU is sampled.

use std::time::Duration;

use super::windows::{Tally, Windows};

/// Shorter than a time slice, so that threads that share a CPU still get windows to themselves.
const WINDOW: Duration = Duration::from_millis(1);
/// With more switches than this in a window, hardly any is clean, so sampling often is wasted.
const CROWDED: f64 = 4.0;
/// A crowded CPU's window. It is long only if the CPU is busy, so that new work is still seen soon.
const CROWDED_WINDOW: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(20));
/// Changing the period interrupts the CPU, so it grows only after this many quanta in a row.
const PATIENCE: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The lead's counts between samples.
    pub period: u64,
    /// A quarter of a window at the top speed, which bounds the rate of interrupts.
    shortest: u64,
    too_short: u32,
}

fn switches_per_window(tally: &Tally) -> f64 {
    tally.switches as f64 / tally.heard.max(2 * WINDOW).div_duration_f64(WINDOW)
}

impl Pace {
    pub fn new(windows: &Windows) -> Self {
        let period = windows.counts_in(WINDOW);
        Self { period, shortest: period / 4, too_short: 0 }
    }

    /// Returns whether the period has changed.
    pub fn review(&mut self, windows: &Windows, tally: &Tally) -> bool {
        if tally.total.time < 2 * WINDOW {
            return false;
        }
        let window = match tally.heard.is_zero() || switches_per_window(tally) > CROWDED {
            true => CROWDED_WINDOW.1.mul_f64(tally.busy_share()).max(CROWDED_WINDOW.0),
            false => WINDOW,
        };
        let wanted = windows.counts_in(window).max(self.shortest);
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
        (tally.total.time, tally.heard) = (25 * WINDOW, 25 * WINDOW);
        assert!(!pace.review(&windows, &tally));
        windows.speed_changed(Khz(1_000_000), Duration::ZERO);
        assert!(pace.review(&windows, &tally));
        assert_eq!(pace.period, 1_000_000);
        (tally.switches, tally.enabled) = (2500, 500 * WINDOW);
        assert_eq!((1..20).find(|_| pace.review(&windows, &tally)), Some(PATIENCE));
        assert_eq!(pace.period, 4_000_000);
        tally.enabled = tally.total.time;
        assert!((0..PATIENCE).any(|_| pace.review(&windows, &tally)));
        assert_eq!(pace.period, 20_000_000);
    }
}
