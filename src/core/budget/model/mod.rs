//! What each setting is expected to cost in time, and to save in power.
//!
//! These only choose what to try, and centre the measurements. The promise does not rest on them.

mod counter;
mod power;
mod response;

pub use self::counter::Counter;
pub use self::power::{LEAST_SAVING, Power, Spared, modelled_draw};
pub use self::response::{Edges, LEAST_NOISE, Response, TELLING_STRETCH};
