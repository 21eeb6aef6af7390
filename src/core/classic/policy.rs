//! The classic policy: at each quantum judge and place, and at each interval mutate in between.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Duration;

use super::assignment::{Assignment, is_full};
use super::pool::{Member, Occupants, Pool, Votes};
use super::states::States;
use super::task_table::{CpuMap, Location, TaskTable};
use super::{Level, Mutator, Request, Scheduler, Settings, Slot};
use super::{adaptive, conservative, hinted, ipc_eighths, is_busy, ladder, ondemand, select};
use crate::{CpuId, DomainId, Judgement, Khz, Moment, Plan, Policy, Reading};
use crate::{SettingsError, State, Topology};

/// A quantum or an interval.
#[derive(Debug)]
struct Period {
    start: Moment,
    end: Moment,
    /// Per CPU number, its running time since `start`.
    busy: Vec<Duration>,
}

impl Period {
    fn new(cpus: usize) -> Self {
        Self { start: Moment::default(), end: Moment::default(), busy: vec![Duration::ZERO; cpus] }
    }

    /// Keeps to the beat, unless that would leave under half a period.
    fn renew(&mut self, now: Moment, length: Duration) {
        let beat = if now - self.end < length / 2 { self.end } else { now };
        (self.start, self.end) = (now, beat + length);
        self.busy.fill(Duration::ZERO);
    }
}

pub(super) struct Classic {
    settings: Settings,
    delta: u32,
    states: States,
    cpu_map: CpuMap,
    pools: Vec<Pool>,
    table: TaskTable,
    assignment: Assignment,
    started: bool,
    quantum: Period,
    interval: Period,
    intervals: u64,
    /// The last mutation found no load and changed nothing, so the next would not either.
    settled: bool,
}

impl Classic {
    pub fn new(settings: &Settings, topology: &Topology) -> Result<Self, SettingsError> {
        settings.check()?;
        let states = States::new(settings, topology)?;
        let usable = settings.confine.as_ref().unwrap_or(topology.cpus());
        if !usable.intersects(topology.cpus()) && !topology.domains().is_empty() {
            let all = topology.cpus();
            return Err(SettingsError(format!("--allowed-cpus must take in one of CPUs {all}")));
        }

        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (id, domain) in topology.domains().iter().enumerate() {
            let cpus = domain.cpus.intersection(usable);
            if !cpus.is_empty() {
                kinds.entry(domain.kind).or_default().push(Member {
                    domain: DomainId(id),
                    width: cpus.len() as u32,
                    cpus,
                    knob: domain.knob,
                    slot: Slot { state: states.initial(settings, domain), parked: 0 },
                    occupants: Occupants::default(),
                    light_request: None,
                    blind: false,
                    untracked: Duration::ZERO,
                    untracked_request: None,
                });
            }
        }
        let pools: Vec<_> = kinds.into_values().map(|all| Pool::new(all, states.count)).collect();
        let cpu_map = cpu_map(settings, &pools);
        Ok(Self {
            delta: settings.delta.unwrap_or(topology.domains().len() as u32),
            assignment: Assignment::new(&pools, states.count, settings.confine.clone()),
            quantum: Period::new(cpu_map.locations.len()),
            interval: Period::new(cpu_map.locations.len()),
            settings: settings.clone(),
            states,
            cpu_map,
            pools,
            table: TaskTable::default(),
            started: false,
            intervals: 0,
            settled: settings.mutator == Mutator::Static,
        })
    }

    fn take_in(&mut self, reading: &Reading) {
        let mut samples = reading.samples.iter().peekable();
        for load in &reading.cpus {
            let its_own = std::iter::from_fn(|| samples.next_if(|sample| sample.cpu <= load.cpu));
            let tracked: Duration = its_own.map(|sample| sample.total.time).sum();
            if let Some(location) = self.cpu_map.location(load.cpu) {
                self.quantum.busy[load.cpu.index()] += load.total.time;
                self.interval.busy[load.cpu.index()] += load.total.time.saturating_sub(load.own);
                let member = &mut self.pools[location.pool].members[location.member];
                member.blind |= load.blind;
                let ran = if load.blind { reading.span } else { load.total.time };
                member.untracked += ran.saturating_sub(load.own + tracked);
            }
        }
        self.table.count(reading, &self.cpu_map, fullness(&self.quantum, reading.now));
    }

    /// Turns each task's counts into a request, a vote and a judgement.
    fn judge(&mut self, plan: &mut Plan) {
        let states = self.states.count;
        for &task in &self.table.listed {
            let entry = &mut self.table.entries[task.0];
            let Some(location) = entry.location.filter(|_| entry.ran()) else { continue };
            let hint = entry.hint.map(|hint| hinted(hint, states));
            if entry.is_ignored() {
                (entry.request, entry.total, entry.clean) = (hint, <_>::default(), <_>::default());
                continue;
            }
            if entry.mobile && !std::mem::replace(&mut entry.welcomed, true) {
                entry.level = None;
                entry.request = hint.or(Some(Request::near(self.settings.base_state)));
                continue;
            }
            // Windows that hold a switch mix two tasks' counts, so they are a last resort.
            let evidence = match entry.clean.cycles {
                0 if entry.total.cycles == 0 || entry.total.time < self.settings.quantum => {
                    continue;
                }
                0 => entry.total,
                _ => entry.clean,
            };
            let eighths = ipc_eighths(evidence.instructions, evidence.cycles);
            let pool = &mut self.pools[location.pool];
            let member = &mut pool.members[location.member];
            let state = member.slot.state;
            let request = hint.unwrap_or_else(|| match self.settings.scheduler {
                Scheduler::Ladder | Scheduler::Off => ladder(eighths, state, states),
                Scheduler::Select => select(eighths, states),
                Scheduler::Adaptive => adaptive(eighths, state, states, &mut entry.step),
            });
            (entry.request, entry.level) = (Some(request), Some(Level::of(eighths)));

            let counts = take(&mut entry.total);
            entry.clean = <_>::default();
            let vote = Votes::one(counts.time);
            pool.everyone.cast(request.state, vote);
            if entry.mobile && hint.is_some() {
                entry.held_votes += vote;
            } else if entry.mobile {
                pool.bidders.cast(request.state, vote);
            } else if entry.ordinary && !entry.runnable {
                member.light_request = member.light_request.max(Some(request.state));
            }
            plan.judgements.push(Judgement {
                task,
                interval: self.intervals,
                cpu: location.cpu,
                counts,
                ipc_eighths: eighths,
                state,
                requested: request.state,
                given: Some(state),
            });
        }
    }

    /// Finds who is on each domain, and each pool's load.
    fn take_census(&mut self) {
        for pool in &mut self.pools {
            pool.members.iter_mut().for_each(|member| member.occupants = Occupants::default());
            (pool.everyone.load, pool.bidders.load) = (0, 0);
        }
        for entry in self.table.iter().filter(|entry| entry.runnable) {
            let Some(location) = entry.location else { continue };
            let pool = &mut self.pools[location.pool];
            let occupants = &mut pool.members[location.member].occupants;
            occupants.runnable += 1;
            occupants.immobile |= !entry.mobile;
            occupants.hinted |= entry.hint.is_some();
            let asked = entry.request.map(|request| request.state);
            // A task that has not been judged yet is no reason to slow its domain.
            let known = entry.level.is_some() || entry.hint.is_some();
            occupants.highest_request = occupants.highest_request.max(asked.filter(|_| known));
            pool.everyone.load += usize::from(!entry.is_ignored());
            pool.bidders.load += usize::from(entry.mobile);
        }
        for pool in &mut self.pools {
            let alone = pool.members.iter().filter(|member| member.has_a_hinted_task_alone());
            pool.bidders.load -= alone.filter(|member| !member.occupants.immobile).count();
        }
    }

    /// A hinted task alone on its domain needs no auction. Any other bids with the votes of the
    /// whole interval, however late its company came.
    fn cast_held_votes(&mut self) {
        for id in &self.table.listed {
            let entry = &mut self.table.entries[id.0];
            let votes = take(&mut entry.held_votes);
            let (Some(location), Some(request)) = (entry.placed(), entry.request) else { continue };
            let pool = &mut self.pools[location.pool];
            if !pool.members[location.member].has_a_hinted_task_alone() {
                pool.bidders.cast(request.state, votes);
            }
        }
    }

    fn mutate(&mut self, now: Moment, plan: &mut Plan) {
        match self.settings.mutator {
            Mutator::Static => return,
            Mutator::Ondemand => self.follow_load(now, ondemand),
            Mutator::Conservative => self.follow_load(now, conservative),
            Mutator::Delta | Mutator::Optimal => self.follow_demand(now),
        }
        self.intervals += 1;
        self.assignment.layout_changed();
        self.settled = self.table.listed.is_empty()
            && self.members().all(|member| member.slot.state == plan.states[member.domain.0]);

        plan.mutated = true;
        let record = &mut plan.mutation;
        record.interval = self.intervals;
        for list in [&mut record.requested, &mut record.given] {
            list.clear();
            list.resize(self.states.count, 0);
        }
        for pool in &mut self.pools {
            pool.end_interval(&mut record.requested, &mut record.given);
        }
    }

    fn follow_load(&mut self, now: Moment, next: fn(bool, State, usize) -> State) {
        let Period { start, busy, .. } = &self.interval;
        for member in self.pools.iter_mut().flat_map(|pool| &mut pool.members) {
            let busy = member.cpus.iter().any(|cpu| is_busy(busy[cpu.index()], now - *start));
            member.slot.state = next(busy || member.blind, member.slot.state, self.states.count);
        }
    }

    fn follow_demand(&mut self, now: Moment) {
        self.cast_held_votes();
        // Nothing is known of short-lived, ignored or unseen work, so a domain full of it runs fast.
        let (much, top) = ((now - self.interval.start) / 2, State(self.states.count - 1));
        for member in self.pools.iter_mut().flat_map(|pool| &mut pool.members) {
            member.untracked_request = (member.untracked > much).then_some(top);
        }
        // Whoever goes first may take the whole budget, so they take turns.
        let (turn, mut budget) = (self.intervals as usize, self.delta);
        let pools = self.pools.len();
        let order = (0..pools).map(|pool| (pool + turn) % pools);
        for up in [true, false] {
            order.clone().for_each(|pool| self.pools[pool].follow_anchors(up, turn, &mut budget));
        }
        order.for_each(|pool| self.pools[pool].share_out(self.settings.mutator, &mut budget));
    }

    fn end_quantum(&mut self, now: Moment, plan: &mut Plan) {
        self.table.weigh(now - self.quantum.start);
        self.judge(plan);
        self.take_census();
        if now >= self.interval.end {
            self.mutate(now, plan);
            self.interval.renew(now, self.settings.interval);
        }
        if self.settings.places() {
            self.assignment.place(&mut self.pools, &mut self.table);
            for judgement in &mut plan.judgements {
                let entry = &self.table.entries[judgement.task.0];
                if entry.placed().is_some() {
                    judgement.given = entry.given;
                }
            }
        }
        let idle_cpu = !self.cpu_map.cpus.iter().all(fullness(&self.quantum, now));
        self.assignment.narrow(&self.pools, &mut self.table, idle_cpu, plan);
        self.table.turn_over();
        self.begin_quantum(now);
    }

    fn begin_quantum(&mut self, now: Moment) {
        self.quantum.renew(now, self.settings.quantum);
        // The last quantum of an interval ends with it.
        if self.interval.end - self.quantum.end < self.settings.quantum / 2 {
            self.quantum.end = self.interval.end;
        }
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.pools.iter().flat_map(|pool| &pool.members)
    }
}

impl Policy for Classic {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        &self.states.frequencies[domain.0]
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        let (now, first) = (reading.now, !std::mem::replace(&mut self.started, true));
        self.table.describe(reading, &self.cpu_map, first);
        if first {
            (self.interval.end, self.quantum.end) = (now, now);
            self.interval.renew(now, self.settings.interval);
            self.begin_quantum(now);
        } else {
            self.take_in(reading);
            if now >= self.quantum.end {
                self.end_quantum(now, plan);
            }
        }
        self.members().for_each(|member| plan.states[member.domain.0] = member.slot.state);
        plan.next = self.quantum.end;
        let quiet = reading.cpus.iter().all(|load| load.total.time <= load.own && !load.blind);
        plan.resting = self.settled && quiet && self.table.listed.is_empty();
    }
}

fn fullness(quantum: &Period, now: Moment) -> impl Fn(CpuId) -> bool {
    move |cpu| is_full(quantum.busy[cpu.index()], now - quantum.start)
}

fn cpu_map(settings: &Settings, pools: &[Pool]) -> CpuMap {
    let mut cpu_map = CpuMap { confined: settings.confine.is_some(), ..CpuMap::default() };
    for (pool, Pool { members, .. }) in pools.iter().enumerate() {
        for (member, Member { cpus, .. }) in members.iter().enumerate() {
            cpu_map.cpus.unite(cpus);
            cpu_map.locations.resize(cpu_map.cpus.end(), None);
            cpus.iter().for_each(|cpu| {
                cpu_map.locations[cpu.index()] = Some(Location { cpu, pool, member })
            });
        }
        if settings.places() {
            cpu_map.open.push(members.iter().flat_map(|member| member.cpus.iter()).collect());
        }
    }
    cpu_map
}
