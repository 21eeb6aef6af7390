use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::support::Desk;

#[test]
fn a_simulation_says_that_it_is_one_and_repeats_exactly() {
    let desk = Desk::new();
    let summary = desk.ok("seekerd --delta 4 --interval 125 --simulate");
    assert!(summary.starts_with("SIMULATED") && summary.contains("decodelog log_0"), "{summary}");
    desk.ok(
        "seekerd --delta 4 --change-interval 125 --mutation-method 0 --simulate; cmp log_0 log_1",
    );
    let json: Value = serde_json::from_str(
        &desk.ok("seekerd --max-slowdown '5.0 %' --simulate --duration 4s --json"),
    )
    .unwrap();
    assert_eq!(
        (&json["simulated"], &json["seconds"], &json["logs"][0]),
        (&true.into(), &4.0.into(), &"log_2".into())
    );
}

#[test]
fn a_scenarios_task_keeps_a_budget_of_its_own() {
    let scenario =
        std::fs::read_to_string(seeker_testkit::workspace().join("src/sim/scenarios/mixed.toml"))
            .unwrap();
    let desk = Desk::with(
        "s.toml",
        scenario.replace("name = \"memory\"", "name = \"memory\"\nmax_slowdown = \"0%\""),
    );
    let json = desk.ok("seekerd --max-slowdown 20 --simulate s.toml --duration 5s --json --no-log");
    let json: Value = serde_json::from_str(&json).unwrap();
    let memory =
        json["tasks"].as_array().unwrap().iter().find(|task| task["name"] == "memory").unwrap();
    assert!(memory["slowdown"].as_f64().unwrap() < 0.001, "{memory}");
}

#[test]
fn a_bad_option_exits_2_with_what_is_allowed() {
    let desk = Desk::new();
    for (options, allowed) in [
        ("--delta -1", "from 0 to"),
        ("--delta many", "from 0 to"),
        ("--interval 0", "from 1 to 3600000"),
        ("--interval 10 --quantum 20", "from 1 ms to the interval"),
        ("--max-slowdown 101%", "from 0 to 100"),
        ("--max-slowdown -5%", "from 0 to 100"),
        ("--max-slowdown 2,5", "2.5%"),
        ("--max-slowdown 5 --delta 4", "cannot be used with"),
        ("--scheduler 4", "off (3)"),
        ("--duration 0s", "from 1ns"),
        ("--simulate --allowed-states 0,9", "from 0 to 4"),
        ("--simulate --cpus 90", "whose CPUs are"),
        ("--simulate nowhere", "server"),
        ("--observe --cpus 8000", "no online CPU"),
        ("--config nowhere.toml", "nowhere.toml"),
        ("--config /dev/zero", "limit of 4 MiB"),
    ] {
        desk.says(&format!("seekerd {options}"), 2, allowed);
    }
    assert!(desk.files(".").is_empty());
}

#[test]
fn a_machine_that_cannot_be_governed_is_refused_with_each_cause_and_cure() {
    let desk = Desk::new();
    let report: Value = serde_json::from_str(&desk.run("seeker doctor --json").out).unwrap();
    let obstacles: Vec<_> = report["problems"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|problem| problem["severity"] != "warning")
        .collect();
    if obstacles.is_empty() {
        return seeker_testkit::skip("this machine would really be governed");
    }
    let ran = desk.run("seekerd --delta 4 --interval 125 --log log_");
    let named = obstacles
        .iter()
        .flat_map(|problem| ["cause", "cure"].map(|part| problem[part].as_str().unwrap()));
    for text in named.chain(["--simulate", "--observe"]) {
        assert!(ran.err.contains(text), "{text}: {ran:?}");
    }
    assert_eq!((ran.code, desk.files(".").len()), (Some(1), 0));
}

#[test]
fn every_help_ends_with_examples() {
    fn check(command: &clap::Command) {
        let ending =
            command.get_after_long_help().or(command.get_after_help()).map(ToString::to_string);
        assert!(ending.is_some_and(|text| text.contains("Example")), "{}", command.get_name());
        command.get_subcommands().for_each(check);
    }
    check(&<seeker_cli::Cli as clap::CommandFactory>::command());
    check(&<seeker_daemon::Options as clap::CommandFactory>::command());
}

/// All of these run as root. Think before adding one.
const DAEMONS_CRATES: &str = "
    anstream anstyle anstyle-parse anstyle-query anyhow bincode bitflags c-enum caps
    cfg-if clap clap_builder clap_lex colorchoice crc32fast crossbeam-channel crossbeam-utils derive_more
    fastrand
    foldhash humantime iced-x86 is_terminal_polyfill itoa lazy_static libc linux-raw-sys memchr memmap2 memoffset nix
    parse-size perf-event-data perf-event-open-sys2 perf-event2 rustix sd-notify serde
    serde_core serde_json serde_spanned shlex strsim thiserror toml toml_datetime toml_parser
    toml_writer unty utf8parse winnow zmij";

#[test]
fn the_daemon_links_only_a_short_list_of_crates() {
    let arguments = "tree --locked --offline --package seeker-daemon --edges normal,no-proc-macro --prefix none";
    let tree = Command::new(env!("CARGO")).args(arguments.split(' ')).output().unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    let linked = tree
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|name| !name.starts_with("seeker-"));
    assert_eq!(linked.collect::<BTreeSet<_>>(), DAEMONS_CRATES.split_whitespace().collect());
}
