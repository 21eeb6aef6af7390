//! Any bytes are read without a panic, and whatever comes out can be written and read again.

#![no_main]

use seeker_log::{Entry, ReadError, Reader, encode};

/// A fuzzer cannot guess checksums, so this gives it a sound frame to fill.
fn framed(payload: &[u8]) -> Vec<u8> {
    let (length, checksum) = (payload.len() as u32, crc32fast::hash(payload));
    let header = [&b"\x89\0FR"[..], &length.to_le_bytes(), &[0; 8], &checksum.to_le_bytes()].concat();
    [&encode([])[..], &header, &crc32fast::hash(&header).to_le_bytes(), payload].concat()
}

fn check(log: &[u8]) {
    let (mut entries, mut reported) = (Vec::<Entry>::new(), 0);
    for item in Reader::new(log) {
        match item {
            Ok(entry) => entries.push(entry),
            Err(ReadError::Damaged { offset, length, .. }) => {
                assert!(offset >= reported && length > 0 && offset + length <= log.len() as u64);
                reported = offset + length;
            }
            Err(_) => {}
        }
    }
    let written = encode(entries.clone());
    let again: Vec<_> = Reader::new(&written[..]).map(Result::unwrap).collect();
    // A NaN differs from itself, but its text does not.
    assert!(again == entries || format!("{again:?}") == format!("{entries:?}"));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes);
    check(&framed(bytes));
});
