//! The node's own meters, and its GPUs.

use super::*;

fn grace() -> Tree {
    let tree = Tree::new();
    for (n, (rail, watts)) in
        [("CPU", 70), ("Module", 300), ("SysIO", 5), ("Grace", 100)].iter().enumerate()
    {
        let put =
            |file, text: &str| tree.put(&format!("sys/class/hwmon/hwmon{n}/device/{file}"), text);
        put("name", "power_meter");
        put("power1_oem_info", &format!("{rail} Power Socket 0"));
        put("power1_average", &format!("{watts}000000"));
    }
    tree
}

/// The rows of a run of `seeker power`, its mean watts, and what it said.
fn measure(command: &mut Command) -> (Vec<Value>, f64, String) {
    let Output { stdout, stderr, .. } = command.output().unwrap();
    let rows = text(stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let said = text(stderr);
    let mean = said.split_once("a mean of ").unwrap_or_else(|| panic!("{said}")).1;
    (rows, mean.split(' ').next().unwrap().parse().unwrap(), said)
}

#[track_caller]
fn assert_near(got: f64, want: f64) {
    assert!((got / want - 1.0).abs() < 0.1, "{got}, not {want}");
}

#[test]
fn graces_meters_are_named_and_only_the_module_is_counted() {
    for sensors in ["", "--sensor power_meter"] {
        let words = format!("power --format jsonl --count 1 {sensors}");
        let (rows, watts, said) = measure(&mut grace().seeker(&words));
        assert_eq!(rows[0]["domain"], "power_meter/CPU Power Socket 0");
        assert_near(watts, 300.0);
        assert!(said.contains("it covers power_meter/Module Power Socket 0;"), "{said}");
    }
}

#[test]
fn batteries_that_drain_in_turn_give_one_steady_power() {
    let tree = Tree::new();
    let put =
        |battery, file, text| tree.put(&format!("sys/class/power_supply/{battery}/{file}"), text);
    for (battery, status) in [("BAT0", "Discharging"), ("BAT1", "Not charging")] {
        put(battery, "type", "Battery");
        put(battery, "status", status);
        put(battery, "power_now", "8000000");
    }
    let swap = "sleep 0.7; cd sys/class/power_supply; mv BAT0/status idle; mv BAT1/status BAT0; \
                mv idle BAT1/status; sleep 0.7";
    let mut power = tree.seeker("power --format jsonl");
    let (_, watts, said) = measure(power.args(["--", "sh", "-c", swap]));
    assert_near(watts, 8.0);
    assert!(!said.contains("cannot read") && said.contains("covers the machine"), "{said}");
}

#[test]
fn the_doctor_ranks_the_meters_and_counts_only_gpus_with_a_supply_of_their_own() {
    let tree = grace();
    tree.put("sys/devices/system/cpu/online", "0");
    tree.put("sys/cray/pm_counters/energy", "1000 J 1700000000 us");
    let devices: [&[(&str, &str)]; 5] = [
        &[("name", "power_meter"), ("power1_average", "1"), ("power1_average_interval", "300000")],
        &[("name", "amdgpu"), ("power1_average", "90000000"), ("power1_label", "card")],
        &[("name", "amdgpu"), ("power1_input", "15000000"), ("in1_label", "vddnb")],
        &[("name", "i915"), ("energy1_input", "5")],
        &[("name", "i915_gt0"), ("energy1_input", "5")],
    ];
    for (n, files) in devices.into_iter().enumerate() {
        for (file, text) in files {
            tree.put(&format!("sys/class/hwmon/hwmon1{n}/{file}"), text);
        }
    }
    let report = tree.seeker("doctor --json").output().unwrap().stdout;
    let node = &serde_json::from_slice::<Value>(&report).unwrap()["node"];
    let meters = serde_json::json!([
        {"name": "Grace module", "covers": "package_and_gpus", "watts": 300.0},
        {"name": "Grace", "covers": "package", "watts": 100.0},
    ]);
    assert_eq!(node["meters"], meters);
    assert_eq!(node["gpus"], serde_json::json!(["amdgpu/card", "i915/energy1"]));
    let faults = node["faults"].to_string();
    assert!(
        faults.contains("node: it gives no reading") && faults.contains("too slow"),
        "{faults}"
    );
}

#[test]
fn crays_node_counter_is_the_total_and_its_parts_are_shown() {
    let tree = Tree::new();
    tree.put("sys/cray/pm_counters/energy", "1000 J 1 us");
    tree.put("sys/cray/pm_counters/accel0_energy", "500 J 1 us");
    let step = "cd sys/cray/pm_counters; echo 1040 J 2 us >a; mv a energy; \
                echo 530 J 2 us >a; mv a accel0_energy";
    let (rows, _, said) =
        measure(tree.seeker("power --format jsonl").args(["--", "sh", "-c", step]));
    assert_eq!((&rows[2]["domain"], &rows[2]["joules"]), (&"accel0".into(), &30.0.into()));
    assert!(said.contains("40.000 J") && said.contains("covers the machine"), "{said}");
}

/// A machine with the stand-in library, and a BMC that says 900 W.
fn nvidia() -> Tree {
    let tree = Tree::new();
    tree.put("nvml.c", include_str!("nvml.c"));
    tree.put("script", "#!/bin/sh\necho 'Instantaneous power reading: 900 Watts'\n");
    tree.put("sys/class/ipmi/ipmi0/dev", "");
    let build =
        "cc -Wall -Werror -shared -fPIC -o libnvidia-ml.so.1 nvml.c && install script ipmitool";
    succeeds(Command::new("sh").args(["-c", build]).current_dir(tree.path("")));
    tree
}

#[test]
fn nvidias_gpus_are_read_by_energy_or_else_by_power() {
    let tree = nvidia();
    let mut power = tree.seeker("power --backend nvml --format jsonl --count 1");
    let (rows, watts, said) = measure(power.env("LD_LIBRARY_PATH", tree.path("")));
    assert_near(sum([&rows[2]], "watts"), 300.0);
    assert_near(watts, 370.0);
    assert!(said.contains("cannot read gpu-2") && said.contains("covers gpu-0, gpu-1;"), "{said}");
}

#[test]
fn the_feed_gives_the_daemon_the_gpus_and_the_bmc_which_holds_them() {
    let tree = nvidia();
    let run = |command: &mut Command| {
        command.env("SEEKER_RUNTIME_DIR", tree.path("run")).env("PATH", tree.path(""));
        Running::start(command.env("LD_LIBRARY_PATH", tree.path("")).stdout(Stdio::null()))
    };
    let _feed = run(&mut tree.seeker("feed"));
    let daemon =
        run(Command::new(env!("CARGO_BIN_EXE_seekerd")).args(["--observe", "--max-slowdown=5"]));
    let node = eventually("the daemon has both", || {
        let status = seeker("status --json").env("SEEKER_RUNTIME_DIR", tree.path("run")).output();
        let node = serde_json::from_slice::<Value>(&status.unwrap().stdout).ok()?["node"].take();
        let is_near = |field, want: f64| (sum([&node], field) / want - 1.0).abs() < 0.1;
        // A machine with a better meter of its own does not use this one.
        let has_bmc = node["meter"] != "BMC" || is_near("watts", 900.0);
        (node["meter"].is_string() && has_bmc && sum([&node], "gpu_watts") > 360.0).then_some(node)
    });
    assert_eq!((&node["covers"], &node["rest_source"]), (&"machine".into(), &"measured".into()));
    let maps = fs::read_to_string(format!("/proc/{}/maps", daemon.id())).unwrap();
    assert!(!maps.contains("libnvidia"));
}

#[test]
fn a_feed_with_nothing_to_read_ends_at_once() {
    if Path::new("/sys/module/nvidia").exists() {
        return seeker_testkit::skip("this machine has NVIDIA's driver");
    }
    fails(&mut Tree::new().seeker("feed"), 0, "nothing is fed");
}
