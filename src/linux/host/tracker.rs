//! The threads that ran lately. Only threads that turn up in samples are ever looked up in `/proc`.

use std::time::Duration;

use foldhash::HashMap;
use seeker_core::{CpuSet, Hint, Moment, Task, TaskId, Tasks, Tid};

use super::hints::{HintRequest, Hints};
use crate::counters::{CgroupId, Events, Thread, stands_in_for};
use crate::procfs::{self, Stat, Ticks};

/// Looking a thread up costs about 2 % of this.
const WORTH_TRACKING: Duration = Duration::from_millis(3);
/// How often a running thread's mask, and its other facts, are read again. Nothing announces a new
/// mask, user or scheduling class, or a new cgroup in a legacy hierarchy.
const REVIEW_PERIOD: Duration = Duration::from_secs(1);
const FACTS_PERIOD: Duration = Duration::from_secs(10);
/// A thread that has not run for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(30);
const ABSENCE: Duration = Duration::from_secs(2);
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
/// Programs size their thread pools by their masks as they start, and children inherit masks.
/// So a thread is not moved for a while after it appears, and for longer after it forks.
const SPARED_WHEN_NEW: Duration = Duration::from_millis(400);
const SPARED_AFTER_FORK: Duration = Duration::from_secs(1);
const INIT: Tid = Tid(1);

/// Whoever knows which masks are seeker's doing.
pub(super) trait Affinities {
    /// The CPUs that a thread's owner allows it, if it lives.
    fn allowed(&mut self, tid: Tid) -> Option<CpuSet>;
    /// Gives a thread its owner's mask back, if it has lost it.
    fn release(&mut self, tid: Tid);
}

#[derive(Debug)]
struct Entry {
    id: TaskId,
    born: Ticks,
    ordinary: bool,
    spared_until: Moment,
    seen: Moment,
    cgroup: CgroupId,
    review_due: Moment,
    facts_due: Moment,
}

#[derive(Debug, Default)]
pub(super) struct Tracker {
    entries: HashMap<Tid, Entry>,
    /// The running time of threads not yet worth tracking.
    candidates: HashMap<Tid, Duration>,
    /// Threads that ended in the last quantum, whose last samples it still held.
    ended: Vec<Tid>,
    hints: Hints,
    swept: Moment,
    hints_swept: Moment,
    invalidated: Moment,
    all_spared_until: Moment,
    /// How many more threads may be looked up in this quantum.
    adoptions: usize,
    /// Budgets depend on cgroups, so those are read as often as masks.
    pub watches_cgroups: bool,
}

impl Tracker {
    pub fn hint(&mut self, request: HintRequest) {
        self.hints.add(request);
        self.invalidate(request.tid());
    }

    fn invalidate(&mut self, tid: Tid) {
        if let Some(entry) = self.entries.get_mut(&tid) {
            (entry.review_due, entry.facts_due) = Default::default();
        }
    }

    /// Has every thread read again when it next runs.
    pub fn invalidate_all(&mut self) {
        self.entries
            .values_mut()
            .for_each(|entry| (entry.review_due, entry.facts_due) = Default::default());
    }

    /// Takes every thread to have just forked.
    pub fn spare_all(&mut self, now: Moment) {
        self.all_spared_until = now + SPARED_AFTER_FORK;
    }

    pub fn born(&self, tid: Tid) -> Option<Ticks> {
        self.entries.get(&tid).map(|entry| entry.born)
    }

    /// Starts a reading, in which at most `adoptions` new threads are tracked.
    pub fn begin(
        &mut self,
        now: Moment,
        adoptions: usize,
        tasks: &mut Tasks,
        masks: &mut impl Affinities,
    ) {
        self.adoptions = adoptions;
        if now - self.swept >= SWEEP_PERIOD {
            self.swept = now;
            self.candidates.clear();
            let quiet = self.entries.iter().filter(|(_, entry)| now - entry.seen >= MEMORY);
            self.ended.extend(quiet.map(|(&tid, _)| tid));
        }
        if now - self.hints_swept >= MEMORY {
            self.hints_swept = now;
            self.hints.sweep();
        }
        while let Some(tid) = self.ended.pop() {
            self.forget(tid, tasks, masks);
        }
    }

    pub fn hear(&mut self, events: &Events, now: Moment) {
        if events.lost && now - self.invalidated >= REVIEW_PERIOD {
            self.invalidated = now;
            self.invalidate_all();
        }
        for fork in &events.forks {
            if let Some(parent) = self.entries.get_mut(&fork.parent) {
                parent.spared_until = now + SPARED_AFTER_FORK;
            }
            // An id that is still tracked has been reused.
            self.invalidate(fork.child.tid);
        }
        for &tid in &events.renamed {
            self.invalidate(tid);
            // A shell that has forked may now have become the program that it was to start.
            if let Some(entry) = self.entries.get_mut(&tid) {
                entry.spared_until = entry.spared_until.min(now + SPARED_WHEN_NEW);
            }
        }
        for &tid in &events.exits {
            self.hints.ended(tid);
            self.ended.extend(self.entries.contains_key(&tid).then_some(tid));
        }
    }

    fn forget(&mut self, tid: Tid, tasks: &mut Tasks, masks: &mut impl Affinities) {
        if let Some(id) = self.entries.remove(&tid).map(|entry| entry.id) {
            masks.release(tid);
            tasks.remove(id);
        }
    }

    /// The task for a thread that has just run for `time`, if it is tracked.
    pub fn see(
        &mut self,
        thread: Thread,
        cgroup: CgroupId,
        time: Duration,
        now: Moment,
        tasks: &mut Tasks,
        masks: &mut impl Affinities,
    ) -> Option<TaskId> {
        let Some(entry) = self.entries.get_mut(&thread.tid) else {
            return self.adopt(thread, cgroup, time, now, tasks, masks);
        };
        // In a long silence its id may have passed to another thread unreported.
        let absent = now - std::mem::replace(&mut entry.seen, now) >= ABSENCE;
        if stands_in_for(thread.tid).is_some() {
            return Some(entry.id);
        }
        if absent || now >= entry.facts_due {
            entry.facts_due = now + FACTS_PERIOD;
            // One that has just ended keeps its last description.
            if let Some((stat, mut found)) = describe(thread, &self.hints) {
                let known = tasks.get(entry.id)?;
                let ignored = [&found, known].map(|task| task.hint == Some(Hint::Ignore));
                if stat.born != entry.born || ignored[0] != ignored[1] {
                    self.forget(thread.tid, tasks, masks);
                    return None;
                }
                entry.ordinary = found.movable;

                (found.movable, found.budget) = (known.movable, known.budget);
                found.allowed.clone_from(&known.allowed);
                if found != *known {
                    *tasks.redescribe(entry.id)? = found;
                }
            }
        }
        let id = entry.id;
        let movable = entry.ordinary && now >= entry.spared_until.max(self.all_spared_until);
        if movable != tasks.get(id)?.movable {
            tasks.redescribe(id)?.movable = movable;
            masks.release(thread.tid);
        }
        let (due, moved) = (now >= entry.review_due, cgroup != entry.cgroup);
        if moved || (due && self.watches_cgroups) {
            entry.cgroup = cgroup;
            let known = &tasks.get(id)?.cgroup;
            if let Some(cgroup) = procfs::cgroup(thread.tid).filter(|cgroup| cgroup != known) {
                tasks.redescribe(id)?.cgroup = cgroup;
            }
        }
        if due {
            entry.review_due = now + REVIEW_PERIOD;
            let known = &tasks.get(id)?.allowed;
            if let Some(allowed) = masks.allowed(thread.tid).filter(|allowed| allowed != known) {
                tasks.redescribe(id)?.allowed = allowed;
            }
        }
        Some(id)
    }

    fn adopt(
        &mut self,
        thread: Thread,
        cgroup: CgroupId,
        time: Duration,
        now: Moment,
        tasks: &mut Tasks,
        masks: &mut impl Affinities,
    ) -> Option<TaskId> {
        let Thread { tid, .. } = thread;
        let so_far = self.candidates.entry(tid).or_default();
        *so_far += time;
        if *so_far < WORTH_TRACKING || self.adoptions == 0 {
            return None;
        }
        self.candidates.remove(&tid);
        self.adoptions -= 1;
        let (born, task) = match stands_in_for(tid) {
            Some(cpu) => (
                Ticks::default(),
                Task::new(tid, format!("[cpu{cpu}]").as_bytes(), CpuSet::from_iter([cpu])),
            ),
            None => {
                let (stat, task) = describe(thread, &self.hints).filter(|(stat, _)| !stat.ended)?;
                (stat.born, Task { allowed: masks.allowed(tid)?, ..task })
            }
        };
        let ordinary = task.movable;
        let id = tasks.insert(Task { movable: false, ..task })?;
        self.entries.insert(
            tid,
            Entry {
                id,
                born,
                ordinary,
                spared_until: now + SPARED_WHEN_NEW,
                seen: now,
                cgroup,
                review_due: now + REVIEW_PERIOD,
                facts_due: now + FACTS_PERIOD,
            },
        );
        Some(id)
    }
}

/// All but its mask and its budget.
fn describe(Thread { pid, tid }: Thread, hints: &Hints) -> Option<(Stat, Task)> {
    let (stat, uid) = (Stat::of_thread(tid)?, procfs::owner(tid)?);
    let program = (pid != tid).then(|| procfs::name(pid)).flatten();
    let hint = hints.of(tid, stat.born, pid, uid);
    let task = Task {
        pid,
        uid,
        program: program.unwrap_or_else(|| stat.name.clone()),
        cgroup: procfs::cgroup(tid)?,
        // Everything descends from init, so its mask would spread furthest.
        movable: stat.movable && pid != INIT && hint != Some(Hint::Ignore),
        hint,
        ..Task::new(tid, &stat.name, CpuSet::default())
    };
    Some((stat, task))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counters::Fork;

    #[derive(Default)]
    struct Rig {
        tracker: Tracker,
        tasks: Tasks,
        cgroup: CgroupId,
        released: Vec<Tid>,
    }

    impl Affinities for Vec<Tid> {
        fn allowed(&mut self, _: Tid) -> Option<CpuSet> {
            "0-3".parse().ok()
        }

        fn release(&mut self, tid: Tid) {
            self.push(tid);
        }
    }

    fn me() -> Thread {
        Thread { pid: Tid(std::process::id()), tid: Tid(nix::unistd::gettid().as_raw() as u32) }
    }

    fn at(ms: u64) -> Moment {
        Moment(Duration::from_millis(ms))
    }

    impl Rig {
        fn begin(&mut self, ms: u64) {
            self.tasks.turn_over();
            self.tracker.begin(at(ms), 10, &mut self.tasks, &mut self.released);
        }

        fn run(&mut self, ms: u64, for_ms: u64) -> Option<Task> {
            self.begin(ms);
            let Self { tracker, tasks, cgroup, released } = self;
            let id = tracker.see(me(), *cgroup, at(for_ms).0, at(ms), tasks, released);
            self.tasks.get(id?).cloned()
        }
    }

    #[test]
    fn a_thread_is_tracked_once_it_has_run_a_little_and_forgotten_when_quiet() {
        let mut rig = Rig::default();
        assert_eq!(rig.run(25, 2), None);
        assert_eq!(rig.run(50, 2).unwrap().tid, me().tid);
        rig.begin(31_000);
        assert_eq!((rig.tasks.departed().len(), &rig.released[..]), (1, &[me().tid][..]));
    }

    #[test]
    fn the_young_and_the_forking_are_not_moved() {
        let mut rig = Rig::default();
        assert!(!rig.run(25, 25).unwrap().movable);
        assert_eq!(rig.run(500, 25).unwrap().movable, me().pid != INIT);
        let child = Thread { pid: Tid(0), tid: Tid(0) };
        let forks = vec![Fork { at: Duration::ZERO, parent: me().tid, child }];
        rig.tracker.hear(&Events { forks, ..Events::default() }, at(525));
        assert!(!rig.run(550, 25).unwrap().movable);
        rig.tracker.hear(&Events { renamed: vec![me().tid], ..Events::default() }, at(575));
        assert_eq!(rig.run(1000, 25).unwrap().movable, me().pid != INIT);
    }

    #[test]
    fn a_cgroup_is_read_again_when_samples_show_a_move_or_budgets_depend_on_it() {
        let mut rig = Rig::default();
        let real = rig.run(25, 25).unwrap().cgroup;
        let is_read = |rig: &mut Rig, ms| {
            rig.tasks.redescribe(TaskId(0)).unwrap().cgroup = b"/before".into();
            rig.run(ms, 25).unwrap().cgroup == real
        };
        assert!(!is_read(&mut rig, 1100));
        rig.cgroup = CgroupId(7);
        assert_eq!([1125, 1150].map(|ms| is_read(&mut rig, ms)), [true, false]);
        rig.tracker.watches_cgroups = true;
        assert!(is_read(&mut rig, 2100));
    }

    #[test]
    fn a_reused_id_is_another_task() {
        let mut rig = Rig::default();
        rig.run(25, 25).unwrap();
        rig.tracker.entries.get_mut(&me().tid).unwrap().born.0 += 4000;
        assert_eq!(rig.run(2025, 25), None);
        assert_eq!(rig.tasks.departed().len(), 1);
        assert!(rig.run(2050, 25).is_some());
    }

    #[test]
    fn an_ignored_thread_keeps_its_programs_name_and_is_not_moved() {
        let mut rig = Rig::default();
        let uid = rig.run(25, 25).unwrap().uid;
        let request =
            |hint| HintRequest::checked(me().pid, uid, me().tid, Some(hint), false).unwrap();
        rig.tracker.hint(request(Hint::Ignore));
        assert_eq!((rig.run(50, 25), &rig.released[..]), (None, &[me().tid][..]));
        rig.run(75, 25);
        let task = rig.run(2000, 25).unwrap();
        assert_eq!((task.hint, task.movable), (Some(Hint::Ignore), false));
        assert_eq!(Some(task.program), procfs::name(me().pid));
        rig.tracker.hint(request(Hint::Low));
        rig.run(2025, 25);
        assert_eq!(rig.run(2050, 25).unwrap().hint, Some(Hint::Low));
    }
}
