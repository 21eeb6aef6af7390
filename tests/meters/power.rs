use std::os::unix::fs::PermissionsExt;

use super::*;

const COUNTER: &str = "sys/class/powercap/intel-rapl:0/energy_uj";

fn machine() -> Tree {
    let tree = Tree::new();
    tree.zone("0", "package-0", 262_143_000_000);
    tree.zone("0:0", "dram", 5);
    tree
}

#[test]
fn a_command_is_measured_across_a_wrap_and_keeps_its_status() {
    let tree = machine();
    let script = format!("echo 671150 >new; mv new {COUNTER}; exit 7");
    let mut command = tree.seeker("power --format csv");
    let output = command.args(["--", "sh", "-c", &script]).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert!(text(output.stderr).contains("1.000 J"));
    let csv = text(output.stdout);
    let pick = |line: &str| line.split(',').skip(2).take(2).collect::<Vec<_>>().join(" ");
    let start = ["domain joules", "package-0 0.000000", "package-0/dram 0.000000"];
    let end = ["package-0 1.000000", "package-0/dram 0.000000"];
    assert_eq!(Vec::from_iter(csv.lines().map(pick)), [&start[..], &end].concat());
    assert!(csv.starts_with("time_ns,elapsed_s,domain,joules,watts,missed,backend\n"));
}

#[test]
fn every_tick_is_sampled_or_counted_as_missed() {
    let (tree, period) = (machine(), 1e-3);
    succeeds(&mut tree.seeker("power --hz 1000 --count 50 -o out.jsonl"));
    let mut rows = json_rows(&tree.path("out.jsonl"));
    rows.retain(|row| row["domain"] == "package-0");
    assert_eq!(rows.len(), 51);
    assert!(rows.is_sorted_by_key(|row| row["time_ns"].as_u64().unwrap()));
    assert!(sum(rows.last(), "elapsed_s") >= (50.0 + sum(&rows, "missed")) * period);
}

#[test]
fn a_counter_that_fails_is_absent_and_not_zero() {
    let tree = machine();
    let meter = Running::recording(&mut tree.seeker("power -i 1h"), &tree.path("out.jsonl"));
    eventually("the first sample", || (lines(&tree.path("out.jsonl")).len() == 2).then_some(()));
    tree.put(COUNTER, "garbage");
    meter.stop();
    let rows = json_rows(&tree.path("out.jsonl"));
    assert_eq!([&rows[2]["joules"], &rows[3]["joules"]], [&Value::Null, &0.0.into()]);
}

#[test]
fn a_jump_is_unknown_and_the_total_says_what_it_lacks() {
    let (tree, output) = (machine(), "out.jsonl");
    let errors = fs::File::create(tree.path("errors")).unwrap();
    let meter = Running::recording(tree.seeker("power -i 20ms").stderr(errors), &tree.path(output));
    let package = || {
        let rows = json_rows(&tree.path(output)).into_iter();
        Vec::from_iter(rows.filter(|row| row["domain"] == "package-0"))
    };
    let after = |microjoules: u64, joules: Value| {
        let seen = eventually("a sample", || Some(package().len()).filter(|&rows| rows > 0));
        tree.put(COUNTER, microjoules.to_string());
        let shown = || package()[seen..].iter().any(|row| row["joules"] == joules);
        eventually("the step is sampled", || shown().then_some(()));
    };
    after(671_150, 1.0.into());
    after(100_000_000_000, Value::Null);
    after(100_002_000_000, 3.0.into());
    meter.stop();
    assert!(package().iter().all(|row| sum([row], "watts") <= 200.0));
    assert!(lines(&tree.path("errors")).pop().unwrap().contains("at least 3.000 J, with"));
}

#[test]
fn without_a_source_each_cure_is_named_and_no_file_is_touched() {
    let tree = Tree::new();
    tree.put("old.csv", "kept");
    for cure in ["modprobe intel_rapl_msr", "modprobe acpi_power_meter", "unplug the charger"] {
        fails(&mut tree.seeker("power -o old.csv"), 1, cure);
    }
    assert_eq!(fs::read(tree.path("old.csv")).unwrap(), b"kept");
    fails(&mut tree.seeker("power --hz 1001"), 2, "to 1000");
    fails(&mut tree.seeker("power --interval 2,5"), 2, "like 2.5");
}

#[test]
fn ipmi_multiplies_the_named_volts_and_amps() {
    let tree = Tree::new();
    let answer = r#"case $3 in V) x='12 (+/- 0) Volts' ;; I) x='2.5 (+/- 0) Amps' ;; esac"#;
    tree.put("script", format!("#!/bin/sh\n{answer}\necho \" Sensor Reading : $x\"\n"));
    fs::set_permissions(tree.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    // A copy that this process never had open cannot be "text file busy".
    succeeds(Command::new("cp").args([tree.path("script"), tree.path("ipmitool")]));
    let power = |words| {
        let mut command = tree.seeker(words);
        command.env("PATH", tree.path(""));
        command
    };
    succeeds(&mut power("power --volts V --amps I --count 1 -i 1s -o out.jsonl"));
    let rows = json_rows(&tree.path("out.jsonl"));
    assert!((sum(rows.last(), "watts") / 30.0 - 1.0).abs() < 0.2, "{rows:?}");
    fails(&mut power("power --backend ipmi --sensor none"), 1, "ipmitool sensor");
}

#[test]
fn the_bench_compares_three_timers_and_the_back_ends_present() {
    let tree = machine();
    succeeds(&mut tree.seeker("power bench --duration 0.5 -o out.jsonl"));
    let mut rows = json_rows(&tree.path("out.jsonl"));
    rows.retain(|row| row["measure"] == "rate" || row["measure"] == "read");
    let subjects = Vec::from_iter(rows.iter().map(|row| row["subject"].as_str().unwrap()));
    assert_eq!(subjects, ["powercap", "timerfd", "posix-timer", "sleep"]);
}
