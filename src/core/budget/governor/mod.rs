//! The policy's tick: book what ran, move through the cycle, and set each domain's ceiling.

mod booking;
mod capping;
mod cycle;
mod groups;
mod uncores;

use self::groups::CpuState;
use super::Settings;
use super::auditor::Auditor;
use super::bias::Biases;
use super::calibration::{Calibration, Calibrator, OwnCost};
use super::cap::{Cap, CapStatus};
use super::domain::{DomainState, Tick};
use super::gather::Gatherer;
use super::parallel::Jobs;
use super::planner::{Estimator, Prices};
use super::power::Power;
use super::power_limit::PowerLimit;
use super::separate::Separator;
use super::spare::Spares;
use super::task::TaskState;
use super::team::{TEAMS, Team};
use super::tuning::TUNING;
use super::uncore::Package;
use super::unplanned::Unplanned;
use crate::{
    DomainId, Khz, Moment, Plan, Policy, PolicySettings, Reading, Seconds, TaskId, Topology, Watts,
};

#[derive(Clone, Copy, Debug, Default)]
struct Cycle {
    began: Moment,
    ends: Moment,
    draw: f64,
    is_control: bool,
    /// Whether any clock has been slowed in it.
    slowed: bool,
    /// Whether the next reading is part of a probe or its flanks.
    measuring: bool,
    cost: OwnCost,
}

/// A time in which every clock is left alone.
#[derive(Clone, Debug)]
struct StandDown {
    why: String,
    length: Seconds,
    until: Moment,
}

pub struct Governor {
    settings: Settings,
    topology: Topology,
    domains: Vec<DomainState>,
    packages: Vec<Package>,
    cpus: Vec<CpuState>,
    /// The threads, by their ids, and then each CPU's pool.
    tasks: Vec<TaskState>,
    /// The tasks that ran in this cycle, or much in the last.
    listed: Vec<TaskId>,
    teams: Vec<Team>,
    jobs: Jobs,
    prices: Prices,
    calibrator: Calibrator,
    bias: Biases,
    power_limit: PowerLimit,
    /// See [`Tick`].
    fastest: f64,
    auditor: Auditor,
    gatherer: Gatherer,
    separator: Separator,
    spares: Spares,
    cap: Option<Cap>,
    /// Under a cap, the team whose calendar is followed.
    leader: usize,
    cycle: Cycle,
    /// How many have begun.
    cycles: u32,
    /// How many cycles in a row have begun with every domain light, since the last rest.
    light: u32,
    stand_down: Option<StandDown>,
    /// Whether the next reading is the first of this topology.
    fresh: bool,
    now: Moment,
    write_cost: Option<Seconds>,
}

/// The machine, without the uncores unless they were asked for.
fn governed(settings: &Settings, topology: &Topology) -> Topology {
    let uncores = if settings.uncore { topology.uncores() } else { &[] };
    topology.clone().with_uncores(uncores.into())
}

impl Governor {
    pub fn new(settings: &Settings, topology: &Topology, revise: Estimator) -> Self {
        let topology = &governed(settings, topology);
        let mut governor = Self {
            settings: settings.clone(),
            topology: topology.clone(),
            domains: topology.domains().iter().map(DomainState::new).collect(),
            packages: Vec::new(),
            cpus: Vec::new(),
            tasks: Vec::new(),
            listed: Vec::new(),
            teams: vec![Team::default(); TEAMS],
            jobs: Jobs::default(),
            prices: Prices::new(Power::new(topology), revise),
            calibrator: Calibrator::default(),
            bias: Biases::default(),
            power_limit: PowerLimit::default(),
            fastest: 1.0,
            auditor: Auditor::default(),
            gatherer: Gatherer::new(topology),
            separator: Separator::new(topology),
            spares: Spares::new(topology),
            cap: None,
            leader: 0,
            cycle: Cycle::default(),
            cycles: 0,
            light: 0,
            stand_down: None,
            fresh: true,
            now: Moment::default(),
            write_cost: None,
        };
        governor.find_packages();
        governor.set_cap(settings.power_cap);
        governor
    }

    fn tick(&self) -> Tick {
        let (calibrator, quantum) = (&self.calibrator, Seconds::from(self.settings.quantum));
        Tick {
            now: self.now,
            quantum: quantum * f64::from(calibrator.stride()),
            // Ticks are no later for being further apart.
            spare: calibrator.allowance(quantum) - quantum,
            left: (self.cycle.ends - self.now).into(),
            phase: calibrator.phase(),
            tolerance: calibrator.tolerance(),
            lag: calibrator.settling(),
            duty: 1.0 - (calibrator.probe() / calibrator.period()).min(TUNING.most_probe_share),
            draw: self.cycle.draw,
            fastest: self.fastest,
        }
    }

    /// Leaves the clocks alone for `least`, or for twice as long as the last time if that was lately.
    fn stand_down(&mut self, why: String, least: Seconds) {
        let length = match &self.stand_down {
            Some(last) if last.until > self.now => least.max((last.until - self.now).into()),
            Some(last) if Seconds::from(self.now - last.until) < TUNING.longest_stand_down => {
                least.max(last.length * 2.0)
            }
            _ => least,
        };
        let length = length.clamp(TUNING.stand_down, TUNING.longest_stand_down);
        self.stand_down = Some(StandDown { why, length, until: self.now + length.into() });
    }

    fn standing_down(&self) -> Option<&StandDown> {
        self.stand_down.as_ref().filter(|stand_down| self.now < stand_down.until)
    }

    fn set_ceilings(&mut self, reading: &Reading, was_probing: bool, plan: &mut Plan) {
        let changes = self.domains.iter_mut().map(DomainState::grant).filter(|&changed| changed);
        let changed = changes.count() > 0;
        self.regulate(changed || was_probing);
        self.set_uncores(plan);
        for (id, domain) in self.domains.iter_mut().enumerate() {
            let capped = self.cap.as_ref().map(|cap| cap.ceiling(id, domain));
            domain.ceiling = capped.map_or(domain.granted, |capped| capped.min(domain.granted));
        }
        let (tick, topology) = (self.tick(), &self.topology);
        self.spares.see(reading, topology, &self.domains, &mut self.tasks, &self.settings, &tick);
        // A control span stands for the machine without seeker.
        if !self.cycle.is_control {
            self.spares.hold(topology, &mut self.domains, &self.tasks, self.now);
        }
        plan.states.resize(self.domains.len(), Default::default());
        let mut stuck = None;
        for (id, (domain, state)) in self.domains.iter_mut().zip(&mut plan.states).enumerate() {
            domain.clock.set(domain.ceiling);
            *state = domain.clock.state();
            self.cycle.slowed |= !domain.clock.is_lifted();
            if domain.clock.repeats_lift(&self.calibrator) {
                plan.repeats.push(DomainId(id));
            }
            let too_long = domain.clock.stuck_for().filter(|&time| time > TUNING.longest_stuck);
            stuck = too_long.map(|time| (DomainId(id), time)).or(stuck);
        }
        if let Some((id, time)) = stuck {
            let cpus = &self.topology[id].cpus;
            let why = format!(
                "the clock of CPU {cpus} stayed slow for over a second after its ceiling was lifted"
            );
            self.stand_down(why, time * TUNING.stand_down_per_stuck);
        }
    }
}

impl Policy for Governor {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        &self.topology[domain].steps
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        self.now = reading.now;
        self.write_cost = reading.write_cost.map(Seconds::from);
        self.book(reading, plan);
        self.book_cap(reading, plan);
        self.gatherer.release(reading, plan);
        self.separator.see(reading, &self.topology, &self.tasks, plan, |id| {
            let domain = &mut self.domains[id.0];
            (domain.unplanned[1], domain.services) = (Unplanned::strict(), <_>::default());
        });
        let was_probing = self.domains.iter().any(|domain| domain.probing);
        self.advance(reading, plan);
        self.set_ceilings(reading, was_probing, plan);
        self.schedule(plan);
        self.report_pools(plan);
        self.fresh = false;
    }

    /// Every account, and every domain that is as it was, keeps what it has learnt.
    fn adapt(&mut self, settings: &PolicySettings, topology: &Topology) -> bool {
        let PolicySettings::Budget(settings) = settings else { return false };
        let topology = &governed(settings, topology);
        let mut old: Vec<_> = self.domains.drain(..).map(Some).collect();
        for domain in topology.domains() {
            let id = domain.cpus.iter().next().and_then(|cpu| self.topology.domain_of(cpu));
            let same =
                id.filter(|&id| self.topology[id] == *domain).and_then(|id| old[id.0].take());
            self.domains.push(same.unwrap_or_else(|| DomainState::new(domain)));
        }
        self.prices.power.adapt(topology);
        self.gatherer = Gatherer::new(topology);
        self.separator = Separator::new(topology);
        self.spares = Spares::new(topology);
        self.topology = topology.clone();
        self.settings = settings.clone();
        self.find_packages();
        self.cap = None;
        self.set_cap(settings.power_cap);
        self.auditor.skip(self.now);
        self.fresh = true;
        true
    }

    fn calibration(&self) -> Option<Calibration> {
        Some(Calibration {
            write_seconds: self.write_cost,
            probe_bias: self.bias.share(),
            ..self.calibrator.report(self.settings.quantum.into())
        })
    }

    fn set_power_cap(&mut self, watts: Option<Watts>) {
        self.set_cap(watts);
    }

    fn power_cap(&self) -> Option<CapStatus> {
        self.cap.as_ref().map(Cap::status)
    }

    fn problem(&self) -> Option<String> {
        self.cap.as_ref().and_then(Cap::problem).or_else(|| {
            let StandDown { why, .. } = self.standing_down()?;
            let but = if self.cap.is_some() { ", but for the power cap" } else { "" };
            Some(format!(
                "every clock is left alone for now{but}, because {why}; seeker will try again later"
            ))
        })
    }
}
