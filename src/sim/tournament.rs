//! The least of some changing values, in logarithmic time.

use std::ops::Range;

/// A binary tree in an array. Each node holds the least leaf under it, and that leaf's place.
pub struct Tournament<T = u32>(Vec<(T, u32)>);

impl<T: Copy + Ord> Tournament<T> {
    /// With `len` values, at least one, all equal to `value`.
    pub fn new(len: usize, value: T) -> Self {
        let mut nodes = vec![(value, 0); len];
        nodes.extend((0..len as u32).map(|place| (value, place)));
        (1..len).rev().for_each(|node| nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]));
        Self(nodes)
    }

    pub fn set(&mut self, place: usize, value: T) {
        let mut node = self.0.len() / 2 + place;
        self.0[node].0 = value;
        while node > 1 {
            node /= 2;
            let least = self.0[2 * node].min(self.0[2 * node + 1]);
            if std::mem::replace(&mut self.0[node], least) == least {
                break;
            }
        }
    }

    /// The least value, and the first place that has it.
    pub fn least(&self) -> (T, usize) {
        (self.0[1].0, self.0[1].1 as usize)
    }

    /// The first of some places that has the least value among them.
    pub fn least_among(&self, places: Range<usize>) -> Option<usize> {
        let leaves = self.0.len() / 2;
        let (mut low, mut high) = (leaves + places.start, leaves + places.end);
        let mut least = *self.0.get(low).filter(|_| low < high)?;
        while low < high {
            // The nodes at the two ends cover only places in the range, which their parents may not.
            least = least.min(self.0[low]).min(self.0[high - 1]);
            (low, high) = (low.div_ceil(2), high / 2);
        }
        Some(least.1 as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_search_at_every_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 1..40 {
            let (mut tree, mut values) = (Tournament::new(len, 3), vec![3; len]);
            for _ in 0..200 {
                assert_eq!(Some(tree.least()), values.iter().copied().zip(0..).min());
                let first = rng.usize(..len);
                let places = first..rng.usize(first..=len);
                let want = places.clone().min_by_key(|&place| values[place]);
                assert_eq!(tree.least_among(places), want);
                let (place, value) = (rng.usize(..len), rng.u32(..6));
                tree.set(place, value);
                values[place] = value;
            }
        }
    }
}
