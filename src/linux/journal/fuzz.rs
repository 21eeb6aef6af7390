//! What must hold for any bytes in the journal. `fuzz/` runs this for long, and the tests briefly.

use super::{Header, Key, Line, VERSION, append, parse};

const BOOT: &str = "fixture";

/// What is read can be written and read again, and a torn last line changes nothing.
pub fn journal(bytes: &[u8]) {
    let Ok(entries) = parse(&String::from_utf8_lossy(bytes), BOOT) else { return };
    let mut text = Vec::new();
    append(&mut text, &Header { seeker_journal: VERSION, boot: BOOT.into() });
    entries.values().for_each(|entry| append(&mut text, &Line::<_, Key>::Record(entry)));
    text.extend(bytes.iter().filter(|&&byte| byte != b'\n'));
    assert_eq!(parse(&String::from_utf8_lossy(&text), BOOT), Ok(entries));
}

#[test]
fn a_mutated_journal_is_read_or_refused() {
    seeker_testkit::mutants("journal").for_each(|bytes| journal(&bytes));
}
