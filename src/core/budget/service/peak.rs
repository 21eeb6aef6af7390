//! The greatest value seen lately.

use crate::Moment;
use crate::budget::tuning::TUNING;

/// A value counts for between one and two of [`peak_memory`](crate::budget::tuning::Tuning).
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    began: Moment,
    present: f64,
    previous: f64,
}

impl Peak {
    pub fn add(&mut self, value: f64, now: Moment) {
        if TUNING.peak_memory <= (now - self.began).into() {
            let previous = self.aged(now)[0];
            *self = Self { began: now, present: 0.0, previous };
        }
        self.present = self.present.max(value);
    }

    /// Zero if there is none.
    pub fn value(&self, now: Moment) -> f64 {
        let [present, previous] = self.aged(now);
        present.max(previous)
    }

    fn aged(&self, now: Moment) -> [f64; 2] {
        match crate::Seconds::from(now - self.began) / TUNING.peak_memory {
            ..1.0 => [self.present, self.previous],
            ..2.0 => [self.present, 0.0],
            _ => [0.0; 2],
        }
    }
}
