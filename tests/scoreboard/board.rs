//! The runs summed up by family, and compared with a baseline.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde::{Deserialize, Serialize};

use crate::case::percent;
use crate::{Corpus, Family, Run, Verdict};

/// Slowdowns and savings are fractions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub family: String,
    pub runs: usize,
    /// The seeds of the runs that broke their bound, and the most that one was broken by.
    pub broke: Vec<u64>,
    pub worst_excess: f64,
    /// Among the runs whose budget is 5 %.
    pub worst_slowdown: Option<f64>,
    /// Means over the runs: see [`Verdict::score`].
    pub score: f64,
    pub best: f64,
    /// The most energy that one run lost.
    pub worst_loss: f64,
    /// The audit's intervals, those that held the truth, and their mean half-width.
    pub intervals: usize,
    pub held: usize,
    pub half_width: f64,
}

impl Row {
    fn of(family: &str, runs: &[(u64, Verdict)]) -> Self {
        let all = || runs.iter().map(|(_, verdict)| verdict);
        let uncapped = || all().filter(|it| !it.is_capped);
        let is_mixed = uncapped().count() > 0;
        let scored = || all().filter(|it| !(is_mixed && it.is_capped));
        let mean = |figure: fn(&Verdict) -> f64| {
            scored().map(figure).sum::<f64>() / scored().count() as f64
        };
        let usual = uncapped().filter(|it| it.budget.with_latency(false) == percent(5.0));
        let intervals = || all().flat_map(|it| it.audit).flatten();
        let widths: f64 = intervals().map(|(interval, _)| interval.half_width()).sum();
        let round = |figure: f64| (figure * 1e4).round() / 1e4;
        Self {
            family: family.to_owned(),
            runs: runs.len(),
            broke: runs.iter().filter(|(_, it)| it.excess > 0.0).map(|&(seed, _)| seed).collect(),
            worst_excess: round(all().map(|it| it.excess).fold(0.0, f64::max)),
            worst_slowdown: usual.map(|it| round(it.slowdown)).reduce(f64::max),
            score: round(mean(|it| it.score)),
            best: round(mean(|it| it.best)),
            worst_loss: round(uncapped().map(|it| -it.score).fold(0.0, f64::max)),
            intervals: intervals().count(),
            held: intervals().filter(|&(interval, truth)| interval.holds(truth)).count(),
            half_width: round(widths / intervals().count().max(1) as f64),
        }
    }

    /// Of the best, if there is anything to be had.
    pub fn share(&self) -> Option<f64> {
        (self.best > 0.0).then(|| self.score / self.best)
    }

    pub fn coverage(&self) -> Option<f64> {
        (self.intervals > 0).then(|| self.held as f64 / self.intervals as f64)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub seed: u64,
    pub families: Vec<Row>,
    /// Its score and its best leave out the caps.
    pub total: Row,
}

impl Board {
    /// The board that is committed, of the whole corpus with the seed 0.
    pub fn baseline() -> Self {
        serde_json::from_str(include_str!("baseline.json")).expect("the scoreboard wrote it")
    }

    /// Runs this `share` of each family's runs on all cores, and tells `seen` of each.
    pub fn of(
        corpus: &Corpus,
        families: &[Family],
        seed: u64,
        share: f64,
        seen: impl Fn(&Family, u64, &Verdict) + Sync,
    ) -> Self {
        let families: Vec<_> = families.iter().filter(|it| corpus.has(it)).collect();
        let runs = |family: &Family| (family.runs as f64 * share).ceil() as u64;
        let cases: Vec<_> = (families.iter().copied())
            .flat_map(|family| (0..runs(family)).map(move |run| (family, seed.wrapping_add(run))))
            .collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            while let Some(&(family, seed)) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                let case = corpus.case(family, seed);
                let verdict = Run::of(&case).verdict(&case);
                seen(family, seed, &verdict);
                done.push((family.name, seed, verdict));
            }
            done
        };
        let mut done: Vec<_> = thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|it| it.join().expect("no run panics")).collect()
        });
        done.sort_by_key(|&(family, seed, _)| (family, seed));
        let row = |name: &str, wanted: &dyn Fn(&str) -> bool| {
            let own = done.iter().filter(|(family, ..)| wanted(family));
            Row::of(name, &own.map(|&(_, seed, verdict)| (seed, verdict)).collect::<Vec<_>>())
        };
        let rows = families.iter().map(|family| row(family.name, &|name| name == family.name));
        Self { seed, families: rows.collect(), total: row("total", &|_| true) }
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.families.iter().chain([&self.total])
    }

    /// A Markdown table, with the shares of the `baseline` beside its own.
    pub fn table(&self, baseline: Option<&Self>) -> impl fmt::Display {
        let percent = |fraction: Option<f64>, digits: usize| {
            fraction.map_or("-".to_owned(), |it| format!("{:.digits$}", 100.0 * it + 0.0))
        };
        let head = [
            "Family",
            "Runs",
            "Broke",
            "By",
            "Worst slowdown",
            "Saved",
            "Of the best",
            "Worst loss",
            "Audit held",
            "Its ±",
        ];
        let mut lines = vec![head.map(String::from)];
        for row in self.rows() {
            let before = baseline.and_then(|it| it.rows().find(|old| old.family == row.family));
            let beside = |figure: &dyn Fn(&Row) -> String| match before.map(figure) {
                Some(before) if before != figure(row) => format!("{} (was {before})", figure(row)),
                _ => figure(row),
            };
            let is_capped = row.worst_slowdown.is_none() && row.best > 0.0;
            lines.push([
                row.family.clone(),
                row.runs.to_string(),
                beside(&|row| row.broke.len().to_string()),
                percent(Some(row.worst_excess).filter(|_| !row.broke.is_empty()), 1),
                percent(row.worst_slowdown, 1),
                percent(Some(row.score).filter(|_| !is_capped), 1),
                beside(&|row| percent(row.share(), 0)),
                percent(Some(row.worst_loss).filter(|_| !is_capped), 1),
                beside(&|row| percent(row.coverage(), 0)),
                percent(row.coverage().map(|_| row.half_width), 1),
            ]);
        }
        let width = |at: usize| lines.iter().map(|it| it[at].chars().count()).max().unwrap_or(0);
        let widths: [usize; 10] = std::array::from_fn(width);
        lines.insert(1, widths.map(|width| "-".repeat(width)));
        let line = |cells: &[String; 10]| {
            let cells = cells.iter().zip(widths).map(|(cell, width)| format!(" {cell:width$} |"));
            format!("|{}", cells.collect::<String>())
        };
        lines.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
