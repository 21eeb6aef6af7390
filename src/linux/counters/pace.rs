//! How often one CPU is sampled.

use std::time::Duration;

use super::windows::{Tally, Windows};

/// Shorter than a time slice, so that threads that share a CPU still get windows to themselves.
const WINDOW: Duration = Duration::from_millis(1);
/// With more switches than this in a window, hardly any is clean, so sampling often is wasted.
const CROWDED: f64 = 4.0;
/// A crowded CPU's window. It is long only if the CPU is busy, so that new work is still seen soon.
const CROWDED_WINDOW: (Duration, Duration) = (Duration::from_millis(4), Duration::from_millis(20));
/// A thread that has its CPU to itself needs only this many windows in a reading. Each costs it an
/// interrupt.
const WINDOWS_PER_READING: u32 = 5;
/// Such a thread's longest window, since the next thread there may be credited with one.
const LONGEST_LONE_WINDOW: Duration = Duration::from_millis(5);
/// The share of the time that it must have. A brief visitor may be credited with a whole window.
const LONE: f64 = 0.75;
/// Changing the period interrupts the CPU, so it grows only after this many quanta in a row.
const PATIENCE: u32 = 8;

/// The times between readings of a busy machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cadence {
    /// This bounds the windows.
    pub shortest: Duration,
    /// This sizes the rings.
    pub longest: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The lead's counts between samples.
    pub period: u64,
    /// A quarter of a window at the top speed, which bounds the rate of interrupts.
    shortest: u64,
    lone_window: Duration,
    too_short: u32,
}

fn switches_per(window: Duration, tally: &Tally) -> f64 {
    tally.switches as f64 / tally.heard.max(2 * WINDOW).div_duration_f64(window)
}

impl Pace {
    pub fn new(windows: &Windows, cadence: Cadence) -> Self {
        let period = windows.counts_in(WINDOW);
        let lone_window =
            (cadence.shortest / WINDOWS_PER_READING).clamp(WINDOW, LONGEST_LONE_WINDOW);
        Self { period, shortest: period / 4, lone_window, too_short: 0 }
    }

    fn window(&self, tally: &Tally) -> Duration {
        if tally.heard.is_zero() || switches_per(WINDOW, tally) > CROWDED {
            return CROWDED_WINDOW.1.mul_f64(tally.busy_share()).max(CROWDED_WINDOW.0);
        }
        let most = tally.enabled.mul_f64(LONE);
        let lone = switches_per(self.lone_window, tally) <= 1.0
            && tally.shares.iter().any(|share| share.alone.time + share.mixed.time >= most);
        if lone { self.lone_window } else { WINDOW }
    }

    /// Returns whether the period has changed.
    pub fn review(&mut self, windows: &Windows, tally: &Tally) -> bool {
        if tally.total.time < 2 * WINDOW {
            return false;
        }
        let wanted = windows.counts_in(self.window(tally)).max(self.shortest);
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
    use seeker_core::{Khz, Tid};

    use super::super::group::Lead;
    use super::super::records::Thread;
    use super::*;

    #[test]
    fn the_period_shrinks_at_once_and_grows_with_patience() {
        let mut windows = Windows::new(Lead::Cycles, Khz(3_000_000));
        let (mut pace, mut tally) = (Pace::new(&windows, Cadence::default()), Tally::default());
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

    #[test]
    fn only_a_lone_thread_is_sampled_rarely_and_only_if_readings_are_far_apart() {
        let window = |shortest: u32, threads: &[u32], switches| {
            let cadence = Cadence { shortest: shortest * WINDOW, longest: 25 * WINDOW };
            let mut tally = Tally::default();
            (tally.enabled, tally.switches) = (25 * WINDOW, switches);
            for (tid, &ran) in (1..).map(Tid).zip(threads) {
                tally.share(Thread { pid: tid, tid }).alone.time = ran * WINDOW;
                tally.heard += ran * WINDOW;
            }
            Pace::new(&Windows::new(Lead::Clock, Khz(1)), cadence).window(&tally).as_millis()
        };
        assert_eq!([5, 10, 25, 500].map(|shortest| window(shortest, &[25], 0)), [1, 2, 5, 5]);
        assert_eq!(window(25, &[20, 5], 2), 5, "one brief visit");
        assert_eq!(window(25, &[24, 1], 8), 1, "many visits");
        assert_eq!(window(25, &[13, 12], 2), 1, "long turns");
        assert_eq!(window(25, &[12], 2), 1, "half idle");
    }
}
