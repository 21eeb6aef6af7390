//! One moment of a run, whether live or replayed.

use seeker_control::Covers;
use seeker_core::Audit;

/// How many readings of power are kept for the graph.
pub const HISTORY: usize = 120;

/// All text in it has been escaped.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Such as `governing`, or `replay, simulated`.
    pub mode: String,
    pub options: String,
    pub seconds: f64,
    /// The latest last.
    pub watts: Vec<f64>,
    pub joules: Option<f64>,
    pub saved_joules: Option<f64>,
    /// What those three and the audit cover.
    pub covers: Covers,
    pub power_cap: Option<Cap>,
    /// The mean ceiling of each uncore that is governed.
    pub uncores_khz: Vec<f64>,
    pub audit: Option<Audit>,
    pub problem: Option<String>,
    pub domains: Vec<Domain>,
    pub tasks: Vec<TaskRow>,
}

#[derive(Clone, Debug, Default)]
pub struct Cap {
    pub watts: f64,
    /// What it is held against and that power, where the view's is of something else.
    pub against: Option<(Covers, Option<f64>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Domain {
    pub cpus: String,
    pub khz: Option<f64>,
    pub min_khz: f64,
    pub top_khz: f64,
    pub busy: Option<f64>,
}

impl Domain {
    /// Where its speed lies in its range, from 0 to 1.
    pub fn level(&self) -> Option<f64> {
        let level = crate::show::ratio(self.khz? - self.min_khz, self.top_khz - self.min_khz);
        Some(level.unwrap_or(1.0).clamp(0.0, 1.0))
    }
}

#[derive(Clone, Debug, Default)]
pub struct TaskRow {
    pub tid: u32,
    pub name: String,
    pub cpu: Option<u32>,
    pub share: f64,
    pub waiting: Option<f64>,
    pub khz: Option<f64>,
    pub ipc: Option<f64>,
    pub sensitivity: Option<f64>,
    pub slowdown: Option<f64>,
    pub budget: Option<f64>,
    pub over_budget: bool,
    pub reason: Option<String>,
}
