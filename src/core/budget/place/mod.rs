//! Keeps work that can bear a slow clock on one.

mod mover;
mod siblings;
mod spare;

pub use self::mover::Mover;
pub use self::spare::Spare;
