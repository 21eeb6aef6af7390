//! This machine, as the loop sees it.

mod cgroups;
mod changes;
mod energy;
mod hints;
mod measure;
mod overhead;
mod steering;
mod tracker;

use std::path::Path;
use std::time::Duration;

use rustix::time::ClockId;
use seeker_core::{CpuSet, DomainId, Khz, Moment, Move, Reading, Tasks, Tid, Topology};
use seeker_engine::{Machine, MachineError, Sampled};

use self::cgroups::Cgroups;
use self::changes::Changes;
use self::energy::Energy;
pub use self::hints::HintRequest;
use self::overhead::Overhead;
use self::steering::Steering;
use self::tracker::{Affinities, Tracker};
use crate::counters::{Cadence, Counters};
use crate::cpufreq::{Scope, Survey};
use crate::custody::{Custody, Restored};
use crate::waiter::{Waiter, monotonic, read_clock};

/// How often to look for limits and rivals that nothing announces.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Only a first guess at the rate of cycles, for a CPU whose speed nothing states.
pub(crate) const SOME_SPEED: Khz = Khz(2_500_000);

/// What a host is asked to look after.
#[derive(Clone, Debug)]
pub struct Charge {
    pub scope: Scope,
    pub cadence: Cadence,
    /// Find tasks on the CPUs outside `scope` too, so that they can be brought in.
    pub gathers: bool,
}

pub struct Host {
    charge: Charge,
    topology: Topology,
    /// `None` while paused. Declared before `steering`, which needs descriptors to restore.
    counters: Option<Counters>,
    /// `None` for an observer.
    steering: Option<Steering>,
    tracker: Tracker,
    cgroups: Cgroups,
    overhead: Overhead,
    energy: Energy,
    changes: Changes,
    waiter: Waiter,
    process: Tid,
    check_due: Moment,
    /// The loop has yet to hear of a new topology.
    changed: bool,
    notices: Vec<String>,
}

impl Host {
    /// Governs its charge if given `custody`, and otherwise only observes it.
    pub fn start(
        custody: Option<Custody>,
        charge: Charge,
        waiter: Waiter,
    ) -> Result<Self, MachineError> {
        let mut notices = Vec::new();
        let mut host = Self {
            charge,
            topology: Topology::default(),
            counters: None,
            steering: custody.map(Steering::new),
            tracker: Tracker::default(),
            cgroups: Cgroups::list(Path::new("/sys/fs/cgroup")),
            overhead: Overhead::default(),
            energy: Energy::open(&mut notices),
            changes: Changes::new(),
            waiter,
            process: Tid(std::process::id()),
            check_due: Moment::default(),
            changed: false,
            notices,
        };
        host.arrange()?;
        host.changed = false;
        host.waiter.restart();
        Ok(host)
    }

    /// Releases the counters and gives back all that was changed.
    pub fn pause(&mut self) -> Restored {
        (self.counters, self.topology, self.changed) = (None, Topology::default(), true);
        let restore = |steering: &mut Steering| {
            let journal = &mut steering.custody.journal;
            steering.clocks.listen(journal, self.waiter.now());
            steering.clocks.let_go();
            // Threads released a moment ago may have passed their masks on, and are in no journal.
            steering.release_all();
            steering.custody.restore()
        };
        self.steering.as_mut().map(restore).unwrap_or_default()
    }

    /// Takes the machine as it now is. After an error it is paused.
    pub fn resume(&mut self, charge: Charge) -> Result<(), MachineError> {
        self.charge = charge;
        self.arrange().inspect_err(|_| _ = self.pause())
    }

    fn arrange(&mut self) -> Result<(), MachineError> {
        (self.counters, self.changed) = (None, true);
        self.tracker.invalidate_all();
        let survey = Survey::read(Path::new("/"));
        let Charge { scope, cadence, gathers } = &self.charge;
        self.topology = match &mut self.steering {
            Some(steering) => {
                steering.release_all();
                steering.clocks.arrange(
                    &survey,
                    scope,
                    &mut steering.custody.journal,
                    self.waiter.now(),
                )?
            }
            None => survey.topology(scope),
        };
        let topology = &self.topology;
        let mut watched = topology.cpus().clone();
        if *gathers {
            watched.unite(&survey.cpus_in(&Scope { cpus: None, ..scope.clone() }));
        } else if watched.is_empty() && self.steering.is_none() {
            watched = survey.cpus_in(scope);
        }
        let top = |cpu| topology.domain_of(cpu).map_or(SOME_SPEED, |id| topology[id].top());
        let cpus: Vec<_> = watched.iter().map(|cpu| (cpu, top(cpu))).collect();
        self.counters = Some(match self.steering {
            Some(_) => Counters::hardware(&cpus, *cadence)
                .map_err(|error| format!("{error}; {}", error.cure()))?,
            None => Counters::best(&cpus, *cadence),
        });
        Ok(())
    }

    /// Whether the machine is no longer what it was when it was arranged.
    fn has_changed(&mut self, now: Moment) -> bool {
        let mut changed = self.changes.has_slept();
        if changed {
            self.energy.skip();
            self.notices.push("the machine has slept; starting afresh".into());
        }
        if let Some(online) = self.changes.hotplug(now) {
            self.notices.push(format!("the online CPUs are now {online}"));
            changed = true;
        }
        if let Some(Steering { clocks, custody, .. }) = &mut self.steering {
            clocks.listen(&mut custody.journal, now);
            if now >= self.check_due {
                self.check_due = now + CHECK_PERIOD;
                clocks.check(&mut custody.journal, now);
            }
            changed |= clocks.is_stale();
        }
        changed
    }

    pub fn hint(&mut self, request: HintRequest) {
        self.tracker.hint(request);
    }

    /// Whether budgets depend on cgroups, so that a task's move must be noticed within a second.
    pub fn watch_cgroups(&mut self, watch: bool) {
        self.tracker.watches_cgroups = watch;
    }

    /// What is measured, in words; `None` while paused.
    pub fn measuring(&self) -> Option<&'static str> {
        self.counters.as_ref().map(Counters::describe)
    }

    /// What the operator has yet to be told.
    pub fn take_notices(&mut self) -> Vec<String> {
        if let Some(steering) = &mut self.steering {
            self.notices.append(&mut steering.clocks.notices);
        }
        std::mem::take(&mut self.notices)
    }

    /// What is wrong at present.
    pub fn problems(&self) -> Vec<String> {
        let blind = self.counters.iter().flat_map(Counters::problems);
        let yielded = self.steering.iter().flat_map(|steering| steering.clocks.problems().cloned());
        yielded.chain(blind).collect()
    }
}

impl Machine for Host {
    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn sample(&mut self, reading: &mut Reading) -> Result<Sampled, MachineError> {
        let at = monotonic();
        let now = self.waiter.moment(at);
        (reading.span, reading.now) = (now - reading.now, now);
        reading.wall = read_clock(ClockId::Realtime);
        reading.turn_over();
        // Enough for every CPU's tasks at once, and few enough that a storm cannot hold up a tick.
        let adoptions = 32 + 2 * self.topology.cpus().len();
        self.tracker.begin(now, adoptions, &mut reading.tasks, &mut self.steering);
        if self.has_changed(now) && self.counters.is_some() {
            self.arrange()?;
        }
        reading.energy = self.energy.used(&mut self.notices);
        reading.counting = self.counters.as_ref().is_none_or(Counters::is_hardware);
        if std::mem::take(&mut self.changed) {
            return Ok(Sampled::Changed);
        }
        self.gather(at, reading);
        Ok(Sampled::Steady)
    }

    fn set_speeds(&mut self, speeds: &[(DomainId, Khz)]) -> Result<(), MachineError> {
        let (Some(steering), Some(counters)) = (&mut self.steering, &mut self.counters) else {
            return Ok(());
        };
        self.overhead
            .writing(speeds.len(), || steering.clocks.set(speeds, &mut steering.custody.journal))?;
        let at = monotonic();
        speeds
            .iter()
            .for_each(|&(id, speed)| counters.speed_changed(&self.topology[id].cpus, speed, at));
        Ok(())
    }

    fn limit_sampling(&mut self, least_period: Option<Duration>) {
        if let Some(counters) = &mut self.counters {
            counters.limit_sampling(least_period.unwrap_or_default());
        }
    }

    fn place(
        &mut self,
        moves: &[Move],
        groups: &[CpuSet],
        tasks: &Tasks,
    ) -> Result<(), MachineError> {
        let safe = self.counters.as_ref().is_some_and(Counters::hears_forks);
        for (task, to) in moves.iter().filter_map(|next| Some((tasks.get(next.task)?, next.to))) {
            match (
                to.filter(|_| task.movable && safe),
                self.tracker.born(task.tid),
                &mut self.steering,
            ) {
                (Some(group), Some(born), Some(Steering { placer, custody, .. })) => {
                    placer.narrow(
                        task.tid,
                        task.pid,
                        born,
                        &groups[group],
                        &mut custody.journal,
                    )?;
                }
                _ => self.steering.release(task.tid),
            }
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Moment, resting: bool) -> Result<bool, MachineError> {
        let resting = self.counters.as_ref().filter(|_| resting);
        let longest = [resting.and_then(Counters::longest_rest), self.energy.longest_wait]
            .into_iter()
            .flatten()
            .min();
        let deadline =
            longest.map_or(deadline, |longest| deadline.min(self.waiter.now() + longest));
        Ok(self.waiter.wait(deadline, &resting.map(Counters::alarms).unwrap_or_default())?)
    }
}
