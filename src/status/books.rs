//! What each job on a node has used, and what no job held.
//!
//! These types are stored, in the daemon's runtime folder. A new field needs a default.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Sub};
use std::time::Duration;

use seeker_core::{Joules, Pairs, Slowdown};
use serde::{Deserialize, Serialize};

use crate::CoverTimes;

/// A longer gap in the books is left unknown. This covers systemd's watchdog and its restart.
const LONGEST_BRIDGE: Duration = Duration::from_secs(60);

/// One run of a job, and what the batch system has given it on this node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// No other run on this node has it.
    pub key: String,
    /// Its work is in or below any of these.
    pub cgroups: Vec<String>,
    /// Its part of the node's CPUs. If that is unknown, it holds the ones that it runs on.
    pub share: Option<f64>,
    pub gpus: Vec<usize>,
    pub budget: Option<Slowdown>,
    /// The budget that the cluster gives it, whatever it chose. Its share of a power cap follows this.
    pub ruled: Option<Slowdown>,
    /// Whether it wants the daemon paused.
    pub opted_out: bool,
}

/// Energy, by the grounds on which it is charged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    /// What the processors used for work.
    pub active: Joules,
    /// The idle processors' and the platform's.
    pub shared: Joules,
    pub gpu: Joules,
}

impl Parts {
    pub fn total(self) -> Joules {
        self.active + self.shared + self.gpu
    }
}

impl Add for Parts {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let Self { active, shared, gpu } = self;
        Self { active: active + other.active, shared: shared + other.shared, gpu: gpu + other.gpu }
    }
}

impl Mul<f64> for Parts {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        let [active, shared, gpu] =
            [self.active, self.shared, self.gpu].map(|it| Joules(it.0 * factor));
        Self { active, shared, gpu }
    }
}

impl Sub for Parts {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bill {
    pub energy: Parts,
    pub covers: CoverTimes,
    /// The time that `energy` is for, and the part of that in which no daemon ran.
    pub seconds: f64,
    pub bridged_seconds: f64,
    /// What a second has added lately.
    pub lately: Parts,
    pub cpu_seconds: f64,
    /// Of that: the time in which waiting could be seen, and the waiting.
    pub observed_seconds: f64,
    pub waiting_seconds: f64,
    /// The time whose delay has been estimated, that delay, and the power cap's part of it.
    pub settled_seconds: f64,
    pub delay_seconds: f64,
    pub cap_delay_seconds: f64,
    /// The one that it last ran under.
    pub budget: Option<Slowdown>,
    pub sums: Pairs,
}

/// The processors' mean power at one level of load, which is 1 with every CPU busy at its top speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadPoint {
    pub load: f64,
    pub watts: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    /// By their holdings' keys.
    pub jobs: BTreeMap<String, Bill>,
    /// By the day since the Unix epoch.
    pub unheld: BTreeMap<u64, Bill>,
    /// What has been learnt of the processors' idle power.
    pub loads: Vec<LoadPoint>,
}

impl Books {
    /// Fills a brief `gap`, in which no daemon ran, at the power that each bill had just before.
    pub fn bridge(&mut self, gap: Duration) {
        let seconds = if gap <= LONGEST_BRIDGE { gap.as_secs_f64() } else { 0.0 };
        let bills = self.jobs.values_mut().chain(self.unheld.values_mut().next_back());
        for bill in bills.filter(|bill| bill.seconds > 0.0) {
            bill.energy = bill.energy + bill.lately * seconds;
            bill.seconds += seconds;
            bill.bridged_seconds += seconds;
        }
    }
}
