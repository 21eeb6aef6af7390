//! Judges the budget policy on a seeded corpus of simulated runs.
//!
//! The `corpus` makes each [`Case`] from its family and a seed. The `judge` runs it and holds the
//! promise and the audit against the simulator's truth, and the `oracle` finds what fixed speeds
//! could have saved. A [`Board`] sums the runs up by family. None of this imports the policy's models.

#![forbid(unsafe_code)]

mod board;
mod case;
mod corpus;
mod judge;
mod oracle;

pub use board::{Board, Row};
pub use case::Case;
pub use corpus::{Corpus, FAMILIES, Family};
pub use judge::{Run, Verdict};
