//! One run to be judged.

use std::time::Duration;

use seeker_core::{CpuSet, Slowdown, Watts, budget};
use seeker_engine::Platform;
use seeker_sim::{Hardware, Scenario};

#[derive(Clone, Debug)]
pub struct Case {
    pub scenario: Scenario,
    pub settings: budget::Settings,
    /// What the daemon is told of the rest of the node.
    pub platform: Platform,
    /// The sets of CPUs that the oracle may give speeds of their own. With none, all have one speed.
    pub parts: Vec<CpuSet>,
    /// The best possible saving, where a table gives it.
    pub best: Option<f64>,
}

pub fn percent(percent: f64) -> Slowdown {
    Slowdown::try_from(percent / 100.0).expect("a budget is from 0 to 100 %")
}

impl Case {
    /// At a budget of 5 %. The daemon is told the truth about what its energy counter does not see.
    pub fn new(scenario: Scenario) -> Self {
        let settings = budget::Settings::new(percent(5.0));
        let Hardware { energy_counter, fixed, node, .. } = &scenario.hardware;
        let unseen = node.watts().0 + if *energy_counter { 0.0 } else { fixed.0 };
        Self {
            platform: Platform::given(Watts(unseen)),
            scenario,
            settings,
            parts: Vec::new(),
            best: None,
        }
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
