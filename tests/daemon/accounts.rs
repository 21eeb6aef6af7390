//! Time and energy are booked whole, and the audit is shown first.

use serde_json::Value;

use crate::control::Run;
use crate::support::{Desk, wait_until};

const HOST: &str = r#"
duration = "2min"
[[machine.cores]]
cpus = "0-3"
mhz = [1100, 1400, 1700, 2000, 2200]
[[task]]
name = "solver"
cgroup = "/job/a"
cpus = "0"
phases = [{ work = "mem" }]
[[task]]
name = "mixer"
cgroup = "/job/b"
cpus = "1"
phases = [{ work = "mix" }]
"#;
const BRIEF: &str = r#"
[[task]]
name = "true"
cgroup = "/script"
cpus = "2"
phases = [{ work = "cpu", instructions = 3e6 }]
passes = 1
respawn = "1ms"
"#;
const SIMULATED: &str = "--max-slowdown 5% --simulate host.toml";

fn json(desk: &Desk, command: &str) -> Value {
    serde_json::from_str(&desk.ok(command)).unwrap()
}

fn simulate(scenario: &str, options: &str) -> Value {
    json(
        &Desk::with("host.toml", scenario),
        &format!("seekerd {SIMULATED} --no-log --json {options}"),
    )
}

#[track_caller]
fn find<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item[key] == name).unwrap_or(&Value::Null)
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(got: f64, want: f64, error: f64) {
    assert!((got - want).abs() <= error, "{got}, not {want}");
}

#[test]
fn a_cgroups_time_includes_processes_too_brief_to_track() {
    let run = simulate(&[HOST, BRIEF].concat(), "--duration 10s");
    let seen = number(&find(&run["cgroups"], "path", "/script")["cpu_seconds"]);
    assert_near(seen / number(&find(&run["tasks"], "name", "true")["run_seconds"]), 1.0, 0.02);
}

#[test]
fn work_on_cpus_that_are_left_out_bears_its_own_energy() {
    let [left_out, governed] = ["--cpus 0", ""].map(|cpus| {
        let run = simulate(HOST, &format!("--duration 10s --max-slowdown 0 {cpus}"));
        number(&find(&run["cgroups"], "path", "/job/a")["joules"])
    });
    assert_near(left_out / governed, 1.0, 0.02);
}

#[test]
fn each_cgroup_has_its_own_audit_and_a_parent_pools_its_children() {
    let run = simulate(HOST, "");
    let slowdown = |audit: &Value| number(&audit["slowdown"]["mean"]);
    for (path, task) in [("/job/a", "solver"), ("/job/b", "mixer")] {
        let truth = number(&find(&run["tasks"], "name", task)["slowdown"]);
        assert_near(slowdown(&find(&run["cgroups"], "path", path)["audit"]), truth, 0.015);
    }
    let job = &find(&run["cgroups"], "path", "/job")["subtree_audit"];
    assert_eq!(job["pairs"], run["audit"]["pairs"]);
    assert_near(slowdown(job), slowdown(&run["audit"]), 1e-4);
    assert_near(number(&run["audit"]["saving"]["mean"]), number(&run["saving"]), 0.03);
}

#[test]
fn every_view_shows_the_same_audit_and_what_it_covers() {
    let desk = Desk::with("host.toml", HOST);
    let summary = desk.ok(&format!("seekerd {SIMULATED} --platform-watts 100 --log a_"));
    let audit = summary.lines().nth(1).unwrap().strip_prefix("  audit: saved ").unwrap();
    let (saving, _) = audit.split_once(' ').unwrap();
    assert!(audit.contains("of the machine, slowed"), "{audit}");
    let screen = desk.ok("seeker top a_0");
    assert!(
        screen.lines().nth(1).unwrap().starts_with(&format!("Audit saved {saving}")),
        "{screen}"
    );
    let page = desk.ok("seeker report a_0 -o -");
    let range = audit.split(['(', ')']).nth(1).unwrap();
    assert!(page.contains(&format!("<dt>Saved, measured</dt><dd>{saving}<small>{range}<")));
    let estimate =
        page.split("Saved, estimated</dt><dd>").nth(1).unwrap().split('%').next().unwrap();
    assert_near(estimate.parse().unwrap(), saving.trim_end_matches('%').parse().unwrap(), 2.0);
    let row =
        json(&desk, "decodelog a_0 --format jsonl --kind audit | grep '\"cgroup\":null' | tail -1");
    assert_eq!(format!("{:.1}%", 100.0 * number(&row["saving"])), saving);
    assert_eq!(row["saving_covers"], "machine");
}

#[test]
fn an_audit_is_unknown_at_first_and_absent_if_off_or_observing() {
    let desk = Desk::with("host.toml", HOST);
    let early = desk.ok(&format!(
        "seekerd {SIMULATED} --duration 5s && seeker top log_0 && seeker report log_0 -o -"
    ));
    assert_eq!(early.matches("not yet known").count(), 3);
    let off = simulate(HOST, "--no-audit");
    assert!(off["audit"].is_null() && off["cgroups"][0]["audit"].is_null(), "{off}");
    let observe = "seekerd --max-slowdown 5% --observe --duration 50ms";
    assert!(desk.ok(observe).contains("cannot be known"));
    assert!(json(&desk, &format!("{observe} --json"))["audit"].is_null());
}

#[test]
fn a_trial_that_could_tell_nothing_is_refused_before_it_starts() {
    let desk = Desk::new();
    for (options, why) in [
        ("--for 5s", "four periods"),
        ("--for 1h --period 1s", "2s or more"),
        ("--for 1h --period 16min", "four periods of 16m"),
        ("--for 1year", "at most 31 days"),
        ("-o .", "a new folder"),
    ] {
        desk.says(&format!("seeker trial {options}"), 1, why);
    }
    assert!(desk.files(".").is_empty());
}

#[test]
fn task_rows_name_their_process_user_and_cgroup_in_every_file() {
    let desk = Desk::with("host.toml", HOST);
    desk.ok(&format!("seekerd {SIMULATED} --log-file-size 16K --duration 10min"));
    let row = json(&desk, "decodelog log_2 --format jsonl --kind usage | grep solver | tail -1");
    assert_eq!(
        (&row["pid"], &row["uid"], &row["cgroup"]),
        (&row["tid"], &0.into(), &"/job/a".into())
    );
}

#[test]
fn an_ignored_program_keeps_its_budget_and_stays_out_of_the_log() {
    let desk = Desk::with(
        "host.toml",
        HOST.replace("cpus = \"0\"\n", "cpus = \"0\"\nhint = \"ignore\"\n"),
    );
    desk.write("c.toml", "budgets.program.solver = 0");
    let run = json(&desk, &format!("seekerd {SIMULATED} --config c.toml --duration 10s --json"));
    assert!(number(&find(&run["tasks"], "name", "solver")["slowdown"]) < 0.001, "{run}");
    assert_near(number(&find(&run["cgroups"], "path", "/job/a")["cpu_seconds"]), 10.0, 0.2);
    assert!(!desk.ok("decodelog log_0").contains("solver"));
}

#[test]
fn accounts_go_on_through_a_pause_and_add_up_and_an_ended_job_keeps_its_budget() {
    let scenario =
        HOST.replace("{ work = \"mix\" }]", "{ work = \"mix\", instructions = 3e9 }]\npasses = 1");
    let scenario = scenario.replace("{ work = \"mem\" }]", "{ work = \"cpu\" }]\nhint = \"low\"");
    let desk = Desk::with("host.toml", scenario);
    desk.write("c.toml", "budgets.cgroup.'/job/b' = 20");
    let run = Run::start(desk, &format!("{SIMULATED} --config c.toml --realtime --no-log"));
    wait_until("the job ends", || {
        let status = run.status();
        number(&status["seconds"]) > 2.0 && find(&status["tasks"], "name", "mixer").is_null()
    });
    run.desk.write("c.toml", "");
    run.signal(nix::sys::signal::Signal::SIGHUP);
    run.hears("reloaded");
    run.desk.ok("seeker pause; sleep 0.5");
    let status = run.status();
    let cgroup = |path| find(&status["cgroups"], "path", path);
    assert_eq!(cgroup("/job/b")["budget"], 0.2);
    assert_eq!(find(&status["busiest"], "name", "mixer")["uid"], 0);
    let hinted = find(&status["tasks"], "name", "solver");
    assert!(number(&hinted["slowdown"]) > 0.5 && hinted["over_budget"] == false, "{hinted}");
    assert_near(number(&cgroup("/job/a")["cpu_seconds"]) / number(&status["seconds"]), 1.0, 0.02);
    let [jobs, other] = [
        ["/job/a", "/job/b"].map(|path| &cgroup(path)["joules"]),
        [&status["idle_joules"], &status["other_joules"]],
    ]
    .map(|parts| parts.map(number).iter().sum::<f64>());
    assert_near(jobs + other, number(&status["measured_joules"]), 1e-6);
    assert!(number(&status["other_joules"]) < 0.02 * jobs, "{status}");
}
