//! The scenario of a recorded run.
//!
//! A log gives the machine's clocks, and what each task did at the speeds that it was given. How
//! it would do at another speed follows from the budget policy's own estimates, or from how its
//! pace changed when its clock did. Work for which there is neither counts as bound by the clock.

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use seeker_core::{CoreKind, CpuId, CpuSet, Khz, MAX_CPUS, MAX_TASKS};
use seeker_log::{Description, Entry, Origin, ReadError, Reader, Record};

use crate::history::{History, Slice};
use crate::{ClockModel, Hardware, Scenario, ScenarioError};

/// The most changes of pace that a replay holds, at about 100 bytes each.
const MAX_SLICES: usize = 2_000_000;
/// A replay ends with its last task, but after no more than this many times the recorded length.
const PATIENCE: u32 = 10;

#[derive(Default)]
struct Recording {
    hardware: Option<Hardware>,
    /// The states in the log were never set.
    observed: bool,
    /// A rotated log does not start at zero.
    start: Option<Duration>,
    tasks: Vec<History>,
    living: HashMap<u32, usize>,
    /// The records of the moment `now`: a task, its CPU and what it did.
    batch: Vec<(usize, u32, Slice)>,
    now: Duration,
    slices: usize,
}

pub fn scenario(name: &str, log: impl Read) -> Result<Scenario, ScenarioError> {
    let fault = |why: String| ScenarioError(format!("cannot replay {name}: {why}"));
    let mut recording = Recording::default();
    for entry in Reader::new(log) {
        match entry {
            Ok(entry) => recording.add(entry).map_err(fault)?,
            Err(ReadError::Torn { .. }) => break,
            Err(damage @ ReadError::Damaged { .. }) => {
                return Err(fault(format!("{damage}, so some of its work is unknown")));
            }
            Err(error) => return Err(fault(error.to_string())),
        }
    }
    recording.close_batch();
    let Recording { hardware, start, mut tasks, now, .. } = recording;
    tasks.retain(|task| task.slices() > 0);
    let (Some(hardware), Some(start), false) = (hardware, start, tasks.is_empty()) else {
        return Err(fault(
            "it has no task with counted instructions; record a run while some work \
                          runs, on a machine with hardware counters"
                .to_owned(),
        ));
    };
    let start = tasks.iter().map(History::start).fold(start, Duration::min);
    let (mut jobs, mut known, mut all) = (Vec::new(), 0.0, 0.0);
    for task in &tasks {
        let (job, seconds_known) = task.job(start);
        jobs.push(job);
        (known, all) = (known + seconds_known, all + task.seconds());
    }
    let assumed = 100.0 * (1.0 - known / all).max(0.0);
    Ok(Scenario {
        name: format!(
            "{name} replayed (for {assumed:.0}% of the CPU time the log does not say what a slower clock costs, so the worst is assumed)"
        ),
        length: now.saturating_sub(start).saturating_mul(PATIENCE),
        ..Scenario::new(hardware, jobs)
    })
}

impl Recording {
    fn add(&mut self, Entry { at, record }: Entry) -> Result<(), String> {
        self.start.get_or_insert(at);
        if at != self.now || self.batch.len() > MAX_TASKS {
            self.close_batch();
        }
        if at < self.now {
            return Err("it holds several runs; name the log of one".to_owned());
        }
        self.now = at;
        match record {
            Record::Description(machine) if self.hardware.is_none() => {
                self.observed = machine.origin == Origin::Observed;
                self.hardware = Some(hardware(&machine)?);
            }
            Record::Pid(pid) => {
                let task = self.task(pid.tid)?;
                self.tasks[task].name = String::from_utf8_lossy(&pid.name.0).into_owned();
            }
            Record::Exit { tid } => drop(self.living.remove(&tid)),
            Record::Sch(sch) => {
                let slice = Slice::new(sch.run_time, sch.instructions, sch.cycles);
                let setting = Some(sch.state).filter(|_| !self.observed);
                self.ran(sch.tid, sch.cpu, slice.map(|slice| slice.set_to(setting)))?;
            }
            Record::Usage(usage) => {
                let counts = usage.instructions.zip(usage.cycles);
                let slice =
                    counts.and_then(|(done, cycles)| Slice::new(usage.run_time, done, cycles));
                let estimate = usage.sensitivity.map(f64::from).zip(self.top_speed(usage.cpu));
                self.ran(usage.tid, usage.cpu, slice.map(|slice| slice.estimated(estimate)))?;
            }
            Record::Dropped(count) => {
                return Err(format!("{count} records were lost, so some of its work is unknown"));
            }
            _ => {}
        }
        Ok(())
    }

    fn top_speed(&self, cpu: u32) -> Option<Khz> {
        let clocks = &self.hardware.as_ref()?.clocks;
        clocks.iter().find(|clock| clock.cpus.contains(CpuId(cpu)))?.steps.last().copied()
    }

    fn task(&mut self, tid: u32) -> Result<usize, String> {
        let task = *self.living.entry(tid).or_insert(self.tasks.len());
        if task == MAX_TASKS {
            return Err(too_long(MAX_TASKS, "tasks"));
        } else if task == self.tasks.len() {
            self.tasks.push(History::new(tid.to_string()));
        }
        Ok(task)
    }

    fn ran(&mut self, tid: u32, cpu: u32, slice: Option<Slice>) -> Result<(), String> {
        if self.slices > MAX_SLICES {
            return Err(too_long(MAX_SLICES, "changes of pace"));
        }
        let task = self.task(tid)?;
        self.batch.extend(slice.map(|slice| (task, cpu, slice)));
        Ok(())
    }

    fn close_batch(&mut self) {
        self.batch.sort_by_key(|&(_, cpu, _)| cpu);
        for sharing in self.batch.chunk_by(|a, b| a.1 == b.1) {
            let busy = sharing.iter().map(|(_, _, slice)| slice.seconds).sum();
            for &(task, _, slice) in sharing {
                self.slices += usize::from(self.tasks[task].add(self.now, slice, busy));
            }
        }
        self.batch.clear();
    }
}

fn too_long(limit: usize, what: &str) -> String {
    format!("it has over {limit} {what}; record a shorter span, or cut one with `seeker rotate`")
}

fn hardware(machine: &Description) -> Result<Hardware, String> {
    let (mut clocks, mut taken) = (Vec::new(), CpuSet::default());
    for domain in &machine.domains {
        let cpus: CpuSet =
            domain.cpus.iter().filter(|&&cpu| cpu < MAX_CPUS).map(|&cpu| CpuId(cpu)).collect();
        let steps = &domain.steps_khz;
        let rising =
            steps.first().is_some_and(|&slowest| slowest > 0) && steps.is_sorted_by(|a, b| a < b);
        if !rising || cpus.is_empty() || cpus.intersects(&taken) {
            return Err(format!("it does not give the speeds of CPUs {cpus}"));
        }
        taken.unite(&cpus);
        let steps = steps.iter().copied().map(Khz).collect();
        clocks.push(ClockModel { kind: CoreKind(domain.kind), ..ClockModel::new(cpus, steps) });
    }
    if clocks.is_empty() {
        return Err("the machine that it was recorded on has no clocks to govern".to_owned());
    }
    Ok(Hardware::new(clocks))
}
