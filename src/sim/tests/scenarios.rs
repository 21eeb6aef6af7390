//! Built-in scenarios and scenario files.

use std::time::Duration;

use seeker_core::{Knob, Moment};
use seeker_engine::Machine;
use seeker_sim::{Scenario, Simulator};

const FILE: &str = r#"version = 1
[[machine.cores]]
cpus = "0-3"
per_domain = 2
mhz = [1000, 2000]
[[task]]
name = "a"
cpus = "1"
phases = [{ work = "mem", time = "1s" }, { sleep = "5ms" }]
"#;

#[test]
fn every_built_in_runs_repeatably_and_is_not_slowed_when_left_alone() {
    for name in Scenario::built_in() {
        let [first, second] = [(); 2].map(|()| {
            let mut machine = Simulator::new(&Scenario::load(name).unwrap(), Knob::Ceiling);
            machine.wait(Moment(Duration::from_secs(10)), false).unwrap();
            machine.outcome()
        });
        assert_eq!(first, second, "{name}");
        assert!(first.tasks.iter().all(|task| task.run_seconds > 0.0), "{first}");
        assert!(first.slowdown.unwrap().abs() < 1e-3, "{first}");
        assert!(first.saving.unwrap().abs() < 1e-3, "{first}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let saved = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    assert_eq!(Scenario::parse("f", &saved).unwrap(), Scenario::parse("f", FILE).unwrap());
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let long = "x".repeat(70_000);
    let (name, cgroup) = (format!("name = '{long}'"), format!("cgroup = '{long}'"));
    for (good, bad, want) in [
        ("name = \"a\"", &*name, "line 7: name may be at most 255 bytes"),
        ("cpus = \"1\"", &cgroup, "line 8: cgroup may be at most 4095 bytes"),
        ("\"1s\"", "\"101y\"", "line 9: it must be a time from 0s to 100years"),
        ("version = 1", "version = 2", "line 1: this seeker reads scenarios of version 1"),
        ("\"0-3\"", "\"3-0\"", "line 3: \"3-0\" is not a CPU"),
        ("per_domain = 2", "per_domain = 0", "line 4: per_domain must be at least 1"),
        ("per_domain", "width", "line 4: unknown field `width`"),
        ("[1000, 2000]", "[2000, 1000]", "line 5: mhz must list"),
        ("[1000, 2000]", "[1.1, 2.2]", "line 5: mhz must be from 10 to 20000"),
        ("[1000, 2000]", "[nan]", "line 5: mhz must be from"),
        ("cpus = \"1\"", "cpus = \"4\"", "line 8: cpus must be among the machine's, 0-3"),
        ("cpus = \"1\"", "copies = 999999999", "line 6: a scenario has at most"),
        ("cpus = \"1\"", "max_slowdown = \"101%\"", "line 8: a budget is a percentage"),
        ("\"1s\"", "\"1\"", "line 9: it must be a time from 0s"),
        ("\"5ms\"", "\"0s\"", "line 9: a phase lasts at least"),
        (", time = \"1s\"", "", "line 9: a phase is either"),
    ] {
        let error = Scenario::parse("f", &FILE.replace(good, bad)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("f, {want}")), "{bad}: {error}");
    }
    assert!(Scenario::load("mixd").unwrap_err().to_string().contains("one of mixed, server"));
}

#[test]
fn only_whole_domains_among_the_chosen_cpus_are_governed() {
    let restrict =
        |cpus: &str| Scenario::parse("f", FILE).unwrap().restrict(&cpus.parse().unwrap());
    let machine = Simulator::new(&restrict("1-3").unwrap(), Knob::Userspace);
    assert_eq!(machine.topology().cpus().to_string(), "2-3");
    assert!(restrict("1-2").is_err());
}

#[test]
fn the_manual_s_scenario_is_valid() {
    let example = crate::code_blocks(include_str!("../../../docs/simulator.md"), "toml")[0];
    assert_eq!(Scenario::parse("the manual", example).unwrap().jobs.len(), 2);
}
