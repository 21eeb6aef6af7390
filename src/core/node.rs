//! What a node draws beside its processors.

use serde::{Deserialize, Serialize};

use crate::{Moment, Watts};

/// The parts of a machine that a figure of energy or power includes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Covers {
    /// The processor packages and their memory.
    #[default]
    Package,
    PackageAndGpus,
    Machine,
    /// A sum of figures that cover different parts. No meter says this.
    Mixed,
}

impl Covers {
    pub const ALL: [Self; 4] = [Self::Package, Self::PackageAndGpus, Self::Machine, Self::Mixed];

    /// A word from a later release is taken to be a mixture.
    pub fn of_word(word: &str) -> Self {
        Self::ALL.into_iter().find(|covers| covers.word() == word).unwrap_or(Self::Mixed)
    }

    /// As JSON, logs and metrics spell it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Package => "package",
            Self::PackageAndGpus => "package_and_gpus",
            Self::Machine => "machine",
            Self::Mixed => "mixed",
        }
    }
}

impl std::fmt::Display for Covers {
    /// It can follow "of the".
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Package => "package",
            Self::PackageAndGpus => "package and GPUs",
            Self::Machine => "machine",
            Self::Mixed => "metered parts",
        })
    }
}

/// What a slow meter of the node last said. It sees all that the energy counter and the GPUs do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeMeter {
    /// Such as `ACPI`.
    pub name: &'static str,
    pub covers: Covers,
    /// The mean between its last two updates.
    pub watts: Watts,
    /// When that last changed.
    pub moved: Moment,
}

/// What the node draws beside [`Reading::energy`](crate::Reading::energy). It changes slowly, and
/// not with the clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rest {
    /// All of it, which is what a delay costs: given, measured or assumed. With no energy counter
    /// it is all but the busy CPUs' own draw. It is zero only if nothing is left out.
    pub priced: Watts,
    /// The part that a reported saving includes: given or measured, and never assumed.
    pub audited: Watts,
    /// The part that the power cap covers.
    pub capped: Watts,
}
