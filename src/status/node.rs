//! The power of the whole node, and what a figure covers.

use std::time::Duration;

use seeker_core::{Covers, Watts};
use serde::{Deserialize, Serialize};

/// Field names are public through `--json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Of all that is measured or given, over the last second or so.
    pub watts: Option<Watts>,
    pub covers: Covers,
    /// The node's meter, while it is believed.
    pub meter: Option<String>,
    pub gpu_watts: Option<Watts>,
    /// What seeker takes the machine to draw beside the energy counter, and on what grounds.
    pub rest_watts: Watts,
    pub rest_source: RestSource,
    /// What a power cap is held against.
    pub cap_covers: Covers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestSource {
    Measured,
    Given,
    /// In part, where GPUs are measured.
    #[default]
    Assumed,
}

impl RestSource {
    pub fn word(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Given => "given",
            Self::Assumed => "assumed",
        }
    }
}

/// For how many seconds a total has covered each set of parts, since meters come and go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CoverTimes([f64; Covers::ALL.len()]);

impl CoverTimes {
    /// A meter takes a few seconds to start. That, or a hundredth of the time, changes no label.
    const SLACK_SECONDS: f64 = 5.0;
    const SLACK_SHARE: f64 = 0.01;

    pub fn add(&mut self, covers: Covers, span: Duration) {
        self.0[covers as usize] += span.as_secs_f64();
    }

    pub fn covers(&self) -> Option<Covers> {
        let all: f64 = self.0.iter().sum();
        let times = Covers::ALL.into_iter().zip(self.0).filter(|&(_, time)| time > 0.0);
        let (usual, time) = times.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let is_plain = all - time <= Self::SLACK_SECONDS.max(Self::SLACK_SHARE * all);
        Some(if is_plain { usual } else { Covers::Mixed })
    }
}

#[test]
fn a_total_is_mixed_only_if_a_meter_was_missing_for_long() {
    for (without, with, want) in [
        (0, 0, None),
        (3, 0, Some(Covers::Package)),
        (2, 60, Some(Covers::Machine)),
        (30, 60, Some(Covers::Mixed)),
        (30, 3600, Some(Covers::Machine)),
    ] {
        let mut times = CoverTimes::default();
        times.add(Covers::Package, Duration::from_secs(without));
        times.add(Covers::Machine, Duration::from_secs(with));
        assert_eq!(times.covers(), want, "{without} s and {with} s");
    }
}
