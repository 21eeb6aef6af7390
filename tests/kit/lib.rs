//! What seeker's tests share.
//!
//! Internal to seeker: this API may change in any release.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The root of the checkout.
pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A path under `SEEKER_TEST_DATA`, or `None` after a visible notice that the test is skipped.
///
/// # Panics
/// In CI, where a test must not skip.
pub fn data(relative: &str) -> Option<PathBuf> {
    let root = std::env::var_os("SEEKER_TEST_DATA").unwrap_or_else(|| "../shared".into());
    let path = workspace().join(root).join(relative);
    if path.exists() {
        return Some(path);
    }
    skip(&format!("{} is absent; set SEEKER_TEST_DATA", path.display()));
    None
}

/// Says that the calling test is skipped.
///
/// # Panics
/// In CI, where a test must not skip.
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "cannot skip in CI: {why}");
    let thread = std::thread::current();
    // The test harness captures `eprintln!`, but not the handle.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {why}", thread.name().unwrap_or("a test"));
}

/// Waits until `check` gives something.
///
/// # Panics
/// After a minute.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Settings for a property test that tries the same `cases` at every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(2009),
        failure_persistence: None,
        ..Default::default()
    }
}

/// The seeds of the fuzz target `name`, and then the same 2,000 mutations of them at every run.
pub fn mutants(name: &str) -> impl Iterator<Item = Vec<u8>> {
    let files = workspace().join("fuzz/seeds").join(name).read_dir().unwrap();
    let mut seeds: Vec<_> =
        files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let mut random = fastrand::Rng::with_seed(2009);
    seeds.clone().into_iter().chain((0..2000).map(move |_| {
        let mut bytes = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=bytes.len());
            let end = bytes.len().min(at + random.usize(..4));
            let donor = random.choice(&seeds).unwrap();
            let piece = match random.usize(..4) {
                0 => vec![random.u8(..)],
                _ => donor
                    .iter()
                    .skip(random.usize(..donor.len()))
                    .take(random.usize(..8))
                    .copied()
                    .collect(),
            };
            bytes.splice(at..end, piece);
        }
        bytes
    }))
}
