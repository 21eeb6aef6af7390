//! `seeker sweep` on scenarios.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use clap::Parser;
use seeker_experiments::sweep::Sweep;

type Row = HashMap<String, String>;

fn sweep(folder: &Path, options: &str) -> Vec<Row> {
    let words =
        ["sweep", "--output", folder.to_str().unwrap()].into_iter().chain(options.split(' '));
    Sweep::try_parse_from(words).unwrap().run().unwrap();
    let mut table = csv::Reader::from_path(folder.join("sweep.csv")).unwrap();
    table.deserialize().map(Result::unwrap).collect()
}

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[test]
fn every_combination_and_budget_is_run_and_plotted() {
    let folder = tempfile::tempdir().unwrap();
    let options =
        "--delta 1,4 --interval 125,1000 --scheduler ladder,select --max-slowdown 2,5 --repeats 2";
    let rows = sweep(folder.path(), options);
    assert_eq!(rows.len(), (2 * 2 * 2 + 2) * 2);
    assert!(rows.iter().all(|row| row["origin"] == "simulated" && row["quantum"] == "25"));
    let find = |wanted: &[(&str, &str)]| {
        rows.iter().find(|row| wanted.iter().all(|&(column, value)| row[column] == value)).unwrap()
    };
    let quick = find(&[("scheduler", "ladder"), ("delta", "4"), ("interval", "125")]);
    let slow = find(&[("scheduler", "ladder"), ("delta", "1"), ("interval", "1000")]);
    assert!(number(quick, "energy_saving") > number(slow, "energy_saving") + 0.02);
    assert!(number(find(&[("max_slowdown", "2%")]), "slowdown") < 0.02);
    for plot in ["energy.svg", "power.svg"] {
        let svg = fs::read_to_string(folder.path().join(plot)).unwrap();
        assert!(svg.contains("(simulated)"));
        assert_eq!(svg.matches("<circle").count(), 10 + 3, "the points, and the key");
    }
}

#[test]
fn power_saved_on_the_thesis_s_machine_is_that_of_its_wattages() {
    let folder = tempfile::tempdir().unwrap();
    let rows = sweep(folder.path(), "--scenario thesis --delta 4 --interval 125 --repeats 1");
    assert_eq!(rows.len(), 6);
    let saved =
        |name| number(rows.iter().find(|row| row["workload"] == name).unwrap(), "power_saving");
    assert!((saved("thesis-low") - (1.0 - 64.6 / 115.0)).abs() < 0.005);
    assert!(saved("thesis-high").abs() < 0.001);
}

#[test]
fn a_scenario_s_name_stays_text_in_the_plot() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("<b>,\u{1b}.toml");
    fs::write(&file, include_str!("../../../src/sim/scenarios/mixed.toml")).unwrap();
    let rows =
        sweep(folder.path(), &format!("--scenario {} --delta 4 --duration 2s", file.display()));
    assert_eq!(Path::new(&rows[0]["workload"]), file);
    let svg = fs::read_to_string(folder.path().join("energy.svg")).unwrap();
    assert!(svg.contains("&lt;b&gt;") && !svg.contains('\u{1b}'));
}
