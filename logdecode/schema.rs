//! A log as tables: the columns of CSV, JSON Lines, Parquet and SQLite alike.
//!
//! These names are public. Columns may be added at the end, and never renamed or removed.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Integer,
    Real,
    Text,
    /// Of integers.
    List,
}

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub name: &'static str,
    pub of: Type,
    pub about: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Run,
    Option,
    Domain,
    Sch,
    Pid,
    Mut,
    State,
    Usage,
    Energy,
    Cgroup,
    Health,
    Exit,
    Notice,
    Dropped,
    Owner,
    Audit,
    Waiting,
    Uncore,
    Rest,
    Cap,
}

/// How many columns every table starts with.
pub const SHARED_COLUMNS: usize = 2;

/// A table's columns, after the two that every table starts with.
macro_rules! columns {
    ($($name:ident: $of:ident $about:expr),+ $(,)?) => {
        &[
            Column { name: "run", of: Type::Integer, about: "which run of the daemon, from 0" },
            Column { name: "ms", of: Type::Integer, about: "milliseconds since the run began" },
            $(Column { name: stringify!($name), of: Type::$of, about: $about }),+
        ]
    };
}

const COVERS: &str = "package, package_and_gpus, machine or mixed";
const TID: &str = "the thread's id";
const NAME: &str = "the thread's name, escaped";
const PID: &str = "its process's id";
const UID: &str = "its user's id";
const CGROUP: &str = "its cgroup's path, escaped";

/// Columns that were added later. Where all kinds share a header these come last,
/// so that no older column moves.
pub const ADDED: [&str; 11] = [
    "pid",
    "uid",
    "cgroup",
    "waiting",
    "package",
    "uncore_khz",
    "uncore_top_khz",
    "rest_joules",
    "gpu_joules",
    "cap_watts",
    "drawn_watts",
];

impl Kind {
    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    pub fn name(self) -> &'static str {
        self.table().0
    }

    pub fn columns(self) -> &'static [Column] {
        self.table().1
    }

    #[rustfmt::skip]
    fn table(self) -> (&'static str, &'static [Column]) {
        match self {
            Self::Run => ("run", columns! {
                origin: Text "governed, observed or simulated",
                started_unix_ms: Integer "when the run began; absent if simulated",
            }),
            Self::Option => ("option", columns! {
                option: Text "the option's name, without dashes",
                value: Text "its value",
            }),
            Self::Domain => ("domain", columns! {
                domain: Integer "the clock domain's number",
                core_kind: Integer "its kind of core",
                cpus: List "its CPUs",
                states_khz: List "the frequency of each state",
                steps_khz: List "every frequency that it offers",
            }),
            Self::Sch => ("sch", columns! {
                interval: Integer "the mutator's interval",
                tid: Integer TID,
                name: Text NAME,
                cpu: Integer "where the quantum ended",
                instructions: Integer "retired in the quantum",
                cycles: Integer "core cycles in the quantum",
                ref_cycles: Integer "cycles at the fixed reference rate",
                run_us: Integer "microseconds on a CPU",
                ipc: Real "instructions per cycle, in the eighths that the scheduler saw",
                requested: Integer "the state asked for",
                given: Integer "the state given; absent if no state had a CPU",
                state: Integer "the state that it ran in",
                pid: Integer PID,
                uid: Integer UID,
                cgroup: Text CGROUP,
            }),
            Self::Pid => ("pid", columns! { tid: Integer TID, name: Text NAME }),
            Self::Mut => ("mut", columns! {
                interval: Integer "the interval now beginning",
                requested_cpus: List "per state, the CPUs wanted in it",
                given_cpus: List "per state, the CPUs now in it",
            }),
            Self::State => ("state", columns! {
                cpu: Integer "the CPU",
                state: Integer "the state that it was in",
                khz: Integer "that state's frequency",
                span_ms: Integer "for how long, up to ms",
            }),
            Self::Usage => ("usage", columns! {
                tid: Integer TID,
                name: Text NAME,
                cpu: Integer "where it last ran",
                instructions: Integer "retired since its previous row",
                cycles: Integer "core cycles since its previous row",
                run_us: Integer "microseconds on a CPU since its previous row",
                budget: Real "the slowdown allowed, as a fraction",
                estimated_slowdown: Real "since it was first seen, as a fraction",
                estimated_sensitivity: Real "the share of its time that scales with the clock",
                reason: Text "why it has its frequency",
                pid: Integer PID,
                uid: Integer UID,
                cgroup: Text CGROUP,
            }),
            Self::Energy => ("energy", columns! {
                span_us: Integer "the microseconds covered, up to ms",
                joules: Real "what the energy counter read",
                estimated_saved_joules: Real "against the same work without seeker",
            }),
            Self::Cgroup => ("cgroup", columns! {
                path: Text "the cgroup's path, escaped",
                run_us: Integer "microseconds on a CPU since the run began",
                estimated_joules: Real "its share of the energy since the run began",
                estimated_slowdown: Real "as a fraction",
            }),
            Self::Health => ("health", columns! {
                daemon_cpu_us: Integer "the daemon's own CPU time so far",
                ticks: Integer "its ticks so far",
                late_ticks: Integer "those that came late",
            }),
            Self::Exit => ("exit", columns! { tid: Integer TID, name: Text NAME }),
            Self::Notice => ("notice", columns! { text: Text "what the operator was told" }),
            Self::Dropped => ("dropped", columns! {
                records: Integer "lost to a full or slow disk since the previous such row",
            }),
            Self::Owner => ("owner", columns! {
                tid: Integer TID,
                pid: Integer PID,
                uid: Integer UID,
                cgroup: Text CGROUP,
            }),
            Self::Audit => ("audit", columns! {
                cgroup: Text "the cgroup's path, escaped; absent for the whole machine",
                pairs: Integer "of control and governed spans, since the run began",
                slowdown: Real "measured, as a fraction",
                slowdown_low: Real "the low end of its 95 % interval",
                slowdown_high: Real "the high end",
                saving: Real "measured, as a fraction",
                saving_low: Real "the low end of its 95 % interval",
                saving_high: Real "the high end",
                saving_covers: Text COVERS,
            }),
            Self::Uncore => ("uncore", columns! {
                package: Integer "the package whose uncore it is",
                span_us: Integer "the microseconds that the row covers",
                uncore_khz: Integer "its mean ceiling in that time",
                uncore_top_khz: Integer "its top speed",
            }),
            Self::Rest => ("rest", columns! {
                rest_joules: Real "used beside the counter's, in the span of the next energy row",
                gpu_joules: Real "the part of those two that is GPUs'",
                saving_covers: Text COVERS,
            }),
            Self::Cap => ("cap", columns! {
                span_us: Integer "the microseconds that the row covers",
                cap_watts: Real "the power cap at their end",
                drawn_watts: Real "the mean power of what the cap covers",
            }),
            Self::Waiting => ("waiting", columns! {
                tid: Integer TID,
                name: Text NAME,
                run_us: Integer "microseconds on a CPU since its previous row",
                waiting: Real "the share of them that it spent in a parallel runtime",
                pid: Integer PID,
                uid: Integer UID,
                cgroup: Text CGROUP,
            }),
        }
    }
}
