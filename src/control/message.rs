//! What passes over the socket.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use seeker_core::{Hint, Slowdown, Tid, Watts};
use seeker_status::Snapshot;
use serde::{Deserialize, Serialize};

use crate::Budgets;
use crate::caps::{CapOrigin, ShareOrder, SiteStatus};
use crate::stored::Accounts;

/// Room for the longest cgroup path, escaped.
pub const MAX_REQUEST_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    Status,
    Stop,
    Pause,
    Resume,
    /// Starts the next log file, or with `suspend` logs nothing until the next such request.
    Rotate {
        suspend: bool,
    },
    /// Sets a cgroup's budget, or clears one that was set this way.
    Budget {
        cgroup: String,
        budget: Option<Slowdown>,
        /// Whether that is a latency budget.
        latency: bool,
        /// Whether the work chose it for itself, which leaves its share of a power cap as it was.
        chosen: bool,
    },
    /// Sets the power cap, or clears all that were set through the socket.
    Cap {
        watts: Option<Watts>,
    },
    /// Sets the power cap for a while. Then the fallback holds, or else the cap that did before.
    CapFor {
        watts: Watts,
        time: Duration,
        fallback: Option<Watts>,
    },
    /// Renews the node's share of a site's limit.
    Share(ShareOrder),
    /// What `seeker feed` has just read: the BMC's power, and that of each NVIDIA GPU.
    Power {
        bmc_watts: Option<Watts>,
        gpu_watts: Vec<Option<Watts>>,
    },
    /// Says that the jobs' files have changed, and asks for the accounts up to now.
    Jobs,
    /// What stands in the way of `seeker pods` now.
    Pods {
        problems: Vec<String>,
    },
    /// Lists every rule, with what it matches now.
    Budgets,
    Hint {
        tid: Tid,
        hint: Option<Hint>,
        /// The C library leaves this out.
        #[serde(default)]
        descendants: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done(String),
    Status(Box<Status>),
    Budgets(Budgets),
    Accounts(Box<Accounts>),
    Refused(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Governing,
    Observing,
    Simulating,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Governing => "governing",
            Self::Observing => "observing",
            Self::Simulating => "simulating",
        })
    }
}

/// Field names are public through `seeker status --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: Tid,
    pub mode: Mode,
    pub paused: bool,
    /// `classic` or `budget`.
    pub policy: String,
    pub max_slowdown: Option<Slowdown>,
    /// The same, if it is a latency budget.
    pub max_latency: Option<Slowdown>,
    /// The policy's options, by their names on the command line.
    pub options: BTreeMap<String, String>,
    /// What is measured, in words.
    pub counters: Option<String>,
    pub log: Option<String>,
    pub dropped_records: u64,
    /// The daemon's own.
    pub cpu_seconds: f64,
    pub problems: Vec<String>,
    /// What may not be as the administrator meant, such as a rule that has matched nothing.
    pub warnings: Vec<String>,
    pub power_cap_origin: Option<CapOrigin>,
    /// `None` unless `seeker site` has run.
    pub site: Option<SiteStatus>,
    #[serde(flatten)]
    pub snapshot: Snapshot,
}

impl Status {
    /// What a user other than the daemon's owner may see.
    pub fn for_user(mut self, uid: u32) -> Self {
        self.warnings.clear();
        let Snapshot { totals, tasks, busiest, cgroups, .. } = &mut self.snapshot;
        tasks.retain(|task| task.uid == uid);
        busiest.retain(|task| task.uid == uid);
        cgroups.retain(|cgroup| tasks.iter().any(|task| task.cgroup == cgroup.path));
        totals.estimated_worst_slowdown.take_if(|worst| worst.uid != uid);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_c_librarys_line_is_understood() {
        let request =
            serde_json::from_str::<Request>(r#"{"command":"hint","tid":123,"hint":"low"}"#);
        assert_eq!(
            request.unwrap(),
            Request::Hint { tid: Tid(123), hint: Some(Hint::Low), descendants: false }
        );
    }

    #[test]
    fn a_budget_out_of_range_is_no_request() {
        assert!(
            serde_json::from_str::<Request>(
                r#"{"command":"budget","cgroup":"/","budget":7,"latency":false}"#
            )
            .is_err()
        );
    }
}
