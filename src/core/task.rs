//! The threads that a machine is tracking.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CpuSet, Slowdown};

/// The most threads tracked at once. Only threads that ran lately are tracked.
pub const MAX_TASKS: usize = 131_072;

/// The kernel's id for a thread or a process. Ids are reused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Tid(pub u32);

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A slot in [`Tasks`]: small and dense, so that per-task state can live in a `Vec`.
/// A slot is reused only in a reading later than the one that lists it as departed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct TaskId(pub usize);

/// What a thread has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hint {
    Low,
    Mid,
    High,
    /// Do not measure, log or move this thread.
    Ignore,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub tid: Tid,
    /// The process it belongs to.
    pub pid: Tid,
    pub uid: u32,
    /// The kernel's name for the thread: any bytes.
    pub name: Vec<u8>,
    /// The kernel's name for its process.
    pub program: Vec<u8>,
    /// Its path in the cgroup hierarchy, such as `/system.slice/nginx.service`.
    pub cgroup: Vec<u8>,
    /// The CPUs that its owner and its cpuset allow, whatever seeker has narrowed it to.
    pub allowed: CpuSet,
    /// False for kernel and real-time threads, whose affinity is never touched.
    pub movable: bool,
    pub hint: Option<Hint>,
    /// Its own budget, where a rule for its cgroup or program gives one.
    pub budget: Option<Slowdown>,
    /// The same, if an administrator gave it. One that a job chose earns it nothing under a power cap.
    pub ruled: Option<Slowdown>,
    /// The budget that it has where no rule gives one, as a scenario may say.
    pub preset: Option<Slowdown>,
}

impl Task {
    /// An ordinary single-threaded process of root's.
    pub fn new(tid: Tid, name: &[u8], allowed: CpuSet) -> Self {
        Self {
            tid,
            pid: tid,
            uid: 0,
            name: name.to_vec(),
            program: name.to_vec(),
            cgroup: b"/".to_vec(),
            allowed,
            movable: true,
            hint: None,
            budget: None,
            ruled: None,
            preset: None,
        }
    }
}

/// The tracked tasks, and what has happened to them since the last reading.
#[derive(Clone, Debug, Default)]
pub struct Tasks {
    slots: Vec<Option<Task>>,
    free: Vec<TaskId>,
    described: Vec<TaskId>,
    departed: Vec<TaskId>,
}

impl Tasks {
    /// Starts a new reading.
    #[inline]
    pub fn turn_over(&mut self) {
        self.described.clear();
        self.free.append(&mut self.departed);
    }

    /// Tracks a task, unless [`MAX_TASKS`] are tracked already.
    pub fn insert(&mut self, task: Task) -> Option<TaskId> {
        let id = self.free.pop().or_else(|| {
            (self.slots.len() < MAX_TASKS).then(|| {
                self.slots.push(None);
                TaskId(self.slots.len() - 1)
            })
        })?;
        self.slots[id.0] = Some(task);
        self.described.push(id);
        Some(id)
    }

    pub fn remove(&mut self, id: TaskId) {
        if self.slots.get_mut(id.0).and_then(Option::take).is_some() {
            self.departed.push(id);
        }
    }

    pub fn get(&self, id: TaskId) -> Option<&Task> {
        self.slots.get(id.0)?.as_ref()
    }

    /// The task, to be changed; it is listed in [`Self::described`].
    pub fn redescribe(&mut self, id: TaskId) -> Option<&mut Task> {
        let task = self.slots.get_mut(id.0)?.as_mut()?;
        self.described.push(id);
        Some(task)
    }

    /// Gives each described task, or with `all` every task, what the `rules` find: its budget, and the
    /// one that an administrator gave.
    pub fn assign_budgets(
        &mut self,
        all: bool,
        rules: impl Fn(&Task) -> (Option<Slowdown>, Option<Slowdown>),
    ) {
        if all {
            self.described = self.iter().map(|(id, _)| id).collect();
        }
        for id in &self.described {
            if let Some(task) = &mut self.slots[id.0] {
                let (budget, ruled) = rules(task);
                (task.budget, task.ruled) = (budget.or(task.preset), ruled);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(id, slot)| Some((TaskId(id), slot.as_ref()?)))
    }

    /// One more than the highest [`TaskId`]: the length of a table indexed by task.
    pub fn end(&self) -> usize {
        self.slots.len()
    }

    /// The tasks that are new or changed in this reading, some perhaps more than once.
    pub fn described(&self) -> impl Iterator<Item = (TaskId, &Task)> {
        self.described.iter().filter_map(|&id| Some((id, self.get(id)?)))
    }

    /// The tasks that ended or were forgotten in this reading.
    pub fn departed(&self) -> &[TaskId] {
        &self.departed
    }
}
