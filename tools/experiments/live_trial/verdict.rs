//! What a trial's periods show, in figures and in plain words.

use std::fmt;

use seeker_control::{Covers, Status, audit_text, interval_text};
use seeker_core::{Audit, Interval};
use serde::Serialize;

use super::gauge::Period;
use crate::compare::statistics::Contrast;

/// The promise allows this much beyond the budget for measuring error.
const MEASURING_ERROR: f64 = 0.005;
/// A saving that is surely below this is not worth running a daemon for.
const NEGLIGIBLE: f64 = 0.01;
/// With fewer CPUs busy than this on average, the kernel's work for seeker could pass for the machine's.
const LEAST_LOAD: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Saves,
    TooSlow,
    SavesNothing,
    Unclear,
}

/// Field names are public through `--json`.
#[derive(Debug, Serialize)]
pub struct Verdict {
    finding: Finding,
    verdict: String,
    pairs: usize,
    /// In energy and in CPU time for each instruction, governed against ungoverned.
    saving: Option<Interval>,
    slowdown: Option<Interval>,
    saving_covers: Covers,
    mean_budget: Option<f64>,
    ungoverned_watts: Option<f64>,
    governed_watts: Option<f64>,
    /// The daemon's own, from within the governed periods.
    audit: Option<Audit>,
    problems: Vec<String>,
}

fn contrast(pairs: &[[Period; 2]], quantity: fn(&Period) -> Option<f64>) -> Option<Contrast> {
    let known = |[free, governed]: &[Period; 2]| quantity(free).zip(quantity(governed));
    Contrast::of(&pairs.iter().filter_map(known).collect::<Vec<_>>())
}

fn is_idle(pairs: &[[Period; 2]]) -> bool {
    pairs.iter().map(|[free, _]| free.cpu_seconds - LEAST_LOAD * free.seconds).sum::<f64>() < 0.0
}

/// The saving and the slowdown.
fn effects(pairs: &[[Period; 2]]) -> [Option<Interval>; 2] {
    let energy =
        contrast(pairs, |period| Some(period.joules? / period.instructions?)).map(|it| it.change);
    let time = contrast(pairs, |period| Some(period.cpu_seconds / period.instructions?))
        .map(|it| it.change);
    [
        energy.map(|change| Interval { mean: -change.mean, low: -change.high, high: -change.low }),
        time.map(|change| Interval { mean: change.mean, low: change.low, high: change.high }),
    ]
}

fn judge(
    saving: Option<Interval>,
    slowdown: Option<Interval>,
    budget: Option<f64>,
) -> (Finding, String) {
    let percent = |fraction: f64| format!("{:.1}%", 100.0 * fraction);
    let limit = budget.map_or(f64::INFINITY, |budget| budget + MEASURING_ERROR);
    let unclear = |why: &str| (Finding::Unclear, why.to_owned());
    match (saving, slowdown) {
        (_, None) => unclear("The trial ended before it could tell anything."),
        (_, Some(slowdown)) if slowdown.low > limit => (
            Finding::TooSlow,
            format!(
                "Do not enable seeker here: it slowed the work by {}, more than its budget allows.",
                percent(slowdown.mean)
            ),
        ),
        (None, _) => unclear(
            "The saving is unknown, since no energy was measured. Compare a power meter's readings by periods.csv.",
        ),
        (Some(saving), _) if saving.high < NEGLIGIBLE => (
            Finding::SavesNothing,
            "Seeker is not worth enabling for this work: it saved under 1%, or cost energy.".into(),
        ),
        (Some(saving), Some(slowdown)) if saving.low > NEGLIGIBLE && slowdown.mean <= limit => (
            Finding::Saves,
            format!(
                "Seeker saved {} of the energy for the same work, and took {} more CPU time. \
                 If your own latency figures hold in the governed periods, it is worth enabling.",
                percent(saving.mean),
                percent(slowdown.mean.max(0.0))
            ),
        ),
        _ => {
            unclear("The load varied too much to tell. Try for longer, or with a shorter --period.")
        }
    }
}

impl Verdict {
    pub fn new(pairs: &[[Period; 2]], status: &Status, problems: Vec<String>) -> Self {
        let totals = &status.snapshot.totals;
        let [saving, slowdown] = effects(pairs);
        let mean_budget =
            totals.mean_budget.or(status.max_slowdown.map(|budget| budget.fraction()));
        let (finding, verdict) = match is_idle(pairs) {
            true => (Finding::Unclear, "The machine was almost idle, so there was nothing to save. Try again under its usual work.".into()),
            false => judge(saving, slowdown, mean_budget),
        };
        let watts = contrast(pairs, |period| Some(period.joules? / period.seconds));
        Self {
            finding,
            verdict,
            pairs: pairs.len(),
            saving,
            slowdown,
            saving_covers: totals.saving_covers,
            mean_budget,
            ungoverned_watts: watts.map(|watts| watts.own.mean),
            governed_watts: watts.map(|watts| watts.seeker.mean),
            audit: totals.audit,
            problems,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |interval: Option<Interval>| interval.map_or("unknown".into(), interval_text);
        writeln!(f, "{}\n", self.verdict)?;
        writeln!(
            f,
            "  saving    {}, of the {}'s energy for each instruction",
            known(self.saving),
            self.saving_covers
        )?;
        writeln!(f, "  slowdown  {}, in CPU time for each instruction", known(self.slowdown))?;
        if let Some((free, governed)) = self.ungoverned_watts.zip(self.governed_watts) {
            writeln!(f, "  power     {governed:.1} W governed, {free:.1} W not")?;
        }
        if let Some(audit) = &self.audit {
            writeln!(f, "  audit     {}", audit_text(audit, self.saving_covers))?;
        }
        self.problems.iter().try_for_each(|problem| writeln!(f, "  problem   {problem}"))?;
        write!(f, "\nMeasured over {} pairs of periods, with 95% confidence intervals.", self.pairs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fifteen pairs under a load that drifts threefold, with `noise` on each figure.
    fn finding(random: &mut fastrand::Rng, energy: f64, time: f64, noise: f64) -> Finding {
        let mut period = |load: f64, energy: f64, time: f64| {
            let mut noisy = |value: f64| value * load * (1.0 + noise * (random.f64() - 0.5));
            Period {
                seconds: 1.0,
                joules: Some(noisy(energy)),
                instructions: Some(load),
                cpu_seconds: noisy(time),
            }
        };
        let pair =
            |n| [period(7.0 + f64::from(n), 1.0, 1.0), period(7.5 + f64::from(n), energy, time)];
        let [saving, slowdown] = effects(&(0..15).map(pair).collect::<Vec<_>>());
        judge(saving, slowdown, Some(0.05)).0
    }

    #[test]
    fn the_verdict_follows_the_truth_and_noise_is_seldom_called_a_saving() {
        let mut random = fastrand::Rng::with_seed(1);
        for (energy, time, want) in [
            (0.8, 1.04, Finding::Saves),
            (0.8, 1.2, Finding::TooSlow),
            (1.0, 1.0, Finding::SavesNothing),
            (1.1, 1.04, Finding::SavesNothing),
        ] {
            assert_eq!(finding(&mut random, energy, time, 0.01), want, "{energy}, {time}");
        }
        let fooled =
            (0..1000).filter(|_| finding(&mut random, 1.0, 1.0, 0.3) == Finding::Saves).count();
        assert!(fooled < 40, "{fooled} of 1000");
        assert_eq!(judge(None, None, None).0, Finding::Unclear);
        let load = |cpu_seconds| [[Period { seconds: 60.0, cpu_seconds, ..Period::default() }; 2]];
        assert!(is_idle(&load(1.0)) && !is_idle(&load(30.0)) && !is_idle(&[]));
    }
}
