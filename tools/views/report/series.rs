//! Means over time, in a fixed amount of memory however long the run.

use crate::show::ratio;

/// A run is drawn in at most this many bins, and at least half as many.
const BINS: u64 = 480;

/// The bins of a span of `ms` are 2 to this power of milliseconds wide.
fn shift_for(ms: u64) -> u32 {
    (ms.div_ceil(BINS)).next_power_of_two().ilog2()
}

/// The bins that cover a span of `ms`, the last perhaps in part.
pub fn bins_in(ms: u64) -> f64 {
    ms as f64 / (1_u64 << shift_for(ms)) as f64
}

/// A sum and its weight, such as instructions and cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean {
    pub sum: f64,
    pub weight: f64,
}

impl Mean {
    pub fn of(value: f64, weight: f64) -> Self {
        Self { sum: value * weight, weight }
    }

    pub fn add(&mut self, other: Self) {
        (self.sum, self.weight) = (self.sum + other.sum, self.weight + other.weight);
    }

    pub fn value(self) -> Option<f64> {
        ratio(self.sum, self.weight)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    shift: u32,
    /// Only the bins that hold something, in order: most tasks live briefly.
    bins: Vec<(u64, Mean)>,
    pub total: Mean,
}

impl Series {
    /// Spreads `amount` evenly over the `span_ms` that end at `end_ms`.
    pub fn add(&mut self, end_ms: u64, span_ms: u64, amount: Mean) {
        if !(amount.sum + amount.weight).is_finite() {
            return;
        }
        self.total.add(amount);
        let end = end_ms.max(1);
        let start = end.saturating_sub(span_ms.max(1));
        self.widen(shift_for(end));
        for bin in start >> self.shift..=(end - 1) >> self.shift {
            let from = bin << self.shift;
            let inside = end.min(from.saturating_add(1 << self.shift)) - start.max(from);
            let share = inside as f64 / (end - start) as f64;
            self.bin(bin).add(Mean { sum: amount.sum * share, weight: amount.weight * share });
        }
    }

    fn bin(&mut self, bin: u64) -> &mut Mean {
        let place = self.bins.iter().rposition(|&(other, _)| other < bin).map_or(0, |at| at + 1);
        if self.bins.get(place).is_none_or(|&(other, _)| other != bin) {
            self.bins.insert(place, (bin, Mean::default()));
        }
        &mut self.bins[place].1
    }

    fn widen(&mut self, shift: u32) {
        if shift > self.shift {
            for (bin, amount) in std::mem::take(&mut self.bins) {
                let wider = bin >> (shift - self.shift);
                self.bin(wider).add(amount);
            }
            self.shift = shift;
        }
    }

    /// The mean of all of `series` in each bin of a run that lasted for `ms`.
    pub fn means<'a>(series: impl IntoIterator<Item = &'a Self>, ms: u64) -> Vec<Option<f64>> {
        let mut means = vec![Mean::default(); bins_in(ms).ceil() as usize];
        for series in series {
            for &(bin, amount) in &series.bins {
                let wider = bin >> shift_for(ms).saturating_sub(series.shift);
                if let Some(mean) = means.get_mut(wider as usize) {
                    mean.add(amount);
                }
            }
        }
        means.into_iter().map(Mean::value).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeker_testkit::seeded(64))]
        #[test]
        fn each_bin_is_the_mean_of_its_milliseconds(
            spans in prop::collection::vec((1..400_u64, prop::option::of(0.0..9.0)), 1..30),
        ) {
            let (mut series, mut each_ms) = (Series::default(), Vec::new());
            for (ms, value) in spans {
                each_ms.extend((0..ms).map(|_| value));
                if let Some(value) = value {
                    series.add(each_ms.len() as u64, ms, Mean::of(value, ms as f64));
                }
            }
            let length = each_ms.len() as u64;
            let (means, bins) = (Series::means([&series], length), each_ms.chunks(1 << shift_for(length)));
            prop_assert!(means.len() == bins.len() && means.len() as u64 <= BINS);
            for (found, bin) in means.into_iter().zip(bins) {
                let want = ratio(bin.iter().flatten().sum(), bin.iter().flatten().count() as f64);
                prop_assert!((found.unwrap_or(-1.0) - want.unwrap_or(-1.0)).abs() < 1e-9);
            }
        }
    }
}
