//! What a trial's periods show, in figures and in plain words.

use std::fmt;

use seeker_control::{Covers, Status, audit_text, interval_text, percent_text};
use seeker_core::{Audit, Interval};
use serde::{Deserialize, Serialize};

use super::calendar::Calendar;
use super::periods::{Pairs, Period};
use crate::paired::{self, Pair};

/// The promise allows this much beyond the budget for measuring error.
const MEASURING_ERROR: f64 = 0.005;
/// A saving that is surely below this is not worth running a daemon for.
const NEGLIGIBLE: f64 = 0.01;
/// With fewer CPUs busy than this on average, the kernel's work for seeker could pass for the machine's.
const LEAST_LOAD: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Saves,
    TooSlow,
    SavesNothing,
    Unclear,
}

/// What a verdict rests on, besides its periods. `--merge` reads it back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditions {
    /// These two are zero in the verdict of an earlier release.
    #[serde(default)]
    pub period_seconds: f64,
    /// The most by which seeker could divide a clock's speed.
    #[serde(default)]
    pub clock_range: f64,
    pub saving_covers: Covers,
    pub mean_budget: Option<f64>,
    pub problems: Vec<String>,
}

/// Field names are public through `--json`.
#[derive(Debug, Serialize)]
pub struct Verdict {
    pub finding: Finding,
    verdict: String,
    nodes: usize,
    pairs: usize,
    /// In energy and in CPU time for each instruction of work, governed against ungoverned.
    saving: Option<Interval>,
    slowdown: Option<Interval>,
    ungoverned_watts: Option<f64>,
    governed_watts: Option<f64>,
    /// The daemon's own, from within the governed periods.
    audit: Option<Audit>,
    #[serde(flatten)]
    conditions: Conditions,
}

/// A paused daemon lists no clocks.
pub fn clock_range(governing: &Status) -> f64 {
    let domains = governing.snapshot.domains.iter();
    domains.map(|domain| domain.top_khz.hz() / domain.min_khz.hz()).fold(1.0, f64::max)
}

impl Conditions {
    pub fn new(
        calendar: Calendar,
        clock_range: f64,
        status: &Status,
        problems: Vec<String>,
    ) -> Self {
        let totals = &status.snapshot.totals;
        let budget = status.max_slowdown.map(|budget| budget.fraction());
        Self {
            period_seconds: calendar.period.as_secs_f64(),
            clock_range,
            saving_covers: totals.saving_covers,
            mean_budget: totals.mean_budget.or(budget),
            problems,
        }
    }
}

fn is_idle(pairs: &Pairs, nodes: usize) -> bool {
    let least = LEAST_LOAD * nodes as f64;
    pairs.values().map(|[free, _]| free.cpu_seconds - least * free.seconds).sum::<f64>() < 0.0
}

/// The saving and the slowdown. A pair counts by what it spent, so a quiet hour does not count as a busy one.
fn effects(pairs: &Pairs, clock_range: f64) -> [Option<Interval>; 2] {
    let change = |spent: fn(&Period) -> Option<f64>| {
        let pair = |[free, governed]: &[Period; 2]| {
            let [free, governed] = [free, governed].map(|it| spent(it).zip(it.work()));
            let (free, governed) = free.zip(governed)?;
            let weight = free.0 + governed.0;
            Some(Pair { governed: governed.0 / governed.1, free: free.0 / free.1, weight })
        };
        paired::change(pairs.values().filter_map(pair), clock_range.max(1.0).ln())
    };
    [change(|period| period.joules).map(paired::saving), change(|period| Some(period.cpu_seconds))]
}

/// The mean power of the ungoverned periods and of the governed ones.
fn watts(pairs: &Pairs) -> [Option<f64>; 2] {
    let metered = || pairs.values().filter(|pair| pair.iter().all(|it| it.joules.is_some()));
    [0, 1].map(|side| {
        let joules: f64 = metered().filter_map(|pair| pair[side].joules).sum();
        let seconds: f64 = metered().map(|pair| pair[side].seconds).sum();
        (seconds > 0.0).then(|| joules / seconds)
    })
}

fn judge(
    saving: Option<Interval>,
    slowdown: Option<Interval>,
    budget: Option<f64>,
) -> (Finding, String) {
    let limit = budget.map_or(f64::INFINITY, |budget| budget + MEASURING_ERROR);
    let unclear = |why: &str| (Finding::Unclear, why.to_owned());
    match (saving, slowdown) {
        (_, None) => unclear("The trial ended before it could tell anything."),
        (_, Some(slowdown)) if slowdown.low > limit => (
            Finding::TooSlow,
            format!(
                "Do not enable seeker here: it slowed the work by {}, more than its budget allows.",
                percent_text(slowdown.mean)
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
                percent_text(saving.mean),
                percent_text(slowdown.mean.max(0.0))
            ),
        ),
        _ => {
            unclear("The load varied too much to tell. Try for longer, or with a shorter --period.")
        }
    }
}

impl Verdict {
    pub fn new(pairs: &Pairs, conditions: Conditions, nodes: usize, audit: Option<Audit>) -> Self {
        let [saving, slowdown] = effects(pairs, conditions.clock_range);
        let (finding, verdict) = match is_idle(pairs, nodes) {
            true => (Finding::Unclear, "The machine was almost idle, so there was nothing to save. Try again under its usual work.".into()),
            false => judge(saving, slowdown, conditions.mean_budget),
        };
        let [ungoverned_watts, governed_watts] = watts(pairs);
        let pairs = pairs.len();
        Self {
            finding,
            verdict,
            nodes,
            pairs,
            saving,
            slowdown,
            ungoverned_watts,
            governed_watts,
            audit,
            conditions,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = |interval: Option<Interval>| interval.map_or("unknown".into(), interval_text);
        let Conditions { saving_covers, problems, .. } = &self.conditions;
        writeln!(f, "{}\n", self.verdict)?;
        writeln!(
            f,
            "  saving    {}, of the {}'s energy for the same work",
            known(self.saving),
            saving_covers
        )?;
        writeln!(f, "  slowdown  {}, in CPU time for the same work", known(self.slowdown))?;
        if let Some((free, governed)) = self.ungoverned_watts.zip(self.governed_watts) {
            writeln!(f, "  power     {governed:.1} W governed, {free:.1} W not")?;
        }
        if let Some(audit) = &self.audit {
            writeln!(f, "  audit     {}", audit_text(audit, *saving_covers))?;
        }
        problems.iter().try_for_each(|problem| writeln!(f, "  problem   {problem}"))?;
        let nodes =
            if self.nodes > 1 { format!(" on {} nodes", self.nodes) } else { String::new() };
        write!(
            f,
            "\nMeasured over {} pairs of periods{nodes}, with 95% confidence intervals.",
            self.pairs
        )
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
                waiting: None,
            }
        };
        let pair =
            |n| (n, [period(7.0 + n as f64, 1.0, 1.0), period(7.5 + n as f64, energy, time)]);
        let [saving, slowdown] = effects(&(0..15).map(pair).collect(), 2.0);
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
        let load = |cpu_seconds| {
            Pairs::from([(0, [Period { seconds: 60.0, cpu_seconds, ..Period::default() }; 2])])
        };
        assert!(is_idle(&load(1.0), 1) && !is_idle(&load(30.0), 1) && !is_idle(&Pairs::new(), 1));
    }
}
