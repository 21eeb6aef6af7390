//! What the reader makes of whole, cut, damaged and hostile logs.

use std::io::{self, Read};

use proptest::prelude::*;
use seeker_log::*;

use crate::samples::{
    at, entries, version_1, with_audit, with_cap, with_rest, with_uncore, with_waiting,
};
use crate::writer::state;

const VERSION_1: &[u8] = include_bytes!("version-1.log");
const FILE_HEADER: usize = 12;
const MAX_PAYLOAD: u32 = 8 << 20;

fn read(source: impl Read) -> (Vec<Entry>, Vec<ReadError>) {
    let (mut entries, mut errors) = (Vec::new(), Vec::new());
    for item in Reader::new(source) {
        match item {
            Ok(entry) => entries.push(entry),
            Err(error) => errors.push(error),
        }
    }
    (entries, errors)
}

/// A frame's header, built from the manual's description and not by the crate.
fn header(length: u32, checksum: u32) -> Vec<u8> {
    let mut bytes =
        [&b"\x89\0FR"[..], &length.to_le_bytes(), &[0; 8], &checksum.to_le_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn log_of(payload: &[u8]) -> Vec<u8> {
    [&encode([]), &header(payload.len() as u32, crc32fast::hash(payload)), payload].concat()
}

/// Where each frame lies, and the entries in it. A frame spans less than a second.
fn frames<'a>(log: &[u8], mut entries: &'a [Entry]) -> Vec<(std::ops::Range<usize>, &'a [Entry])> {
    let (mut start, mut frames) = (FILE_HEADER, Vec::new());
    while start < log.len() {
        let length = u32::from_le_bytes(log[start + 4..start + 8].try_into().unwrap());
        let count = entries.iter().take_while(|e| (e.at - entries[0].at).as_secs() == 0).count();
        frames.push((start..start + 24 + length as usize, entries.split_off(..count).unwrap()));
        start += 24 + length as usize;
    }
    frames
}

/// Gives one byte at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

#[test]
fn a_version_1_log_with_an_audit_opens() {
    let (entries, errors) = read(&include_bytes!("version-1-audit.log")[..]);
    assert_eq!((entries, errors.len()), (with_audit(), 0));
}

#[test]
fn a_version_1_log_with_waiting_opens() {
    let (entries, errors) = read(&include_bytes!("version-1-waiting.log")[..]);
    assert_eq!((entries, errors.len()), (with_waiting(), 0));
}

#[test]
fn a_version_1_log_with_the_rest_of_the_machine_opens() {
    let (entries, errors) = read(&include_bytes!("version-1-rest.log")[..]);
    assert_eq!((entries, errors.len()), (with_rest(), 0));
}

#[test]
fn a_version_1_log_with_a_power_cap_opens() {
    let (entries, errors) = read(&include_bytes!("version-1-cap.log")[..]);
    assert_eq!((entries, errors.len()), (with_cap(), 0));
}

#[test]
fn a_version_1_log_with_an_uncore_opens() {
    let (entries, errors) = read(&include_bytes!("version-1-uncore.log")[..]);
    assert_eq!((entries, errors.len()), (with_uncore(), 0));
}

#[test]
fn a_version_1_log_opens() {
    let (entries, errors) = read(VERSION_1);
    assert_eq!((entries, errors.len()), (version_1(), 0));
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(24))]
    #[test]
    fn what_was_written_is_read_however_it_arrives(entries in entries()) {
        let log = encode(entries.clone());
        for (found, errors) in [read(&log[..]), read(Trickle(&log))] {
            prop_assert_eq!((&found, errors.len()), (&entries, 0));
        }
    }

    #[test]
    fn a_cut_at_any_byte_yields_exactly_the_whole_frames_before_it(entries in entries()) {
        let log = encode(entries.clone());
        let frames = frames(&log, &entries);
        for cut in 0..log.len() {
            let whole = || frames.iter().filter(|(place, _)| place.end <= cut);
            let header_end = if cut < FILE_HEADER { 0 } else { FILE_HEADER };
            let end = whole().next_back().map_or(header_end, |(place, _)| place.end);
            let (found, errors) = read(&log[..cut]);
            prop_assert!(found.iter().eq(whole().flat_map(|(_, entries)| *entries)), "{cut}");
            match errors[..] {
                [] => prop_assert_eq!(cut, end),
                [ReadError::Torn { offset, .. }] => prop_assert_eq!(offset, end as u64),
                _ => prop_assert!(false, "{cut}: {errors:?}"),
            }
        }
    }

    #[test]
    fn a_flip_of_any_byte_costs_its_frame_and_is_reported(entries in entries(), bits in 1..=255_u8) {
        let mut log = encode(entries.clone());
        let frames = frames(&log, &entries);
        for byte in 0..log.len() {
            log[byte] ^= bits;
            let (found, errors) = read(&log[..]);
            log[byte] ^= bits;
            prop_assert_eq!(errors.len(), 1);
            let Some((hit, _)) = frames.iter().find(|(place, _)| place.contains(&byte)) else {
                prop_assert!(found.is_empty() || found == entries);
                continue;
            };
            let others = frames.iter().filter(|(place, _)| place != hit);
            prop_assert!(found.iter().eq(others.flat_map(|(_, entries)| *entries)), "{byte}");
            let want = format!("skipped {} damaged bytes at offset {}", hit.len(), hit.start);
            prop_assert_eq!(errors[0].to_string(), want);
        }
    }
}

#[test]
fn logging_on_after_a_tear_loses_only_the_torn_frame() {
    let entries = version_1();
    let (last, torn) = frames(VERSION_1, &entries).pop().unwrap();
    let kept = &entries[..entries.len() - torn.len()];
    for cut in last.start + 1..last.end {
        let (found, errors) = read(VERSION_1[..cut].chain(VERSION_1));
        assert_eq!(found, [kept, &entries].concat(), "{cut}");
        let want = format!("skipped {} damaged bytes at offset {}", cut - last.start, last.start);
        assert_eq!(errors.iter().map(ToString::to_string).collect::<Vec<_>>(), [want]);
    }
}

#[test]
fn zeros_that_a_power_cut_left_are_a_torn_tail() {
    let (found, errors) = read(VERSION_1.chain(io::repeat(0).take(300_000)));
    assert_eq!(found, version_1());
    assert!(matches!(errors[..], [ReadError::Torn { .. }]), "{errors:?}");
}

#[test]
fn a_later_kind_is_skipped_and_a_later_version_is_named() {
    let (found, errors) = read(&log_of(&[200, 0, 3, 1, 2, 3, 4, 10, 3, 0, 1, 125])[..]);
    assert_eq!((found, errors.len()), (vec![at(5, state(125))], 0));
    assert!(matches!(read(&b"\x89SEEKER\n\x02\0\0\0"[..]).1[..], [ReadError::Version(2)]));
}

#[test]
fn an_endless_stream_of_something_else_is_refused_at_once() {
    assert!(matches!(read(io::repeat(b's')).1[..], [ReadError::NotALog]));
}

#[test]
fn a_length_past_the_limit_is_damage_and_is_not_waited_for() {
    let log = [encode([]), header(MAX_PAYLOAD + 1, 0), VERSION_1.into()].concat();
    let first = Reader::new(log.chain(io::repeat(0))).next();
    assert!(matches!(first, Some(Err(ReadError::Damaged { offset: 12, length: 24, .. }))));

    let name_of_a_terabyte = log_of(&[2, 0, 10, 1, 253, 0, 0, 0, 0, 0, 1, 0, 0]);
    assert!(matches!(read(&name_of_a_terabyte[..]).1[..], [ReadError::Damaged { .. }]));
}

/// Checksumming each header's payload would be three terabytes of work.
#[test]
fn a_file_of_overlapping_frames_is_passed_over() {
    let headers = header(MAX_PAYLOAD, 1).repeat(700_000);
    let (found, errors) = read(VERSION_1.chain(&headers[..]));
    assert_eq!(found, version_1());
    assert!(matches!(errors[..], [ReadError::Damaged { .. }]), "{errors:?}");
}
