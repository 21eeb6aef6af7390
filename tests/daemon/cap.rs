//! `seeker cap`, and who bears a cap.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::control::Run;
use crate::support::{Desk, wait_until};

/// It draws 37 W at full speed, and about 14 W at its floor.
const NODE: &str = r#"
[[machine.cores]]
cpus = "0-3"
mhz = [1100, 1400, 1700, 2000, 2200]
[[task]]
name = "a"
cgroup = "/a"
cpus = "0-1"
copies = 2
pinned = true
phases = [{ work = "cpu" }]
[[task]]
name = "b"
cgroup = "/b"
cpus = "2-3"
copies = 2
pinned = true
phases = [{ work = "cpu" }]
"#;
const DAEMON: &str = "--config c.toml --simulate node.toml --realtime --no-log";

fn start(config: &str) -> Run {
    let desk = Desk::with("node.toml", NODE);
    desk.write("c.toml", format!("max-slowdown = 5\n{config}"));
    Run::start(desk, DAEMON)
}

fn restart(run: Run) -> Run {
    run.signal(Signal::SIGKILL);
    Run::start(run.end(), DAEMON)
}

fn cap(run: &Run) -> Value {
    serde_json::from_str(&run.desk.ok("seeker cap --json")).unwrap()
}

#[test]
fn a_cap_outlasts_a_kill_until_it_expires_to_its_fallback_or_is_cleared() {
    let mut run = start("power-cap = 90");
    run.desk.says("seeker cap 70 --for 1h --fallback 80", 0, "for 3600 s more and then 80 W");
    run = restart(run);
    let recalled = cap(&run);
    assert_eq!([&recalled["watts"], &recalled["origin"]["fallback_watts"]], [70.0, 80.0]);
    run.desk.ok("seeker cap 60 --for 300ms");
    run.hears("a cap has expired");
    run = restart(run);
    assert_eq!(cap(&run)["watts"], 80.0);
    run.desk.ok("seeker cap --clear");
    run = restart(run);
    let configured = cap(&run);
    assert!(configured["watts"] == 90.0 && configured["origin"]["source"] == "config");
}

#[test]
fn a_cap_that_cannot_be_kept_is_a_failure_that_says_why() {
    let run = start("");
    assert_eq!(cap(&run)["watts"], Value::Null);
    let report = run.desk.says("seeker cap 8 --json", 1, "the floor, at the slowest speeds, is 14");
    let report: Value = serde_json::from_str(&report).unwrap();
    assert!(report["kept"] == false && report["floor_watts"].as_f64() > Some(8.0), "{report}");
    run.desk.ok("seeker cap 30; seeker pause");
    run.desk.says("seeker cap", 1, "a pause keeps no cap");
    let problems = run.status()["problems"].to_string();
    assert!(problems.contains("during a pause") && !problems.contains("slowest"), "{problems}");
}

#[test]
fn a_fallback_that_could_not_be_set_is_refused_at_once() {
    let run = start("platform-watts = 50");
    run.desk.says("seeker cap 200 --for 1h --fallback 40", 1, "leaves nothing");
    assert_eq!(cap(&run)["watts"], Value::Null);
}

#[test]
fn a_reload_names_the_cap_that_holds() {
    let run = start("");
    run.desk.ok("seeker cap 200");
    run.desk.write("c.toml", "max-slowdown = 5\npower-cap = 170");
    run.signal(Signal::SIGHUP);
    run.hears("the cap of 200 W from `seeker cap` holds, and not the file's 170 W");
    assert!(!run.desk.read("messages").contains("170 W wins"));
    assert_eq!(cap(&run)["watts"], 200.0);
}

#[test]
fn only_an_administrators_budget_changes_who_bears_a_cap() {
    for chosen in [true, false] {
        let mut run = start("power-cap = 30");
        // As `seeker pods` and `seeker budget` send it.
        let order = json!({"command": "budget", "cgroup": "/a", "budget": 0, "latency": false, "chosen": chosen});
        let mut socket = UnixStream::connect(run.desk.path("run/control.sock")).unwrap();
        let mut reply = String::new();
        writeln!(socket, "{order}").and_then(|()| socket.read_to_string(&mut reply)).unwrap();
        assert!(reply.starts_with(r#"{"done""#), "{reply}");
        run.desk.ok("seeker stop");
        run = Run::start(run.end(), DAEMON);
        wait_until("it has run", || run.status()["seconds"].as_f64() > Some(3.0));
        let status = run.status();
        let [a, b] = [0, 2].map(|at| status["domains"][at]["measured_khz"].as_f64().unwrap());
        assert_eq!(a > 1.1 * b, !chosen, "{a} and {b} kHz");
    }
}
