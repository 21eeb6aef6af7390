//! report, top and export. `tests/system/views.sh` tries them in a browser, a terminal and DuckDB.

use std::time::Duration;

use seeker_log::*;

use crate::support::{Desk, VERSION_1, at, odd_log, wait_until};

/// The text between `start` and the next tag.
fn after<'a>(page: &'a str, start: &str) -> Vec<&'a str> {
    page.split(start).skip(1).map(|rest| rest.split('<').next().unwrap()).collect()
}

fn figure<'a>(page: &'a str, label: &str) -> Vec<&'a str> {
    after(page, &format!("<dt>{label}</dt><dd>"))
}

#[test]
fn a_report_gives_the_logs_figures_and_no_figure_that_it_lacks() {
    let desk = Desk::with("log_0", VERSION_1);
    desk.ok("seeker report log_0");
    let page = desk.read("report.html");
    assert_eq!(figure(&page, "Energy"), ["42.5 J"]);
    assert_eq!(figure(&page, "Mean frequency set"), ["1600 MHz"]);
    assert_eq!(figure(&page, "Instructions"), ["529 M"]);
    assert!(figure(&page, "Saved, estimated").is_empty());
    for text in ["12 records were lost", "CPU 3 went offline", "2023-11-14T22:13:20Z"] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn rotated_files_are_one_run_and_two_runs_stand_side_by_side() {
    let desk = Desk::new();
    let joules = ["--log a_ --log-file-size 16K", "--log b_ --max-slowdown 5%"].map(|options| {
        let summary = desk.ok(&format!("seekerd --simulate --duration 50s --json {options}"));
        serde_json::from_str::<serde_json::Value>(&summary).unwrap()["joules"].as_f64().unwrap()
    });
    let page = desk.ok("test -e a_1; seeker report a_* b_* -o -");
    for (shown, joules) in figure(&page, "Energy").into_iter().zip(joules) {
        assert!(
            [format!("{joules:.0} J"), format!("{:.2} kJ", joules / 1e3)].contains(&shown.into())
        );
    }
    assert_eq!(figure(&page, "Length"), ["50 s"; 2]);
    assert!(page.contains(&format!("<small>{:+.1}%", (joules[1] / joules[0] - 1.0) * 100.0)));
    assert_eq!(page.matches("Every figure is simulated").count(), 2);
}

#[test]
fn a_report_opens_with_the_answer_and_has_only_the_charts_that_apply() {
    let desk = Desk::new();
    let report = |options| {
        desk.ok(&format!(
            "rm -f log_*; seekerd --duration 12s {options} >/dev/null; seeker report log_0 -o -"
        ))
    };
    let capped = report("--simulate hpc --max-slowdown 5% --power-cap 90W");
    let sections = ["Energy, saving and slowdown", "Jobs and services", "Threads", "Frequency"];
    assert_eq!(after(&capped, "<h2>"), [&sections[..], &["Residency", "Details"]].concat());
    let head = capped.split("</section>").next().unwrap();
    assert!(head.contains(r#"<path class="cap""#) && !head.contains("what the cap covers"));
    assert!(capped.contains("<bdi>rank</bdi><small>16 threads<"));

    let classic = report("--simulate thesis-low-high");
    assert_eq!(after(&classic, "<h2>")[1..4], ["Threads", "Frequency", "Demand and supply"]);
    assert!(!classic.contains(r#"<path class="cap""#));
}

/// A day on a large machine, on which nothing stays the same from one bin to the next.
fn restless_day() -> Vec<u8> {
    let states_khz: Vec<_> = (1..=9).map(|n| n * 400_000).collect();
    let domain = |cpu| Domain {
        cpus: vec![cpu],
        kind: 0,
        states_khz: states_khz.clone(),
        steps_khz: vec![],
    };
    let (started, domains) = (Duration::ZERO, (0..128).map(domain).collect());
    let description = Description { origin: Origin::Simulated, started, domains, options: vec![] };
    let ms = 1 << 18;
    let records = (1..=479_u64).flat_map(|bin| {
        let state = (bin * 4 % 9) as u16;
        let (instructions, run_time) = (state.into(), Duration::from_secs(1));
        let quantum =
            move |tid| Sch { tid, instructions, cycles: 4, run_time, state, ..Sch::default() };
        let states = (0..128).map(move |cpu| Record::State(State { cpu, state, ms }));
        states.chain((0..30).map(quantum).map(Record::Sch)).map(move |record| at(bin * ms, record))
    });
    let name = |tid: u32| at(0, Record::Pid(Pid { tid, name: tid.to_string().as_str().into() }));
    let head = [at(0, Record::Description(description))].into_iter().chain((0..30).map(name));
    encode(head.chain(records))
}

#[test]
fn four_of_the_worst_days_make_a_page_under_5_mb() {
    let page = Desk::with("day", restless_day()).ok("seeker report day day day day -o -");
    assert_eq!(figure(&page, "Length"), ["34:52:46"; 4]);
    assert!((1_500_000..5_000_000).contains(&page.len()), "{}", page.len());
}

#[test]
fn extreme_values_are_drawn_without_a_panic() {
    let entries = Reader::new(VERSION_1).map(Result::unwrap);
    let extreme = [
        Record::State(State { cpu: 2, state: 1, ms: u64::MAX }),
        Record::State(State { cpu: u32::MAX, state: u16::MAX, ms: 0 }),
        Record::Energy(Energy {
            span: Duration::MAX,
            used_joules: Some(f64::NAN),
            saved_joules: Some(-1e308),
        }),
        Record::Energy(Energy {
            span: Duration::from_secs(1),
            used_joules: Some(1.7e308),
            saved_joules: None,
        }),
        Record::Mut(Mut { interval: 0, requested: vec![u32::MAX; 99], given: vec![] }),
    ];
    let late =
        [3000, u64::MAX].into_iter().flat_map(|ms| extreme.clone().map(|record| at(ms, record)));
    let desk = Desk::with("log_0", encode(entries.chain(late)));
    desk.ok("seeker report log_0; seeker top log_0; seeker top log_0 --at 3s; decodelog --format jsonl log_0");
}

#[test]
fn a_failure_replaces_nothing_and_no_log_is_ever_replaced() {
    let desk = Desk::with("log_0", VERSION_1);
    desk.ok("echo words > text; echo old > old; cp log_0 log_1");
    desk.says("seeker report log_0 text -o old", 1, "text: this is not a seeker log");
    desk.says("seeker report /dev/null -o old", 1, "no records");
    for tool in ["report", "export"] {
        desk.says(&format!("seeker {tool} -o log_*"), 1, "log_0 is a log");
    }
    if cfg!(feature = "sqlite") {
        desk.says("seeker export log_0 text --format sqlite -o old", 1, "not a seeker log");
        desk.says("touch old-wal; seeker export log_0 --format sqlite -o old", 1, "in use");
    }
    assert_eq!(desk.ok("cmp log_0 log_1; cat old"), "old\n");
}

#[test]
fn top_prints_a_moment_of_a_log_with_its_names_escaped() {
    let desk = Desk::with("log_0", VERSION_1);
    let screen = desk.ok("seeker top log_0 --at 1s");
    let row = screen.lines().find(|line| line.contains(r"a,b\x0a\xff")).unwrap();
    let figures: Vec<_> = row.split_whitespace().skip(2).collect();
    assert_eq!(figures, ["0", "99%", "–", "2020", "0.25", "–", "3.1%", "5.0%", "budget"]);
    assert!(screen.contains("replay, governed") && screen.contains("42.5 W"), "{screen}");
    desk.write("odd", odd_log());
    let screen = desk.ok("seeker top odd");
    assert!(
        screen.contains("12 busy tasks") && !screen.contains(['\x1b', '\x07', '\r']),
        "{screen}"
    );
}

#[test]
fn top_attaches_to_a_daemon_or_says_that_there_is_none() {
    let desk = Desk::new();
    desk.says("seeker top", 1, "no daemon is running");
    let _daemon =
        desk.start("seekerd --max-slowdown 5% --simulate --realtime --no-log 2>/dev/null");
    wait_until("top shows a task against its budget", || {
        let screen = desk.run("seeker top").out;
        screen.contains("simulating")
            && screen.lines().any(|l| l.contains("memory") && l.contains("5.0%"))
    });
}
