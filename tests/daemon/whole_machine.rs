//! Each figure says what it covers.

use serde_json::Value;

use crate::control::Run;
use crate::support::{Desk, wait_until};

const FULL_NODE: &str = r#"
[machine]
preset = "sapphire-rapids"
governor = "performance"
[[machine.cores]]
cpus = "0-15"
[[task]]
name = "app"
copies = 16
pinned = true
barrier = true
jitter = 0.05
phases = [{ work = "mem", instructions = 1e7 }]
"#;

#[test]
fn the_verdict_is_of_the_machine_once_its_platform_is_known() {
    let desk = Desk::with("node.toml", FULL_NODE);
    let verdict = |options: &str| {
        let run = "seekerd --max-slowdown 5% --simulate node.toml --duration 30s --no-log";
        let summary = desk.ok(&format!("{run} {options}"));
        let (before, after) = summary.split_once("% of the energy of the ").unwrap();
        let mut words = before.rsplit(' ');
        let share: f64 = words.next().unwrap().parse().unwrap();
        let share = if words.next() == Some("saved") { share } else { -share };
        (share, after.split(',').next().unwrap().to_owned(), summary.contains("W, assumed"))
    };
    let (of_package, covers, is_assumed) = verdict("");
    assert!(of_package > 10.0 && covers == "package" && is_assumed, "{of_package} {covers}");
    // Five times the package's power, as beside eight GPUs.
    let (of_machine, covers, is_assumed) = verdict("--platform-watts 310");
    assert!((-0.5..3.0).contains(&of_machine), "{of_machine}");
    assert!(covers == "machine" && !is_assumed);
}

#[test]
fn top_shows_the_power_that_the_cap_is_held_against() {
    let options = "--power-cap 180 --platform-watts 100 --simulate node.toml --realtime --no-log";
    let run = Run::start(Desk::with("node.toml", FULL_NODE), options);
    wait_until("it has a power", || run.status()["node"]["watts"].is_number());
    let screen = run.desk.ok("seeker top");
    let (watts, rest) = screen.split_once("Power ").unwrap().1.split_once(' ').unwrap();
    assert!((130.0..184.0).contains(&watts.parse::<f64>().unwrap()), "{screen}");
    assert!(rest.contains("(machine)  cap 180 W  used"), "{screen}");
    assert!(run.desk.ok("seeker cap").starts_with("180 W for the machine"));
}

#[test]
fn a_cap_covers_an_assumed_rest_only_if_asked_to_and_then_says_so() {
    let desk = Desk::with("node.toml", FULL_NODE);
    for (option, covers, problems) in [("", "package", 0), ("--cap-covers machine", "machine", 1)] {
        let run = "seekerd --power-cap 500 --simulate node.toml --duration 12s --no-log --json";
        let summary: Value = serde_json::from_str(&desk.ok(&format!("{run} {option}"))).unwrap();
        assert_eq!(summary["node"]["cap_covers"], covers);
        assert_eq!(summary["problems"].as_array().unwrap().len(), problems, "{summary}");
    }
}
