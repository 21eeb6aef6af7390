//! What a policy decides at one tick.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Counts, CpuId, CpuSet, DomainId, Joules, Khz, Lost, Moment, Pairs, PowerAlarm, Saved, TaskId,
};

/// An index into [`Policy::frequencies`](crate::Policy::frequencies), slowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct State(pub usize);

/// A change of affinity, which lasts until the task's next move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub task: TaskId,
    /// The task gets those CPUs of `Plan::groups[to]`, as it is now, that its owner allows.
    /// With `None`, or if its owner allows none of them, it gets its owner's mask back.
    pub to: Option<usize>,
}

/// A classic scheduler's verdict on one task's quantum: an SCH record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub task: TaskId,
    pub interval: u64,
    pub cpu: CpuId,
    pub counts: Counts,
    pub ipc_eighths: u32,
    pub state: State,
    pub requested: State,
    pub given: Option<State>,
}

/// One run of a classic mutator: a MUT record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mutation {
    /// The interval now beginning.
    pub interval: u64,
    /// Per state, the CPUs wanted in it.
    pub requested: Vec<u32>,
    /// Per state, the CPUs now in it.
    pub given: Vec<u32>,
}

/// Why a task has its frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Default)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Not measured yet, so taken to be fully sensitive.
    #[default]
    Unmeasured,
    /// A slower clock would overdraw its budget.
    Budget,
    /// Its budget is 0 %.
    Protected,
    /// Its load is so high that any slower clock would pass its latency budget.
    Load,
    /// A slower clock would cost more energy.
    Energy,
    /// The clock goes no slower.
    Slowest,
    /// A needier task shares its clock.
    Neighbour,
    /// It asked for this speed.
    Hinted,
    /// A classic scheduler chose by its IPC.
    Ipc,
    /// It waits for another rank, and still arrives in time.
    Slack,
    /// The power cap holds its clock down.
    Cap,
    /// It has no budget, so only the power cap slows it.
    Unbudgeted,
}

impl Reason {
    /// The same for a reader who does not know the word.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unmeasured => "not measured yet, so taken to need the whole clock",
            Self::Budget => "a slower clock would pass its budget",
            Self::Protected => "its budget is 0%",
            Self::Load => "it is so busy that any slower clock would pass its latency budget",
            Self::Energy => "a slower clock would cost more energy",
            Self::Slowest => "it is given the lowest speed, apart from the moments that measure it",
            Self::Neighbour => "a task that needs more speed shares its clock",
            Self::Hinted => "it asked for this speed",
            Self::Slack => "it waits for another thread of its job, and still arrives in time",
            Self::Cap => "the power cap holds its clock down",
            Self::Unbudgeted => "it has no budget, so only the power cap slows it",
            Self::Ipc => "a classic scheduler chose by its instructions per cycle",
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unmeasured => "unmeasured",
            Self::Budget => "budget",
            Self::Protected => "protected",
            Self::Load => "load",
            Self::Energy => "energy",
            Self::Slowest => "slowest",
            Self::Neighbour => "neighbour",
            Self::Hinted => "hinted",
            Self::Ipc => "ipc",
            Self::Slack => "slack",
            Self::Cap => "cap",
            Self::Unbudgeted => "unbudgeted",
        }
    }
}

/// An addition to one task's account under the budget policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settlement {
    pub task: TaskId,
    /// The running time now accounted for.
    pub time: Duration,
    /// The estimated part of `time` that is delay; below zero if it corrects earlier estimates.
    pub delay_seconds: f64,
    /// The same as the audit reports it.
    pub lost: Lost,
    /// The share of its time at full speed that scales with the clock, from 0 to 1.
    pub sensitivity: Option<f64>,
    pub reason: Reason,
}

/// A policy's output: a setting for each kind of knob, and what it has found.
/// It is kept from tick to tick, so that a steady state allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Per domain, its state until further notice. It starts at the top state.
    pub states: Vec<State>,
    /// Idle CPUs that get a ceiling of their own until further notice, in order. Each is no higher than
    /// its domain's, and a clock follows its highest request, so only the scheduler is meant to notice.
    pub parked: Vec<(CpuId, Khz)>,
    /// Per uncore, its ceiling until further notice. Empty if the policy leaves them alone.
    pub uncores: Vec<Khz>,
    /// The domains that seem to have ignored their last setting, and are to be told again.
    pub repeats: Vec<DomainId>,
    /// The least time between two samples of a CPU until further notice, if not the usual.
    pub least_sample_period: Option<Duration>,
    /// What should cut the next wait short, besides work on a resting machine.
    pub power_alarm: Option<PowerAlarm>,
    /// Sets of CPUs for `moves` to name. Kept until the policy changes them.
    pub groups: Vec<CpuSet>,
    /// When to take the next reading. A tick may come earlier, or late.
    pub next: Moment,
    /// Nothing runs and nothing is left to do: the loop may sleep past `next` until work appears.
    pub resting: bool,
    pub moves: Vec<Move>,
    pub judgements: Vec<Judgement>,
    /// Whether `mutation` is this tick's.
    pub mutated: bool,
    pub mutation: Mutation,
    pub settlements: Vec<Settlement>,
    /// The energy that this tick adds to the estimated saving, if the policy estimates one.
    pub saved: Option<Joules>,
    /// If this tick ends a cycle: what that adds to the machine's audit, and the saving in it alone,
    /// without the revisions of earlier cycles.
    pub audit: Option<(Pairs, Saved)>,
}

impl Plan {
    /// Forgets what belonged to the previous tick alone.
    pub fn turn_over(&mut self) {
        self.resting = false;
        self.moves.clear();
        self.judgements.clear();
        self.mutated = false;
        self.settlements.clear();
        self.saved = None;
        self.repeats.clear();
        self.audit = None;
    }
}
