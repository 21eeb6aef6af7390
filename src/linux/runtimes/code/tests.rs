use proptest::prelude::*;

use super::*;

const START: u64 = 0x1000;

/// Each case is a title, and then lines of a verdict, an instruction's bytes and its text.
fn check(listing: &str, decode: Decode) {
    for case in listing.split("\n\n") {
        let (title, lines) = case.split_once('\n').unwrap();
        let (mut bytes, mut wanted) = (Vec::new(), Vec::new());
        for line in lines.lines() {
            let hex = line.split_whitespace().nth(1).unwrap();
            wanted.push((START + bytes.len() as u64, line));
            let byte = |at: usize| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            bytes.extend((0..hex.len()).step_by(2).map(byte));
        }
        let code = Code { start: START, bytes: &bytes, decode };
        for (address, line) in wanted {
            let (_, verdict) = code.judge(address).into_iter().find(|it| it.0 == address).unwrap();
            assert!(line.starts_with(&format!("{verdict:?} ")), "{title}: {verdict:?} for {line}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn on_x86_only_code_that_can_do_nothing_but_wait_is_waiting() {
    check(include_str!("x86_64.txt"), x86_64::decode);
}

#[test]
fn on_arm_only_code_that_can_do_nothing_but_wait_is_waiting() {
    check(include_str!("aarch64.txt"), aarch64::decode);
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(256))]
    #[test]
    fn arbitrary_bytes_are_judged_and_are_not_waiting(
        bytes in prop::collection::vec(any::<u8>(), 0..2 * REACH as usize),
        offset in 0..2 * REACH,
    ) {
        for decode in [NATIVE, aarch64::decode] {
            let verdicts = Code { start: START, bytes: &bytes, decode }.judge(START + offset);
            prop_assert!(matches!(verdicts[..], [(_, Verdict::Work | Verdict::Arithmetic)]));
        }
    }
}
