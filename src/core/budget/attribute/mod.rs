//! Finds the payer of all that ran in a reading.

mod dominant;
mod roster;

use self::dominant::Dominant;
pub use self::roster::{LONGEST_ABSENCE, Roster, Thread, light_share};
use super::latency::CpuQueue;
use super::machine::{Machine, SHORTEST_WINDOW};
use super::payer::{Kind, PayerId, Run, Times};
use super::setting::delay_share;
use super::settings::Settings;
use super::terms::Terms;
use crate::statistics::Interval;
use crate::{Counts, CpuLoad, DomainId, Lost, Reading, Seconds, Slowdown};

#[derive(Clone, Copy, Debug, Default)]
struct Cpu {
    dominant: Dominant,
    queue: CpuQueue,
    /// Seeker may take a whole reading, and whom that displaced shows only in the next.
    uncharged: Seconds,
}

#[derive(Debug, Default)]
pub struct Attribution {
    cpus: Vec<Cpu>,
    /// Of the last reading. A pool has one run for all of a clock's CPUs.
    pub runs: Vec<Run>,
    /// The pool of each of its samples that is in one.
    pub pooled: Vec<(usize, PayerId)>,
    /// What ran in it that only brief work's accounts know of.
    pub unknown: Lost,
}

/// What the finding of payers rests on.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub reading: &'a Reading,
    pub settings: &'a Settings,
    pub machine: &'a Machine,
    /// By domain, whether it is held only so that it draws no task away.
    pub spare: &'a [bool],
    /// Whether the samples came at the usual pace.
    pub is_dense: bool,
}

/// The sharing out of one CPU's reading.
struct Pass<'a> {
    found: &'a mut Attribution,
    roster: &'a mut Roster,
    scene: Scene<'a>,
    load: &'a CpuLoad,
    domain: DomainId,
    cpu: Cpu,
    /// What seeker took from it, and its steady windows if they are one group's and not yet given out.
    taken: Times,
    steady: Option<Counts>,
}

impl Attribution {
    pub fn attribute(&mut self, roster: &mut Roster, scene: Scene) {
        let (reading, span) = (scene.reading, Seconds::from(scene.reading.span));
        self.runs.clear();
        self.pooled.clear();
        self.unknown = Lost::default();
        self.cpus.resize(scene.machine.topology.cpus().end(), Cpu::default());
        for load in &reading.cpus {
            let Some(domain) = scene.machine.topology.domain_of(load.cpu) else { continue };
            let first = reading.samples.partition_point(|it| it.cpu < load.cpu);
            let count = reading.samples[first..].iter().take_while(|it| it.cpu == load.cpu).count();
            let (cpu, samples) =
                (&mut self.cpus[load.cpu.index()], &reading.samples[first..][..count]);
            cpu.dominant.see(
                load,
                samples,
                |it| roster.threads[it.task.0].terms.group,
                scene.is_dense,
            );
            cpu.queue.see(load, samples, span, reading.now);
            let beside = reading.contended.iter().find(|(cpu, _)| *cpu == load.cpu);
            let taken = Times {
                time: span - load.own.into(),
                displaced: std::mem::take(&mut cpu.uncharged) + load.own.into(),
                contended: beside.map_or(Seconds::ZERO, |&(_, time)| time.into()),
                interrupted: load.interrupted.into(),
            };
            cpu.uncharged =
                if taken.time < SHORTEST_WINDOW { taken.displaced } else { Seconds::ZERO };
            let taken = Times { displaced: taken.displaced - cpu.uncharged, ..taken };
            let (cpu, steady) = (*cpu, cpu.dominant.windows(load));
            let mut pass = Pass { found: self, roster, scene, load, domain, cpu, taken, steady };
            let mut rest = load.total.time.saturating_sub(load.own);
            for (at, sample) in (first..).zip(samples).filter(|(_, it)| !it.total.time.is_zero()) {
                rest = rest.saturating_sub(sample.total.time);
                pass.add_sample(at);
            }
            // The machine lists some of the rest by cgroup.
            let first = reading.untracked.partition_point(|work| work.cpu < load.cpu);
            for work in reading.untracked[first..].iter().take_while(|work| work.cpu == load.cpu) {
                rest = rest.saturating_sub(work.total.time);
                let terms = Terms::of_work(work.budget, work.ruled, scene.settings);
                pass.add_unknown(terms, &work.cgroup, work.total.time.into());
            }
            if !rest.is_zero() {
                pass.add_unknown(Terms::of_work(None, None, scene.settings), b"/", rest.into());
            }
        }
    }
}

impl Pass<'_> {
    /// Work was runnable for as much of seeker's time as it had of the rest.
    fn run(&self, time: Seconds) -> Run {
        let work = Seconds::from(self.load.total.time.saturating_sub(self.load.own));
        let interrupted = self.taken.interrupted * (time / work.max(time));
        let times = Times { time, interrupted, ..self.taken * (time / self.taken.time.max(time)) };
        let load = self.cpu.queue.load.value(self.scene.reading.now);
        Run { domain: self.domain, cpu: self.load.cpu, times, load, ..Run::default() }
    }

    fn add_sample(&mut self, at: usize) {
        let (Reading { now, span, .. }, sample) =
            (self.scene.reading, &self.scene.reading.samples[at]);
        let mut run = Run { exact: sample.clean, ..self.run(sample.total.time.into()) };
        let thread = &mut self.roster.threads[sample.task.0];
        let (mut terms, is_movable) = (thread.terms, thread.is_movable);
        let is_dominant = self.cpu.dominant.group() == Some(terms.group);
        // A rank that sleeps while it waits switches often too, but its job governs it.
        let is_switchy = is_dominant && self.cpu.dominant.switches_often && !sample.is_of_a_rank();
        if terms.is_service() && (is_movable || terms.is_strict || is_dominant) {
            // One thread is one server, however many CPUs it wanders over.
            thread.load.see(
                run.times.time,
                None,
                (*span).into(),
                self.cpu.queue.busy_period(),
                *now,
            );
            run.load = run.load.max(thread.load.value(*now));
        } else if !(terms.is_plain() && is_switchy) {
            let payer = self.roster.payer_of(sample.task);
            let known = &self.roster[payer];
            // A thread that comes to a slow clock with nothing to spend will do so again.
            let is_budgeted = terms.has_budget && known.capped_cycles == 0;
            let is_broke =
                is_budgeted && known.domain != self.domain && known.account.slack() < Seconds::ZERO;
            let is_protected = terms.has_budget && terms.budget == Slowdown::NONE && is_movable;
            terms.is_strict |= is_protected;
            if (!known.is_planned || is_broke || is_protected) && terms.hint.is_none() {
                self.add(Kind::Brief, terms, run);
            }
            self.roster.activate(payer);
            return self.found.runs.push(Run { payer, sample: Some(at), ..run });
        }
        if let Some(steady) = self.steady.as_mut().filter(|_| is_dominant) {
            run.exact = std::mem::take(steady);
        }
        let payer = self.add(Kind::Pool, terms, run);
        self.found.pooled.push((at, payer));
    }

    /// Work of no known thread. In the root cgroup it may be the kernel's.
    fn add_unknown(&mut self, terms: Terms, cgroup: &[u8], time: Seconds) {
        let run = self.run(time);
        if terms.is_service() && cgroup != b"/" {
            self.add(Kind::Pool, terms.grouped(cgroup, b""), run);
            return;
        }
        self.add(Kind::Brief, terms, run);
        let known = (run.times.displaced + run.times.interrupted).0;
        let worst = delay_share(self.scene.machine.clocks[self.domain.0].pace.charged.worst());
        let delay = Interval::between(known, known + time.0 * worst);
        self.found.unknown +=
            Lost { seconds: (time + run.times.displaced).0, delay, variance: 0.0 };
    }

    /// Adds a run to its clock's pool. What lands unforeseen on any spare clock shares one more.
    fn add(&mut self, kind: Kind, terms: Terms, run: Run) -> PayerId {
        let own = self.roster.pool(self.domain.0, kind, terms);
        let is_visitor = self.scene.spare[self.domain.0]
            && (kind == Kind::Brief || !self.roster[own].is_planned);
        let shared =
            is_visitor.then(|| self.roster.pool(self.roster.pools.len() - 1, Kind::Brief, terms));
        for payer in shared.into_iter().chain([own]) {
            self.roster.activate(payer);
            let (runs, place) = (&mut self.found.runs, &mut self.roster[payer].last_run);
            if let Some(sum) =
                runs.get_mut(*place).filter(|it| (it.payer, it.domain) == (payer, run.domain))
            {
                sum.times += run.times;
                sum.exact += run.exact;
                sum.load = sum.load.max(run.load);
            } else {
                *place = runs.len();
                runs.push(Run { payer, ..run });
            }
        }
        own
    }
}
