use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

const NAMES: [&[u8]; 3] = [b"a) R (b\n\"\\\xff", b"=1+1,\x1b[2J", b"');DROP TABLE"];
const SHOWN: [&str; 3] = [r#"a) R (b\x0a"\\\xff"#, r"=1+1,\x1b[2J", "');DROP TABLE"];

/// One interval, in which three processes run for 3, 2 and 1 parts and something unseen for 2.
fn interval(tree: &Tree, words: &str, output: &str) -> PathBuf {
    let set = |step: u64| {
        for ((name, pid), ticks) in NAMES.into_iter().zip(11..).zip([30, 20, 10]) {
            tree.process(pid, name, 1, 500 + step * ticks);
        }
        tree.process(14, b"asleep", 1, 900);
        tree.busy(step * 80);
        tree.zone("0", "package-0", step * 10_000_000);
        tree.zone("0:0", "dram", step * 2_000_000);
    };
    set(0);
    let meter =
        Running::recording(&mut tree.seeker(&format!("ptop 1h {words}")), &tree.path(output));
    set(1);
    meter.stop();
    tree.path(output)
}

fn column<'a>(rows: &'a [Value], name: &str) -> Vec<&'a Value> {
    rows.iter().map(|row| &row[name]).collect()
}

#[test]
fn rows_are_ranked_and_add_up_to_what_was_measured() {
    let rows = json_rows(&interval(&Tree::new(), "", "out.jsonl"));
    assert_eq!(column(&rows, "name"), [&SHOWN[..], &["(unattributed)", "(idle)"]].concat());
    assert!(
        (sum(&rows, "cpu_j") - 10.0).abs() < 1e-4 && (sum(&rows, "total_j") - 12.0).abs() < 1e-4
    );
    let part = sum(&rows[2..3], "cpu_j");
    let parts = rows[..4].iter().map(|row| (sum([row], "cpu_j") / part * 10.0).round());
    assert_eq!(Vec::from_iter(parts), [30.0, 20.0, 10.0, 20.0]);
    assert_eq!(rows[0]["cpu_basis"], "measured");
    // No source here tells a process's memory, disk or network activity.
    assert_eq!((&rows[0]["memory_j"], &rows[3]["memory_j"]), (&Value::Null, &2.0.into()));
    assert_eq!((rows[0].get("disk_j"), rows[0].get("sent_bytes")), (None, None));
}

#[test]
fn processes_are_grouped_by_cgroup_or_by_user() {
    let rows = json_rows(&interval(&Tree::new(), "--by cgroup", "out.jsonl"));
    assert_eq!(column(&rows, "name")[..2], ["/job1", "/job0"]);
    assert_eq!(column(&rows, "cpu_s")[..2], [0.4, 0.2]);
    let rows = json_rows(&interval(&Tree::new(), "--by user", "out.jsonl"));
    assert_eq!(column(&rows, "kind"), ["user", "unattributed", "idle"]);
    assert_eq!(
        (&rows[0]["cpu_s"], &rows[0]["uid"]),
        (&0.6.into(), &nix::unistd::geteuid().as_raw().into())
    );
}

#[test]
fn names_stay_text_in_a_table_and_in_a_spreadsheet() {
    let table = lines(&interval(&Tree::new(), "--top 2", "out.txt"));
    assert!(table[0].ends_with("1 more rows") && table.len() == 6, "{table:#?}");
    assert!(table[2].ends_with(SHOWN[0]) && table[3].ends_with(SHOWN[1]), "{table:#?}");
    let csv = lines(&interval(&Tree::new(), "", "out.csv"));
    assert!(csv[1].ends_with(r#","a) R (b\x0a""\\\xff""#) && csv.len() == 6, "{csv:#?}");
    assert!(csv[2].ends_with(r#","'=1+1,\x1b[2J""#), "{csv:#?}");
}

#[test]
fn without_a_counter_the_parameters_give_a_model_that_says_so() {
    let tree = Tree::new();
    tree.put("etc/seeker/ptop.toml", "cpu_idle_watts = 7");
    succeeds(&mut tree.seeker("ptop 0.01 --count 1 -o out.jsonl"));
    let idle = json_rows(&tree.path("out.jsonl")).pop().unwrap();
    assert_eq!((&idle["watts"], &idle["cpu_basis"]), (&7.0.into(), &"model".into()));
    assert!(
        succeeds(&mut tree.seeker("ptop 0.01 --count 1")).contains("7.00 W (all from a model)")
    );
    fails(&mut tree.seeker("ptop --params none.toml"), 1, "none.toml");
}

#[test]
fn a_counter_that_never_moves_is_no_measurement() {
    let tree = Tree::new();
    tree.zone("0", "package-0", 5);
    assert!(succeeds(&mut tree.seeker("ptop 0.01 --count 1")).contains("(all from a model)"));
}

#[test]
fn calibration_gives_a_file_that_ptop_reads_and_invents_nothing() {
    let tree = Tree::new();
    tree.put("sys/devices/system/cpu/cpu0/cache/index0/coherency_line_size", "128\n");
    tree.put("sys/class/net/eth0/device/vendor", "");
    tree.put("sys/class/net/eth0/speed", "10000\n");
    tree.put("sys/class/net/veth1/speed", "99000\n");
    let mut calibrate = tree.seeker("ptop calibrate --duration 10ms -o p.toml");
    succeeds(calibrate.args(["--disk", env!("CARGO_TARGET_TMPDIR")]));
    let mut settings = lines(&tree.path("p.toml"));
    settings.retain(|line| !line.starts_with('#'));
    let keys = Vec::from_iter(settings.iter().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(
        keys[..4],
        ["miss_latency_ns", "cache_line_bytes", "disk_read_mb_per_s", "disk_write_mb_per_s"]
    );
    assert_eq!(
        [&settings[1], &settings[4]],
        ["cache_line_bytes = 128.000", "network_mb_per_s = 1250.000"]
    );
    succeeds(&mut tree.seeker("ptop 0.01 --count 1 --params p.toml"));
}

#[test]
fn a_known_amount_of_disk_and_tcp_traffic_is_found_on_the_real_kernel() {
    const BYTES: usize = 32 << 20;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (output, data) = (folder.path().join("out.jsonl"), folder.path().join("data"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut far, _) = listener.accept().unwrap();
    near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
    let meter = Running::recording(&mut seeker("ptop 1h --network tcp"), &output);

    // tee copies the socket to a file and back to the socket, and then waits for more.
    let socket = || std::os::fd::OwnedFd::from(near.try_clone().unwrap());
    let tee =
        Running(Command::new("tee").arg(&data).stdin(socket()).stdout(socket()).spawn().unwrap());
    drop(near);
    let mut block = vec![7; 32 << 10];
    for _ in 0..BYTES / block.len() {
        far.write_all(&block).and_then(|()| far.read_exact(&mut block)).unwrap();
    }
    eventually("the file fills", || (data.metadata().ok()?.len() == BYTES as u64).then_some(()));
    meter.stop();
    let rows = json_rows(&output);
    let row = rows.iter().find(|row| row["pid"] == tee.id()).unwrap();
    // The kernel also charges a writer for the file system's own blocks.
    for (name, most) in [("written_bytes", 1.25), ("received_bytes", 1.001), ("sent_bytes", 1.001)]
    {
        assert!((0.99..most).contains(&(sum([row], name) / BYTES as f64)), "{name} in {row}");
    }
}

#[cfg(feature = "sqlite")]
mod history {
    use rusqlite::Connection;

    use super::*;

    fn names(database: &Connection) -> Vec<String> {
        let query = "SELECT name FROM ptop_energy WHERE kind = 'process' ORDER BY time_ns, line";
        let mut query = database.prepare(query).unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    #[test]
    fn a_new_database_holds_each_column_of_the_output() {
        let tree = Tree::new();
        let rows = json_rows(&interval(&tree, "--db h.sqlite", "out.jsonl"));
        let database = Connection::open(tree.path("h.sqlite")).unwrap();
        assert_eq!(names(&database), SHOWN);
        for (name, value) in rows[0].as_object().unwrap().iter().filter(|(_, v)| v.is_number()) {
            let query = format!("SELECT {name} FROM ptop_energy WHERE line = 0");
            let stored: f64 = database.query_row(&query, [], |row| row.get(0)).unwrap();
            assert!(
                (stored - value.as_f64().unwrap()).abs() < 1e-6,
                "{name}: {stored}, not {value}"
            );
        }
    }

    #[test]
    fn version_1_is_added_to_and_a_later_version_is_left_alone() {
        let tree = Tree::new();
        let database = Connection::open(tree.path("h.sqlite")).unwrap();
        database.execute_batch(include_str!("ptop-history-v1.sql")).unwrap();
        interval(&tree, "--db h.sqlite", "out.jsonl");
        assert_eq!(names(&database), [&["gzip"], &SHOWN[..]].concat());

        database.execute("INSERT INTO ptop_schema VALUES (2)", []).unwrap();
        fails(&mut tree.seeker("ptop --db h.sqlite"), 1, "version 2");
        fails(&mut tree.seeker("ptop --db out.jsonl"), 1, "not a database");
        fails(&mut tree.seeker("ptop --db postgres://localhost/x"), 1, "mysql://");
    }
}
