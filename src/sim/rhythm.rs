//! How a real program's instruction rate rises and falls, as a loop.

/// Instructions against work, both in seconds' worth at the mean rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Rhythm {
    /// The running totals of work and of instructions, from zero.
    totals: Vec<(f64, f64)>,
}

impl Rhythm {
    /// From spans of some seconds, above zero, and some instructions. `None` if nothing ran.
    pub fn new(spans: &[(f64, f64)]) -> Option<Self> {
        let mut totals = vec![(0.0, 0.0)];
        let (mut seconds, mut instructions) = (0.0, 0.0);
        for span in spans {
            (seconds, instructions) = (seconds + span.0, instructions + span.1);
            totals.push((seconds, instructions));
        }
        totals.iter_mut().for_each(|total| total.1 *= seconds / instructions);
        (instructions > 0.0 && instructions.is_finite() && seconds.is_finite())
            .then_some(Self { totals })
    }

    /// The instructions in the first `work` seconds of work.
    pub fn instructions(&self, work: f64) -> f64 {
        let length = self.totals[self.totals.len() - 1].0;
        let into = work % length;
        let next = self.totals.partition_point(|total| total.0 <= into);
        let (from, to) = (self.totals[next - 1], self.totals[next]);
        work - into + from.1 + (to.1 - from.1) * (into - from.0) / (to.0 - from.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rhythm_loops_and_keeps_the_mean_rate() {
        let rhythm = Rhythm::new(&[(1.0, 300.0), (1.0, 100.0)]).unwrap();
        let got = [0.5, 1.0, 1.5, 2.0, 5.0].map(|work| rhythm.instructions(work));
        assert_eq!(got, [0.75, 1.5, 1.75, 2.0, 5.5]);
        assert_eq!(Rhythm::new(&[(1.0, 0.0)]), None);
    }
}
