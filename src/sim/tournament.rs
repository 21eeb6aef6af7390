//! The least of some changing values, in logarithmic time.

/// A binary tree in an array. Each node holds the least leaf under it, and that leaf's place.
pub struct Tournament(Vec<(u32, u32)>);

impl Tournament {
    /// With `len` values, at least one, all equal to `value`.
    pub fn new(len: usize, value: u32) -> Self {
        let mut nodes = vec![(value, 0); len];
        nodes.extend((0..len as u32).map(|place| (value, place)));
        (1..len).rev().for_each(|node| nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]));
        Self(nodes)
    }

    pub fn set(&mut self, place: usize, value: u32) {
        let mut node = self.0.len() / 2 + place;
        self.0[node].0 = value;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
        }
    }

    /// The least value, and the first place that has it.
    pub fn least(&self) -> (u32, usize) {
        (self.0[1].0, self.0[1].1 as usize)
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
                let (place, value) = (rng.usize(..len), rng.u32(..6));
                tree.set(place, value);
                values[place] = value;
            }
        }
    }
}
