//! What the audit has measured. See `budget/auditor.rs` for the experiment.

use serde::{Deserialize, Serialize};

use crate::{Interval, Ratio};

/// With fewer pairs than this, the spread between them is too poorly known to give an interval.
const LEAST_PAIRS: f64 = 3.5;
/// No interval is narrower than this on either side. The pairs may agree perfectly and still
/// miss something brief, such as the first seconds of a run.
const RESOLUTION: f64 = 0.003;
/// Student's interval assumes normal errors. Real programs' rates have heavier tails, and in
/// simulations it held the truth 92 times in 100 without this factor.
const HEAVY_TAILS: f64 = 1.2;

/// The sums of some pairs of spans. Those of several runs, nodes or cgroups can be added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pairs {
    pub count: u64,
    /// Time for the same work, governed over ungoverned.
    pub time: Ratio,
    /// Energy likewise. It is empty where there is no energy counter.
    pub energy: Ratio,
}

impl std::ops::AddAssign for Pairs {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.time += other.time;
        self.energy += other.energy;
    }
}

/// Measured against control spans, as fractions. Each is `None` until there are enough pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub pairs: u64,
    pub slowdown: Option<Interval>,
    pub saving: Option<Interval>,
}

impl Pairs {
    /// Pools runs that had the same control spans, as the nodes of a job do. Their errors may be
    /// the same too, so n such runs give no narrower an interval than one of them.
    pub fn concurrent(runs: impl IntoIterator<Item = Self>) -> Self {
        let (mut sum, mut most, mut count) = (Self::default(), 0, 0.0);
        for run in runs.into_iter().filter(|run| run.count > 0) {
            sum += run;
            most = run.count.max(most);
            count += 1.0;
        }
        sum.time.inflate(count);
        sum.energy.inflate(count);
        Self { count: most, ..sum }
    }

    pub fn audit(&self) -> Audit {
        let change = |ratio: &Ratio, sign: f64| {
            let ratio = ratio.interval(LEAST_PAIRS)?;
            Some(Interval::around(
                sign * (ratio.mean - 1.0),
                (ratio.half_width() * HEAVY_TAILS).hypot(RESOLUTION),
            ))
        };
        Audit {
            pairs: self.count,
            slowdown: change(&self.time, 1.0),
            saving: change(&self.energy, -1.0),
        }
    }
}

/// Some work in the two spans of one pair. Its slowdown is `control ÷ governed − 1`.
/// The pairs of several tasks can be added.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// The work done in the time that the pair stands for, in seconds at its mean rate.
    pub governed: f64,
    /// The work that the same time would have done at the control span's rate.
    pub control: f64,
}

impl std::ops::AddAssign for Progress {
    fn add_assign(&mut self, other: Self) {
        self.governed += other.governed;
        self.control += other.control;
    }
}

impl Progress {
    /// As one pair, in which the machine used `energy` times the control span's for the same work.
    pub fn pair(self, energy: Option<f64>) -> Pairs {
        Pairs {
            count: 1,
            time: Ratio::of(self.control, self.governed),
            energy: energy.map_or_else(Ratio::default, |energy| {
                // The weight favours neither span, so that noise in either averages out.
                let weight = (self.governed + self.control) / (1.0 + energy);
                Ratio::of(weight * energy, weight)
            }),
        }
    }
}
