//! seeker jobs. `tests/system/slurm.sh` and the lab give it real reports.

use seeker_core::{Interval, Lost, Pairs, Saved};
use serde_json::{Value, json};

use crate::support::Desk;

/// 100 s and 1 kJ, with eight pairs that show about 4 % and 20 %.
fn report(job: u64, node: &str, user: &str) -> Value {
    let sums = Pairs {
        count: 8,
        lost: Lost { seconds: 104.0, delay: Interval::around(4.0, 0.0), variance: 1.0 },
        saved: Saved { used: 1000.0, saved: Interval::around(250.0, 10.0) },
    };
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

/// A folder of [`report`]s of job 1, each with some fields changed.
fn variants(changes: Value) -> Desk {
    let desk = Desk::new();
    desk.ok("mkdir -p r/unheld");
    for (at, change) in changes.as_array().unwrap().iter().enumerate() {
        let mut report = report(1, "a", "ann");
        report.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let folder = if report["unheld"] == true { "r/unheld" } else { "r" };
        desk.write(&format!("{folder}/{at}.json"), report.to_string());
    }
    desk
}

fn picked(desk: &Desk, options: &str, fields: &[&str]) -> Value {
    let pick = |row: &Value| fields.iter().map(|&field| row[field].clone()).collect::<Value>();
    rows(desk, options).as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn a_reused_id_is_another_job_and_a_requeue_is_another_run() {
    const DAY: u64 = 86_400;
    let later = |days| 1_767_225_599 + days * DAY;
    let (two_jobs, two_runs) =
        (json!([[1, 100.0, 10.0], [1, 100.0, 10.0]]), json!([[2, 200.0, 10.0]]));
    for (changes, want) in [
        (json!([{}, {"node": "b", "account": "art", "ended_unix_seconds": later(200)}]), &two_jobs),
        (json!([{}, {"ended_unix_seconds": later(200)}]), &two_jobs),
        (json!([{}, {"node": "b", "ended_unix_seconds": later(1)}]), &two_runs),
        (json!([{"run": 5, "restarts": 0}, {"run": 6, "restarts": 0, "node": "b"}]), &two_jobs),
        (json!([{"run": 5, "restarts": 0}, {"run": 6, "restarts": 1}]), &two_runs),
        (
            json!([{"run": 5}, {"run": 5, "node": "b", "ended_unix_seconds": later(1)}]),
            &json!([[1, 100.0, 20.0]]),
        ),
    ] {
        let got = picked(&variants(changes.clone()), "", &["runs", "wall_seconds", "mean_watts"]);
        assert_eq!(&got, want, "{changes}");
    }
}

#[test]
fn a_missing_node_is_noticed_and_the_unheld_energy_has_its_own_row() {
    let unheld = |node, ended: u64, joules| {
        json!({"job": null, "unheld": true, "user": null, "account": null, "audit": null,
               "node": node, "run": 1, "ended_unix_seconds": ended, "estimated_joules": joules})
    };
    let desk = variants(
        json!([{"nodes": 3}, unheld("a", 10, 1), unheld("a", 20, 50), unheld("b", 10, 7)]),
    );
    let table = desk.says("seeker jobs r", 0, "1 runs lack a node's report, job 1");
    assert!(
        table.contains("1 of 3") && table.contains(">0.000278") && table.contains("(no job)"),
        "{table}"
    );
    let fields = ["account", "unheld", "missing_reports", "estimated_joules"];
    let want = json!([["physics", false, 2, 1000.0], [null, true, 0, 57.0]]);
    assert_eq!(picked(&desk, "--by account", &fields), want);
}

#[test]
fn rows_follow_several_keys_a_range_of_days_and_a_price() {
    let desk = desk();
    let got = picked(&desk, "--by user,node --to 2026-01-01", &["user", "node", "jobs"]);
    assert_eq!(got, json!([[r"=x,\x1b", "a", 1], ["ann", "a", 2], ["ann", "b", 1]]));
    assert_eq!(picked(&desk, "--from 2026-01-01", &["job"]), json!([[2], [3]]));
    let row = &rows(&desk, "--to 2025-12-31 --price 3600")[0];
    let figures =
        [&row["kwh"], &row["cost"], &row["saved_kwh"]["mean"]].map(|it| it.as_f64().unwrap());
    // A saving of a fifth leaves four fifths, so a quarter of the bill was saved.
    for (got, want) in figures.into_iter().zip([2000.0 / 3.6e6, 2.0, 500.0 / 3.6e6]) {
        assert!((got / want - 1.0).abs() < 0.01, "{row}");
    }
    assert!(row["saved_kwh"]["low"].as_f64() < row["saved_kwh"]["mean"].as_f64());
    desk.says("seeker jobs r --from 2026-02-30", 2, "like 2027-01-31");
    desk.says("seeker jobs r --price 0,25", 2, "like 0.25");
    desk.says("seeker jobs r --from 2026-02-02 --to 2026-02-01", 1, "swap them");
}

#[test]
fn a_report_whose_sums_would_overflow_is_skipped() {
    fn inflate(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(inflate),
            Value::Array(items) => items.iter_mut().for_each(inflate),
            _ if value.is_f64() => *value = 1e308.into(),
            _ => {}
        }
    }
    let mut audit = report(1, "a", "ann")["audit"].take();
    inflate(&mut audit);
    let desk = variants(json!([{"audit": audit}, {"job": 2, "audit": audit}, {"job": 3}]));
    let csv = desk.says("seeker jobs r --by user --format csv", 0, "impossible figure");
    assert!(csv.lines().nth(1).unwrap().starts_with(",3,ann,") && !csv.contains("inf"), "{csv}");
}

#[test]
fn a_report_of_each_version_opens() {
    let desk = Desk::new();
    desk.ok("mkdir r");
    desk.write("r/1.json", include_str!("job-report-1.json"));
    desk.write("r/2.json", include_str!("job-report-2.json"));
    for (at, text) in
        [include_str!("job-report-1.json"), include_str!("job-report-2.json")].iter().enumerate()
    {
        let (stored, row) = (serde_json::from_str::<Value>(text).unwrap(), &rows(&desk, "")[at]);
        for field in ["cluster", "job", "user", "account", "wall_seconds", "estimated_joules"] {
            assert!(row[field] == stored[field] && !row[field].is_null(), "{field} of {row}");
        }
        assert_eq!(row["energy_covers"], ["package", "machine"][at]);
    }
}
