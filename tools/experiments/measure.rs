//! `seeker doctor --measure`: how this machine responds to the budget policy.

use std::ffi::OsString;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use seeker_control::Client;
use seeker_core::Seconds;
use seeker_core::budget::Calibration;
use seeker_synth_bench::Maze;
use serde::Serialize;

use crate::daemon::Daemon;

const BUDGET: &str = "5%";
/// Long enough for some tens of probes on a quick machine, and a few on a slow one.
const LENGTH: Duration = Duration::from_secs(8);
/// The daemon stops by itself after this long, in case this program is killed.
const LONGEST: &str = "30s";
/// The loads between two looks at whether to stop: some milliseconds' worth.
const LOADS: u64 = 1 << 16;
/// Sets the threads' starting cells apart.
const CELLS_APART: usize = 7919;

/// Field names are public through `--json`.
#[derive(Debug, Serialize)]
pub struct Measurement {
    version: String,
    max_slowdown: Option<seeker_core::Slowdown>,
    seconds: f64,
    threads: usize,
    calibration: Calibration,
    problems: Vec<String>,
    pub keeps_promise: bool,
    verdict: String,
}

/// Governs the machine for a few seconds, with memory-bound work on all CPUs but one.
pub fn measure() -> Result<Measurement> {
    let (maze, stop) = (Maze::beyond_the_cache()?, AtomicBool::new(false));
    // On a full machine seeker's own time could use up the budget, and no clock would be timed.
    let threads = (thread::available_parallelism()?.get() - 1).max(1);
    let daemon =
        Daemon::start(&["--max-slowdown", BUDGET, "--duration", LONGEST].map(OsString::from))?;
    // It is asked only once, since answering adds to the cost that is being measured.
    let watch = || {
        thread::sleep(LENGTH);
        Ok(Client::new(&seeker_control::runtime_dir()).status()?)
    };
    let status = thread::scope(|scope| {
        let start = |number: usize| {
            let (maze, stop) = (&maze, &stop);
            let walk = move || {
                let mut at = number * CELLS_APART;
                while !stop.load(Ordering::Relaxed) {
                    at = maze.walk_from(at, LOADS);
                }
            };
            thread::Builder::new().name("memory-load".into()).spawn_scoped(scope, walk).map(drop)
        };
        let watched = (0..threads)
            .try_for_each(start)
            .context("cannot start the load")
            .and_then(|()| watch());
        stop.store(true, Ordering::Relaxed);
        watched
    })?;
    daemon.stop()?;
    let (totals, problems) = (status.snapshot.totals, status.problems);
    let calibration = totals.calibration.unwrap_or_default();
    let (keeps_promise, verdict) = judge(&calibration, &problems);
    Ok(Measurement {
        version: status.version,
        max_slowdown: status.max_slowdown,
        seconds: totals.seconds,
        threads,
        calibration,
        problems,
        keeps_promise,
        verdict,
    })
}

fn ms(time: Seconds) -> String {
    let places = if time.0 < 0.01 { 2 } else { 0 };
    format!("{:.places$} ms", 1e3 * time.0)
}

fn judge(calibration: &Calibration, problems: &[String]) -> (bool, String) {
    match (problems, calibration.lag_seconds) {
        ([first, ..], _) => (false, format!("Seeker could not govern this machine as it should: {first}.")),
        ([], None) => (false, "No clock was seen to slow down and come back, so seeker may save nothing here. Run `synth_bench verify`.".into()),
        ([], Some(_)) => (true, format!(
            "The clocks follow well enough for seeker to keep its promise, for phases of {} or more and with {} allowed \
             beyond the budget. `seeker trial` shows what it saves on your own work.",
            ms(calibration.phase_seconds),
            ms(calibration.allowance_seconds)
        )),
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, threads, calibration, .. } = self;
        let known = |time: Option<Seconds>| time.map_or("unknown".into(), ms);
        let share = |share: Option<f64>| {
            share.map_or("unknown".into(), |share| format!("{:.0}%", 100.0 * share))
        };
        writeln!(
            f,
            "Measured for {seconds:.0} s at a budget of {BUDGET}, with {threads} threads of memory-bound work:"
        )?;
        for (what, value) in [
            ("lifts of a ceiling that were timed", calibration.lifts.to_string()),
            ("those that had to be repeated", share(calibration.failed_lifts)),
            ("time for a clock to follow", known(calibration.lag_seconds)),
            ("CPU time to change one clock", known(calibration.write_seconds)),
            ("seeker's CPU time for each probe", known(calibration.cycle_cost_seconds)),
            ("worst-case delay that probes miss", share(calibration.probe_bias)),
            (
                "probes",
                format!(
                    "{} in every {}",
                    ms(calibration.probe_seconds),
                    ms(calibration.period_seconds)
                ),
            ),
        ] {
            writeln!(f, "  {what:36}{value}")?;
        }
        self.problems
            .iter()
            .skip(1)
            .try_for_each(|problem| writeln!(f, "\nProblem: {problem}."))?;
        writeln!(f, "\n{}", self.verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_timed_lifts_with_no_problem_pass() {
        let timed = Calibration { lag_seconds: Some(Seconds(0.001)), ..Calibration::default() };
        assert!(judge(&timed, &[]).0);
        assert!(!judge(&Calibration::default(), &[]).0);
        let (passes, verdict) = judge(&timed, &["a clock is stuck".into()]);
        assert!(!passes && verdict.contains("a clock is stuck"));
    }
}
