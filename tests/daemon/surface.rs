//! Every released command, flag, value, JSON field and metric, so that none can vanish unnoticed.
//!
//! `released.txt` only grows. Add to it whatever this test reports as new.

#![cfg(all(feature = "mysql", feature = "parquet", feature = "sqlite"))]

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use clap::{Command, CommandFactory};
use serde_json::Value;

use crate::control::Run;
use crate::support::{Desk, wait_until};

type Names = BTreeSet<String>;

fn add_command(above: &str, command: &Command, names: &mut Names) {
    let path = format!("{above}{}", command.get_name());
    names.insert(path.clone());
    names.extend(command.get_all_aliases().map(|alias| format!("{above}{alias}")));
    for option in command.get_arguments() {
        let longs =
            option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
        let shorts = option
            .get_short()
            .into_iter()
            .chain(option.get_all_short_aliases().unwrap_or_default());
        let flags: Vec<_> = longs
            .map(|long| format!("--{long}"))
            .chain(shorts.map(|short| format!("-{short}")))
            .collect();
        names.extend(flags.iter().map(|flag| format!("{path} {flag}")));
        if let Some(flag) = flags.first().filter(|_| option.get_action().takes_values()) {
            let values = option.get_possible_values();
            names.extend(values.iter().map(|value| format!("{path} {flag} {}", value.get_name())));
        }
    }
    command.get_subcommands().for_each(|below| add_command(&format!("{path} "), below, names));
}

fn add_fields(path: &str, value: &Value, names: &mut Names) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, names))
        }
        // Keys that are numbers are data, and the fields of `sums` are not promised.
        Value::Object(fields) if !path.ends_with(".sums") => {
            for (key, value) in fields.iter().filter(|(key, _)| key.parse::<u64>().is_err()) {
                let path = format!("{path}.{key}");
                add_fields(&path, value, names);
                names.insert(path);
            }
        }
        _ => {}
    }
}

fn assert_released(kinds: &[&str], names: &Names) {
    let is_of_kind = |name: &&str| kinds.iter().any(|kind| name.starts_with(kind));
    let released: Names =
        include_str!("released.txt").lines().filter(is_of_kind).map(String::from).collect();
    let gone: Vec<_> = released.difference(names).collect();
    assert!(gone.is_empty(), "these were released, and must keep working: {gone:#?}");
    let new: String = names.difference(&released).map(|name| format!("\n+ {name}")).collect();
    assert!(new.is_empty(), "add these to released.txt:{new}");
}

#[test]
fn every_command_and_flag_stays() {
    let mut names = Names::new();
    for program in [
        seeker_daemon::Options::command(),
        seeker_cli::Cli::command(),
        seeker_logdecode::Options::command(),
        seeker_synth_bench::Options::command(),
    ] {
        add_command("run ", &program, &mut names);
    }
    assert_released(&["run "], &names);
}

#[test]
fn every_json_field_and_metric_stays() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let desk = Desk::with("seekerd.toml", "max-slowdown = '5%'\n[budgets.cgroup]\n'/' = '4%'\n");
    let options = format!(
        "--config seekerd.toml --simulate --realtime --duration 1h --no-log --metrics {port}"
    );
    let run = Run::start(desk, &options);
    wait_until("it has totals", || run.status()["estimated_worst_slowdown"].is_object());
    wait_until("a lift is checked", || run.status()["calibration"]["probe_bias"].is_number());
    let table = seeker_testkit::workspace().join("examples/lab-profile.csv");
    run.desk.write("table.csv", std::fs::read(table).unwrap());
    let mut names = Names::new();
    for (name, command) in [
        ("status", "seeker status --json"),
        ("budget", "seeker budget --json"),
        ("check", "seekerd --config seekerd.toml --check --json"),
        ("simulation", "seekerd --max-slowdown 5% --simulate --duration 2min --no-log --json"),
        (
            "evaluate",
            "seeker evaluate table.csv --duration 1s --preset skylake --copies 2 --barrier 5ms --json",
        ),
        (
            "doctor",
            "c=tree/sys/devices/system/cpu; mkdir -p $c/cpu0; echo 0 >$c/online; seeker doctor --sysroot tree --json || true",
        ),
    ] {
        let printed = serde_json::from_str(&run.desk.ok(command)).unwrap();
        add_fields(&format!("json {name}"), &printed, &mut names);
    }
    let (mut server, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    server.read_to_string(&mut page).unwrap();
    let metrics = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    names.extend(metrics.map(|metric| format!("metric {metric}")));
    assert_released(&["json ", "metric "], &names);
}
