//! seeker jobs. `tests/system/slurm.sh` and the lab give it real reports.

use seeker_core::{Pairs, Progress};
use serde_json::{Value, json};

use crate::support::Desk;

/// 100 s and 1 kJ, with eight pairs that show about 4 % and 20 %.
fn report(job: u64, node: &str, user: &str) -> Value {
    let mut sums = Pairs::default();
    for control in [1.02, 1.06].repeat(4) {
        sums += Progress { governed: 1.0, control }.pair(Some(0.8));
    }
    json!({
        "job": job, "node": node, "user": user, "account": "physics", "mode": "governing",
        "ended_unix_seconds": 1_767_225_599 + job - 1, "wall_seconds": 100, "cpu_seconds": 90,
        "cgroup_cpu_seconds": 100, "estimated_joules": 1000,
        "audit": {"sums": sums}, "saving_covers": "package",
    })
}

fn desk() -> Desk {
    let desk = Desk::new();
    desk.ok("mkdir r");
    for (job, node, user) in
        [(1, "a", "ann"), (1, "b", "ann"), (2, "a", "ann"), (3, "a", "=x,\x1b")]
    {
        desk.write(&format!("r/{job}.{node}.json"), report(job, node, user).to_string());
    }
    desk
}

fn rows(desk: &Desk, options: &str) -> Value {
    serde_json::from_str(&desk.ok(&format!("seeker jobs r --json {options}"))).unwrap()
}

#[test]
fn nodes_are_merged_and_only_separate_jobs_narrow_an_interval() {
    let desk = desk();
    let jobs = rows(&desk, "");
    let figures = |row: &Value| {
        ["reports", "wall_seconds", "estimated_joules", "mean_watts", "coverage"]
            .map(|key| row[key].as_f64().unwrap())
    };
    assert_eq!(figures(&jobs[0]), [2.0, 100.0, 2000.0, 20.0, 0.9]);
    let account = &rows(&desk, "--by account")[0];
    assert_eq!(figures(account), [4.0, 300.0, 4000.0, 4000.0 / 300.0, 0.9]);
    let [two_nodes, one_node, three_jobs] = [&jobs[0], &jobs[1], account].map(|row| {
        let part = |name: &str| row["audit"]["slowdown"][name].as_f64().unwrap();
        assert!((part("mean") - 0.04).abs() < 1e-9, "{row}");
        part("high") - part("low")
    });
    assert!((two_nodes - one_node).abs() < 1e-9 && three_jobs < 0.7 * one_node);
    assert_eq!(
        desk.ok("seeker jobs r --by month --format csv | cut -d, -f5,6"),
        "month,jobs\n2025-12,1\n2026-01,2\n"
    );
    assert_eq!(
        desk.ok("seeker jobs r/1.*.json --format line"),
        "seeker:nodes=2;joules=2000;watts=20.0;coverage=0.900;slowdown=0.040;saving=0.200\n"
    );
}

#[test]
fn a_users_name_stays_text() {
    let desk = desk();
    assert!(desk.ok("seeker jobs r --format csv").contains(r#","'=x,\x1b","#));
    assert!(!desk.ok("seeker jobs r --by user").contains('\x1b'));
}

#[test]
fn damaged_and_repeated_reports_are_skipped_and_old_ones_are_read() {
    let desk = desk();
    let whole = desk.ok("seeker jobs r");
    for damage in [
        "head -c 50 r/1.a.json >r/bad.json",
        ": >r/bad.json",
        "mkfifo r/bad.json",
        "truncate -s 1G r/bad.json",
        r#"echo '{"job":9,"node":"a","estimated_joules":-1}' >r/bad.json"#,
        r#"echo '{"job":9,"node":"a","ended_unix_seconds":99999999999999}' >r/bad.json"#,
    ] {
        let script = format!("{damage}; seeker jobs r; rm r/bad.json");
        assert_eq!(desk.says(&script, 0, "skipped r/bad.json"), whole);
    }
    assert_eq!(desk.says("seeker jobs r r", 0, "4 repeated"), whole);
    desk.write(
        "r/4.a.json",
        "\u{feff}{\"job\":4,\"node\":\"a\",\r\n\"mode\":null,\"cpu_seconds\":null,\"remarks\":[]}",
    );
    let old = &rows(&desk, "")[3];
    assert_eq!(
        (&old["estimated_joules"], &old["reports_without_energy"]),
        (&Value::Null, &1.into())
    );
    desk.says("mkdir none; seeker jobs none", 1, "no report was found");
    desk.says("seeker jobs absent", 1, "cannot read absent");
}
