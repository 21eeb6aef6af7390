//! What must hold for any bytes in a ring. `fuzz/` runs this for long, and the tests briefly.

use super::records::{Record, Values};

/// The first two bytes choose the record's kind and the group's size. A record that is cut short
/// gives nothing or the same, but for a sample's cgroup, which older kernels leave out.
pub fn perf_record(bytes: &[u8]) {
    let [kind, events, body @ ..] = bytes else { return };
    let parse = |body| match Record::parse((*kind).into(), body, usize::from(1 + events % 3))? {
        Record::Broken => None,
        Record::Sample { spot, thread, at, values } => {
            let values = Values { cgroup: Default::default(), ..values };
            Some(Record::Sample { spot, thread, at, values })
        }
        record => Some(record),
    };
    let whole = parse(body);
    for cut in 0..body.len() {
        assert!(parse(&body[..cut]).is_none_or(|part| Some(part) == whole), "cut at {cut}");
    }
}

#[test]
fn a_mutated_record_is_read_or_dropped() {
    seeker_testkit::mutants("perf_record").for_each(|bytes| perf_record(&bytes));
}
