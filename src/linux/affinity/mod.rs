//! Narrowing threads' affinities within what their owners allow, and widening them again.

mod mask;
mod narrowed;
mod placer;
mod restore;

pub use mask::Masks;
pub(crate) use narrowed::Narrowed;
pub(crate) use placer::Placer;
pub(crate) use restore::restore;
