//! resctrl is a copied tree here: the tests stand in for the kernel, and fill in the counters.

use super::*;

const ROOT: &str = "sys/fs/resctrl";

/// Core 2 and task 30 have a control group, and someone else monitors core 3 and task 40.
fn machine() -> Tree {
    let tree = Tree::new();
    for (file, contents) in [
        ("info/L3_MON/mon_features", "llc_occupancy\nmbm_total_bytes\nmbm_local_bytes\n"),
        ("cpus_list", "0-1,3\n"),
        ("gold/cpus_list", "2\n"),
        ("gold/tasks", "30\n"),
        ("mon_groups/theirs/cpus_list", "3\n"),
        ("mon_groups/theirs/tasks", "40\n"),
    ] {
        tree.put(&format!("{ROOT}/{file}"), contents);
    }
    fs::create_dir(tree.path(&format!("{ROOT}/gold/mon_groups"))).unwrap();
    [10, 30, 40].into_iter().for_each(|pid| tree.process(pid, b"x", 1, 0));
    tree.put("proc/10/task/11/stat", "");
    tree
}

fn groups(tree: &Tree) -> usize {
    let count = |folder| fs::read_dir(tree.path(ROOT).join(folder)).unwrap().count();
    count("mon_groups") + count("gold/mon_groups")
}

fn start(tree: &Tree, words: &str, output: &str) -> Running {
    Running::recording(&mut tree.seeker(&format!("monitor -i 20ms {words}")), &tree.path(output))
}

#[test]
fn occupancy_is_a_level_and_traffic_is_a_difference_over_all_caches() {
    let tree = machine();
    let meter = start(&tree, "--cores 0-1", "out.jsonl");
    let data = format!("{ROOT}/mon_groups/seeker-monitor-{}-0/mon_data", meter.id());
    let put = |file: &str, value| tree.put(&format!("{data}/mon_L3_{file}"), value);
    let shows = |wanted: Value| {
        let fits =
            |row: &Value| wanted.as_object().unwrap().iter().all(|(k, v)| row.get(k) == Some(v));
        eventually(&wanted.to_string(), || {
            json_rows(&tree.path("out.jsonl")).into_iter().find(fits)
        });
    };
    shows(serde_json::json!({"l3_occup": null, "tmem_bw": null, "members": "0-1"}));
    for cache in ["00", "01"] {
        put(&format!("{cache}/mbm_local_bytes"), "1000\n");
        put(&format!("{cache}/mbm_total_bytes"), "1000\n");
        put(&format!("{cache}/llc_occupancy"), "64\n");
    }
    shows(serde_json::json!({"l3_occup": 128, "lmem_bw": 0, "tmem_bw": 0}));
    put("01/mbm_total_bytes", "6000\n");
    shows(serde_json::json!({"l3_occup": 128, "lmem_bw": 0, "tmem_bw": 5000, "rmem_bw": 5000}));
    put("00/mbm_local_bytes", "1300\n");
    shows(serde_json::json!({"lmem_bw": 300, "rmem_bw": 0}));
    put("00/mbm_local_bytes", "Unavailable\n");
    shows(serde_json::json!({"l3_occup": 128, "lmem_bw": null, "tmem_bw": 0, "rmem_bw": null}));
    put("01/mbm_local_bytes", "1700\n");
    shows(serde_json::json!({"lmem_bw": 700}));
    put("00/llc_occupancy", "Unavailable\n");
    shows(serde_json::json!({"l3_occup": 64}));
    put("00/llc_occupancy", "Error\n");
    shows(serde_json::json!({"l3_occup": null, "lmem_bw": 0}));
}

#[test]
fn cores_stay_in_their_control_groups_and_are_listed() {
    let tree = machine();
    let meter = start(&tree, "--cores 1-2", "out");
    let ours = format!("mon_groups/seeker-monitor-{}-0", meter.id());
    let wanted = format!("core,group\n0,/\n1,/{ours}\n2,/gold/{ours}\n3,/mon_groups/theirs\n");
    assert_eq!(succeeds(&mut tree.seeker("monitor cores --format csv")), wanted);
    meter.stop();
    assert_eq!(groups(&tree), 1);
}

#[test]
fn processes_join_and_leave_with_all_their_threads() {
    let tree = machine();
    let meter = start(&tree, "--pids 30", "out.jsonl");
    let change = |words| seeker(&format!("monitor {words} --monitor {}", meter.id()));
    let tasks = |folder: &str| {
        let mut tasks = lines(&tree.path(&format!("{ROOT}/{folder}/tasks")));
        tasks.sort();
        tasks
    };
    let members = |wanted: &str| {
        let last = || json_rows(&tree.path("out.jsonl")).pop();
        eventually(wanted, || last().filter(|row| row["members"] == wanted));
    };
    let ours = format!("mon_groups/seeker-monitor-{}-0", meter.id());
    assert_eq!(tasks(&format!("gold/{ours}")), ["30"]);
    succeeds(&mut change("add 10"));
    assert_eq!(tasks(&ours), ["10", "11"]);
    members("10,30");
    fails(&mut change("add 10"), 1, "in group 0 already");
    fails(&mut change("add 40"), 1, "/mon_groups/theirs");
    fails(&mut change("add 99"), 1, "no process 99");
    succeeds(&mut change("remove 10"));
    assert_eq!(tasks("."), ["10", "11"]);
    members("30");
    tree.process(30, b"reborn", 2, 0);
    members("");
}

#[test]
fn only_seekers_own_abandoned_groups_are_swept_until_a_reset() {
    let tree = machine();
    let mut living = start(&tree, "--cores 0", "living");
    drop(start(&tree, "--cores 1", "killed"));
    assert_eq!(groups(&tree), 3);
    succeeds(&mut tree.seeker("monitor --cores 1 --duration 1ms"));
    assert_eq!(groups(&tree), 2);
    fails(&mut tree.seeker("monitor --cores 1 --cores 3"), 1, "/mon_groups/theirs");
    assert_eq!(groups(&tree), 2);

    succeeds(&mut tree.seeker("monitor reset"));
    assert_eq!(living.0.wait().unwrap().code(), Some(1));
    assert_eq!(
        (groups(&tree), lines(&tree.path(&format!("{ROOT}/mon_groups/theirs/cpus_list")))),
        (1, vec!["3".into()])
    );
}

#[test]
fn what_cannot_be_monitored_is_refused_with_the_reason() {
    let tree = machine();
    tree.put(&format!("{ROOT}/info/L3_MON/mon_features"), "llc_occupancy\n");
    for (words, message) in [
        ("--channels 0", "Linux has no interface"),
        ("--cores 0 --events rmem_bw", "does not monitor mbm_local_bytes"),
        ("--cores 0-9", "those online, 0-3"),
        ("--cores 0-1 --cores 1", "in two groups"),
    ] {
        fails(&mut tree.seeker(&format!("monitor {words}")), 1, message);
    }
    fails(&mut Tree::new().seeker("monitor"), 1, "mount -t resctrl");
    let csv = succeeds(&mut tree.seeker("monitor --cores 0 --duration 1ms --format csv"));
    assert!(csv.starts_with("time_ns,elapsed_s,interval_s,group,l3_occup,kind,members\n"), "{csv}");
}
