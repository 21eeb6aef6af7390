//! A budget applies, or its user is told that it does not.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::control::Run;
use crate::support::{Desk, wait_until};

const HOST: &str = r#"
duration = "2s"
[[machine.cores]]
cpus = "0-3"
mhz = [1100, 1400, 1700, 2000, 2200]
[[task]]
name = "postgres"
cgroup = "/system.slice/postgresql@15-main.service"
phases = [{ work = "mem" }]
[[task]]
name = "ffmpeg"
cgroup = "/batch.slice/a"
phases = [{ work = "mem" }]
"#;
const SIMULATED: &str = "--simulate host.toml --config c.toml --no-log";

fn desk(config: &str) -> Desk {
    let desk = Desk::with("host.toml", HOST);
    desk.write("c.toml", config);
    desk
}

fn paced(config: &str) -> Run {
    Run::start(desk(config), &format!("{SIMULATED} --realtime"))
}

#[test]
fn a_rule_that_matches_nothing_is_told_with_near_names() {
    for (rule, near) in [
        ("unit.'postgresql.service'", "postgresql@15-main.service"),
        ("cgroup.'/batch'", "/batch.slice"),
        ("cgroup.'postgresql@15-main.service'", "/system.slice/postgresql@15-main.service"),
        ("program.fmpeg", "ffmpeg"),
    ] {
        let desk = desk(&format!("max-slowdown = 20\nbudgets.{rule} = 0"));
        let warning = format!("matches nothing now; similar names: {near}\n");
        desk.says(&format!("seekerd {SIMULATED} --duration 1ms"), 0, &warning);
        desk.says(&format!("seekerd {SIMULATED} --check"), 0, &warning);
    }
    desk("budgets.program.ffmpeg = 0").says(&format!("seekerd {SIMULATED}"), 0, "have no effect");
}

#[test]
fn a_pattern_protects_what_it_matches() {
    let ran = desk("max-slowdown = 20\nbudgets.unit.'postgresql@*' = 0")
        .run(&format!("seekerd {SIMULATED} --json"));
    let tasks = &serde_json::from_str::<Value>(&ran.out).unwrap()["tasks"];
    let slowed = |name| {
        let task = tasks.as_array().unwrap().iter().find(|task| task["name"] == name);
        task.unwrap()["slowdown"].as_f64().unwrap() > 0.001
    };
    assert_eq!((slowed("postgres"), slowed("ffmpeg"), &*ran.err), (false, true, ""));
}

#[test]
fn a_check_sees_sleeping_programs_and_changes_nothing() {
    let desk = desk("max-slowdown = 5\nlog = 'log_'\nbudgets.program.'dozing-*' = 0");
    desk.ok("cp /bin/sleep dozing-here");
    let _sleeper = desk.start("./dozing-here 600");
    wait_until("it is matched", || {
        desk.ok("seekerd --check --config c.toml").contains("dozing-here (1 process)")
    });
    desk.ok("test ! -e run; test ! -e log_0");
    desk.write("c.toml", "[budgets.program]\nplatform-watts = 60");
    desk.says(
        "seekerd --check --config c.toml",
        2,
        "line 2: \"platform-watts\": this is an option",
    );
}

#[test]
fn the_list_shows_what_each_rule_matches() {
    let run = paced("max-slowdown = 5\n[budgets]\nunit.batch = 1\nunit.'batch.slice' = 2");
    run.desk.says(
        "seeker budget --cgroup /batch 0%",
        0,
        "nothing now; similar names: /batch.slice",
    );
    assert!(!run.desk.run("seeker budget --cgroup '/b*' 9").err.contains("warning"));
    run.desk.says("seeker budget --cgroup /x 0.05", 0, "write 5%");
    run.desk.ok("seeker budget --cgroup /x --clear");
    let list: Value = serde_json::from_str(&run.desk.ok("seeker budget --json")).unwrap();
    let row = |rule: &Value| json!([rule["name"], rule["source"], rule["matches"]]);
    assert_eq!(
        Vec::from_iter(list["rules"].as_array().unwrap().iter().map(row)),
        [
            json!(["batch.service", "config", []]),
            json!(["batch.slice", "config", ["/batch.slice"]]),
            json!(["/b*", "command", ["/batch.slice"]]),
            json!(["/batch", "command", []]),
        ]
    );
    assert!(run.desk.ok("seeker budget").contains("but another rule gives /batch.slice 9%"));
    assert!(run.desk.ok("seeker status").contains("\"batch.service\" matches nothing now"));
    for (length, limit) in [(5000, "limit of 4096 bytes"), (70_000, "limit of 32768 bytes")] {
        run.desk.says(&format!("seeker budget --cgroup {} 5", "a".repeat(length)), 1, limit);
    }
    for half in ["--cgroup /a", "5%", "--clear", "--cgroup /a 5 --clear"] {
        assert_eq!(run.desk.run(&format!("seeker budget {half}")).code, Some(2), "{half}");
    }
}

#[test]
fn a_reload_never_loosens_protection_in_silence() {
    let run = paced("max-slowdown = 5\nbudgets.program.ffmpeg = 0");
    for (file, message, budget) in [
        ("budgets.program.ffmpeg = 0", "no longer has `max-slowdown`", json!(0.05)),
        ("max-slowdown = 5\nbudgets.program.ffmpeg = 3", "rises from 0% to 3%", json!(0.05)),
        ("max-slowdown = 4\nbudgets.program.fmpeg = 3", "loses its budget of 3%", json!(0.04)),
        ("max-slowdown = 9\nbudgets.program.fmpeg = 3", "rises from 4% to 9%", json!(0.09)),
        ("interval = 125", "any task may be slowed\n", Value::Null),
    ] {
        run.desk.write("c.toml", file);
        run.signal(Signal::SIGHUP);
        run.hears(message);
        let refused = message.contains("no longer");
        wait_until("the status is new", || {
            let status = run.status();
            status["max_slowdown"] == budget
                && status["warnings"].to_string().contains("running settings stay") == refused
        });
        if file.contains("fmpeg = 3") && !file.contains("ffmpeg") {
            run.hears("similar names: ffmpeg");
        }
    }
}

#[test]
fn an_administrator_can_turn_hints_off() {
    let run = Run::start(desk("no-hints = true"), "--observe --config c.toml");
    run.desk.says("seeker hint high -- true", 0, "the administrator has turned hints off");
    run.desk.write("c.toml", "");
    run.signal(Signal::SIGHUP);
    run.hears("reloaded");
    assert_eq!(run.desk.run("seeker hint high -- true").err, "");
}

#[test]
fn a_power_cap_alone_is_not_shown_as_a_budget_of_nothing() {
    let desk = Desk::new();
    let options = "--power-cap 50 --simulate hpc --preset skylake";
    assert!(desk.ok(&format!("seekerd --check {options}")).contains("only the power cap slows"));
    let summary = desk.ok(&format!("seekerd {options} --no-log --duration 2s"));
    assert!(summary.contains("a power cap of 50 W") && !summary.contains("budget"), "{summary}");
}
