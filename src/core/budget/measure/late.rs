//! The delay that probes miss.
//!
//! Caches and memory may follow a clock late, which makes a long
//! lift gain more than its probe did. That is taken to be a share of the *exposure*: the part of the
//! worst case that the probes have not explained.

use super::correction::{Bounds, Correction};
use crate::Seconds;
use crate::budget::schedule::LONG_LIFTS;
use crate::comparison::{Comparison, Edge};

/// How far one payer's share may lie from its machine's, as a standard error.
const OWN_DOUBT: f64 = 0.035;
/// The share is at least nothing, and at most all of the worst case.
pub const RANGE: [f64; 2] = [0.0, 1.0];
/// The running over which the greatest gain that a clock could explain fades.
const REACH_MEMORY: Seconds = Seconds(30.0);

/// Some running, and the integrals of what it showed.
#[derive(Clone, Copy, Debug, Default, derive_more::AddAssign)]
pub struct Part {
    pub time: Seconds,
    /// Its instructions, raised to what the probes say that they would have been at full speed.
    pub work: f64,
    pub exposure: Seconds,
    /// The gain that it was charged for, and the gain that a slow clock cost it beyond that.
    pub charged: Seconds,
    pub sag: Seconds,
}

/// The three windows of a long lift.
#[derive(Clone, Copy, Debug, Default)]
pub struct LongWindows {
    pub parts: [Part; 3],
    /// The clipping must not depend on the phase that a lift began in, or it would favour one side.
    most: f64,
}

impl LongWindows {
    /// Notes some running, at which its clock could explain a gain of `most`.
    pub fn run(&mut self, time: Seconds, most: f64) {
        self.most = most.max(self.most * (1.0 - (time / REACH_MEMORY).min(1.0)));
    }

    /// The running that the comparison stands for.
    pub fn time(&self) -> Seconds {
        self.parts[0].time + self.parts[2].time
    }

    fn compare(&self, expected: f64, edge: impl Fn(Part, Part) -> Edge) -> Option<Comparison> {
        let [before, inside, after] = self.parts.map(|it| (it.time > Seconds::ZERO).then_some(it));
        let edges = [before, after].map(|outer| Some(edge(outer?, inside?)));
        Comparison::of(edges, expected, self.most)
    }

    /// The gain beyond the probes'.
    pub fn late(&self, expected: f64) -> Option<Comparison> {
        self.compare(expected, |outer, inside| Edge {
            gain: (inside.work / inside.time.0 / (outer.work / outer.time.0)).ln(),
            exposure: outer.exposure / outer.time - inside.exposure / inside.time,
        })
        .filter(|it| it.whole_exposure > 0.0)
    }

    /// The gain that was charged for and not had, because a power limit holds lifted clocks back.
    /// Work that was not slowed counts too, since it loses the power that the others had left it.
    pub fn limited(&self, expected: f64) -> Option<Comparison> {
        self.compare(expected, |outer, inside| Edge {
            gain: outer.sag / outer.time - inside.sag / inside.time - inside.charged / inside.time,
            exposure: outer.charged / outer.time,
        })
    }
}

/// One payer's share starts from its machine's, and its own evidence may overrule that.
pub fn revise_own(own: &mut Correction, machine: &Correction) -> Bounds {
    let mut prior: [_; LONG_LIFTS] = machine.steps();
    prior[0].estimate.variance += OWN_DOUBT.powi(2);
    own.revise(prior, RANGE)
}
