//! What a measurement shows, in figures and in plain words.

use std::fmt;
use std::path::Path;

use seeker_control::{interval_text, percent_text};
use seeker_core::{Interval, Seconds, Slowdown};
use serde::Serialize;

use super::BUDGET;
use super::case::Outcome;
use super::record::Record;

/// Field names are public through `--json`.
#[derive(Debug, Serialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub(super) record: Record,
    max_slowdown: Option<Slowdown>,
    problems: Vec<String>,
    verdict: String,
    file: String,
}

fn ms(time: Seconds) -> String {
    let places = if time.0 < 0.01 { 2 } else { 0 };
    format!("{:.places$} ms", 1e3 * time.0)
}

/// Whether the promise was kept, and why.
fn judge(record: &Record, problems: &[String]) -> (bool, String) {
    let with = |outcome| {
        let cases = record.cases.iter().filter(|case| case.outcome() == outcome);
        Some(cases.map(|case| case.name()).collect::<Vec<_>>().join(", "))
            .filter(|it| !it.is_empty())
    };
    let stuck = record.stuck_cpus();
    let why_not = if !stuck.is_empty() {
        format!(
            "The clock of CPU {stuck} does not follow its ceiling, so seeker cannot govern it. Set the \
             firmware's power profile to OS control, and run `synth_bench verify`."
        )
    } else if let Some(cases) = with(Outcome::Broken) {
        format!("Do not enable seeker here: it broke its promise on this work: {cases}.")
    } else if let Some(problem) = problems.first() {
        format!("Seeker could not govern this machine as it should: {problem}.")
    } else if let Some(cases) = with(Outcome::Unclear) {
        format!(
            "This work passed its limit, but its speed also varied without seeker: {cases}. Try again \
             when the machine is quiet and warm."
        )
    } else {
        let kept = "Seeker kept its promise on all of this work. `seeker trial` shows what it saves on your own.";
        return (true, kept.into());
    };
    (false, why_not)
}

impl Measurement {
    pub(super) fn new(
        mut record: Record,
        max_slowdown: Option<Slowdown>,
        problems: Vec<String>,
        file: &Path,
    ) -> Self {
        let verdict;
        (record.keeps_promise, verdict) = judge(&record, &problems);
        Self { record, max_slowdown, problems, verdict, file: file.display().to_string() }
    }

    pub fn keeps_promise(&self) -> bool {
        self.record.keeps_promise
    }

    fn write_cases(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { cases, saving_covers, calibration, .. } = &self.record;
        let known = |interval: Option<Interval>| interval.map_or("unknown".into(), interval_text);
        let mut row = |[work, slowed, slowest, limit, saved]: [&str; 5]| {
            writeln!(f, "  {work:23} {slowed:23} {slowest:8} {limit:6} {saved}")
        };
        let saved =
            saving_covers.map_or("saved".into(), |covers| format!("saved, of the {covers}"));
        row(["work", "slowed", "slowest", "limit", &saved])?;
        for case in cases {
            let slowest = case.slowest.map_or("unknown".into(), |it| percent_text(it.mean));
            let limit = percent_text(case.limit);
            row([&case.name(), &known(case.slowdown), &slowest, &limit, &known(case.saving)])?;
        }
        writeln!(f)?;
        let known = |time: Option<Seconds>| time.map_or("unknown".into(), ms);
        let share = |share: Option<f64>| share.map_or("unknown".into(), percent_text);
        let [probe, period] = [calibration.probe_seconds, calibration.period_seconds].map(ms);
        for (what, value) in [
            ("lifts of a ceiling that were timed", calibration.lifts.to_string()),
            ("those that had to be repeated", share(calibration.failed_lifts)),
            ("time for a clock to follow", known(calibration.lag_seconds)),
            ("CPU time to change one clock", known(calibration.write_seconds)),
            ("seeker's CPU time for each probe", known(calibration.cycle_cost_seconds)),
            ("probes", format!("{probe} in every {period}")),
        ] {
            writeln!(f, "  {what:36}{value}")?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.record.cases.is_empty() {
            let budget = percent_text(BUDGET);
            writeln!(
                f,
                "Known work at a budget of {budget}, against the same without seeker, with 95% intervals:"
            )?;
            self.write_cases(f)?;
        }
        let untold = self.problems.iter().filter(|problem| !self.verdict.contains(*problem));
        untold.into_iter().try_for_each(|problem| writeln!(f, "Problem: {problem}.\n"))?;
        writeln!(f, "{}", self.verdict)?;
        writeln!(f, "To report on this hardware, send in {}. It names no host or user.", self.file)
    }
}

#[cfg(test)]
mod tests {
    use super::super::case::tests::case;
    use super::super::model::tests::record;
    use super::*;

    #[test]
    fn it_passes_only_if_every_case_is_kept_on_clocks_that_follow_with_no_problem() {
        let verdict = |change: fn(&mut Record), problems: &[String]| {
            let mut record = Record { cases: vec![case(96.0, 100.0)], ..record() };
            change(&mut record);
            judge(&record, problems)
        };
        assert!(verdict(|_| (), &[]).0);
        for ((passes, text), want) in [
            (
                verdict(|it| it.cases.push(case(80.0, 100.0)), &[]),
                "on this work: pinned memory-bound",
            ),
            (verdict(|it| it.cases.push(case(96.0, 106.0)), &[]), "also varied"),
            (
                verdict(|it| it.kinds[0].stuck_cpus = "3".parse().unwrap(), &[]),
                "CPU 3 does not follow",
            ),
            (verdict(|_| (), &["a rival".into()]), "a rival"),
        ] {
            assert!(!passes && text.contains(want), "{text}");
        }
    }
}
