//! Slurm's hook against a simulated daemon. `tests/system/slurm.sh` and the lab give it the real Slurm.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::control::Run;
use crate::support::{Desk, wait_until};

const NODE: &str = r#"
[[machine.cores]]
cpus = "0-3"
mhz = [1100, 1400, 1700, 2000, 2200]
[[task]]
name = "solver"
cgroup = "/system.slice/slurmstepd.scope/job_7/step_0"
cpus = "0"
phases = [{ work = "cpu" }]
"#;
const DAEMON: &str =
    "--max-slowdown 5% --platform-watts 60 --simulate node.toml --realtime --no-log";
const OWNER: u32 = 4321;

/// A node of four CPUs, whose Slurm is installed where no usual path leads.
fn desk() -> Desk {
    let desk = Desk::with("node.toml", NODE);
    desk.write("slurm.conf", "PATH=$PWD/opt:$PATH reports=$PWD/reports qos_budgets=(green=9)");
    desk.write("sinfo", "#!/bin/sh\necho 4");
    desk.write(
        "squeue",
        "#!/bin/sh\necho '70|5|1|1|x|x|x'; echo \"7|${START:-1000}|2|2|long|green|physics\"",
    );
    desk.ok("mkdir opt && install sinfo squeue opt && chmod 755 .");
    desk
}

fn hook(step: &str, variables: &str) -> String {
    let script = seeker_testkit::workspace().join("packaging/slurm/hook");
    let job = format!("SLURM_JOB_ID=7 SLURM_JOB_UID={OWNER} SLURMD_NODENAME=n1");
    format!("{job} {variables} SEEKER_SLURM_CONFIG=slurm.conf '{}' {step}", script.display())
}

fn report(desk: &Desk) -> Value {
    serde_json::from_str(&desk.read("reports/7.n1.json")).unwrap()
}

fn listed(desk: &Desk, command: &str) -> Value {
    serde_json::from_str(&desk.ok(&format!("seeker {command} --json"))).unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
fn assert_near(got: f64, want: f64, share: f64) {
    assert!((got / want - 1.0).abs() <= share, "{got}, not {want}");
}

fn pass(run: &Run, seconds: f64) {
    let until = number(&run.status()["seconds"]) + seconds;
    wait_until("time passes", || number(&run.status()["seconds"]) > until);
}

fn restart(run: Run, signal: Signal) -> Run {
    run.signal(signal);
    Run::start(run.end(), DAEMON)
}

#[test]
fn a_job_pays_for_its_share_and_with_the_unheld_energy_that_is_the_whole() {
    let run = Run::start(desk(), DAEMON);
    run.desk.ok(&hook("prolog", ""));
    let rules = &listed(&run.desk, "budget")["rules"];
    assert_eq!((&rules[0]["budget"], &rules[0]["source"]), (&0.09.into(), &"job".into()));
    pass(&run, 1.5);
    run.desk.ok(&hook("epilog", ""));
    assert_eq!(listed(&run.desk, "budget")["rules"], json!([]));

    let report = report(&run.desk);
    let facts =
        ["run", "nodes", "partition", "qos", "account", "node_share", "energy_covers", "remarks"];
    assert_eq!(
        json!(facts.map(|name| &report[name])),
        json!([1000, 2, "long", "green", "physics", 0.25, "machine", []])
    );
    let rows = listed(&run.desk, "jobs reports");
    let [job, unheld] = [&rows[0], &rows[1]].map(|row| number(&row["estimated_joules"]));
    let status = run.status();
    let whole = number(&status["measured_joules"]) + number(&status["platform_joules"]);
    assert_near(
        (job + unheld) / number(&rows[1]["wall_seconds"]),
        whole / number(&status["seconds"]),
        0.01,
    );
    assert!(number(&report["shared_joules"]) / number(&report["cpu_seconds"]) > 60.0 / 4.0);
    assert_eq!((&rows[0]["missing_reports"], &rows[1]["unheld"]), (&1.into(), &true.into()));
}

#[test]
fn a_bill_and_the_budgets_outlast_a_restart_and_a_kill() {
    let mut run = Run::start(desk(), DAEMON);
    run.desk.ok(&hook("prolog", "SLURM_JOB_COMMENT=seeker=2"));
    run.desk.ok(r"seeker budget --cgroup '/a\x2db*' --max-latency 3");
    let budgets = listed(&run.desk, "budget");
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        pass(&run, 2.5);
        run = restart(run, signal);
        assert_eq!(listed(&run.desk, "budget"), budgets);
    }
    pass(&run, 0.5);
    run.desk.ok(&hook("epilog", ""));
    let report = report(&run.desk);
    let mean = number(&report["estimated_joules"]) / number(&report["wall_seconds"]);
    assert_near(mean, number(&report["mean_watts"]), 0.1);
    assert!(mean > 20.0 && report["unmetered_seconds"] == 0.0, "{report}");
    assert!(run.desk.ok("seeker jobs reports --format csv").contains("kept no books"));
}

#[test]
fn a_job_may_begin_and_end_while_no_daemon_runs() {
    let desk = desk();
    desk.says(&hook("prolog", "SLURM_JOB_COMMENT=seeker=0"), 0, "wait for the daemon");
    let run = Run::start(desk, DAEMON);
    assert_eq!(listed(&run.desk, "budget")["rules"][0]["budget"], 0.0);
    pass(&run, 0.5);
    run.signal(Signal::SIGTERM);
    let desk = run.end();
    desk.ok(&hook("epilog", ""));
    let report = report(&desk);
    assert!(number(&report["estimated_joules"]) > 10.0 && report["budget"] == 0.0, "{report}");
    assert!(report["remarks"].to_string().contains("did not answer"));
}

#[test]
fn each_run_of_a_requeued_job_has_its_own_report_and_figures() {
    let run = Run::start(desk(), DAEMON);
    for (start, seconds) in [(1000, 3.0), (2000, 1.0)] {
        run.desk.ok(&hook("prolog", &format!("START={start}")));
        pass(&run, seconds);
        run.desk.ok(&hook("epilog", ""));
    }
    let runs = listed(&run.desk, "jobs reports --by run");
    assert_eq!([&runs[0]["run"], &runs[1]["run"], &report(&run.desk)["run"]], [1000, 2000, 2000]);
    // The simulation's clock may be behind the wall's, so each run is held against its own.
    let first: Value = serde_json::from_str(&run.desk.read("reports/7.n1.1.json")).unwrap();
    let [first, second] = [first, report(&run.desk)]
        .map(|run| ["estimated_joules", "cpu_seconds", "mean_watts"].map(|it| number(&run[it])));
    assert_near(second[2], first[2], 0.1);
    assert_near(second[0] / second[1], second[2], 0.05);
    assert!(second[1] < first[1], "{first:?} {second:?}");
}

#[test]
fn an_owner_can_read_a_report_and_cannot_change_it() {
    let desk = desk();
    desk.ok(&hook("epilog", ""));
    let facts = std::fs::metadata(desk.path("reports/7.n1.json")).unwrap();
    assert!(facts.uid() != OWNER && facts.permissions().mode() & 0o227 == 0, "{facts:?}");
    if !nix::unistd::geteuid().is_root() {
        return seeker_testkit::skip("acting as other users needs root");
    }
    let may = |uid, command| {
        let command = format!(
            "setpriv --reuid {uid} --regid {uid} --clear-groups {command} reports/7.n1.json"
        );
        desk.run(&command).code == Some(0)
    };
    assert!(may(OWNER, "cat") && !may(OWNER + 1, "cat"));
    assert!(!["chmod u+w", "truncate -s 0", "rm -f"].into_iter().any(|it| may(OWNER, it)));
}

#[test]
fn a_report_that_cannot_be_delivered_waits() {
    let desk = desk();
    desk.write("reports", "in the way");
    desk.says(&hook("epilog", ""), 1, "the reports wait");
    desk.ok(&format!("rm reports; {}", hook("flush", "")));
    assert!(report(&desk)["remarks"].to_string().contains("prolog did not see"));
}

#[test]
fn opting_out_pauses_only_while_there_is_no_cap_and_never_ends_anothers_pause() {
    let mut run = Run::start(desk(), DAEMON);
    run.desk.ok(&hook("prolog", "SLURM_JOB_COMMENT=seeker=off"));
    run = restart(run, Signal::SIGKILL);
    let epilog = hook("epilog", "");
    for (command, paused) in [
        ("true", true),
        ("seeker cap 180", false),
        ("seeker cap --clear", true),
        (&epilog, false),
        (
            &format!("seeker pause; {}; {epilog}", hook("prolog", "SLURM_JOB_COMMENT=seeker=off")),
            true,
        ),
    ] {
        run.desk.ok(command);
        assert_eq!(run.status()["paused"], paused, "after {command}");
    }
}

#[test]
fn newer_slurms_are_not_asked_what_they_have_said() {
    let desk = desk();
    desk.write("scontrol", "#!/bin/sh\nprintf 'n0\\nn5\\nn1\\n'");
    desk.ok("rm opt/squeue; install scontrol opt");
    let given = "SLURM_JOB_START_TIME=77 SLURM_JOB_CPUS_PER_NODE='4(x2),3' SLURM_JOB_NODELIST=n[0,5,1] \
                 SLURM_JOB_NUM_NODES=3 SLURM_JOB_RESTART_COUNT=1 SLURM_JOB_GPUS=0,2";
    desk.ok(&hook("prolog", given));
    assert!(desk.read("run/jobs/7.json").contains(r#""gpus":[0,2]"#));
    desk.ok(&hook("epilog", ""));
    let facts = ["run", "restarts", "nodes", "node_share"].map(|name| report(&desk)[name].clone());
    assert_eq!(json!(facts), json!([77, 1, 3, 0.75]));
}

#[test]
fn the_state_of_version_1_opens_and_a_damaged_file_is_set_aside() {
    let desk = desk();
    let stored = seeker_testkit::workspace().join("tests/daemon/state-1");
    desk.ok(&format!(
        "cp -r '{}' run; chmod -R go-w run; echo '{{' >run/jobs/8.json",
        stored.display()
    ));
    let run = Run::start(desk, DAEMON);
    run.hears("going on without");
    let rules = listed(&run.desk, "budget")["rules"].take();
    let ends = [&rules[0], rules.as_array().unwrap().last().unwrap()];
    assert_eq!(
        json!(ends.map(|it| [&it["budget"], &it["latency"]])),
        json!([[0.09, false], [0.03, true]])
    );
    run.desk.ok(&hook("epilog", ""));
    let report = report(&run.desk);
    assert!(
        number(&report["estimated_joules"]) > 1000.0 && report["account"] == "physics",
        "{report}"
    );
    assert_eq!(run.desk.ok("ls run/jobs"), "8.unread\n");
}

#[test]
fn a_task_is_charged_about_the_same_alone_and_in_a_crowd() {
    let alone = "[machine]\npreset = 'sapphire-rapids'\ngovernor = 'performance'\n\
                 [[machine.cores]]\ncpus = '0-127'\n\
                 [[task]]\nname = 'serial'\ncpus = '0'\ncgroup = '/job_1'\nphases = [{ work = 'cpu' }]\n";
    let crowd = "[[task]]\nname = 'other'\ncpus = '1-127'\ncopies = 127\npinned = true\n\
                 cgroup = '/job_2'\nphases = [{ work = 'mix' }]\n";
    let [alone, crowded] = [alone.to_owned(), [alone, crowd].concat()].map(|scenario| {
        let run = "seekerd --max-slowdown 5% --simulate node.toml --duration 10s --no-log --json";
        let summary: Value =
            serde_json::from_str(&Desk::with("node.toml", scenario).ok(run)).unwrap();
        let mut cgroups = summary["cgroups"].as_array().unwrap().iter();
        number(&cgroups.find(|cgroup| cgroup["path"] == "/job_1").unwrap()["joules"])
    });
    assert_near(alone, crowded, 0.15);
}
