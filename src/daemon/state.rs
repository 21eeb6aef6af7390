//! All that a run holds. Each job's methods are in a file of its own, and those files form layers:
//! `controls` and `memory`; `cap` and `jobs`; `reload`; `tick`; `orders`; `daemon`.
//! A file calls only the layers before its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use clap::ArgMatches;
use seeker_control::caps::{CapOrigin, Caps};
use seeker_core::{Moment, Watts};
use seeker_engine::{Engine, Rules};
use seeker_linux::Interrupts;

use crate::budgets::{Population, Unmatched};
use crate::offer::Offer;
use crate::options::Settings;
use crate::output::Output;
use crate::pods::PodReport;
use crate::server::{Inbox, Socket};
use crate::target::Target;

pub struct Daemon {
    /// First, so that a panic restores the machine before anything waits for a disk.
    pub target: Target,
    pub engine: Engine,
    pub output: Output,
    pub settings: Settings,
    /// The command line, which still wins after a reload.
    pub arguments: ArgMatches,
    pub population: Population,
    pub review: Review,
    /// Budgets set through the socket. They outlast a reload and a restart.
    pub ordered_rules: Rules,
    /// Those of them that no pod chose for itself.
    pub administrators_orders: Rules,
    pub caps: Caps,
    /// The cap that the engine was last given.
    pub cap: Option<(Watts, CapOrigin)>,
    pub offer: Offer,
    pub jobs: Jobs,
    pub memory: Memory,
    pub pods: PodReport,
    pub interrupts: Arc<Interrupts>,
    pub inbox: Inbox,
    pub paused: bool,
    pub stopping: bool,
    pub ticked: Instant,
    pub socket: Option<Socket>,
    pub reviewed: Moment,
    pub health_logged: Moment,
}

impl Daemon {
    pub fn tell(&mut self, message: String) {
        self.output.tell(self.engine.now(), message);
    }
}

/// The batch system's jobs.
#[derive(Default)]
pub struct Jobs {
    pub rules: Rules,
    /// The same, had no job chosen a budget.
    pub clusters_rules: Rules,
    /// Whether the pause in force is for them, and not the administrator's.
    pub have_paused: bool,
    pub want_pause: bool,
    /// Whether a hook has ever run here. Until one has, no books are stored.
    pub are_reported: bool,
    pub since_unix_seconds: u64,
    pub saved: Moment,
}

/// How the files that are left for the next daemon stand.
#[derive(Default)]
pub struct Memory {
    /// Orders come in bursts, and are stored at the next review.
    pub has_new_orders: bool,
    /// Why each file could not be written the last time.
    pub faults: BTreeMap<&'static str, String>,
}

impl Memory {
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.faults.iter().map(|(name, why)| {
            format!("a restart would lose {name}: {why}; make room in the runtime folder")
        })
    }
}

/// What has been found about the configuration since it was read.
#[derive(Default)]
pub struct Review {
    pub unmatched: Unmatched,
    /// The next search for them, which the loop does not wait for, and when the last began.
    pub search: Option<JoinHandle<Unmatched>>,
    pub searched: Moment,
    /// Why the last reload failed. Its signal has no reply to carry that.
    pub refusal: Option<String>,
}
