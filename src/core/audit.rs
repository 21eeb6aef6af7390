//! The sums from which the audit's figures come. Those of tasks, cgroups, nodes and runs can be added.

use derive_more::{AddAssign, Mul};
use serde::{Deserialize, Serialize};

use crate::statistics::{Interval, Z95};

/// With fewer pairs than this, the intervals would say little but what was assumed.
const LEAST_PAIRS: u64 = 3;
/// Each interval is this much wider on either side, for what no window sees, such as a run's start.
const RESOLUTION: f64 = 0.002;

/// Some running, and the part of it that was delay, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, AddAssign)]
pub struct Lost {
    pub seconds: f64,
    /// The doubt that does not average out.
    pub delay: Interval,
    /// The doubt that does.
    pub variance: f64,
}

/// Some energy that was used, and how much more the same work would have taken, in joules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, AddAssign, Mul)]
pub struct Saved {
    pub used: f64,
    pub saved: Interval,
}

/// The sums in a job report of version 1 have none of these names, so they count for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, AddAssign)]
#[serde(default)]
pub struct Pairs {
    /// The control spans that it rests on.
    #[serde(rename = "pairs")]
    pub count: u64,
    pub lost: Lost,
    /// Empty where there is no energy counter.
    pub saved: Saved,
}

/// As fractions. Each is `None` until there are enough pairs.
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
        let (mut sum, mut most, mut error) = (Self::default(), 0, 0.0);
        for run in runs {
            sum += run;
            most = run.count.max(most);
            error += run.lost.variance.sqrt();
        }
        Self { count: most, lost: Lost { variance: error * error, ..sum.lost }, ..sum }
    }

    pub fn audit(&self) -> Audit {
        let Self { count, lost: Lost { seconds, delay, variance }, saved: Saved { used, saved } } =
            *self;
        let noise = Z95 * variance.sqrt() / seconds;
        let slowdown =
            (delay * (1.0 / seconds)).widened(noise + RESOLUTION).map(|it| it / (1.0 - it));
        let saving = (saved * (1.0 / used)).widened(noise + RESOLUTION).map(|it| it / (1.0 + it));
        let known = |it: Interval| {
            (count >= LEAST_PAIRS && it.low < it.mean && it.mean < it.high).then_some(it)
        };
        Audit { pairs: count, slowdown: known(slowdown), saving: known(saving) }
    }
}
