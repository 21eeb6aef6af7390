//! `seeker trial --merge`: several nodes' trials as one.
//!
//! A job's nodes rise and fall together, so their errors do not average out. Their periods are
//! therefore added up first, and each pair is compared once.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use seeker_control::Covers;

use super::calendar::Calendar;
use super::periods::{self, Pairs};
use super::verdict::{Conditions, Finding, Verdict};
use super::{LONGEST_TRIAL, SHORTEST_PERIOD};
use crate::stored::read_json;

pub fn merge(folders: &[PathBuf]) -> Result<Verdict> {
    let (mut seen, mut shared_period, mut nodes) = (BTreeSet::new(), None, Vec::new());
    for folder in folders {
        let name = folder.display().to_string().escape_debug().to_string();
        let mut read = || {
            let conditions: Conditions = read_json(&folder.join("verdict.json"))?;
            let period = std::time::Duration::try_from_secs_f64(conditions.period_seconds).ok();
            let period =
                period.filter(|it| (SHORTEST_PERIOD..=LONGEST_TRIAL).contains(it)).context(
                    "its order did not follow the wall clock; run it again with this release",
                )?;
            ensure!(
                *shared_period.get_or_insert(period) == period,
                "it and the first have different periods; give each node the same --for and --period"
            );
            ensure!(seen.insert(folder.canonicalize()?), "it is named twice");
            Ok((periods::read(folder, Calendar { period })?, conditions))
        };
        let (pairs, conditions) =
            read().with_context(|| format!("cannot merge the trial in {name}"))?;
        nodes.push((name, pairs, conditions));
    }
    let (_, _, usual) = nodes.first().context("--merge needs the folder of a trial")?;
    let mut all = Conditions { mean_budget: None, problems: Vec::new(), ..usual.clone() };
    let (mut sums, mut budgeted, mut allowed) = (Pairs::new(), 0.0, 0.0);
    for (name, pairs, own) in &nodes {
        for (&number, pair) in pairs {
            let add = |sum: &mut [_; 2]| *sum = [0, 1].map(|side| pair[side].beside(sum[side]));
            sums.entry(number).and_modify(add).or_insert(*pair);
        }
        if let Some(budget) = own.mean_budget {
            let running: f64 = pairs.values().map(|[_, governed]| governed.cpu_seconds).sum();
            (budgeted, allowed) = (budgeted + running, allowed + running * budget);
        }
        all.clock_range = all.clock_range.max(own.clock_range);
        if own.saving_covers != all.saving_covers {
            all.saving_covers = Covers::Mixed;
        }
        // The mean of many nodes would hide one that is too slow.
        let is_slow = Verdict::new(pairs, own.clone(), 1, None).finding == Finding::TooSlow;
        let slow = is_slow.then(|| "its work was slowed by more than its budget allows".to_owned());
        let problems = own.problems.iter().map(|it| it.replace(char::is_control, " ")).chain(slow);
        all.problems.extend(problems.map(|problem| format!("{name}: {problem}")));
    }
    all.mean_budget = (budgeted > 0.0).then(|| allowed / budgeted);
    Ok(Verdict::new(&sums, all, nodes.len(), None))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::super::periods::{Period, Writer};
    use super::*;

    /// Ten pairs from the `first`, in which governing takes so much of the energy and the time. The
    /// work varies in the same way on every node.
    fn node(root: &Path, name: &str, first: u64, energy: f64, time: f64) -> PathBuf {
        let (folder, period) = (root.join(name), Duration::from_secs(60));
        std::fs::create_dir(&folder).unwrap();
        let mut table = Writer::create(&folder).unwrap();
        for number in 2 * first..2 * first + 20 {
            let start = period * number as u32 + Duration::from_millis(7);
            let governed = Calendar { period }.at(start).is_governed();
            let [energy, time] = if governed { [energy, time] } else { [1.0; 2] };
            let work = 1e9 * (1.0 + 0.02 * fastrand::Rng::with_seed(number).f64()) / time;
            let (joules, waiting) = (Some(6000.0 * energy / time), Some(3e9 * time));
            let instructions = waiting.map(|waiting| waiting + work);
            let period =
                Period { seconds: 60.0, joules, instructions, cpu_seconds: 240.0, waiting };
            table.add(start, governed, period).unwrap();
        }
        let verdict = json!({"period_seconds": 60, "clock_range": 2, "saving_covers": "package",
            "mean_budget": 0.05, "problems": []});
        std::fs::write(folder.join("verdict.json"), verdict.to_string()).unwrap();
        folder
    }

    fn merged(folders: &[PathBuf]) -> Value {
        serde_json::to_value(merge(folders).unwrap()).unwrap()
    }

    #[test]
    fn nodes_that_vary_together_give_no_narrower_an_interval_than_one() {
        let root = tempfile::tempdir().unwrap();
        let nodes = ["a", "b", "c"].map(|name| node(root.path(), name, 1000, 0.8, 1.04));
        let (one, all) = (merged(&nodes[..1]), merged(&nodes));
        let number = |verdict: &Value, path| verdict.pointer(path).unwrap().as_f64().unwrap();
        assert_eq!(
            (&all["finding"], &all["pairs"], &all["nodes"]),
            (&json!("saves"), &json!(10), &json!(3))
        );
        assert!((number(&one, "/slowdown/high") - number(&all, "/slowdown/high")).abs() < 1e-9);
        assert!((number(&all, "/saving/low")..number(&all, "/saving/high")).contains(&0.2));
        assert!((number(&all, "/ungoverned_watts") - 300.0).abs() < 0.1);
    }

    #[test]
    fn a_node_that_started_late_adds_its_pairs_and_one_that_is_too_slow_is_named() {
        let root = tempfile::tempdir().unwrap();
        let all = merged(&[
            node(root.path(), "a", 1000, 0.8, 1.0),
            node(root.path(), "b", 1002, 0.8, 1.08),
        ]);
        assert_eq!((&all["pairs"], all["problems"].as_array().unwrap().len()), (&json!(12), 1));
        assert!(all["problems"][0].as_str().unwrap().contains("/b: its work was slowed"));
    }

    #[test]
    fn trials_that_do_not_fit_together_are_refused() {
        let root = tempfile::tempdir().unwrap();
        let [a, b] = ["a", "b"].map(|name| node(root.path(), name, 1000, 0.8, 1.0));
        let refusal =
            |other: &PathBuf| format!("{:#}", merge(&[a.clone(), other.clone()]).unwrap_err());
        assert!(refusal(&a).contains("named twice"));
        for (period, why) in [
            (r#""period_seconds":30,"#, "different periods"),
            ("", "did not follow the wall clock"),
        ] {
            let verdict = format!(r#"{{{period}"saving_covers":"package","problems":[]}}"#);
            std::fs::write(b.join("verdict.json"), verdict).unwrap();
            assert!(refusal(&b).contains(why), "{}", refusal(&b));
        }
    }
}
