//! When to lift. That follows from the wall clock alone, so that all the clocks of a machine, and
//! all the nodes of a cluster, speed up and slow down together.
//!
//! Every build on every node must agree on the times here.

use std::time::Duration;

use crate::Seconds;

/// The length of a probe's three windows: a few samples.
pub const WINDOW: Seconds = Seconds(0.005);

/// The lifts that a mean of their findings covers: some ten seconds of probes.
pub const LIFT_MEMORY: f64 = 48.0;

const BEAT_US: i64 = 172_000;
/// The beats come early and late by these amounts, each drawn afresh after so many beats. They
/// wander at every scale, so no periodic task can hide between them, however few of them are used.
const WANDER_US: [(i64, i64); 3] = [(50_000, 1), (200_000, 16), (6_000_000, 512)];

/// The mean length of a beat, and the greatest.
pub const BEAT: Seconds = Seconds(BEAT_US as f64 / 1e6);
pub const LONGEST_BEAT: Seconds = Seconds(0.25);

/// A cycle lasts for one beat, or for some power of two of them: the *stride*.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Beat(i64);

impl Beat {
    /// The first that begins after `wall`.
    pub fn after(wall: Duration) -> Self {
        let wall = wall.as_micros() as i64;
        let mut beat = Self((wall - Self(wall / BEAT_US).lateness_us()) / BEAT_US + 4);
        while Self(beat.0 - 1).start_us() > wall {
            beat.0 -= 1;
        }
        beat
    }

    /// This or the next one at which a cycle of this stride begins.
    pub fn round_up(self, stride: u32) -> Self {
        Self(self.0 + (-self.0).rem_euclid(stride.into()))
    }

    pub fn is_one_in(self, period: u32) -> bool {
        self.round_up(period) == self
    }

    /// When it begins, by the wall clock.
    pub fn start(self) -> Duration {
        Duration::from_micros(self.start_us().max(0) as u64)
    }

    /// A number from 0 to 1, evenly spread over any run of cycles. Work that should be slow for
    /// a share of its time is slow in the cycles whose draw is below that share.
    pub fn draw(self, stride: u32) -> f64 {
        (self.0.div_euclid(stride.into()) as u64).wrapping_mul(GOLDEN) as f64 / u64::MAX as f64
    }

    /// This or the next beat that is picked from its block of `period`, in the lottery of that number.
    /// A random half of the block is taken again and again, so a node with a long period still shares
    /// its picks with one that has a short one. The period and the stride are powers of two.
    pub fn next_pick(self, lottery: usize, period: u32, stride: u32) -> Self {
        let pick = |block: i64| {
            let (mut size, mut start) = (i64::from(period), block * i64::from(period));
            while size > i64::from(stride) {
                size /= 2;
                start += size * scatter((start + size).rotate_left(8) + lottery as i64, 2);
            }
            Self(start)
        };
        let block = self.0.div_euclid(period.into());
        if pick(block) >= self { pick(block) } else { pick(block + 1) }
    }

    fn lateness_us(self) -> i64 {
        let part = |(most, beats): (i64, i64)| {
            let leg = self.0.div_euclid(beats);
            let [from, to] = [leg, leg + 1].map(|leg| scatter(!leg * beats, most));
            from + (to - from) * self.0.rem_euclid(beats) / beats
        };
        WANDER_US.into_iter().map(part).sum()
    }

    fn start_us(self) -> i64 {
        self.0 * BEAT_US + self.lateness_us()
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

    #[test]
    fn beats_are_irregular_and_each_is_found_by_its_time() {
        for epoch in [10, 1_800_000_000] {
            let first = Beat::after(Duration::from_secs(epoch)).0;
            let lengths = (first..first + 100_000).map(|n| {
                assert_eq!(Beat::after(Beat(n).start()), Beat(n + 1));
                Beat(n + 1).start() - Beat(n).start()
            });
            let (shortest, longest) = (lengths.clone().min().unwrap(), lengths.max().unwrap());
            assert!(Seconds::from(longest) < LONGEST_BEAT, "{longest:?}");
            assert!((95..115).contains(&shortest.as_millis()), "{shortest:?}");
        }
    }

    #[test]
    fn draws_are_even_over_a_few_cycles() {
        for (first, stride) in [(0, 1), (77, 1), (10_000_000_000, 1), (64, 8)] {
            let draws = (0..30).map(|n| Beat(first + n * i64::from(stride)).draw(stride));
            let low = draws.filter(|&draw| draw < 0.3).count();
            assert!((8..=10).contains(&low), "{low} of 30 from {first}");
        }
    }

    #[test]
    fn rare_picks_are_among_the_frequent_ones_and_fall_anywhere() {
        let mut places = std::collections::BTreeSet::new();
        for block in 0..1000 {
            let rare = Beat(block * 128).next_pick(1, 128, 1);
            assert_eq!(rare.next_pick(1, 64, 1), rare);
            places.insert(rare.0 - block * 128);
        }
        assert!(places.len() > 120 && places.last() < Some(&128), "{places:?}");
    }
}
