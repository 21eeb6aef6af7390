//! This machine, as the loop sees it.

mod cgroups;
mod changes;
mod cpu_stat;
mod energy;
mod hints;
mod measure;
mod overhead;
mod problems;
mod siblings;
mod steering;
mod tracker;
mod unwatched;

use std::path::Path;
use std::time::Duration;

use rustix::time::ClockId;
use seeker_core::{
    CpuId, CpuSet, DomainId, Khz, Moment, Move, PowerAlarm, Reading, Tasks, Tid, Topology, Watts,
};
use seeker_engine::{Machine, MachineError, Rules, Sampled};

use self::cgroups::Cgroups;
use self::changes::Changes;
use self::cpu_stat::CpuStat;
use self::energy::Energy;
pub use self::energy::Fed;
pub use self::hints::HintRequest;
use self::overhead::Overhead;
use self::problems::Known;
use self::siblings::Siblings;
use self::steering::Steering;
use self::tracker::{Affinities, Tracker};
use self::unwatched::Unwatched;
use crate::cgroupfs::MOUNT as CGROUP_ROOT;
use crate::counters::{Cadence, Counters};
use crate::cpufreq::{Clocks, Scope, Survey};
use crate::diagnosis;
use crate::journal::Restored;
use crate::locked::LockedJournal;
use crate::runtimes::Runtimes;
use crate::sample_rate::SampleRate;
use crate::waiter::{Waiter, monotonic, read_clock};

/// How often to look for limits and rivals that nothing announces.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Only a first guess at the rate of cycles, for a CPU whose speed nothing states.
pub(crate) const SOME_SPEED: Khz = Khz(2_500_000);

/// Which CPUs a host governs, and how it samples them.
#[derive(Clone, Debug)]
pub struct HostSettings {
    pub scope: Scope,
    pub cadence: Cadence,
    /// Find tasks on the CPUs outside `scope` too, so that they can be brought in.
    pub gathers: bool,
    pub uncore: bool,
}

pub struct Host {
    settings: HostSettings,
    topology: Topology,
    /// `None` while paused. Declared before `steering`, which needs descriptors to restore.
    counters: Option<Counters>,
    sample_rate: Option<SampleRate>,
    /// `None` for an observer.
    steering: Option<Steering>,
    tracker: Tracker,
    runtimes: Runtimes,
    cgroups: Cgroups,
    /// Stands in for the counters while paused.
    cpu_stat: Option<CpuStat>,
    unwatched: Unwatched,
    overhead: Overhead,
    siblings: Siblings,
    energy: Energy,
    power_alarm: Option<PowerAlarm>,
    changes: Changes,
    waiter: Waiter,
    process: Tid,
    check_due: Moment,
    /// The loop has yet to hear of a new topology.
    changed: bool,
    /// The domains have changed, but no CPU has. They are arranged at the next tick, which comes at
    /// once, so that this tick's samples are not lost.
    domains_stale: bool,
    notices: Vec<String>,
    known: Known,
}

impl Host {
    /// Governs the machine if given the `locked` journal, and otherwise only observes it.
    pub fn start(
        locked: Option<LockedJournal>,
        settings: HostSettings,
        waiter: Waiter,
    ) -> Result<Self, MachineError> {
        let mut notices = Vec::new();
        let mut host = Self {
            settings,
            topology: Topology::default(),
            counters: None,
            sample_rate: SampleRate::watch(),
            steering: locked.map(Steering::new),
            tracker: Tracker::default(),
            runtimes: Runtimes::start()?,
            cgroups: Cgroups::list(Path::new(CGROUP_ROOT)),
            cpu_stat: None,
            unwatched: Unwatched::default(),
            overhead: Overhead::default(),
            siblings: Siblings::default(),
            energy: Energy::open(Path::new("/"), &mut notices),
            power_alarm: None,
            changes: Changes::new(),
            waiter,
            process: Tid(std::process::id()),
            check_due: Moment::default(),
            changed: false,
            domains_stale: false,
            notices,
            known: Known::find(),
        };
        host.arrange()?;
        host.changed = false;
        host.waiter.restart();
        Ok(host)
    }

    /// Releases the counters and gives back all that was changed.
    pub fn pause(&mut self) -> Restored {
        (self.counters, self.topology, self.changed) = (None, Topology::default(), true);
        self.domains_stale = false;
        self.sample_rate.iter_mut().for_each(SampleRate::give_back);
        if let Some((rate, steering)) = self.sample_rate.as_mut().zip(self.steering.as_mut()) {
            rate.check(&mut steering.locked.journal);
        }
        let now = self.waiter.now();
        self.steering.as_mut().map(|steering| steering.restore(now)).unwrap_or_default()
    }

    /// Takes the machine as it now is. After an error it is paused.
    pub fn resume(&mut self, settings: HostSettings) -> Result<(), MachineError> {
        self.settings = settings;
        self.arrange().inspect_err(|_| _ = self.pause())
    }

    /// Starts afresh on the machine as it now is.
    fn arrange(&mut self) -> Result<(), MachineError> {
        self.counters = None;
        self.tracker.invalidate_all();
        self.steering.iter_mut().for_each(Steering::release_all);
        let survey = self.arrange_domains()?;
        let HostSettings { scope, cadence, gathers, .. } = &self.settings;
        // A policy that is left alone for a while is counted all the same.
        let tops = survey.topology(scope);
        let mut watched = tops.cpus().clone();
        if *gathers {
            watched.unite(&survey.cpus_in(&Scope { cpus: None, ..scope.clone() }));
        } else if watched.is_empty() && self.steering.is_none() {
            watched = survey.cpus_in(scope);
        }
        self.siblings = Siblings::default();
        self.unwatched = Unwatched::new(&survey.online, &watched);
        let cpus: Vec<_> = watched.iter().map(|cpu| (cpu, self.top_speed(cpu, &tops))).collect();
        self.counters = Some(match self.steering {
            Some(_) => Counters::hardware(&cpus, *cadence)
                .map_err(|error| format!("{error}; {}", error.cure()))?,
            None => Counters::best(&cpus, *cadence),
        });
        Ok(())
    }

    /// `shown` has the top speeds that sysfs shows, which for a governed CPU may be seeker's ceiling.
    fn top_speed(&self, cpu: CpuId, shown: &Topology) -> Khz {
        let top = |topology: &Topology| topology.domain_of(cpu).map(|id| topology[id].top());
        top(&self.topology).or_else(|| top(shown)).unwrap_or(SOME_SPEED)
    }

    /// Takes the policies that can be had, at their top speeds.
    fn arrange_domains(&mut self) -> Result<Survey, MachineError> {
        self.changed = true;
        self.domains_stale = false;
        let (root, scope, now) = (Path::new("/"), &self.settings.scope, self.waiter.now());
        let Some(Steering { clocks, uncores, locked, .. }) = &mut self.steering else {
            let survey = Survey::read(root);
            self.topology = survey.topology(scope);
            return Ok(survey);
        };
        let survey = clocks.survey(root, &mut locked.journal, now);
        self.known.left_out = diagnosis::left_out(&survey, scope);
        let topology = clocks.arrange(&survey, scope, &mut locked.journal, now)?;
        let uncores = match self.settings.uncore {
            true => uncores.arrange(root, topology.cpus(), &mut locked.journal, now),
            false => Vec::new(),
        };
        self.topology = topology.with_uncores(uncores);
        Ok(survey)
    }

    /// Follows a change of domains on the same CPUs. The counters and the tracked threads stay.
    fn rearrange(&mut self) -> Result<(), MachineError> {
        if let Some(Steering { placer, locked, .. }) = &mut self.steering {
            placer.release_all(&mut locked.journal);
        }
        let shown = self.arrange_domains()?.topology(&self.settings.scope);
        self.limit_sampling(None);
        let at = monotonic();
        for cpu in shown.cpus().iter() {
            let top = self.top_speed(cpu, &shown);
            if let Some(counters) = &mut self.counters {
                counters.speed_changed(&CpuSet::from_iter([cpu]), top, at);
            }
        }
        Ok(())
    }

    /// Whether the machine has slept, or a CPU has gone or come.
    fn cpus_have_changed(&mut self, now: Moment) -> bool {
        let mut changed = self.changes.has_slept();
        if changed {
            self.energy.skip();
            self.notices.push("the machine has slept; starting afresh".into());
        }
        if let Some(online) = self.changes.hotplug(now) {
            self.notices.push(format!("the online CPUs are now {online}"));
            changed = true;
        }
        changed
    }

    /// Follows whatever has changed the machine since the last tick.
    fn follow_changes(&mut self, now: Moment) -> Result<(), MachineError> {
        let paused = self.counters.is_none();
        match (self.cpus_have_changed(now), paused) {
            (true, false) => self.arrange()?,
            // What could not be given back to an offline CPU can be now.
            (true, true) => _ = self.steering.as_mut().map(|steering| steering.restore(now)),
            (false, _) if self.domains_stale => self.rearrange()?,
            (false, _) => {}
        }
        let Some(Steering { clocks, uncores, placer, locked, .. }) = &mut self.steering else {
            return Ok(());
        };
        clocks.listen(&mut locked.journal, now);
        if now >= self.check_due {
            self.check_due = now + CHECK_PERIOD;
            clocks.check(&mut locked.journal, now);
            uncores.check(&mut locked.journal, now);
            if let Some(rate) = self.sample_rate.as_mut().filter(|_| !paused) {
                rate.check(&mut locked.journal);
            }
            self.domains_stale = !paused && placer.can_restore_more();
        }
        self.domains_stale |= !paused && (clocks.is_stale() || uncores.stale);
        Ok(())
    }

    pub fn hint(&mut self, request: HintRequest) {
        self.tracker.hint(request);
    }

    /// Where budgets depend on cgroups, a task's move must be noticed within a second.
    pub fn follow_rules(&mut self, rules: &Rules) {
        self.tracker.watches_cgroups = rules.depend_on_cgroups();
        self.known.has_rules = !rules.is_empty();
    }

    /// Names the libraries in which threads wait, besides those that seeker knows.
    pub fn set_wait_libraries(&mut self, names: &[String]) {
        self.runtimes.set_libraries(names);
    }

    /// Has the hardware keep the packages under about so many watts, until a pause.
    pub fn set_backstop(&mut self, watts: Option<Watts>) {
        if let Some(Steering { backstop, locked, .. }) = &mut self.steering {
            let watts = watts.filter(|_| self.counters.is_some());
            backstop.set(watts, Path::new("/"), &mut locked.journal);
        }
    }

    pub fn has_energy_counter(&self) -> bool {
        self.energy.has_counter
    }

    pub fn feed(&mut self, fed: Fed) {
        self.energy.feed(fed);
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
}

impl Machine for Host {
    fn topology(&self) -> &Topology {
        &self.topology
    }

    fn cpus(&self) -> usize {
        self.changes.online().len()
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
        self.follow_changes(now)?;
        self.energy.read(at, reading, &mut self.notices);

        self.account(reading);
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
            .writing(speeds.len(), || steering.clocks.set(speeds, &mut steering.locked.journal))?;
        let at = monotonic();
        speeds
            .iter()
            .for_each(|&(id, speed)| counters.speed_changed(&self.topology[id].cpus, speed, at));
        Ok(())
    }

    fn park(&mut self, cpus: &[(CpuId, Khz)]) -> Result<(), MachineError> {
        if let Some(Steering { clocks, locked, .. }) = &mut self.steering {
            let changes = clocks.park(cpus);
            self.overhead.writing(changes.len(), || clocks.write(&changes, &mut locked.journal))?;
        }
        Ok(())
    }

    fn set_uncore(&mut self, at: usize, ceiling: Khz) -> Result<(), MachineError> {
        if let Some(Steering { uncores, locked, .. }) = &mut self.steering {
            let package = self.topology.uncores()[at].package;
            uncores.set(package, ceiling, &mut locked.journal, self.waiter.now());
            self.domains_stale |= uncores.stale;
        }
        Ok(())
    }

    fn limit_sampling(&mut self, least_period: Option<Duration>) {
        if let Some(counters) = &mut self.counters {
            counters.limit_sampling(least_period.unwrap_or_default());
        }
    }

    fn watch_power(&mut self, alarm: Option<PowerAlarm>) {
        self.power_alarm = alarm;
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
                (Some(group), Some(born), Some(Steering { placer, locked, .. })) => {
                    placer.narrow(task.tid, task.pid, born, &groups[group], &mut locked.journal)?;
                }
                _ => self.steering.release(task.tid),
            }
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Moment, resting: bool) -> Result<bool, MachineError> {
        let counters = self.counters.as_ref().filter(|_| resting);
        let clocks = self.steering.as_ref().map(|steering| &steering.clocks);
        let longest = [
            counters.and_then(Counters::longest_rest),
            self.counters.as_ref().filter(|_| !resting).map(Counters::longest_unread),
            self.energy.longest_wait,
            clocks.and_then(Clocks::longest_wait),
            self.domains_stale.then_some(Duration::ZERO),
        ];
        let longest = longest.into_iter().flatten().min();
        let deadline =
            longest.map_or(deadline, |longest| deadline.min(self.waiter.now() + longest));
        let mut alarms = counters.map(Counters::alarms).unwrap_or_default();
        alarms.extend(clocks.filter(|_| resting).and_then(Clocks::alarm));
        while let Some(alarm) = self.power_alarm.as_mut().filter(|_| !resting)
            && let look = self.waiter.now() + alarm.period
            && look + alarm.period / 2 < deadline
        {
            if !self.waiter.wait(look, &[])? {
                return Ok(false);
            }
            if self.energy.peek(monotonic()).is_some_and(|(used, span)| alarm.rings(used, span)) {
                return Ok(true);
            }
        }
        Ok(self.waiter.wait(deadline, &alarms)?)
    }
}
