//! A disk that fills and is freed, played by the limit on a file's size.

use std::process::Command;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seeker_log::Record;

use crate::writer::{options, pid, records, start, state};

const INSIDE: &str = "SEEKER_TEST_OWN_PROCESS";

fn limit_files(bytes: Option<u64>) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    setrlimit(Resource::Fsize, Rlimit { current: bytes.or(maximum), maximum }).unwrap();
}

#[test]
fn a_full_disk_costs_records_and_the_log_counts_them() {
    // The limit holds for a whole process, so the other tests must not share this one.
    if std::env::var_os(INSIDE).is_none() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' XFSZ; exec \"$0\" full_disk::"]).env(INSIDE, "1");
        let output = shell.arg(std::env::current_exe().unwrap()).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("1 passed"), "{report}");
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut writer = start(options(folder.path()));
    limit_files(Some(2000));
    let mut pushed = 0;
    while writer.status().error.is_none() {
        writer.push(Duration::from_millis(pushed), &state(pushed));
        writer.flush();
        pushed += 1;
    }
    assert!(writer.status().error.unwrap().contains("cannot write the log"));
    writer.push(Duration::from_millis(pushed), &pid(9, "born in the gap"));
    writer.flush();
    limit_files(None);
    writer.push(Duration::from_millis(pushed), &state(u64::MAX));
    let status = writer.finish();

    let records = records(&status.files[0]);
    let count = |record: &Record| if let Record::Dropped(count) = record { *count } else { 0 };
    let states = records.iter().filter(|record| matches!(record, Record::State(_))).count() as u64;
    assert!(status.dropped > 0 && status.error.is_none(), "{status:?}");
    assert_eq!(records.iter().map(count).sum::<u64>(), status.dropped);
    // The PID record may have been among the dropped, but its name is told again.
    assert!((pushed + 1..=pushed + 2).contains(&(states + status.dropped)));
    assert!(records.contains(&pid(9, "born in the gap")) && records.contains(&state(u64::MAX)));
}
