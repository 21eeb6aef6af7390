//! The power cap: a second ceiling on each clock, which wins over the budgets.
//!
//! The `regulator` says how much may be drawn. The `pressure` is then the least at which the power
//! fits, and each clock's ceiling is the speed at which its neediest payer is slowed by just its share.

mod pressure;
mod regulator;

use serde::{Deserialize, Serialize};

use self::pressure::{Claim, Pressure};
use self::regulator::{CAP_WINDOW, Regulator};
use super::attribute::Roster;
use super::calendar::WINDOW;
use super::machine::{Clock, Machine, Timing};
use super::model::{Counter, TELLING_STRETCH, modelled_draw};
use super::setting::LIFTED;
use crate::statistics::RunningMean;
use crate::{Khz, PowerAlarm, Reading, Seconds, Watts};

/// The slowdowns at which a node says what it would draw. Every node of a site must agree on them.
pub const OFFER_SLOWDOWNS: [f64; 8] = [0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1.0];
/// What an idle CPU draws in the model. Too high a figure would make the loop overshoot.
const IDLE_DRAW: f64 = 0.15;
/// The least time between readings of the counters, and the most of seeker's time that those may take.
const PERIOD: Seconds = Seconds(0.025);
const OWN_SHARE: f64 = 0.004;
/// A surge may take the energy of this long at the cap before it is noticed.
const SURGE: Seconds = Seconds(0.008);
/// Within this share of the modelled floor, a load shows what the true one is.
const NEAR_FLOOR: f64 = 0.2;
/// It steers over so many times as long as it takes to write every clock.
const SWEEPS: f64 = 150.0;

/// Field names are public through `--json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CapStatus {
    pub watts: Watts,
    /// What it covers, over the last second or so: the energy counter's and the platform's watts.
    pub drawn_watts: Option<Watts>,
    /// Whether it has lately held any clock below what the budgets would have allowed.
    pub binding: bool,
    /// What the present load would draw at each of [`OFFER_SLOWDOWNS`], and at the slowest speeds.
    pub offer_watts: Option<[Watts; OFFER_SLOWDOWNS.len()]>,
    pub floor_watts: Option<Watts>,
}

/// One domain's part.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limit {
    pub ceiling: Khz,
    /// What the budgets allow.
    pub granted: Khz,
    claim: Option<Claim>,
    /// The CPUs that are busy: now, and over about a second.
    busy: f64,
    usually_busy: RunningMean,
}

impl Limit {
    /// A lift goes only so far above the ceiling, since full speed may draw many times the cap.
    /// A very slow clock must still go part of the way, or its probe would say too little.
    pub fn lifted(&self, clock: &Clock) -> Khz {
        let rise = (clock.top_hz / self.ceiling.hz()).cbrt().max(1.0 + TELLING_STRETCH);
        clock.round_up(self.ceiling.hz() * rise)
    }
}

#[derive(Debug, Default)]
pub struct Cap {
    pub regulator: Regulator,
    pub limits: Vec<Limit>,
    /// That of work of which nothing is known.
    usual: Claim,
    pressure: Pressure,
    /// Seeker's own time in one reading, and the time over which it steers.
    own: RunningMean,
    pace: Seconds,
    /// The time since the ceilings changed, and since one held a busy clock back.
    unchanged: Seconds,
    unheld: Seconds,
    /// For how long every clock has been at its slowest.
    floored: Seconds,
}

impl Cap {
    pub fn new(domains: usize, usual_weight: f64) -> Self {
        let limits = vec![Limit { ceiling: LIFTED, granted: LIFTED, ..Limit::default() }; domains];
        Self { limits, usual: Claim::new(usual_weight, 1.0), unheld: CAP_WINDOW, ..Self::default() }
    }

    pub fn is_pressing(&self) -> bool {
        self.pressure > Pressure::NONE
    }

    /// In the model's units, with each domain's busy CPUs and speed as `each` gives them.
    fn modelled(&self, machine: &Machine, each: impl Fn(&Limit, &Clock) -> (f64, Khz)) -> f64 {
        let draw = |(limit, clock): (&Limit, &Clock)| {
            let (busy, ceiling) = each(limit, clock);
            busy * modelled_draw((ceiling.hz() / clock.top_hz).min(1.0))
                + IDLE_DRAW * clock.cpus as f64
        };
        self.limits.iter().zip(&machine.clocks).map(draw).sum()
    }

    fn power(&self, machine: &Machine, each: impl Fn(&Limit, &Clock) -> (f64, Khz)) -> f64 {
        self.regulator.predict(self.modelled(machine, each))
    }

    fn ceiling(&self, limit: &Limit, clock: &Clock, pressure: Pressure) -> Khz {
        let stretch = limit.claim.unwrap_or(self.usual).stretch(pressure);
        if stretch > 0.0 { clock.round_up(clock.top_hz / (1.0 + stretch)) } else { LIFTED }
    }

    fn power_at(&self, machine: &Machine, pressure: Pressure, busy: fn(&Limit) -> f64) -> f64 {
        self.power(machine, |it, clock| {
            (busy(it), self.ceiling(it, clock, pressure).min(it.granted))
        })
    }

    pub fn observe(
        &mut self,
        reading: &Reading,
        machine: &Machine,
        counter: &Counter,
        timing: &Timing,
    ) {
        let span = Seconds::from(reading.span);
        let own = reading.cpus.iter().map(|load| load.own.as_secs_f64()).sum();
        // A probe's readings are short, and hold its writes.
        self.own.add(own, f64::from(span >= PERIOD / 1.5), CAP_WINDOW / PERIOD);
        for (limit, clock) in self.limits.iter_mut().zip(&machine.clocks) {
            limit.busy = if clock.pace.is_blind { limit.busy.max(1.0) } else { clock.pace.busy };
            limit.usually_busy.add(limit.busy, span.0, CAP_WINDOW.0);
        }
        let is_held =
            self.limits.iter().any(|limit| limit.busy > 0.0 && limit.ceiling < limit.granted);
        self.unheld = if is_held { Seconds::ZERO } else { self.unheld + span };
        self.floored =
            if self.pressure == Pressure::MOST { self.floored + span } else { Seconds::ZERO };
        self.unchanged += span;
        let sweep = machine.calibrator.write.unwrap_or_default() * machine.clocks.len() as f64;
        self.pace = (PERIOD * 2.0).max(timing.settling.max(counter.step) * 3.0).max(sweep * SWEEPS);
        let had = |clock: &Clock| Khz::from_hz(clock.top_hz / (1.0 + clock.pace.charged.core));
        let modelled = self.modelled(machine, |limit, clock| (limit.busy, had(clock)));
        self.regulator.observe(reading, counter, modelled, self.pace);
        let is_floor =
            is_held && (modelled / self.all_at_the_floor(machine)).ln().abs() < NEAR_FLOOR;
        self.regulator.see_floor(modelled, span * f64::from(is_floor));
    }

    /// The most that may be drawn for this long, if any load is then to be brought within the cap.
    fn guard(&self, machine: &Machine, time: Seconds) -> f64 {
        self.regulator.guard(time, self.regulator.floor(self.all_at_the_floor(machine)))
    }

    fn all_at_the_floor(&self, machine: &Machine) -> f64 {
        self.modelled(machine, |_, clock| (clock.cpus as f64, clock.steps[0]))
    }

    /// Whether every busy clock may be lifted for this long.
    pub fn allows_lift(&self, time: Seconds, machine: &Machine) -> bool {
        let lifted = self.power(machine, |limit, clock| (limit.busy, limit.lifted(clock)));
        lifted <= self.regulator.target() || lifted <= self.guard(machine, time)
    }

    /// Notes each clock's neediest payer.
    pub fn claim(&mut self, roster: &Roster, machine: &Machine) {
        self.limits.iter_mut().for_each(|limit| limit.claim = None);
        for payer in roster.planned() {
            let stretch = machine.clocks[payer.domain.0].pace.charged.core;
            let measured = payer.response.sensitivity(stretch).unwrap_or(1.0);
            let late = payer.late.share().reported.mean * (1.0 - measured);
            let claim = Claim::new(payer.terms.cap_weight, measured + late);
            let neediest = &mut self.limits[payer.domain.0].claim;
            *neediest = neediest.filter(|&other| other < claim).or(Some(claim));
        }
    }

    /// Chooses its ceilings. At a `turn` a change costs no writes.
    pub fn regulate(&mut self, machine: &Machine, timing: &Timing, turn: bool) {
        // What is left unused while clocks are held back earns no burst, or they would swing.
        if self.is_pressing() {
            self.regulator.end_burst();
        }
        let present =
            self.power(machine, |limit, _| (limit.busy, limit.ceiling.min(limit.granted)));
        // A burst that is over the cap rings the alarm, so it is looked at often.
        let allowed = match self.regulator.has_credit_for_a_burst() {
            true => self.guard(machine, WINDOW + timing.settling),
            false => self.regulator.steady(self.pace).min(self.guard(machine, self.period())),
        };
        if !self.regulator.is_metered()
            || (!turn && present <= allowed && self.unchanged < self.pace / 2.0)
        {
            return;
        }
        let fits = |pressure| self.power_at(machine, pressure, |limit| limit.busy) <= allowed;
        self.pressure = self.pressure.moved_to_fit(fits);
        for (at, clock) in machine.clocks.iter().enumerate() {
            let ceiling = self.ceiling(&self.limits[at], clock, self.pressure);
            if std::mem::replace(&mut self.limits[at].ceiling, ceiling) != ceiling {
                self.unchanged = Seconds::ZERO;
            }
        }
    }

    /// The longest time until it must read the counters again.
    pub fn period(&self) -> Seconds {
        Seconds(self.own.value / OWN_SHARE).clamp(PERIOD, CAP_WINDOW / 3.0)
    }

    /// What should wake the loop sooner. It looks often enough to catch every idle CPU beginning.
    pub fn alarm(&self, machine: &Machine) -> Option<PowerAlarm> {
        let Regulator { cap: Watts(cap), rest, watts, is_slow, .. } = self.regulator;
        let surge =
            self.power(machine, |limit, clock| (clock.cpus as f64, limit.ceiling)) - watts.min(cap);
        let period = (SURGE * (cap / surge.max(f64::MIN_POSITIVE))).clamp(WINDOW / 2.0, PERIOD);
        (period < self.period() && !is_slow)
            .then(|| PowerAlarm::new(Watts(cap - rest), period.into()))
    }

    pub fn status(&self, machine: &Machine) -> CapStatus {
        let is_metered = self.regulator.is_metered() && !self.regulator.is_blind;
        let at =
            |pressure| Watts(self.power_at(machine, pressure, |limit| limit.usually_busy.value));
        CapStatus {
            watts: self.regulator.cap,
            drawn_watts: is_metered.then_some(Watts(self.regulator.drawn.value)),
            binding: self.unheld < CAP_WINDOW,
            offer_watts: is_metered.then(|| OFFER_SLOWDOWNS.map(|it| at(self.usual.pressure(it)))),
            floor_watts: is_metered.then(|| at(Pressure::MOST)),
        }
    }

    pub fn problem(&self) -> Option<String> {
        let (cap, drawn) = (self.regulator.cap.0, self.regulator.drawn.value);
        if self.regulator.is_blind {
            return Some(format!(
                "the power cap of {cap} W cannot be kept, since the energy counter gives no \
                 readings; run `seeker doctor`"
            ));
        }
        (self.floored > CAP_WINDOW && drawn > cap).then(|| {
            format!(
                "the power cap of {cap} W is out of reach: the machine draws {drawn:.0} W with every \
                 clock at its slowest; raise the cap with `seeker cap`, or run less work"
            )
        })
    }
}
