//! Which periods are governed. That follows from the time of day, so a job's nodes agree on it.

use std::time::Duration;

/// A period that is joined within this share of its start counts as whole.
const LEEWAY: f64 = 0.1;

/// Periods are numbered from the Unix epoch, and periods 2n and 2n + 1 are pair n.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    pub period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub number: u64,
    pub is_whole: bool,
    pub left: Duration,
}

impl Calendar {
    /// The period at this time since the epoch, or the one that is about to begin.
    pub fn at(self, time: Duration) -> Slot {
        let position = time.div_duration_f64(self.period);
        let number = (position + LEEWAY).floor();
        let left = self.period.mul_f64(1.0 - (position - number));
        Slot { number: number as u64, is_whole: position - number < LEEWAY, left }
    }
}

impl Slot {
    pub fn pair(self) -> u64 {
        self.number / 2
    }

    /// A random order within each pair keeps any rhythm in the load from favouring either side.
    pub fn is_governed(self) -> bool {
        // SplitMix64, spelt out so that no library's new version can make nodes disagree.
        let bits = self.pair().wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (bits >> 63 == 1) == self.number.is_multiple_of(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALENDAR: Calendar = Calendar { period: Duration::from_secs(120) };
    const FIRST: u64 = 15_000_000;

    fn at(period: u64, seconds: f64) -> Slot {
        CALENDAR.at(Duration::from_secs_f64(120.0 * (FIRST + period) as f64 + seconds))
    }

    #[test]
    fn nodes_agree_whenever_they_start_and_only_a_whole_period_counts() {
        for (seconds, is_whole, left) in
            [(-0.5, true, 120.5), (0.5, true, 119.5), (60.0, false, 60.0)]
        {
            let slot = at(0, seconds);
            assert_eq!((slot.number, slot.is_whole), (FIRST, is_whole));
            assert!((slot.left.as_secs_f64() - left).abs() < 1e-3);
        }
    }

    #[test]
    fn each_pair_has_one_governed_period_in_an_order_with_no_rhythm() {
        let first = |pair| at(2 * pair, 0.0).is_governed();
        assert!((0..2000).all(|pair| first(pair) != at(2 * pair + 1, 0.0).is_governed()));
        for apart in 1..20 {
            let alike = (0..2000).filter(|&pair| first(pair) == first(pair + apart)).count();
            assert!((920..1080).contains(&alike), "{alike} of 2000, {apart} apart");
        }
        let order: String = (0..16).map(|pair| if first(pair) { 'G' } else { 'F' }).collect();
        assert_eq!(order, "FGFGFGFFFFFFFGFF", "nodes with different releases must agree");
    }
}
