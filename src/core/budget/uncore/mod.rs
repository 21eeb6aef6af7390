//! The uncore: a second knob, shared by all the tasks of a package.
//!
//! Work's time is a part bound by the core's clock, a part bound by the uncore's, and a part bound
//! by neither. So it grows by no more than the stretch of whichever clock is slowed more. Each
//! [`Clock`] reckons its worst case that way, and one account pays for both.
//!
//! A probe lifts both knobs. At its end each task's `preference` names the best pair of steps for it, by
//! its `surface` of delay. The neediest preference sets the uncore, and the cores are chosen under that.

mod climb;
mod preference;
mod surface;

use self::climb::Climb;
pub use self::preference::Preference;
use super::clock::{Clock, LIFTED};
use super::mix::Setting;
use crate::{DomainId, Khz, Topology, Uncore};

/// A ceiling on an uncore.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct UncoreStep {
    pub khz: Khz,
    /// As a share of the top step.
    pub speed: f64,
}

impl UncoreStep {
    /// How much longer work that is bound by the uncore takes, as a fraction.
    pub fn stretch(self) -> f64 {
        1.0 / self.speed - 1.0
    }

    /// The speed of a core whose worst case is that of this step with the core at `hz`.
    pub fn bound(self, hz: f64, clock: &Clock) -> f64 {
        if self == Self::LIFTED { hz } else { hz.min(clock.top_hz * self.speed) }
    }

    pub fn faster(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

impl Setting for UncoreStep {
    const LIFTED: Self = Self { khz: LIFTED, speed: 1.0 };
}

impl Default for UncoreStep {
    fn default() -> Self {
        Self::LIFTED
    }
}

/// A step of each knob.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steps {
    pub core: Khz,
    pub uncore: UncoreStep,
}

impl Setting for Steps {
    const LIFTED: Self = Self { core: LIFTED, uncore: UncoreStep::LIFTED };
}

/// One uncore as the policy knows it.
#[derive(Clone, Debug)]
pub struct Package {
    pub domains: Vec<DomainId>,
    /// The steps below its top, slowest first.
    pub steps: Vec<UncoreStep>,
    /// Whether its probe has just ended, and the greatest preference so far.
    pub is_choosing: bool,
    pub preference: Option<UncoreStep>,
    pub step: UncoreStep,
    pub climb: Climb,
    top: Khz,
}

impl Package {
    pub fn new(uncore: &Uncore, topology: &Topology) -> Self {
        let top = uncore.top();
        let mut domains: Vec<_> =
            uncore.cpus.iter().filter_map(|cpu| topology.domain_of(cpu)).collect();
        domains.sort_unstable();
        domains.dedup();
        let slower = uncore.steps.iter().filter(|&&khz| khz < top);
        let steps = slower.map(|&khz| UncoreStep { khz, speed: khz.hz() / top.hz() }).collect();
        Self {
            domains,
            steps,
            is_choosing: false,
            preference: None,
            step: UncoreStep::LIFTED,
            climb: Climb::default(),
            top,
        }
    }

    pub fn ceiling(&self) -> Khz {
        self.step.khz.min(self.top)
    }
}
