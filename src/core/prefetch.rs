//! A large machine's per-task tables do not fit in a core's cache, and samples come in no order
//! that the hardware could follow. So a walk asks for its entries a little before it needs them.

/// How many entries ahead to ask.
pub const AHEAD: usize = 12;
const LINE: usize = 64;

/// Starts to bring the first `bytes` of `entry` into the cache.
pub fn prefetch<T>(entry: &T, bytes: usize) {
    let start = std::ptr::from_ref(entry).cast::<u8>();
    for offset in (0..bytes).step_by(LINE).chain([bytes - 1]) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    }
}
