//! The mean of all values at first, and then of about the last so many.

#[derive(Clone, Copy, Debug, Default)]
pub struct RunningMean {
    pub value: f64,
    pub weight: f64,
}

impl RunningMean {
    pub fn add(&mut self, value: f64, weight: f64, memory: f64) {
        self.weight = (self.weight + weight).min(memory.max(weight));
        self.value += (value - self.value) * (weight / self.weight);
    }
}
