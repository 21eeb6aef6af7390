//! A file's header and the envelope of its frames. Integers are little-endian.

/// The first bytes of every log.
pub const MAGIC: [u8; 8] = *b"\x89SEEKER\n";
pub const VERSION: u32 = 1;
pub const FILE_HEADER: usize = MAGIC.len() + size_of_val(&VERSION);

/// It holds a NUL, which no name from the kernel can, so a name cannot pose as a frame.
const SYNC: [u8; 4] = *b"\x89\0FR";
/// The sync marker, length, time, the payload's checksum, and the checksum of those four.
pub const HEADER: usize = 24;
pub const MAX_PAYLOAD: usize = 8 << 20;

pub fn file_header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

pub fn append(out: &mut Vec<u8>, ms: u64, payload: &[u8]) {
    let start = out.len();
    out.extend(SYNC);
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend(ms.to_le_bytes());
    out.extend(crc32fast::hash(payload).to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend(payload);
}

/// What stands at the start of some bytes.
pub enum Found {
    File {
        version: u32,
    },
    Frame {
        ms: u64,
        length: usize,
    },
    /// The start of a header or frame, which needs this many bytes in all.
    Partial(usize),
    /// A sound header with a payload that fails its checksum: this many bytes in all.
    Spoilt(usize),
    Junk,
}

pub fn identify(bytes: &[u8]) -> Found {
    let starts_like = |mark: &[u8]| bytes.iter().zip(mark).all(|(a, b)| a == b);
    let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
    if starts_like(&MAGIC) {
        return match bytes.len() {
            ..FILE_HEADER => Found::Partial(FILE_HEADER),
            _ => Found::File { version: word(MAGIC.len()) },
        };
    }
    if !starts_like(&SYNC) {
        return Found::Junk;
    }
    if bytes.len() < HEADER {
        return Found::Partial(HEADER);
    }
    // The header's own checksum tells a damaged length from a frame still being written.
    let length = word(4) as usize;
    if length > MAX_PAYLOAD || crc32fast::hash(&bytes[..20]) != word(20) {
        return Found::Junk;
    }
    match bytes.get(HEADER..HEADER + length) {
        None => Found::Partial(HEADER + length),
        Some(payload) if crc32fast::hash(payload) != word(16) => Found::Spoilt(HEADER + length),
        Some(_) => Found::Frame { ms: u64::from(word(12)) << 32 | u64::from(word(8)), length },
    }
}

/// How many leading bytes cannot start a header or a frame.
pub fn junk_length(bytes: &[u8]) -> usize {
    bytes.iter().position(|&byte| byte == SYNC[0]).unwrap_or(bytes.len())
}
