//! What a log holds.

use std::time::Duration;

use serde::Serialize;

use crate::Name;

/// A record and its time.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Since the run began, to the millisecond.
    pub at: Duration,
    pub record: Record,
}

/// Where a log's figures came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Governed,
    /// A real machine, but the decisions were not carried out.
    Observed,
    Simulated,
}

/// CPUs that share a clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    pub cpus: Vec<u32>,
    /// The kind of core, on a machine with several.
    pub kind: u8,
    /// The frequency of each state, slowest first.
    pub states_khz: Vec<u32>,
    /// Every frequency that the domain offers, slowest first.
    pub steps_khz: Vec<u32>,
}

/// The machine and the options. It opens each file, and comes again whenever it changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub origin: Origin,
    /// When the run began, since the Unix epoch. Zero for a simulated run.
    pub started: Duration,
    pub domains: Vec<Domain>,
    /// Option names without their dashes, and values: `("delta", "4")`.
    pub options: Vec<(String, String)>,
}

/// The ceiling on one package's uncore, over the `span` up to this record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uncore {
    pub package: u32,
    pub span: Duration,
    pub mean_khz: u32,
    pub top_khz: u32,
}

/// One task's quantum under a classic scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sch {
    pub interval: u64,
    pub tid: u32,
    pub cpu: u32,
    pub instructions: u64,
    pub cycles: u64,
    pub ref_cycles: u64,
    /// Kept to the microsecond.
    pub run_time: Duration,
    pub ipc_eighths: u32,
    pub requested: u16,
    pub given: Option<u16>,
    pub state: u16,
}

/// A task's name. Written when the task first appears in a file and when it is renamed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pid {
    pub tid: u32,
    pub name: Name,
}

/// One run of a classic mutator: per state, the CPUs wanted in it and now in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mut {
    pub interval: u64,
    pub requested: Vec<u32>,
    pub given: Vec<u32>,
}

/// Time that a CPU spent in a state, ending at the record's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    pub cpu: u32,
    pub state: u16,
    pub ms: u64,
}

/// What one task did since its previous `Usage`. Written under the budget policy, and when
/// there are no hardware counters: whenever there are no SCH records.
#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    pub tid: u32,
    /// Where it last ran.
    pub cpu: u32,
    pub run_time: Duration,
    pub instructions: Option<u64>,
    pub cycles: Option<u64>,
    /// Its budget, its estimated slowdown so far and its estimated sensitivity, as fractions.
    pub budget: Option<f32>,
    pub slowdown: Option<f32>,
    pub sensitivity: Option<f32>,
    /// Why it has its frequency, in one word.
    pub reason: Option<String>,
}

/// The energy of the `span` that ends at the record's time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Energy {
    pub span: Duration,
    /// Measured.
    pub used_joules: Option<f64>,
    /// Estimated.
    pub saved_joules: Option<f64>,
}

/// What the machine used beside the energy counter, in the span of the [`Energy`] that follows.
#[derive(Clone, Debug, PartialEq)]
pub struct Rest {
    /// Measured or given.
    pub joules: f64,
    /// The part of that and the counter's which is GPUs'.
    pub gpu_joules: Option<f64>,
    /// What the run's savings have covered so far, in one word.
    pub covers: String,
}

/// The power cap at the end of the `span` up to this record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    pub span: Duration,
    pub watts: f64,
    /// The mean power in that span of what the cap covers.
    pub drawn_watts: Option<f64>,
}

/// A cgroup's totals since the run began. Its energy and slowdown are estimates.
#[derive(Clone, Debug, PartialEq)]
pub struct Cgroup {
    pub path: Name,
    pub run_time: Duration,
    pub joules: Option<f64>,
    pub slowdown: Option<f32>,
}

/// The daemon's own cost since the run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Health {
    pub cpu_time: Duration,
    pub ticks: u64,
    pub late_ticks: u64,
}

/// Whose a task is. Written when it first appears in a file and when any of this changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub tid: u32,
    pub pid: u32,
    pub uid: u32,
    pub cgroup: Name,
}

/// What the audit has measured since the run began.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    /// `None` for the whole machine.
    pub cgroup: Option<Name>,
    pub pairs: u64,
    /// As fractions: the mean, and the low and high ends of its 95 % interval.
    pub slowdown: Option<[f64; 3]>,
    pub saving: Option<[f64; 3]>,
}

/// A task's waiting since its previous such record. Only tasks with a parallel runtime have any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub tid: u32,
    /// The running time whose samples were placed, and the part of it that was in the runtime.
    pub observed: Duration,
    pub waiting: Duration,
}

/// One thing that a log says. Later releases may add kinds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Record {
    Description(Description),
    Sch(Sch),
    Pid(Pid),
    Mut(Mut),
    State(State),
    Usage(Usage),
    Energy(Energy),
    Cgroup(Cgroup),
    Health(Health),
    /// The task has ended or been forgotten; its id may be reused.
    Exit {
        tid: u32,
    },
    /// Something that the operator was told.
    Notice(String),
    /// Records that the disk could not take since the previous such record.
    Dropped(u64),
    Owner(Owner),
    Audit(Audit),
    Waiting(Waiting),
    Uncore(Uncore),
    Rest(Rest),
    Cap(Cap),
}
