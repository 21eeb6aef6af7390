//! What `evaluate` reads and prints.

use super::*;

const CLEAN: &str = "\
workload,threads,freq_khz,seconds,watts,instructions,cycles
stream,2,1000000,10.8,20.5,5000000000,10800000000
stream,2,1500000,10.3,27.25,5000000000,15450000000
stream,2,2000000,10,40,5000000000,20000000000
sum,,1000000,20,22.5,40000000000,20000000000
sum,,2000000,10,42,40000000000,20000000000
";
const BRIEF: [&str; 2] = ["--duration", "20s"];

#[test]
fn a_table_as_a_spreadsheet_saves_it_gives_the_same_result() {
    let saved = "\u{feff}Sweep of node 7;;;;;;\r\n\r\n\
        Watts;Workload;Freq kHz;Seconds;THREADS;Cycles;Instructions\r\n\
        40;stream;2000000;10;2;2E+10;5000000000\r\n\
        22,5;sum;1000000;20;;2E+10;4E+10\r\n\
        20,5;\"stream\";1000000;10,8;2;1,08E+10;5000000000\r\n\
        27,25;stream;1500000;10,3;2;15450000000;5000000000\r\n\
        42;sum;2000000;10;;2E+10;4E+10\r\n;;;;;;\r\n";
    assert_eq!(evaluate_text(saved, &BRIEF).unwrap(), evaluate_text(CLEAN, &BRIEF).unwrap());
}

#[test]
fn the_result_can_be_recomputed_from_the_json_and_the_table() {
    let json = serde_json::to_value(evaluate_text(CLEAN, &BRIEF).unwrap()).unwrap();
    let (row, other) = (&json["workloads"][0], &json["workloads"][1]);
    assert!(row["workload"] == "stream" && row["threads"] == 2 && other["threads"].is_null());
    let (mut shares, mut seconds, mut joules) = (0.0, 0.0, 0.0);
    for (khz, time, watts) in
        [("1000000", 10.8, 20.5), ("1500000", 10.3, 27.25), ("2000000", 10.0, 40.0)]
    {
        let share = row["work_share"][khz].as_f64().unwrap();
        (shares, seconds, joules) =
            (shares + share, seconds + share * time, joules + share * time * watts);
    }
    let oracle = 1.0 - (0.4 * 10.8 * 20.5 + 0.6 * 10.3 * 27.25) / 400.0;
    for (key, want) in [
        ("slowdown", seconds / 10.0 - 1.0),
        ("saving", 1.0 - joules / 400.0),
        ("oracle_saving", oracle),
    ] {
        assert!((row[key].as_f64().unwrap() - want).abs() < 1e-9, "{key}: {row}");
    }
    assert!((shares - 1.0).abs() < 1e-9);
}

#[test]
fn the_classic_column_follows_its_options_and_needs_ipc() {
    let classic = |text, options: &[&str]| {
        evaluate_text(text, &[&BRIEF, options].concat()).unwrap().workloads[0].classic
    };
    assert!(classic(CLEAN, &[]).unwrap().saving > 0.2);
    assert!(classic(CLEAN, &["--mutator", "static"]).unwrap().saving.abs() < 1e-12);
    assert_eq!(classic("workload,freq_khz,seconds,watts\na,1000000,1,1\n", &[]), None);
}

#[test]
fn a_preset_adds_the_daemons_cost_to_the_tables_own_figures() {
    // With the clock left alone: 156 µs at each of five ticks a second, and 4 µs in each 1000.
    let options = ["--duration", "20s", "--mutator", "static", "--preset", "raspberry-pi"];
    let report = evaluate_text(CLEAN, &options).unwrap();
    let (classic, busy) = (report.workloads[0].classic.unwrap(), (1.0 - 780e-6) * 0.996);
    assert!((classic.slowdown - (1.0 / busy - 1.0)).abs() < 2e-5, "{classic:?}");
    assert!((classic.saving + classic.slowdown).abs() < 1e-9, "{classic:?}");
    assert_eq!(serde_json::to_value(report).unwrap()["preset"], "raspberry-pi");
}

#[test]
fn every_preset_keeps_the_tables_speeds_and_its_oracle() {
    let ideal = evaluate_text(CLEAN, &BRIEF).unwrap().workloads.remove(0);
    for preset in seeker_sim::Preset::ALL {
        let options = [&BRIEF[..], &["--preset", preset.name(), "--copies", "2"]].concat();
        let row = evaluate_text(CLEAN, &options).unwrap().workloads.remove(0);
        assert!(row.work_share.keys().eq(ideal.work_share.keys()), "{preset}: {row:?}");
        assert_eq!(row.oracle_saving, ideal.oracle_saving, "{preset}");
        // The classic policy goes to the slowest speed, where the table has 8 % and 44.65 %.
        let classic = row.classic.unwrap();
        assert!((0.07..0.09).contains(&classic.slowdown), "{preset}: {row:?}");
        assert!((0.38..0.4465).contains(&classic.saving), "{preset}: {row:?}");
    }
}

#[test]
fn a_malformed_table_is_refused_with_its_line_and_cause() {
    for (row, cause) in [
        ("sum,,1500000,fast,30,,", "seconds"),
        ("sum,,1500000,0,30,,", "above 0"),
        ("sum,,1500000,12,-3,,", "above 0"),
        ("sum,,1500000,12,,,", "watts"),
        ("sum,,1500,12,30,,", "not in kHz"),
        ("sum,1.5,1500000,12,30,,", "whole number"),
        ("#DIV/0!,,#DIV/0!,12,30,,", "freq_khz"),
        ("sum,1500000,12,30,,", "6 fields"),
        (&format!("{},,1500000,12,30,,", "n".repeat(70_000)), "longer than 4096 bytes"),
        (",,1500000,12,30,,", "name the workload"),
    ] {
        let error = format!("{:#}", evaluate_text(format!("{CLEAN}{row}\n"), &[]).unwrap_err());
        assert!(error.contains("line 7") && error.contains(cause), "{row}: {error}");
    }
    for (text, cause) in
        [("workload,freq_khz,seconds,watts\n", "no rows"), ("workload,seconds\n", "watts")]
    {
        let error = format!("{:#}", evaluate_text(text, &[]).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}
