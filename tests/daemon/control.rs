use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Desk, Started, wait_until};

pub struct Run {
    daemon: Started,
    pub desk: Desk,
}

impl Run {
    pub fn start(desk: Desk, options: &str) -> Self {
        let daemon = desk.start(&format!("seekerd {options} >summary 2>messages"));
        wait_until("the daemon listens", || desk.run("seeker status").code == Some(0));
        Self { daemon, desk }
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.desk.ok("seeker status --json")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.daemon.0.id() as i32), signal).unwrap();
    }

    /// Waits for a daemon that has been told to stop.
    pub fn end(mut self) -> Desk {
        self.daemon.0.wait().unwrap();
        self.desk
    }

    pub fn hears(&self, message: &str) {
        wait_until(message, || self.desk.read("messages").contains(message));
    }

    fn ticks_on(&self) {
        let ticks = || self.status()["ticks"].as_u64().unwrap();
        let before = ticks();
        wait_until("the loop ticks", || ticks() > before + 3);
    }
}

#[test]
fn with_no_daemon_each_command_says_so() {
    let desk = Desk::new();
    for command in ["status", "stop", "pause", "resume", "rotate", "budget --cgroup /a 5"] {
        desk.says(&format!("seeker {command}"), 1, "no daemon is running");
    }
    desk.says("seeker restore", 0, "nothing to restore");
    desk.says("seeker hint low -- sh -c 'exit 7'", 7, "without the hint");
    assert!(desk.files(".").is_empty());
}

#[test]
fn an_observer_sees_a_real_task_and_its_hint() {
    let mut run = Run::start(Desk::new(), "--observe --interval 125 --log log_");
    run.desk.ok("cp /bin/sh \"$(printf 'a) R (,\\033b')\"");
    let worker = run.desk.start("seeker hint low -- ./a\\)* -c 'while :; do :; done'");
    wait_until("the task is seen", || {
        let is_it = |task: &Value| {
            task["tid"] == worker.0.id() && task["name"] == r"a) R (,\x1bb" && task["hint"] == "low"
        };
        run.status()["tasks"].as_array().unwrap().iter().any(is_it)
    });
    assert!(!run.desk.ok("seeker status").contains('\x1b'));
    run.desk.ok("seeker stop");
    assert!(run.daemon.0.wait().unwrap().success());
    assert!(run.desk.read("summary").starts_with("Observed"));
    assert!(run.desk.ok("decodelog log_0").contains(&format!(",{},", worker.0.id())));
    assert!(run.desk.files("run").is_empty());
}

#[test]
fn a_signal_ends_a_run_with_its_summary() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT] {
        let mut run = Run::start(Desk::new(), "--observe --json");
        run.signal(signal);
        assert!(run.daemon.0.wait().unwrap().success(), "{signal}");
        assert_eq!(
            serde_json::from_str::<Value>(&run.desk.read("summary")).unwrap()["mode"],
            "observing"
        );
    }
}

#[test]
fn orders_take_effect_before_they_return() {
    let run = Run::start(Desk::new(), "--max-slowdown 5% --simulate --realtime");
    run.desk.ok("seeker pause");
    assert_eq!(
        (&run.status()["paused"], &run.status()["domains"]),
        (&true.into(), &Value::Array(Vec::new()))
    );
    run.desk.ok("seeker resume");
    run.ticks_on();
    run.desk.ok("seeker budget --cgroup / 0%");
    assert_eq!(run.status()["tasks"][0]["budget"], 0.0);
    run.desk.ok("seeker budget --cgroup / --clear");
    assert_eq!(run.status()["tasks"][0]["budget"], 0.05);
    run.desk.ok("seeker rotate -t");
    assert_eq!(run.status()["log"], Value::Null);
    run.ticks_on();
    run.desk.ok("seeker rotate");
    assert_eq!(run.status()["log"], "log_1");
}

#[test]
fn sighup_reloads_and_a_bad_file_changes_nothing() {
    let run = Run::start(
        Desk::with("c.toml", "max-slowdown = 5"),
        "--config c.toml --simulate --realtime --quantum 20",
    );
    for (file, message, policy) in [
        ("max-slowdown = 10\nquantum = 40", "reloaded c.toml", "budget"),
        ("\nmax-slodown = 20", "line 2: unknown key", "budget"),
        ("base-state = 9", "the states are from 0 to 4", "budget"),
        ("delta = 2\nlog = 'x'", "take a restart", "classic"),
    ] {
        run.desk.write("c.toml", file);
        run.signal(Signal::SIGHUP);
        run.hears(message);
        wait_until("the status is new", || {
            let status = run.status();
            let budget = if policy == "budget" { 0.1.into() } else { Value::Null };
            status["policy"] == policy
                && status["max_slowdown"] == budget
                && status["options"]["quantum"] == "20"
        });
        run.ticks_on();
    }
}

#[test]
fn silent_slow_and_flooding_clients_hold_up_nobody() {
    let run = Run::start(Desk::new(), "--simulate --realtime --interval 50 --metrics 0");
    let address = run.desk.ok("grep -o '127.0.0.1:[0-9]*' messages");
    let (control, metrics) = (
        || UnixStream::connect(run.desk.path("run/control.sock")).unwrap(),
        || TcpStream::connect(address.trim()).unwrap(),
    );
    let mut held: Vec<Box<dyn Write>> = Vec::new();
    for words in [
        &b""[..],
        b"{\"command\":\"sta",
        b"{\"command\":\"status\"}\n",
        b"\xff\n",
        &[b'x'; 100_000],
    ] {
        for _ in 0..40 {
            held.extend([Box::new(control()) as Box<dyn Write>, Box::new(metrics())]);
            held.iter_mut().rev().take(2).for_each(|client| _ = client.write_all(words));
        }
    }
    run.ticks_on();
    let (mut scraper, mut page) = (metrics(), String::new());
    scraper
        .write_all(b"GET /metrics HTTP/1.1\r\n\r\n")
        .and_then(|()| scraper.read_to_string(&mut page))
        .unwrap();
    assert!(
        page.starts_with("HTTP/1.1 200")
            && page.contains("seeker_domain_top_hertz{cpus=\"0\"} 2200000000\n"),
        "{page}"
    );
    assert!(!page.contains("seeker_max_slowdown_ratio"), "the classic policy has no budget");
}

#[test]
fn a_second_observer_leaves_the_first_its_socket() {
    let run = Run::start(Desk::new(), "--observe");
    run.desk.says("seekerd --observe --duration 10ms", 0, "another seekerd listens");
    assert_eq!(run.status()["pid"], run.daemon.0.id());
}
