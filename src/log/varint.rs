//! LEB128 integers. Bincode's take five bytes from 65,536 up, which is too many for counters.

pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn take(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Writes `value` in few bytes if it is near `guess`, on either side.
pub fn put_near(out: &mut Vec<u8>, value: u64, guess: u64) {
    let miss = value.wrapping_sub(guess) as i64;
    put(out, ((miss << 1) ^ (miss >> 63)) as u64);
}

#[inline]
pub fn take_near(input: &mut &[u8], guess: u64) -> Option<u64> {
    let zigzag = take(input)?;
    Some(guess.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))
}
