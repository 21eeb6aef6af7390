//! One run to be judged.

use std::time::Duration;

use seeker_core::{CpuSet, Slowdown, budget};
use seeker_sim::Scenario;

#[derive(Clone, Debug)]
pub struct Case {
    pub scenario: Scenario,
    pub settings: budget::Settings,
    /// The sets of CPUs that the oracle may give speeds of their own. With none, all have one speed.
    pub parts: Vec<CpuSet>,
    /// The best possible saving, where a table gives it.
    pub best: Option<f64>,
}

pub fn percent(percent: f64) -> Slowdown {
    Slowdown::try_from(percent / 100.0).expect("a budget is from 0 to 100 %")
}

impl Case {
    /// At a budget of 5 %.
    pub fn new(scenario: Scenario) -> Self {
        let settings = budget::Settings::new(percent(5.0));
        Self { scenario, settings, parts: Vec::new(), best: None }
    }

    pub fn lasting(mut self, seconds: u64) -> Self {
        self.scenario.length = Duration::from_secs(seconds);
        self
    }

    pub fn with_budget(mut self, budget: Slowdown) -> Self {
        self.settings.max_slowdown = budget;
        self
    }

    /// Whether it is one parallel job that runs to its end, and so has a wall time.
    pub fn is_timed_job(&self) -> bool {
        matches!(&self.scenario.jobs[..], [job] if job.barrier && job.passes.is_some())
    }
}
