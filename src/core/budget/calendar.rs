//! When to probe. It follows from the wall clock alone, so that all the domains of a machine, and
//! all the nodes of a cluster, speed up and slow down together.

use std::time::Duration;

/// The length of a probe's reading, and of the slow readings that flank it. Equal lengths make
/// the errors of comparing them symmetric, whatever the task's rhythm.
pub const PROBE: Duration = Duration::from_millis(5);

/// The mean length of a cycle. Drift and jitter add at most 22 ms, so a cycle and the probe
/// that ends it fit in the shortest phase that the promise covers.
pub const CYCLE: Duration = Duration::from_micros(CYCLE_US as u64);

const CYCLE_US: i64 = 172_000;
const JITTER_US: i64 = 10_000;
/// The probes wander by more than a whole cycle, so that no periodic task can hide between them.
const DRIFT_US: i64 = 192_000;
const CYCLES_PER_DRIFT: i64 = 16;

/// The time from the start of one probe to the start of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle(i64);

impl Cycle {
    pub fn at(wall: Duration) -> Self {
        let wall = wall.as_micros() as i64;
        let mut cycle = Self(wall / CYCLE_US);
        while cycle.start_us() > wall {
            cycle.0 -= 1;
        }
        cycle
    }

    pub fn later(self, cycles: u32) -> Self {
        Self(self.0 + i64::from(cycles))
    }

    /// When it ends, by the wall clock.
    pub fn end(self) -> Duration {
        Duration::from_micros(self.later(1).start_us().max(0) as u64)
    }

    /// A number from 0 to 1, evenly spread over any run of cycles. A task that should be slow for
    /// a share of its time is slow in the cycles whose draw is below that share.
    pub fn draw(self) -> f64 {
        (self.0 as u64).wrapping_mul(GOLDEN) as f64 / u64::MAX as f64
    }

    /// Whether its probe waits for the very top, which keeps that speed measured. A governor that
    /// climbs by steps can take 30 ms to get there, so most probes settle for nearly.
    pub fn is_thorough(self) -> bool {
        self.0 % 8 == 0
    }

    /// How many standard errors of doubt a step is given the benefit of in this cycle. It is mostly
    /// small, but now and then large enough to retry a step that one bad reading condemned.
    pub fn daring(self) -> f64 {
        0.4 - 0.65 * ((scatter(self.0.rotate_left(32), 1000) + 1) as f64 / 1000.0).ln()
    }

    fn start_us(self) -> i64 {
        let (leg, along) =
            (self.0.div_euclid(CYCLES_PER_DRIFT), self.0.rem_euclid(CYCLES_PER_DRIFT));
        let (from, to) = (scatter(!leg, DRIFT_US), scatter(!(leg + 1), DRIFT_US));
        let drift = from + (to - from) * along / CYCLES_PER_DRIFT;
        self.0 * CYCLE_US + drift + scatter(self.0, JITTER_US)
    }
}

/// 2⁶⁴ over the golden ratio.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash below `limit`. It is spelt out because every build on every node must agree on it.
fn scatter(seed: i64, limit: i64) -> i64 {
    let mixed = (0..3).fold(seed as u64, |x, _| (x ^ (x >> 31)).wrapping_mul(GOLDEN));
    (mixed >> 32) as i64 % limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_are_irregular_and_fit_in_a_phase() {
        for epoch in [0, 1_800_000_000] {
            let mut start = Cycle::at(Duration::from_secs(epoch)).end();
            let (mut shortest, mut longest) = (Duration::MAX, Duration::ZERO);
            for _ in 0..100_000 {
                let end = Cycle::at(start).end();
                (shortest, longest) = (shortest.min(end - start), longest.max(end - start));
                start = end;
            }
            assert!((longest + PROBE).as_secs_f64() < crate::budget::PHASE, "{longest:?}");
            assert!((150..160).contains(&shortest.as_millis()), "{shortest:?}");
        }
    }

    #[test]
    fn draws_are_even_over_a_few_seconds() {
        for first in [0, 77, 10_000_000_000] {
            let low = (first..first + 30).filter(|&k| Cycle(k).draw() < 0.3).count();
            assert!((8..=10).contains(&low), "{low} of 30 from {first}");
        }
    }
}
