//! The policy's tick, which takes each stage in turn.

mod book;
mod close;
mod set;

use std::time::Duration;

use super::attribute::{Attribution, Roster};
use super::cap::{Cap, CapStatus};
use super::choose::{Chooser, Estimator, Market, wanted_dip};
use super::job::Jobs;
use super::machine::{Calibration, Machine, OwnCost, Timing};
use super::measure::Auditor;
use super::model::Power;
use super::permit::Needs;
use super::place::{Mover, Spare};
use super::schedule::{Outlook, Schedule};
use super::settings::Settings;
use super::terms::Terms;
use crate::statistics::RunningMean;
use crate::{
    DomainId, Khz, Moment, Plan, Policy, PolicySettings, Reading, Seconds, Topology, Watts,
};

/// The least time for which the clocks are left alone after a fault, and the most, so that a mended
/// machine is governed again within the hour.
const STAND_DOWN: [Seconds; 2] = [Seconds(60.0), Seconds(3600.0)];
/// In standard errors: the usual hope for a setting, and that in one of so many cycles, lest one bad
/// measurement should rule it out for ever.
const OPTIMISM: [f64; 2] = [0.3, 3.0];
const BOLD_CYCLES: u32 = 8;
/// The most beats between ticks while every clock is lightly loaded.
const LONGEST_DOZE: u32 = 2;
/// The time between two jobs' calendars under a cap, or a whole cluster would lift its clocks at once.
/// It spreads 256 jobs evenly over a beat. Like the calendar's numbers, it is the same on every node.
const STAGGER: Duration = Duration::from_micros(43_672);

/// What the governor knows of a domain's work.
#[derive(Clone, Copy, Debug, Default)]
struct Work {
    /// Its running in this cycle, and the mean of the CPUs that had work lately.
    ran: Seconds,
    busy: RunningMean,
    /// Whether there is enough to be worth slowing.
    is_busy: bool,
    blind_until: Moment,
    /// The ceiling that the budgets allow.
    granted: Khz,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cycle {
    began: Moment,
    cost: OwnCost,
    /// Seeker's running on CPUs that had no work.
    idle_own: Seconds,
}

/// A time in which every clock is left alone.
#[derive(Clone, Debug, Default)]
struct StandDown {
    why: String,
    length: Seconds,
    until: Moment,
}

#[derive(Default)]
pub struct Governor {
    settings: Settings,
    machine: Machine,
    roster: Roster,
    attribution: Attribution,
    jobs: Jobs,
    auditor: Auditor,
    power: Power,
    schedule: Schedule,
    chooser: Chooser,
    needs: Needs,
    cap: Option<Cap>,
    spare: Spare,
    mover: Mover,
    /// By domain: its work, and the ceiling that the budgets and the cap allow.
    work: Vec<Work>,
    ceilings: Vec<Khz>,
    cycle: Cycle,
    timing: Timing,
    /// How many cycles in a row have found no domain busy.
    light_cycles: u32,
    stand_down: StandDown,
    /// Whether the next reading is the first of this topology.
    is_fresh: bool,
    now: Moment,
}

impl Governor {
    pub fn new(settings: &Settings, topology: &Topology, revise: Estimator) -> Self {
        let mut governor = Self { power: Power::new(), ..Self::default() };
        governor.chooser.revise = Some(revise);
        governor.auditor.revise();
        governor.revise_late();
        governor.take(settings, topology);
        governor
    }

    /// Every thread keeps its account, and what is known of it.
    fn take(&mut self, settings: &Settings, topology: &Topology) {
        let uncores = if settings.uncore { topology.uncores() } else { &[] };
        let count = topology.domains().len();
        self.machine.adapt(topology.clone().with_uncores(uncores.into()));
        self.roster.adapt(count);
        (self.settings, self.work) = (settings.clone(), vec![Work::default(); count]);
        (self.spare, self.mover) = (Spare::default(), Mover::new(topology));
        self.spare.is_held = vec![false; count];
        (self.cap, self.is_fresh) = (None, true);
        self.set_power_cap(settings.power_cap);
    }

    /// Leaves the clocks alone for `least`, or for twice as long as the last time if that was lately.
    fn stand_down(&mut self, why: String, least: Seconds) {
        let ([shortest, longest], last) = (STAND_DOWN, &self.stand_down);
        let since = Seconds::from(self.now - last.until);
        let again = if since < longest { last.length * 2.0 } else { Seconds::ZERO };
        let other = if self.is_standing_down() { (last.until - self.now).into() } else { again };
        let length = least.max(other).clamp(shortest, longest);
        self.stand_down = StandDown { why, length, until: self.now + length.into() };
    }

    fn is_standing_down(&self) -> bool {
        self.now < self.stand_down.until
    }

    fn plan_next_lift(&mut self, reading: &Reading) {
        let stagger =
            STAGGER * self.cap.as_ref().map_or(0, |_| u32::from(self.roster.main_job() as u8));
        let (doze, energy_step) = (self.light_cycles.min(LONGEST_DOZE), self.power.counter.step);
        let outlook =
            Outlook { wall: reading.wall + stagger, timing: self.timing, doze, energy_step };
        self.schedule.plan(self.now, outlook);
    }

    fn choose(&mut self, reading: &Reading, turn: bool) {
        let is_bold = self.schedule.beat.is_one_in(BOLD_CYCLES * self.timing.stride);
        let optimism = OPTIMISM[usize::from(is_bold)];
        self.power.price(reading, self.machine.topology.cpus().len(), optimism);
        let Self { machine, power, schedule, roster, .. } = self;
        let (beat, left) = (schedule.beat, schedule.left(self.now));
        let market = Market { machine, power, timing: self.timing, beat, left, optimism };
        self.chooser.choose(roster, &mut self.jobs, market, turn);
        roster.each_planned(|payer| {
            let may_dip = schedule.kind().is_none() && self.work[payer.domain.0].is_busy;
            payer.dip = may_dip.then(|| wanted_dip(payer, market)).flatten();
        });
        self.needs.running.clear(machine);
        self.needs.dips.clear(machine);
        self.cap.iter_mut().for_each(|cap| cap.claim(roster, machine));
    }
}

impl Policy for Governor {
    fn frequencies(&self, domain: DomainId) -> &[Khz] {
        &self.machine.topology[domain].steps
    }

    fn step(&mut self, reading: &Reading, plan: &mut Plan) {
        self.now = reading.now;
        if self.is_fresh {
            self.schedule.call_off(self.now);
        }
        self.book(reading, plan);
        let due = self.advance();
        self.compare_long_lift(due);
        if due.close {
            self.close(reading, due, plan);
        }
        if due.turn {
            self.plan_next_lift(reading);
        }
        if due.turn || due.close {
            self.choose(reading, due.turn);
        }
        self.permit();
        self.shield(reading, due);
        self.cap(due);
        self.set(reading, due, plan);
        self.is_fresh = false;
    }

    fn adapt(&mut self, settings: &PolicySettings, topology: &Topology) -> bool {
        let PolicySettings::Budget(settings) = settings else { return false };
        self.take(settings, topology);
        true
    }

    fn calibration(&self) -> Option<Calibration> {
        let (late, quantum) = (&self.auditor.late, self.settings.quantum.into());
        let probe_bias = late.is_tested().then(|| late.share().reported.mean);
        Some(Calibration { probe_bias, ..self.machine.calibrator.report(quantum) })
    }

    fn set_power_cap(&mut self, watts: Option<Watts>) {
        let Some(watts) = watts.filter(|_| !self.work.is_empty()) else { return self.cap = None };
        let usual_weight = Terms::of_work(None, None, &self.settings).cap_weight;
        self.cap
            .get_or_insert_with(|| Cap::new(self.work.len(), usual_weight))
            .regulator
            .set(watts);
    }

    fn power_cap(&self) -> Option<CapStatus> {
        self.cap.as_ref().map(|cap| cap.status(&self.machine))
    }

    fn problem(&self) -> Option<String> {
        let but = if self.cap.is_some() { ", but for the power cap" } else { "" };
        let why = self.is_standing_down().then_some(&self.stand_down.why);
        let own = why.map(|why| {
            format!(
                "every clock is left alone for now{but}, because {why}; seeker will try again later"
            )
        });
        self.cap.as_ref().and_then(Cap::problem).or(own)
    }
}
