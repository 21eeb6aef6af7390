//! The results of an evaluation, as JSON and as a table.

use std::collections::BTreeMap;
use std::fmt;

use seeker_control::percent_text;
use seeker_core::{Khz, Slowdown, Watts};
use seeker_sim::Preset;
use serde::Serialize;

use super::replay::{Conditions, NOISE, Steps};
use super::workload::Outcome;

/// The share of the work that the budget policy did at one speed of the cores and of the uncore.
#[derive(Debug, PartialEq, Serialize)]
pub struct WorkPoint {
    pub khz: Khz,
    pub uncore_khz: Khz,
    pub share: f64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    pub workload: String,
    pub threads: Option<u32>,
    /// By kHz, the share of the work that the budget policy did there.
    pub work_share: BTreeMap<u32, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub work_points: Vec<WorkPoint>,
    #[serde(flatten)]
    pub budget: Outcome,
    pub oracle_slowdown: f64,
    pub oracle_saving: f64,
    /// Absent where the table has no IPC.
    pub classic: Option<Outcome>,
    pub fixed: Option<Outcome>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Report {
    pub workloads: Vec<Row>,
    origin: &'static str,
    max_slowdown: Slowdown,
    #[serde(skip_serializing_if = "Option::is_none")]
    platform_watts: Option<Watts>,
    seconds: f64,
    seed: u64,
    copies: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    barrier: Option<Steps>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preset: Option<&'static str>,
    classic_policy: String,
    fixed_khz: Option<Khz>,
    pub worst_slowdown: f64,
    pub mean_saving: f64,
    pub mean_oracle_saving: f64,
}

impl Row {
    fn outcomes(&self) -> [Option<Outcome>; 4] {
        let oracle = Outcome { slowdown: self.oracle_slowdown, saving: self.oracle_saving };
        [Some(self.budget), self.classic, self.fixed, Some(oracle)]
    }

    fn label(&self) -> String {
        let name = self.workload.escape_debug();
        self.threads.map_or_else(|| name.to_string(), |threads| format!("{name} ×{threads}"))
    }
}

/// The mean and the worst of one column, if it has anything.
fn summary(rows: &[Row], column: usize) -> [Option<Outcome>; 2] {
    let all = || rows.iter().filter_map(|row| row.outcomes()[column]);
    let count = all().count() as f64;
    let sum = all()
        .reduce(|a, b| Outcome { slowdown: a.slowdown + b.slowdown, saving: a.saving + b.saving });
    [
        sum.map(|sum| Outcome { slowdown: sum.slowdown / count, saving: sum.saving / count }),
        all().reduce(|a, b| Outcome {
            slowdown: a.slowdown.max(b.slowdown),
            saving: a.saving.min(b.saving),
        }),
    ]
}

impl Report {
    pub(super) fn new(
        max_slowdown: Slowdown,
        platform_watts: Option<Watts>,
        conditions: &Conditions,
        classic_policy: String,
        fixed_khz: Option<Khz>,
        workloads: Vec<Row>,
    ) -> Self {
        let [[mean, worst], [oracle, _]] =
            [0, 3].map(|at| summary(&workloads, at).map(Option::unwrap_or_default));
        Self {
            workloads,
            origin: "simulated",
            max_slowdown,
            platform_watts,
            seconds: conditions.duration.as_secs_f64(),
            seed: conditions.seed,
            copies: conditions.copies,
            barrier: conditions.barrier,
            preset: conditions.preset.map(Preset::name),
            classic_policy,
            fixed_khz,
            worst_slowdown: worst.slowdown,
            mean_saving: mean.saving,
            mean_oracle_saving: oracle.saving,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summaries = [0, 1, 2, 3].map(|column| summary(&self.workloads, column));
        let mut lines: Vec<_> =
            self.workloads.iter().map(|row| (row.label(), row.outcomes())).collect();
        lines.push(("mean".into(), summaries.map(|summary| summary[0])));
        lines.push(("worst".into(), summaries.map(|summary| summary[1])));
        let width = lines.iter().map(|line| line.0.chars().count()).fold(8, usize::max);
        let fixed = self.fixed_khz.map_or("fixed".into(), |khz| format!("fixed {khz}"));
        let budget = format!("budget {}", self.max_slowdown);
        writeln!(f, "{:width$}{budget:>18}{:>18}{fixed:>18}{:>18}", "", "classic", "oracle")?;
        writeln!(f, "{:width$}{}", "workload", "    slower   saved".repeat(4))?;
        for (at, (label, outcomes)) in lines.iter().enumerate() {
            let gap = if at == self.workloads.len() { "\n" } else { "" };
            write!(f, "{gap}{label:width$}")?;
            for outcome in outcomes {
                match outcome {
                    Some(it) => {
                        let [slowdown, saving] = [it.slowdown, it.saving].map(percent_text);
                        write!(f, "{slowdown:>10}{saving:>8}")?
                    }
                    None => write!(f, "{:>10}{:>8}", "-", "-")?,
                }
            }
            writeln!(f)?;
        }
        writeln!(f)?;
        if self.mean_oracle_saving >= 0.005 {
            let share = 100.0 * self.mean_saving / self.mean_oracle_saving;
            writeln!(f, "The budget policy reaches {share:.0}% of the oracle's mean saving.")?;
        } else {
            writeln!(f, "There is almost nothing to save within this budget.")?;
        }
        let (seconds, noise) = (self.seconds, NOISE * 100.0);
        writeln!(
            f,
            "Simulated, against the top speed: {seconds} s for each workload, with {noise}% noise."
        )?;
        if let Some(Steps { seconds, .. }) = self.barrier {
            let (copies, ms) = (self.copies, seconds * 1e3);
            writeln!(
                f,
                "Times are a job's wall time: {copies} copies with a barrier every {ms} ms."
            )?;
        }
        if self.workloads.iter().any(|row| !row.work_points.is_empty()) {
            writeln!(
                f,
                "Budget and oracle set the uncore too. Classic and fixed leave it at its top."
            )?;
        }
        if let Some(Watts(watts)) = self.platform_watts {
            writeln!(f, "Savings are of the table's watts and {watts} W for the platform.")?;
        }
        if let Some(preset) = self.preset {
            writeln!(f, "Budget and classic bear the lags and costs of a model of {preset}.")?;
        }
        write!(f, "Classic is {}", self.classic_policy)?;
        match self.workloads.iter().all(|row| row.outcomes()[1].is_some()) {
            true => write!(f, "."),
            false => write!(f, ", and needs the columns instructions and cycles."),
        }
    }
}

/// The reports for several budgets: an array in JSON.
#[derive(Serialize)]
pub struct Several<'a>(pub &'a [Report]);

impl fmt::Display for Several<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Report::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}
