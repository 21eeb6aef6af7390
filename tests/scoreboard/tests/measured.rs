//! The policy against real machines' measurements.

use std::collections::BTreeMap;
use std::time::Duration;

use seeker_core::Watts;
use seeker_core::budget::allowed_extra;
use seeker_experiments::evaluate::{self, Conditions};
use seeker_scoreboard::Case;
use seeker_sim::Preset;
use serde::Deserialize;

use crate::judged;

/// The margins that keep the bound cost more than that. This fails once it is no longer so.
#[test]
fn known_failure_on_lulesh_it_saves_less_than_the_best_fixed_speed() {
    let Some(path) = seeker_testkit::data("data/servers/lulesh.csv") else { return };
    let workloads = evaluate::workloads(&path, Watts(0.0)).unwrap();
    let mut savings = Vec::new();
    for (seed, workload) in (0..20).flat_map(|seed| workloads.iter().map(move |it| (seed, it))) {
        let (duration, preset) = (Duration::from_secs(300), Some(Preset::SapphireRapids));
        let conditions =
            Conditions { rhythm: None, duration, seed, copies: 1, barrier: None, preset };
        let case =
            Case { best: Some(0.0), ..Case::new(conditions.scenario(workload)).lasting(300) };
        savings.push(judged(&case).1.score);
    }
    let mean = savings.iter().sum::<f64>() / savings.len() as f64;
    println!("the mean saving is {mean:.4}");
    assert!((0.05..0.071).contains(&mean), "{mean}");
}

#[derive(Deserialize)]
struct Served {
    workload: String,
    target_qps: u32,
    itr_us: Option<u32>,
    freq_khz: Option<u32>,
    p50_us: f64,
    p99_us: f64,
    seconds: f64,
    instructions: f64,
    ref_cycles: f64,
}

/// Each row is set against the fastest of its sweep, and the formula gives the budget that would
/// just have allowed its slowdown.
#[test]
fn the_queueing_formula_bounds_real_response_times() {
    const REFERENCE_HZ: f64 = 2.9e9;
    const CPUS: f64 = 16.0;
    let Some(path) = seeker_testkit::data("data/servers/memcached.csv") else { return };
    let mut sweeps = BTreeMap::<_, Vec<Served>>::new();
    for row in csv::Reader::from_path(path).unwrap().deserialize().map(Result::<Served, _>::unwrap)
    {
        if row.freq_khz.is_some() {
            sweeps.entry((row.workload.clone(), row.target_qps, row.itr_us)).or_default().push(row);
        }
    }
    let (mut rows, mut over) = (0, [0; 2]);
    for sweep in sweeps.values() {
        let top = sweep.iter().max_by_key(|row| row.freq_khz).unwrap();
        let load = top.ref_cycles / (REFERENCE_HZ * top.seconds * CPUS);
        for row in sweep.iter().filter(|row| row.freq_khz < top.freq_khz) {
            let extra =
                row.ref_cycles / row.instructions / (top.ref_cycles / top.instructions) - 1.0;
            let mut budgets = (0..250).map(|permille| f64::from(permille) / 1000.0);
            let Some(budget) = budgets.find(|&it| allowed_extra(it, load) >= extra) else {
                continue;
            };
            let added = [row.p50_us / top.p50_us, row.p99_us / top.p99_us].map(|it| it - 1.0);
            rows += 1;
            over = [0, 1].map(|at| over[at] + usize::from(added[at] > budget + 0.01));
        }
    }
    assert!(rows > 100 && over[0] == 0 && over[1] <= 1, "{over:?} of {rows}");
}
