//! Percentiles of many times, in bounded memory.

use crate::Nanos;

/// Each bucket is this much wider than the last, which is the error of a percentile.
const GROWTH: f64 = 0.0005;

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// From the bucket `first` on.
    buckets: std::collections::VecDeque<u64>,
    first: usize,
    pub count: u64,
}

impl Histogram {
    pub fn add(&mut self, time: Nanos) {
        let bucket = ((time.max(1) as f64).ln() / GROWTH) as usize;
        if self.buckets.is_empty() {
            self.first = bucket;
        }
        while self.first > bucket {
            self.buckets.push_front(0);
            self.first -= 1;
        }
        let at = bucket - self.first;
        self.buckets.resize(self.buckets.len().max(at + 1), 0);
        self.buckets[at] += 1;
        self.count += 1;
    }

    /// In seconds, the least time that this `share` of them did not pass.
    pub fn percentile(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = ((share * self.count as f64).ceil().max(1.0) as u64, 0);
        let at = self.buckets.iter().position(|count| {
            seen += count;
            seen >= rank
        })?;
        Some((((self.first + at) as f64 + 0.5) * GROWTH).exp() / 1e9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_that_of_the_sorted_times() {
        let (mut random, mut histogram) = (fastrand::Rng::with_seed(1), Histogram::default());
        assert_eq!(histogram.percentile(0.5), None);
        let mut times: Vec<_> = (0..1000).map(|_| random.u64(1..1 << 20) << 10).collect();
        times.iter().for_each(|&time| histogram.add(time));
        times.sort_unstable();
        for (share, rank) in [(0.0, 0), (0.5, 499), (0.99, 989), (1.0, 999)] {
            let ratio = histogram.percentile(share).unwrap() * 1e9 / times[rank] as f64;
            assert!((ratio - 1.0).abs() < GROWTH, "{share}");
        }
    }
}
