//! A ceiling on a core and on its uncore, and what they can do to work.

use crate::Khz;

/// Stands for the top step of any clock.
pub const LIFTED: Khz = Khz(u32::MAX);

/// The share of its top speed below which a CPU may shed its task. The kernel's figure is 100/117,
/// and interrupts and real-time threads take a little capacity too.
pub const SHEDDING_SPEED: f64 = 0.9;

/// With no uncore to govern, the second is always lifted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub core: Khz,
    pub uncore: Khz,
}

impl Setting {
    pub const LIFTED: Self = Self { core: LIFTED, uncore: LIFTED };
}

impl Default for Setting {
    fn default() -> Self {
        Self::LIFTED
    }
}

/// How much longer than at full speed work takes that is wholly bound by each clock, as fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stretch {
    pub core: f64,
    pub uncore: f64,
}

impl Stretch {
    /// Work has a part that is bound by each clock and a part bound by neither, so none takes more
    /// extra time than this.
    pub fn worst(self) -> f64 {
        self.core.max(self.uncore)
    }
}

/// The share of some slowed time that is delay, if the work takes so much `extra` time.
pub fn delay_share(extra: f64) -> f64 {
    extra / (1.0 + extra)
}
