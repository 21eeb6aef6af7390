use seeker_core::{Khz, Tid};

use super::*;

const FIXTURE: &str = include_str!("v1.jsonl");

#[test]
fn a_version_1_journal_reads_whole() {
    let entries = parse(FIXTURE, "fixture").unwrap();
    let [
        Entry::Governor { original, tunables, .. },
        Entry::Ceiling { ours, .. },
        Entry::Mask(mask),
    ] = &entries.into_values().collect::<Vec<_>>()[..]
    else {
        panic!("not the three entries");
    };
    assert_eq!((original.as_str(), tunables.len()), ("schedutil", 1));
    assert_eq!(ours, &[Khz(1_400_000), Khz(2_200_000)]);
    assert_eq!((mask.tid, mask.original.to_string()), (Tid(4242), "0-3".into()));
}

#[test]
fn a_journal_cut_anywhere_reads_as_its_whole_lines() {
    for cut in 0..FIXTURE.len() {
        let whole = FIXTURE[..cut].rfind('\n').map_or(0, |end| end + 1);
        assert_eq!(
            parse(&FIXTURE[..cut], "fixture").unwrap(),
            parse(&FIXTURE[..whole], "fixture").unwrap()
        );
    }
}

#[test]
fn a_journal_from_before_a_reboot_owes_nothing() {
    assert!(parse(FIXTURE, "another boot").unwrap().is_empty());
}

#[test]
fn a_version_2_journal_reads_whole() {
    let entries = parse(include_str!("v2.jsonl"), "fixture").unwrap();
    let [Entry::Mask(mask), Entry::Saved { values, .. }] =
        &entries.into_values().collect::<Vec<_>>()[..]
    else {
        panic!("not the two entries");
    };
    assert!(mask.generation.is_some());
    let [
        SavedValue {
            entry: Entry::Ceiling { ours, .. }, overwritten: true, showing: false, ..
        },
    ] = &values[..]
    else {
        panic!("not the saved ceiling: {values:?}");
    };
    assert_eq!(ours, &[Khz(1_100_000)]);
}

#[test]
fn a_version_3_journal_reads_whole() {
    let entries = Vec::from_iter(parse(include_str!("v3.jsonl"), "fixture").unwrap().into_values());
    let [Entry::Limit { original: 2_400_000, ours, .. }] = &entries[..] else {
        panic!("not the uncore's ceiling: {entries:?}");
    };
    assert_eq!(ours, &[1_200_000, 2_400_000]);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let dir = RuntimeDir::create(&folder.path().join("run")).unwrap();
    dir.open(NAME, OFlag::O_WRONLY | OFlag::O_CREAT).unwrap().set_len(MAX_BYTES + 1).unwrap();
    assert!(Journal::open(dir).unwrap_err().to_string().contains("limit of 1 GiB"));
}
