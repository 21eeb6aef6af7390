//! What the rules match, and what a change of them loosens.

mod census;
mod coverage;
mod loosening;
mod unmatched;

pub use census::Population;
pub use coverage::{list, unmatched_order};
pub use loosening::loosened;
pub use unmatched::Unmatched;
