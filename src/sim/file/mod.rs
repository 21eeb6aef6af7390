//! Scenario files, as `docs/simulator.md` describes them.

mod machine;
mod ranks;
mod requests;

use std::ops::RangeInclusive;
use std::time::Duration;

use seeker_core::{CpuSet, Hint, MAX_TASKS, Slowdown, TimeRange};
use serde::Deserialize;
use toml::Spanned;

use self::machine::{Machine, hardware};
use self::ranks::{RanksTable, ranks};
use crate::{Job, Phase, Scenario, ScenarioError, Work};

const VERSION: u32 = 1;
pub const MAX_NAME_BYTES: usize = 255;
/// As long as a path may be under Linux.
const MAX_CGROUP_BYTES: usize = 4095;
const MAX_PHASES: usize = 1_000_000;
/// A hundred years: far enough from the end of virtual time that a few may be added up.
const TIMES: TimeRange = TimeRange { shortest: Duration::ZERO, bare_unit: None, ..TimeRange::ANY };

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<Spanned<u32>>,
    seed: Option<u64>,
    duration: Option<Spanned<TimeText>>,
    machine: Spanned<Machine>,
    #[serde(default)]
    task: Vec<Spanned<TaskEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskEntry {
    name: Spanned<String>,
    copies: Option<Spanned<usize>>,
    phases: Spanned<Vec<Spanned<Step>>>,
    passes: Option<Spanned<u64>>,
    respawn: Option<TimeText>,
    start: Option<TimeText>,
    jitter: Option<Number>,
    barrier: Option<bool>,
    ranks: Option<Spanned<RanksTable>>,
    cpus: Option<Spanned<CpuSet>>,
    pinned: Option<bool>,
    movable: Option<bool>,
    cgroup: Option<Spanned<String>>,
    hint: Option<Hint>,
    max_slowdown: Option<Spanned<String>>,
    max_latency: Option<Spanned<String>>,
    requests: Option<Spanned<requests::Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    work: Option<Class>,
    cycles: Option<Number>,
    stall_ns: Option<Number>,
    time: Option<TimeText>,
    instructions: Option<Number>,
    sleep: Option<TimeText>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Class {
    Cpu,
    Mem,
    Mix,
    Dep,
}

type Number = Spanned<f64>;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct TimeText(Duration);

impl TryFrom<String> for TimeText {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        TIMES.parse(&text).map(Self)
    }
}

/// What is wrong, and at which byte.
struct Fault(usize, String);

fn require<T>(holds: bool, at: &Spanned<T>, why: impl Into<String>) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault(at.span().start, why.into())) }
}

fn within(key: &str, number: &Number, range: RangeInclusive<f64>) -> Result<f64, Fault> {
    let why = format!("{key} must be from {} to {}", range.start(), range.end());
    require(range.contains(number.get_ref()), number, why).map(|()| *number.get_ref())
}

fn optional(
    key: &str,
    number: &Option<Number>,
    range: RangeInclusive<f64>,
) -> Result<Option<f64>, Fault> {
    number.as_ref().map(|number| within(key, number, range)).transpose()
}

pub fn parse(name: &str, text: &str) -> Result<Scenario, ScenarioError> {
    let file = toml::from_str(text)
        .map_err(|error| Fault(error.span().map_or(0, |span| span.start), error.message().into()));
    file.and_then(|file| scenario(name, &file)).map_err(|Fault(offset, why)| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        ScenarioError(format!("{name}, line {line}: {}", why.trim_end()))
    })
}

fn scenario(name: &str, file: &File) -> Result<Scenario, Fault> {
    if let Some(version) = &file.version {
        let why = format!("this seeker reads scenarios of version {VERSION} only");
        require(*version.get_ref() == VERSION, version, why)?;
    }
    let mut scenario = Scenario::new(hardware(&file.machine)?, Vec::new());
    let (cpus, mut tasks) = (scenario.hardware.cpus(), 0usize);
    for task in &file.task {
        let job = job(task.get_ref(), &cpus)?;
        tasks = tasks.saturating_add(job.copies);
        require(tasks <= MAX_TASKS, task, format!("a scenario has at most {MAX_TASKS} tasks"))?;
        scenario.jobs.push(job);
    }
    if let Some(duration) = &file.duration {
        scenario.length = duration.get_ref().0;
        require(!scenario.length.is_zero(), duration, "duration must be above zero")?;
    }
    Ok(Scenario { name: name.to_owned(), seed: file.seed.unwrap_or(scenario.seed), ..scenario })
}

fn count(key: &str, number: &Option<Spanned<usize>>) -> Result<usize, Fault> {
    let Some(number) = number else { return Ok(1) };
    require(*number.get_ref() > 0, number, format!("{key} must be at least 1"))?;
    Ok(*number.get_ref())
}

fn short<'a>(key: &str, text: &'a Spanned<String>, most: usize) -> Result<&'a str, Fault> {
    let why = format!("{key} may be at most {most} bytes long; shorten it");
    require(text.get_ref().len() <= most, text, why).map(|()| text.get_ref().as_str())
}

fn job(task: &TaskEntry, machine: &CpuSet) -> Result<Job, Fault> {
    let steps = task.phases.get_ref();
    let why = format!("a task has at most {MAX_PHASES} phases");
    require(steps.len() <= MAX_PHASES, &task.phases, why)?;
    let endless = steps.len() == 1 && task.passes.is_none() && task.requests.is_none();
    let phases = steps.iter().map(|step| phase(step, endless));
    let plain =
        Job::new(short("name", &task.name, MAX_NAME_BYTES)?, phases.collect::<Result<_, _>>()?);
    let runs = plain.phases.iter().any(|phase| !matches!(phase, Phase::Sleep(_)));
    require(runs, &task.phases, "phases needs one that runs, such as { work = \"cpu\" }")?;
    if let Some(cpus) = &task.cpus {
        let sound = !cpus.get_ref().is_empty() && cpus.get_ref().is_subset(machine);
        require(sound, cpus, format!("cpus must be among the machine's, {machine}"))?;
    }
    if let Some(passes) = &task.passes {
        require(*passes.get_ref() > 0, passes, "passes must be at least 1")?;
    }
    if let Some(text) = &task.max_latency {
        require(task.max_slowdown.is_none(), text, "give max_slowdown or max_latency, not both")?;
    }
    let budget = task.max_slowdown.as_ref().or(task.max_latency.as_ref()).map(|text| {
        let budget = text.get_ref().parse::<Slowdown>();
        let budget = budget.map_err(|why| Fault(text.span().start, why.to_string()))?;
        Ok(budget.with_latency(task.max_latency.is_some()))
    });
    let cgroup = task.cgroup.as_ref().map(|path| short("cgroup", path, MAX_CGROUP_BYTES));
    let job = Job {
        copies: count("copies", &task.copies)?,
        passes: task.passes.as_ref().map(|passes| *passes.get_ref()),
        respawn: task.respawn.map(|span| span.0),
        start: task.start.map_or(plain.start, |span| span.0),
        jitter: optional("jitter", &task.jitter, 0.0..=0.99)?.unwrap_or(plain.jitter),
        barrier: task.barrier.unwrap_or(plain.barrier),
        ranks: ranks(task.ranks.as_ref(), task.barrier == Some(true))?,
        cpus: task.cpus.as_ref().map(|cpus| cpus.get_ref().clone()),
        pinned: task.pinned.unwrap_or(plain.pinned),
        movable: task.movable.unwrap_or(plain.movable),
        cgroup: cgroup.transpose()?.map_or(plain.cgroup, str::to_owned),
        hint: task.hint,
        budget: budget.transpose()?,
        ..plain
    };
    let requests = task.requests.as_ref().map(|table| requests::requests(table, &job));
    Ok(Job { requests: requests.transpose()?, ..job })
}

/// An `endless` task's only phase needs no length.
fn phase(table: &Spanned<Step>, endless: bool) -> Result<Phase, Fault> {
    let step = table.get_ref();
    let fault = |why: &str| Err(Fault(table.span().start, why.to_owned()));
    let short = |span: &TimeText| span.0 < Duration::from_micros(10);
    if step.time.iter().chain(&step.sleep).any(short) {
        return fault("a phase lasts at least 10us");
    }
    let cycles = optional("cycles", &step.cycles, 0.01..=1e3)?;
    let stall_ns = optional("stall_ns", &step.stall_ns, 0.0..=1e3)?;
    let work = match (step.work, cycles, stall_ns) {
        (None, None, None) => None,
        (Some(Class::Cpu), None, None) => Some(Work::CPU),
        (Some(Class::Mem), None, None) => Some(Work::MEM),
        (Some(Class::Mix), None, None) => Some(Work::MIX),
        (Some(Class::Dep), None, None) => Some(Work::DEP),
        (None, Some(cycles), _) => Some(Work { cycles, stall_ns: stall_ns.unwrap_or(0.0) }),
        _ => return fault("give either work, or cycles with an optional stall_ns"),
    };
    let instructions = optional("instructions", &step.instructions, 1e4..=1e18)?;
    match (work, step.time, instructions, step.sleep) {
        (None, None, None, Some(span)) => Ok(Phase::Sleep(span.0)),
        (Some(work), Some(span), None, None) => Ok(Phase::Timed(work, span.0)),
        (Some(work), None, Some(instructions), None) => Ok(Phase::Counted(work, instructions)),
        (Some(work), None, None, None) if endless => {
            Ok(Phase::Timed(work, Duration::from_secs(3600)))
        }
        _ => fault("a phase is either a sleep, or some work with one of time and instructions"),
    }
}
