//! The policy's tick: book what ran, move through the cycle, and set each domain's ceiling.

use std::time::Duration;

use super::Settings;
use super::account::Tick;
use super::calendar::{CYCLE, Cycle, PROBE};
use super::clock::{Clock, Jitter, LIFTED, Pace};
use super::gather::Gatherer;
use super::market::Market;
use super::power::Power;
use super::span::Rate;
use super::strangers::{HUM, Strangers};
use super::team::Teams;
use super::tenant::{Tenant, Terms};
use crate::prefetch::{AHEAD, prefetch};
use crate::{
    Counts, DomainId, Hint, Khz, Moment, Plan, Policy, Reading, Reason, Sample, Settlement, TaskId,
    Topology,
};

/// A probe goes on, up to this long, while a task that it should measure has not had its turn.
const LONGEST_PROBE: Duration = Duration::from_millis(36);
/// A probe waits only for tasks that run for at least this share of the time.
const WORTH_WAITING: f64 = 0.2;
/// A domain with less than this much of one CPU's work is left to the machine's own governor:
/// watching it closely would cost more than slowing it saves.
const LIGHT: f64 = 0.25;
/// While every domain stays light, up to this many cycles pass unwatched after each tick.
const LONGEST_DOZE: u32 = 2;
/// How long a domain stays lifted after running a task that must never be slowed.
const SHELTER: Duration = Duration::from_secs(2);

/// One domain.
#[derive(Debug)]
struct Site {
    clock: Clock,
    strangers: Strangers,
    /// See [`HUM`]: each busy CPU has its own.
    hum: f64,
    /// In this reading: all that ran, the part of it that is accounted for, and the clean windows.
    total: Counts,
    explained: Duration,
    clean: Counts,
    /// Its busy time in this cycle, in seconds.
    ran: f64,
    /// Whether this cycle's step is still to be chosen.
    probing: bool,
    /// Whether its probe has yet to measure some task.
    waiting: bool,
    /// The greatest need of its work in this cycle.
    need: Option<Khz>,
    lifted_until: Moment,
}

impl Site {
    fn demand(&mut self, need: Khz) {
        self.need = self.need.max(Some(need));
    }
}

#[derive(Debug)]
pub struct Governor {
    settings: Settings,
    topology: Topology,
    sites: Vec<Site>,
    tenants: Vec<Tenant>,
    /// The tasks that ran in this cycle, or much in the last.
    listed: Vec<TaskId>,
    market: Market,
    jitter: Jitter,
    gatherer: Gatherer,
    /// The present cycle, and when its probe began.
    cycle: Option<(Cycle, Moment)>,
    /// When a ceiling last changed.
    changed: Moment,
    /// How many cycles in a row have begun with every domain light, since the last rest.
    light: u32,
}

impl Governor {
    pub fn new(settings: &Settings, topology: &Topology) -> Self {
        let site = |domain| Site {
            clock: Clock::new(domain),
            strangers: Strangers::new(settings.max_slowdown.fraction()),
            hum: HUM,
            total: Counts::default(),
            explained: Duration::ZERO,
            clean: Counts::default(),
            ran: 0.0,
            probing: false,
            waiting: false,
            need: None,
            lifted_until: Moment::default(),
        };
        Self {
            settings: settings.clone(),
            topology: topology.clone(),
            sites: topology.domains().iter().map(site).collect(),
            tenants: Vec::new(),
            listed: Vec::new(),
            market: Market::new(Power::new(topology, settings.platform_watts)),
            jitter: Jitter::default(),
            gatherer: Gatherer::new(topology),
            cycle: None,
            changed: Moment::default(),
            light: 0,
        }
    }

    fn follow_tasks(&mut self, reading: &Reading) {
        let budget = self.settings.max_slowdown;
        self.tenants.resize_with(reading.tasks.end(), || Tenant::new(budget));
        for id in reading.tasks.departed() {
            let tenant = &mut self.tenants[id.0];
            *tenant = Tenant { listed: tenant.listed, ..Tenant::new(budget) };
        }
        let describe = |(id, task): (TaskId, _)| self.tenants[id.0].describe(task, budget);
        match self.cycle {
            None => reading.tasks.iter().for_each(describe),
            Some(_) => reading.tasks.described().for_each(describe),
        }
    }

    /// Totals the reading by domain, and follows each domain's real speed.
    fn read_clocks(&mut self, reading: &Reading) {
        for site in &mut self.sites {
            (site.total, site.explained, site.clean) = Default::default();
        }
        for load in &reading.cpus {
            let Some(domain) = self.topology.domain_of(load.cpu) else { continue };
            let site = &mut self.sites[domain.0];
            site.total += load.total;
            site.explained += load.own;
            site.ran += load.total.time.saturating_sub(load.own).as_secs_f64();
            if load.blind || !reading.counting {
                site.lifted_until = site.lifted_until.max(reading.now + CYCLE);
            }
        }
        for sample in &reading.samples {
            if let Some(domain) = self.topology.domain_of(sample.cpu) {
                self.sites[domain.0].clean += sample.clean;
            }
        }
        for site in &mut self.sites {
            if let Some(rate) = Rate::of(&site.clean).or_else(|| Rate::of(&site.total)) {
                site.clock.observe(rate.hz, &mut self.jitter);
            }
        }
    }

    fn book_sample(&mut self, sample: &Sample, tick: &Tick) -> Option<Settlement> {
        let domain = self.topology.domain_of(sample.cpu)?;
        let tenant = &mut self.tenants[sample.task.0];
        if tenant.terms == Terms::Hinted(Hint::Ignore) || sample.total.time.is_zero() {
            return None;
        }
        let mut delay = 0.0;
        if let Some((_, from)) = tenant.seat.replace((sample.cpu, domain))
            && from != domain
            && self.sites[from.0].clock.kind != self.sites[domain.0].clock.kind
        {
            delay += tenant.account.start_afresh(self.sites[from.0].clock.top_hz);
        }
        let (site, time) = (&mut self.sites[domain.0], sample.total.time.as_secs_f64());
        delay += tenant.account.run(&sample.total, &sample.clean, &site.clock, tick);
        tenant.ran += time;
        if !std::mem::replace(&mut tenant.listed, true) {
            self.listed.push(sample.task);
        }
        site.explained += sample.total.time;
        if let Some((need, _)) = tenant.fixed_need(&site.clock) {
            // Delay that a task asked for is not held against it.
            tenant.account.forgive(0.0);
            site.demand(need);
            if tenant.terms == Terms::Protected {
                site.lifted_until = tick.now + SHELTER;
            }
        } else if tenant.need.is_none() {
            site.strangers.add(time, delay.max(0.0), tenant.account.budget);
        } else if !site.clock.is_lifted() {
            if !tenant.account.affords(site.clock.ceiling(), &site.clock, tick) {
                (tenant.need, tenant.reason) = (Some(LIFTED), Reason::Budget);
            }
            site.need = site.need.max(tenant.need);
        }
        Some(Settlement {
            task: sample.task,
            time: sample.total.time,
            delay_seconds: delay,
            sensitivity: tenant.account.sensitivity(),
            reason: tenant.reason(site.need.unwrap_or(LIFTED)),
        })
    }

    /// Charges all that ran to some account, and learns from the energy that it took.
    fn book(&mut self, reading: &Reading, tick: &Tick, plan: &mut Plan) {
        let (seconds, mut busy, mut delay) = (reading.span.as_secs_f64(), 0.0, 0.0);
        for (at, sample) in reading.samples.iter().enumerate() {
            if let Some(later) = reading.samples.get(at + AHEAD) {
                prefetch(&self.tenants[later.task.0], Tenant::BUSY_BYTES);
            }
            if let Some(settlement) = self.book_sample(sample, tick) {
                delay += settlement.delay_seconds;
                plan.settlements.push(settlement);
            }
        }
        for site in &mut self.sites {
            let time = site.total.time.as_secs_f64();
            if site.total.cycles > 0 && time > 0.0 && seconds > 0.0 {
                let hz = site.total.cycles as f64 / time;
                let unexplained = site.total.time.saturating_sub(site.explained).as_secs_f64();
                let lost = match site.clock.pace() {
                    Pace::Full => 0.0,
                    Pace::Slowed | Pace::Rising => {
                        unexplained * (1.0 - hz / site.clock.top_hz).max(0.0)
                    }
                };
                if unexplained > 0.0 {
                    site.strangers.add(unexplained, lost, self.settings.max_slowdown.fraction());
                }
                (busy, delay) = (busy + time, delay + lost);
                self.market.power.add(&site.clock, time / seconds, hz, tick.clock_tolerance);
            }
            let idle = site.total.time.is_zero() && reading.span >= PROBE * 2;
            if !site.strangers.tolerate(site.hum, &site.clock, tick) || idle {
                site.demand(LIFTED);
            }
            site.clock.pass(seconds);
        }
        if seconds > 0.0 && reading.counting {
            let delay = if busy > 0.0 { delay / busy } else { 0.0 };
            plan.saved = Some(self.market.power.close(seconds, reading.energy, delay));
        }
    }

    fn begin_cycle(&mut self, cycle: Cycle, now: Moment) {
        let began = self.cycle.replace((cycle, now)).map_or(now, |(_, began)| began);
        let length = (now - began).max(PROBE).as_secs_f64();
        self.market.teams = Teams::default();
        self.listed.retain(|id| {
            let tenant = &mut self.tenants[id.0];
            let stays = tenant.end_cycle(length);
            tenant.account.enrol(self.market.teams.entry(tenant.team));
            stays
        });
        // The cycle after a rest begins with the work, and may be too short to judge by.
        let cycles = (length / CYCLE.as_secs_f64()).max(1.0);
        self.light = self.light.saturating_add(1);
        for site in &mut self.sites {
            let busy = std::mem::take(&mut site.ran) / (cycles * CYCLE.as_secs_f64());
            if busy >= LIGHT {
                self.light = 0;
            }
            site.strangers.end_cycle(site.hum * cycles.floor(), now);
            site.hum = HUM * busy.max(1.0);
            site.probing = busy >= LIGHT && now >= site.lifted_until;
            site.need = (!site.probing).then_some(LIFTED);
        }
        self.market.power.age(length);
        self.market.daring = cycle.daring();
    }

    /// Chooses a step for each domain whose probe has seen enough.
    fn end_probes(&mut self, cycle: Cycle, began: Moment, tick: &Tick) {
        let overdue = tick.now - began >= LONGEST_PROBE / 2;
        for site in &mut self.sites {
            site.waiting = false;
            if overdue && site.probing && site.ran == 0.0 {
                (site.probing, site.need) = (false, Some(LIFTED));
            }
        }
        if tick.now - began < LONGEST_PROBE {
            for tenant in self.listed.iter().map(|id| &self.tenants[id.0]) {
                if let Some((_, domain)) = tenant.seat
                    && !tenant.account.probed_since(began)
                    && tenant.account.share >= WORTH_WAITING
                {
                    self.sites[domain.0].waiting = true;
                }
            }
        }
        for id in &self.listed {
            let tenant = &mut self.tenants[id.0];
            let Some((_, domain)) = tenant.seat.filter(|_| tenant.need.is_some()) else { continue };
            let site = &mut self.sites[domain.0];
            if site.probing && !site.waiting {
                let need = tenant.choose(&mut self.market, &site.clock, cycle.draw(), tick);
                site.demand(need);
            }
        }
        let duty = 1.0 - (tick.now - began).min(LONGEST_PROBE).div_duration_f64(CYCLE);
        for site in self.sites.iter_mut().filter(|site| site.probing && !site.waiting) {
            let need = site.strangers.choose(&mut self.market, &site.clock, cycle.draw(), tick);
            site.need = site.need.max(need).or(Some(LIFTED));
            site.probing = false;
            site.clock.duty += (duty - site.clock.duty) / 8.0;
        }
    }

    fn set_ceilings(&mut self, now: Moment, plan: &mut Plan) {
        plan.states.resize(self.sites.len(), Default::default());
        for (site, state) in self.sites.iter_mut().zip(&mut plan.states) {
            let before = site.clock.state();
            let held = site.probing || now < site.lifted_until;
            site.clock.set(site.need.filter(|_| !held).unwrap_or(LIFTED));
            *state = site.clock.state();
            if *state != before {
                self.changed = now;
            }
        }
    }

    /// The time to the next tick, in a cycle that has `left` to run.
    fn pause(&self, now: Moment, left: Duration) -> Duration {
        if self.sites.iter().any(|site| site.probing) {
            return PROBE;
        }
        if self.sites.iter().all(|site| site.clock.is_lifted()) && !self.gatherer.is_moving() {
            return left;
        }
        if left < PROBE * 3 / 2 {
            return left;
        }
        let to_flank = left - PROBE;
        match self.cycle {
            Some((_, began)) if self.changed == now && now - began < LONGEST_PROBE * 2 => {
                PROBE.min(to_flank)
            }
            _ => to_flank / to_flank.div_duration_f64(self.settings.quantum).ceil() as u32,
        }
    }
}

impl Policy for Governor {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        &self.topology[domain].steps
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        let now = reading.now;
        self.follow_tasks(reading);
        self.read_clocks(reading);
        let quantum = self.settings.quantum.as_secs_f64();
        // The wall clock is slewed against the timer, so a tick can seem a little early.
        let cycle = Cycle::at(reading.wall + PROBE / 10);
        let (clock_tolerance, thorough) = (self.jitter.tolerance(), cycle.is_thorough());
        let tick = Tick { now, quantum, clock_tolerance, thorough };
        self.book(reading, &tick, plan);
        self.gatherer.release(reading, plan);

        match self.cycle {
            Some((current, began)) if current == cycle => {
                if now - began >= PROBE * 4 / 5 && self.sites.iter().any(|site| site.probing) {
                    self.end_probes(cycle, began, &tick);
                }
            }
            _ => {
                self.begin_cycle(cycle, now);
                self.gatherer.gather(reading, &self.listed, &self.tenants, plan);
            }
        }
        self.set_ceilings(now, plan);
        let doze = if self.gatherer.is_moving() { 0 } else { self.light.saturating_sub(1) };
        let end = cycle.later(doze.min(LONGEST_DOZE)).end();
        plan.next = now + self.pause(now, end.saturating_sub(reading.wall));
        let quiet = |site: &Site| !site.probing && site.clock.is_lifted();
        plan.resting = self.listed.is_empty()
            && self
                .sites
                .iter()
                .all(|site| quiet(site) && site.ran.max(site.total.time.as_secs_f64()) < HUM);
        if plan.resting {
            self.light = 0;
        }
    }
}
