//! The budget policy against the oracle, on measured machines and on made-up ones.

use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::*;

const BUDGETS: [u32; 4] = [2, 5, 10, 20];

/// Checks the promise. The scoreboard scores the saving, so here only doing little fails.
fn judge(what: &str, report: &Report, budget: u32) {
    for row in &report.workloads {
        let within = row.budget.slowdown <= f64::from(budget) / 100.0 + 0.005;
        assert!(within && row.budget.saving >= -0.01, "{what} at {budget}%: {row:?}");
    }
    let (saving, best) = (report.mean_saving, report.mean_oracle_saving);
    println!("{what} at {budget}%: saves {saving:.4} of {best:.4}");
    assert!(saving >= best / 2.0 - 0.005, "{what} at {budget}%: {saving} of {best}");
}

fn at_every_budget(what: &str, table: &Path, seed: u32) {
    for budget in BUDGETS {
        let options = ["--max-slowdown", &budget.to_string(), "--seed", &seed.to_string()];
        judge(what, &evaluate(table, &options).unwrap(), budget);
    }
}

fn tables(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let tables: Vec<_> = paths.filter(|path| path.extension() == Some("csv".as_ref())).collect();
    assert!(!tables.is_empty(), "no tables in {}", folder.display());
    tables
}

fn on_measured_machines(seed: u32) {
    let Some(folder) = seeker_testkit::data("data/dvfs") else { return };
    for table in tables(&folder) {
        at_every_budget(&table.display().to_string(), &table, seed);
    }
}

fn under_real_rhythms(seed: u32) {
    let Some(data) = seeker_testkit::data("data") else { return };
    let (table, peers) = (data.join("dvfs/ryzen9-5900x.csv"), data.join("traces/governors.csv"));
    for trace in tables(&data.join("traces")).iter().filter(|&trace| *trace != peers) {
        let name = trace.file_stem().unwrap().to_str().unwrap();
        let options = ["--rhythm", trace.to_str().unwrap(), "--seed", &seed.to_string()];
        let report = evaluate(&table, &options).unwrap();
        judge(name, &report, 5);
    }
}

fn saved(text: String) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// Six workloads on a machine with a random range, voltage curve, fixed draw and measuring error.
fn made_up_machine(seed: u32) -> NamedTempFile {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let (steps, top, slowest) =
        (random.u32(4..20), 2e6 + 3e6 * random.f64(), 0.2 + 0.4 * random.f64());
    let (fixed, knee, error) = (0.1 + 0.6 * random.f64(), 0.8 * random.f64(), 0.02 * random.f64());
    let mut text = "workload,freq_khz,seconds,watts\n".to_owned();
    for workload in 0..6 {
        let sensitivity = (f64::from(workload) + random.f64()) / 6.0;
        for step in 0..steps {
            let speed = slowest + (1.0 - slowest) * f64::from(step) / f64::from(steps - 1);
            let volts = 0.5 + 0.5 * f64::max(speed, knee);
            let seconds = 1.0 - sensitivity + sensitivity / speed;
            let watts = fixed + (1.0 - fixed) * speed * volts * volts;
            let [seconds, watts] =
                [seconds, watts].map(|x| 50.0 * x * (1.0 + error * (random.f64() - 0.5)));
            writeln!(text, "w{workload},{:.0},{seconds:.4},{watts:.4}", top * speed).unwrap();
        }
    }
    saved(text)
}

fn on_a_made_up_machine(seed: u32) {
    at_every_budget(&format!("machine {seed}"), made_up_machine(seed).path(), seed);
}

/// A rate that swings two- to fourfold, faster than the probes come: square, ramped or at random.
fn under_a_rough_rhythm(seed: u32) -> Report {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let (period_ms, swing) = (15.0 + 60.0 * random.f64(), 1.0 + 2.0 * random.f64());
    let mut text = "ns,instructions\n".to_owned();
    for row in 0..5000 {
        let along = (f64::from(row) * 8.0 / period_ms).fract();
        let height = [along.round(), along, random.f64()][seed as usize % 3];
        writeln!(text, "8000000,{:.0}", 1e7 * (1.0 + swing * height)).unwrap();
    }
    let trace = saved(text);
    let options = ["--rhythm", trace.path().to_str().unwrap(), "--seed", &seed.to_string()];
    evaluate(made_up_machine(seed).path(), &options).unwrap()
}

/// The bound holds for each workload. A steep ramp can hide nearly all of a saving, so that is
/// judged over them all.
fn under_rough_rhythms(seeds: Range<u32>) {
    let (mut saving, mut best) = (0.0, 0.0);
    for seed in seeds {
        let report = under_a_rough_rhythm(seed);
        for row in &report.workloads {
            assert!(row.budget.slowdown <= 0.055 && row.budget.saving >= -0.015, "{seed}: {row:?}");
        }
        (saving, best) = (saving + report.mean_saving, best + report.mean_oracle_saving);
    }
    println!("rough rhythms: {:.0} % of the oracle's saving", 100.0 * saving / best);
    assert!(saving >= 0.25 * best, "{saving} of {best}");
}

#[test]
fn every_measured_machine_keeps_the_promise_and_saves() {
    on_measured_machines(0);
}

#[test]
fn with_the_uncore_measured_grids_keep_the_promise_and_save() {
    let Some(folder) = seeker_testkit::data("data/uncore") else { return };
    for table in ["haswell-node.csv", "icelake-socket.csv"] {
        let report = evaluate(&folder.join(table), &[]).unwrap();
        judge(table, &report, 5);
    }
}

#[test]
fn the_shares_of_work_at_each_point_give_the_outcome() {
    let rows = [(1, 1, 11.0, 40.0), (1, 2, 10.9, 70.0), (2, 1, 10.2, 60.0), (2, 2, 10.0, 100.0)];
    let line = |(khz, uncore, seconds, watts)| format!("w,{khz}e6,{uncore}e6,{seconds},{watts}\n");
    // The median passes over the wild run of each three.
    let wild = rows.map(|(khz, uncore, ..)| line((khz, uncore, 99.0, 1.0))).concat();
    let table = format!(
        "workload,freq_khz,uncore_khz,seconds,watts\n{wild}{0}{0}",
        rows.map(line).concat()
    );
    let row = evaluate_text(table, &["--platform-watts", "50"]).unwrap().workloads.remove(0);
    let (mut seconds, mut joules) = (0.0, 0.0);
    for (point, (khz, uncore, time, watts)) in row.work_points.iter().zip(rows) {
        assert_eq!((point.khz.0, point.uncore_khz.0), (khz * 1_000_000, uncore * 1_000_000));
        seconds += point.share * time;
        joules += point.share * time * (watts + 50.0);
    }
    assert!((row.budget.slowdown - (seconds / 10.0 - 1.0)).abs() < 1e-6, "{row:?}");
    assert!((row.budget.saving - (1.0 - joules / 1500.0)).abs() < 1e-6, "{row:?}");
    assert!(row.budget.saving > 0.5 * row.oracle_saving && row.budget.slowdown < 0.055, "{row:?}");
}

#[test]
fn real_rhythms_keep_the_promise_and_save() {
    under_real_rhythms(0);
    // With this noise, an erratic program's checks show a large bias by chance.
    under_real_rhythms(4);
}

#[test]
fn a_job_with_barriers_ends_within_a_point_of_its_budget() {
    let Some(table) = seeker_testkit::data("data/dvfs/ryzen9-5900x.csv") else { return };
    let options = ["--copies", "8", "--barrier", "20ms", "--jitter", "10%", "--duration", "60s"];
    let report = evaluate(&table, &options).unwrap();
    let share = report.mean_saving / report.mean_oracle_saving;
    assert!(report.worst_slowdown <= 0.06 && share >= 0.8, "{report}");
    let unslowed = evaluate(&table, &[&options[..], &["--max-slowdown", "0"]].concat()).unwrap();
    assert!(
        unslowed.worst_slowdown.abs() < 1e-6 && unslowed.mean_saving.abs() < 1e-6,
        "{unslowed}"
    );
}

#[test]
fn so_do_machines_that_the_policy_was_not_developed_on() {
    (0..3).for_each(on_a_made_up_machine);
}

#[test]
fn a_rate_too_rough_to_measure_well_costs_saving_and_not_the_bound() {
    under_rough_rhythms(0..6);
}

#[test]
fn work_best_left_at_the_top_loses_little_to_tests_of_a_coarse_step() {
    let table = "workload,freq_khz,seconds,watts\nw,1500000,20,80\nw,3000000,10,100\n";
    let saving = evaluate_text(table, &["--max-slowdown", "20"]).unwrap().mean_saving;
    assert!((-0.001..0.0).contains(&saving), "{saving}");
}

/// The scoreboard judges the measured machines and rhythms.
#[test]
#[ignore = "takes some seconds"]
fn on_made_up_machines_with_noisy_counters_at_most_one_run_in_500_passes_its_bound() {
    let mut excesses = Vec::new();
    for (seed, budget) in (3..45).flat_map(|seed| BUDGETS.map(|budget| (seed, budget))) {
        let options = ["--max-slowdown", &budget.to_string(), "--seed", &seed.to_string()];
        let report = evaluate(made_up_machine(seed).path(), &options).unwrap();
        let bound = f64::from(budget) / 100.0 + 0.005;
        excesses.extend(report.workloads.iter().map(|row| row.budget.slowdown - bound));
    }
    let runs = excesses.len();
    excesses.retain(|&excess| excess > 0.0);
    let is_kept = 500 * excesses.len() <= runs && excesses.iter().all(|&excess| excess < 0.01);
    assert!(is_kept, "{excesses:?} of {runs}");
}
