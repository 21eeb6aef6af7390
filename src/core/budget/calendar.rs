//! When to probe, and when to audit. Both follow from the wall clock alone, so that all the domains
//! of a machine, and all the nodes of a cluster, speed up and slow down together.
//!
//! The numbers here are not tuning: every build on every node must agree on them.

use std::time::Duration;

use crate::Seconds;

const BEAT_US: i64 = 172_000;
const JITTER_US: i64 = 10_000;
/// The beats wander by more than a whole beat, so that no periodic task can hide between them.
const DRIFT_US: i64 = 192_000;
const BEATS_PER_DRIFT: i64 = 16;

/// The mean length of a beat.
pub const BEAT: Seconds = Seconds(BEAT_US as f64 / 1e6);
/// Drift and jitter add at most 22 ms, and a probe's window must fit too.
pub const LONGEST_BEAT: Seconds = Seconds(0.2);

/// A cycle lasts for one beat, or for some power of two of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Beat(i64);

impl Beat {
    pub fn at(wall: Duration) -> Self {
        let wall = wall.as_micros() as i64;
        let mut beat = Self(wall / BEAT_US);
        while beat.start_us() > wall {
            beat.0 -= 1;
        }
        beat
    }

    pub fn later(self, beats: u32) -> Self {
        Self(self.0 + i64::from(beats))
    }

    /// The next beat at which a cycle of this stride begins.
    pub fn next(self, stride: u32) -> Self {
        let stride = i64::from(stride);
        Self((self.0.div_euclid(stride) + 1) * stride)
    }

    /// When it begins, by the wall clock.
    pub fn start(self) -> Duration {
        Duration::from_micros(self.start_us().max(0) as u64)
    }

    /// A number from 0 to 1, evenly spread over any run of cycles. A task that should be slow for
    /// a share of its time is slow in the cycles whose draw is below that share.
    pub fn draw(self, stride: u32) -> f64 {
        (self.0.div_euclid(stride.into()) as u64).wrapping_mul(GOLDEN) as f64 / u64::MAX as f64
    }

    /// A random number whose distribution is exponential, with a mean of 1.
    pub fn luck(self) -> f64 {
        -((scatter(self.0.rotate_left(32), 1000) + 1) as f64 / 1000.0).ln()
    }

    /// The beat at which the block of `period` beats around this one has its control span.
    /// A random half of the block is taken again and again, so a node that audits rarely still
    /// shares its control spans with one that audits often. Both numbers are powers of two.
    pub fn control(self, period: u32, stride: u32) -> Self {
        let mut size = i64::from(period);
        let mut start = self.0.div_euclid(size) * size;
        while size > i64::from(stride) {
            size /= 2;
            start += size * scatter((start + size).rotate_left(16), 2);
        }
        Self(start)
    }

    fn start_us(self) -> i64 {
        let leg = self.0.div_euclid(BEATS_PER_DRIFT);
        let (from, to) = (scatter(!leg, DRIFT_US), scatter(!(leg + 1), DRIFT_US));
        let drift = from + (to - from) * self.0.rem_euclid(BEATS_PER_DRIFT) / BEATS_PER_DRIFT;
        self.0 * BEAT_US + drift + scatter(self.0, JITTER_US)
    }
}

/// 2⁶⁴ over the golden ratio.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash below `limit`.
fn scatter(seed: i64, limit: i64) -> i64 {
    let mixed = (0..3).fold(seed as u64, |x, _| (x ^ (x >> 31)).wrapping_mul(GOLDEN));
    (mixed >> 32) as i64 % limit
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::TUNING;

    #[test]
    fn beats_are_irregular_and_fit_in_a_phase() {
        for epoch in [0, 1_800_000_000] {
            let first = Beat::at(Duration::from_secs(epoch)).later(2);
            let lengths = (0..100_000).map(|n| first.later(n + 1).start() - first.later(n).start());
            let (shortest, longest) = (lengths.clone().min().unwrap(), lengths.max().unwrap());
            assert!(Seconds::from(longest) + TUNING.window < LONGEST_BEAT, "{longest:?}");
            assert!((150..160).contains(&shortest.as_millis()), "{shortest:?}");
        }
    }

    #[test]
    fn draws_are_even_over_a_few_cycles() {
        for (first, stride) in [(0, 1), (77, 1), (10_000_000_000, 1), (64, 8)] {
            let low = (0..30).filter(|n| Beat(first).later(n * stride).draw(stride) < 0.3).count();
            assert!((8..=10).contains(&low), "{low} of 30 from {first}");
        }
    }

    #[test]
    fn rare_control_spans_are_among_the_frequent_ones_and_fall_anywhere() {
        let mut places = std::collections::BTreeSet::new();
        for block in 0..1000 {
            let rare = Beat(block * 128).control(128, 1);
            assert_eq!(rare.control(64, 1), rare);
            places.insert(rare.0 - block * 128);
        }
        assert!(places.len() > 120 && places.last() < Some(&128), "{places:?}");
    }
}
