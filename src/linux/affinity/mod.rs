//! Narrowing threads' affinities within what their owners allow, and widening them again.

mod mask;
mod ownership;
mod placer;
mod restore;

pub use mask::Masks;
pub(crate) use placer::Placer;
pub(crate) use restore::restore;
