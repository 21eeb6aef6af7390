//! What the policy knows of each task.

use std::time::Duration;

use super::pool::Votes;
use super::{Level, Request};
use crate::{Counts, CpuId, CpuSet, Hint, Reading, State, Task, TaskId};

/// Samples do not show a run queue, so a task counts as runnable once it has wanted a CPU for
/// this share of the last few quanta, and until the share falls to half of that. Lighter tasks
/// are judged, but take no CPU from the others and are left where the kernel puts them.
const RUNNABLE: f32 = 0.2;

/// The affinity that seeker has given a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mask {
    #[default]
    Owners,
    /// A group of the plan, at one of its revisions.
    Group(usize, u64),
    /// Narrowed, but the owner may have changed it since.
    Stale,
}

/// Where a task ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub cpu: CpuId,
    pub pool: usize,
    /// The domain's position in the pool.
    pub member: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    listed: bool,
    pub hint: Option<Hint>,
    /// It is neither a kernel nor a real-time thread.
    pub ordinary: bool,
    /// Seeker may put it on any CPU of its pool.
    pub mobile: bool,
    /// It may use CPUs that seeker does not watch.
    pub roams: bool,
    /// Where it ran longest, in the last quantum in which it ran.
    pub location: Option<Location>,
    longest: Duration,
    /// How long it wanted a CPU in this quantum, and the running mean of that share.
    wanted: Duration,
    duty: f32,
    pub runnable: bool,
    /// Since it was last judged.
    pub total: Counts,
    pub clean: Counts,
    /// It has had its first placement, near the base state.
    pub welcomed: bool,
    pub step: i32,
    pub request: Option<Request>,
    /// A hinted task's votes in this interval, until it is known whether it needs the auction.
    pub held_votes: Votes,
    pub level: Option<Level>,
    /// The state whose CPUs it is counted against.
    pub given: Option<State>,
    pub mask: Mask,
}

impl Entry {
    pub fn ran(&self) -> bool {
        !self.longest.is_zero()
    }

    pub fn is_ignored(&self) -> bool {
        self.hint == Some(Hint::Ignore)
    }

    /// Its location, if it is runnable and seeker chooses its state.
    pub fn placed(&self) -> Option<Location> {
        self.location.filter(|_| self.runnable && self.mobile)
    }
}

/// The CPUs that tasks are placed on.
#[derive(Debug, Default)]
pub(super) struct CpuMap {
    /// Per CPU number.
    pub locations: Vec<Option<Location>>,
    pub cpus: CpuSet,
    /// Per pool, its CPUs. Empty if no task is to be moved.
    pub open: Vec<CpuSet>,
    /// Tasks are kept on `cpus`.
    pub confined: bool,
}

impl CpuMap {
    pub fn location(&self, cpu: CpuId) -> Option<Location> {
        self.locations.get(cpu.index()).copied().flatten()
    }

    /// A task that its owner keeps off part of its pool is not moved: counting CPUs per state
    /// could not tell whether one that it may use is free.
    fn is_mobile(&self, task: &Task, location: Option<Location>) -> bool {
        let pool = location.and_then(|location| self.open.get(location.pool));
        task.movable
            && task.hint != Some(Hint::Ignore)
            && pool.is_some_and(|cpus| cpus.is_subset(&task.allowed))
    }
}

#[derive(Debug, Default)]
pub(super) struct TaskTable {
    /// Per task.
    pub entries: Vec<Entry>,
    /// The tasks that ran or changed lately. Sleeping ones cost nothing.
    pub listed: Vec<TaskId>,
}

impl TaskTable {
    /// Takes in the tasks that ended or changed; with `all`, every task.
    pub fn describe(&mut self, reading: &Reading, cpu_map: &CpuMap, all: bool) {
        let tasks = &reading.tasks;
        self.entries.resize_with(tasks.end(), Entry::default);
        if !tasks.departed().is_empty() {
            tasks.departed().iter().for_each(|id| self.entries[id.0] = Entry::default());
            self.listed.retain(|id| self.entries[id.0].listed);
        }
        let describe = |(id, task): (TaskId, &Task)| {
            let entry = self.list(id);
            (entry.hint, entry.ordinary) = (task.hint, task.movable);
            entry.mobile = cpu_map.is_mobile(task, entry.location);
            entry.roams = !cpu_map.confined && !task.allowed.is_subset(&cpu_map.cpus);
            if entry.mask != Mask::Owners {
                entry.mask = Mask::Stale;
            }
        };
        if all { tasks.iter().for_each(describe) } else { tasks.described().for_each(describe) }
    }

    /// Adds up the samples. `is_full` says whether a CPU had no idle time.
    pub fn count(&mut self, reading: &Reading, cpu_map: &CpuMap, is_full: impl Fn(CpuId) -> bool) {
        for sharing in reading.samples.chunk_by(|a, b| a.cpu == b.cpu) {
            let Some(location) = cpu_map.location(sharing[0].cpu) else { continue };
            // On a full CPU, a task that got its fair share wanted all of it.
            let rivals = if is_full(location.cpu) { sharing.len() as u32 } else { 1 };
            for sample in sharing {
                let entry = self.list(sample.task);
                entry.total += sample.total;
                entry.clean += sample.clean;
                entry.wanted += sample.total.time * rivals;
                if sample.total.time > entry.longest {
                    entry.longest = sample.total.time;
                    if entry.location.replace(location).is_none_or(|old| old.pool != location.pool)
                    {
                        let task = reading.tasks.get(sample.task);
                        entry.mobile =
                            task.is_some_and(|task| cpu_map.is_mobile(task, Some(location)));
                        entry.given = None;
                    }
                }
            }
        }
    }

    /// Decides who is runnable, at the end of a quantum that lasted for `span`.
    pub fn weigh(&mut self, span: Duration) {
        let span = span.as_secs_f32();
        for id in &self.listed {
            let entry = &mut self.entries[id.0];
            let asked = entry.ran() && entry.hint.is_some() && !entry.is_ignored();
            let share = if asked { 1.0 } else { (entry.wanted.as_secs_f32() / span).min(1.0) };
            entry.duty = (entry.duty + share) / 2.0;
            entry.runnable = entry.duty >= if entry.runnable { RUNNABLE / 2.0 } else { RUNNABLE };
        }
    }

    /// Starts the next quantum, without the tasks that have gone to sleep.
    pub fn turn_over(&mut self) {
        self.listed.retain(|id| {
            let entry = &mut self.entries[id.0];
            entry.listed = entry.runnable || entry.ran();
            (entry.longest, entry.wanted) = Default::default();
            if !entry.listed {
                (entry.duty, entry.held_votes) = Default::default();
            }
            entry.listed
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.listed.iter().map(|id| &self.entries[id.0])
    }

    fn list(&mut self, id: TaskId) -> &mut Entry {
        let entry = &mut self.entries[id.0];
        if !std::mem::replace(&mut entry.listed, true) {
            self.listed.push(id);
        }
        entry
    }
}
