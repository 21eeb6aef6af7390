//! A running median of small positive fractions, in one number.

use super::tuning::TUNING;

/// Each observation moves it a step towards itself, so it rests where half lie on each side.
/// The first steps are the longest.
#[derive(Clone, Copy, Debug)]
pub struct Median {
    value: f64,
    count: f64,
}

impl Default for Median {
    fn default() -> Self {
        Self { value: TUNING.first_median, count: 0.0 }
    }
}

impl Median {
    pub fn value(self) -> f64 {
        self.value
    }

    pub fn add(&mut self, observed: f64) {
        self.count = (self.count + 1.0).min(TUNING.noise_spans);
        let step = 1.0 + 2.0 / (1.0 + self.count);
        self.value = if observed > self.value { self.value * step } else { self.value / step };
        self.value = self.value.max(TUNING.least_median);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outliers_do_not_move_it_far() {
        let mut median = Median::default();
        [0.04, 0.05, 9.0, 0.05, 0.04].iter().cycle().take(200).for_each(|&value| median.add(value));
        assert!((0.04..0.06).contains(&median.value()), "{median:?}");
    }
}
