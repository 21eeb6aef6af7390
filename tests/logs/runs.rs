//! The logs that the daemon really writes.

use std::fs::File;
use std::time::Duration;

use seeker_log::{ReadError, Reader};
use serde_json::Value;

use crate::support::{Desk, wait_until};

fn size(desk: &Desk, name: &str) -> u64 {
    desk.path(name).metadata().unwrap().len()
}

fn status(desk: &Desk) -> Value {
    serde_json::from_str(&desk.run("seeker status --json").out).unwrap_or_default()
}

#[test]
fn a_log_is_at_most_half_the_size_of_its_ascii() {
    for scenario in ["mixed", "server", "laptop", "build", "hpc"] {
        let desk = Desk::new();
        desk.ok(&format!("seekerd --delta 4 --interval 125 --simulate {scenario} --duration 10s"));
        let (binary, ascii) = (size(&desk, "log_0"), desk.ok("decodelog < log_0").len() as u64);
        assert!(2 * binary <= ascii, "{scenario}: {binary} of {ascii}");
    }
}

#[test]
fn a_kill_costs_at_most_the_last_second_and_the_next_run_overwrites_nothing() {
    let desk = Desk::new();
    let daemon = desk.start("seekerd --simulate --realtime --duration 1h 2>/dev/null");
    let mut reached = 0.0;
    wait_until("it has run a while", || {
        reached = status(&desk)["seconds"].as_f64().unwrap_or(0.0);
        reached > 2.2
    });
    drop(daemon);
    let entries = Reader::new(File::open(desk.path("log_0")).unwrap());
    let whole = entries.filter(|entry| !matches!(entry, Err(ReadError::Torn { .. })));
    let last = whole.map(|entry| entry.unwrap().at).max().unwrap();
    assert!(last + Duration::from_secs(1) >= Duration::from_secs_f64(reached), "{last:?}");

    let before = desk.ok("decodelog log_0");
    desk.ok("seekerd --simulate --duration 1s");
    assert_eq!(desk.ok("decodelog log_0"), before);
    assert_eq!(desk.ok("decodelog log_*"), before + &desk.ok("decodelog log_1"));
}

#[test]
fn a_disk_that_takes_no_more_costs_records_and_changes_no_decision() {
    let desk = Desk::new();
    let [free, full] = ["unlimited", "8"].map(|limit| {
        let run =
            format!("trap '' XFSZ; ulimit -f {limit}; seekerd --simulate --duration 60s --json");
        serde_json::from_str::<Value>(&desk.ok(&run)).unwrap()
    });
    assert!(free["tasks"].is_array() && full["tasks"] == free["tasks"]);
    let lines = |log| desk.ok(&format!("decodelog {log}")).lines().count() as u64;
    let lost = lines("log_0") - lines("log_1");
    assert!(
        free["dropped_records"] == 0
            && (1..=full["dropped_records"].as_u64().unwrap()).contains(&lost)
    );
}

#[test]
fn rotation_loses_nothing_and_the_cap_keeps_the_newest() {
    let desk = Desk::new();
    let run = "seekerd --simulate --duration 600s --log";
    desk.ok(&format!("{run} one/; {run} many/ --log-file-size 16K; {run} capped/ --log-file-size 16K --log-total-size 64K"));
    let decode = |folder| desk.ok(&format!("decodelog --kind sch,mut,state {folder}/*"));
    let count = |command: &str| desk.ok(command).trim().parse::<u64>().unwrap();
    assert!(count("ls many | wc -l") > 10);
    assert!(decode("many") == decode("one") && decode("one").ends_with(&decode("capped")));
    assert!((32 << 10..=64 << 10).contains(&count("cat capped/* | wc -c")));
}

#[test]
fn the_originals_walk_through_goes_from_a_run_to_an_envelope() {
    let desk = Desk::new();
    let mut daemon =
        desk.start("seekerd --delta 4 --interval 125 --simulate --realtime 2>/dev/null");
    let seconds = || status(&desk)["seconds"].as_f64().unwrap_or(0.0);
    wait_until("it has run a while", || seconds() > 0.5);
    desk.ok("seeker rotate");
    let rotated = seconds();
    wait_until("it has run on", || seconds() > rotated + 0.5);
    desk.ok("seeker stop");
    assert!(daemon.0.wait().unwrap().success());
    desk.ok("for n in 0 1; do
        decodelog < log_$n > $n.txt
        seeker pull --input $n.txt --output out$n
        seeker interp out$n/compute.sch $n.even 20
        seeker smooth $n.even $n.smooth 2
    done
    seeker maxmin both 0.smooth 1.smooth; seeker csv2tsv both.max plot");
    // Past the ramp from zero, this is the compute-bound task's IPC.
    let plot = desk.read("plot");
    let ipc: f64 = plot.lines().last().unwrap().split('\t').nth(1).unwrap().parse().unwrap();
    assert!(plot.starts_with("# INSTR,RE_IPC,RF_IPC,STATE\n") && ipc > 1.0, "{plot}");
}
