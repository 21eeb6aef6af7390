//! The points of a sweep.

use std::fmt;
use std::time::Duration;

use seeker_core::{PolicySettings, SettingsError, budget, classic};

use super::Sweep;

const THESIS_DELTAS: [u32; 6] = [1, 2, 3, 4, 8, 16];
const THESIS_INTERVALS: [u64; 4] = [125, 250, 500, 1000];
const MAX_POINTS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Point(pub PolicySettings);

impl Point {
    /// The names of `values`, as `seekerd` spells them.
    pub const OPTIONS: [&str; 6] =
        ["scheduler", "mutator", "delta", "interval", "quantum", "max-slowdown"];

    pub fn values(&self) -> [Option<String>; 6] {
        let quantum = Some(self.0.quantum().as_millis().to_string());
        match &self.0 {
            PolicySettings::Classic(classic) => [
                Some(classic.scheduler.to_string()),
                Some(classic.mutator.to_string()),
                classic.delta.map(|delta| delta.to_string()),
                Some(classic.interval.as_millis().to_string()),
                quantum,
                None,
            ],
            PolicySettings::Budget(budget) => {
                [None, None, None, None, quantum, Some(budget.max_slowdown.to_string())]
            }
        }
    }

    /// The method, and its settings.
    pub fn label(&self) -> (String, String) {
        match &self.0 {
            PolicySettings::Classic(classic) => {
                let delta = classic.delta.map_or(String::new(), |delta| format!("Δ{delta} "));
                let method = format!("{}/{}", classic.scheduler, classic.mutator);
                (method, format!("{delta}{} ms", classic.interval.as_millis()))
            }
            PolicySettings::Budget(budget) => {
                ("budget".to_owned(), budget.max_slowdown.to_string())
            }
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (method, settings) = self.label();
        f.pad(&format!("{method} {settings}"))
    }
}

fn or<T: Copy>(given: &[T], default: T) -> Vec<T> {
    if given.is_empty() { vec![default] } else { given.to_vec() }
}

pub fn points(sweep: &Sweep) -> Result<Vec<Point>, SettingsError> {
    let Sweep { delta, interval, scheduler, mutator, max_slowdown, .. } = sweep;
    let no_classic = delta.len() + interval.len() + scheduler.len() + mutator.len() == 0;
    let plain =
        classic::Settings { quantum: Duration::from_millis(sweep.quantum), ..<_>::default() };
    let (deltas, intervals) = match (no_classic, max_slowdown.is_empty()) {
        (true, true) => (&THESIS_DELTAS[..], &THESIS_INTERVALS[..]),
        _ => (&delta[..], &interval[..]),
    };
    let deltas: Vec<_> = deltas.iter().copied().map(Some).collect();
    let intervals: Vec<_> = intervals.iter().copied().map(Duration::from_millis).collect();
    let (deltas, intervals) = (or(&deltas, plain.delta), or(&intervals, plain.interval));
    let (schedulers, mutators) = (or(scheduler, plain.scheduler), or(mutator, plain.mutator));
    let sizes = [deltas.len(), intervals.len(), schedulers.len(), mutators.len()];
    if sizes.into_iter().fold(1, usize::saturating_mul).saturating_add(max_slowdown.len())
        > MAX_POINTS
    {
        return Err(SettingsError(format!(
            "a grid has at most {MAX_POINTS} points; list fewer values"
        )));
    }

    let mut points = Vec::new();
    if !no_classic || max_slowdown.is_empty() {
        for (scheduler, mutator) in pairs(&schedulers, &mutators) {
            for (delta, interval) in pairs(&deltas, &intervals) {
                let settings =
                    classic::Settings { scheduler, mutator, delta, interval, ..plain.clone() };
                settings.check()?;
                points.push(Point(PolicySettings::Classic(settings)));
            }
        }
    }
    let budget =
        |&limit| budget::Settings { quantum: plain.quantum, ..budget::Settings::new(limit) };
    points.extend(max_slowdown.iter().map(budget).map(PolicySettings::Budget).map(Point));
    Ok(points)
}

fn pairs<A: Copy, B: Copy>(first: &[A], second: &[B]) -> impl Iterator<Item = (A, B)> {
    first.iter().flat_map(move |&a| second.iter().map(move |&b| (a, b)))
}
