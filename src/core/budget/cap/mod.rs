//! The power cap: a second ceiling on each clock, which wins over the budgets.
//!
//! The `regulator` reads the energy counter and says how much may be drawn until the next tick.
//! All budgets are then multiplied by one factor, the least at which the power fits. Each domain's
//! `limit` is the speed at which its neediest `claim` is slowed by just that much. Tasks with a
//! budget of 0 % have a second factor, which rises only when all others are at their slowest.

mod claim;
mod limit;
mod regulator;

use serde::{Deserialize, Serialize};

use self::claim::Pressure;
pub use self::claim::{Claim, Share};
use self::limit::Limit;
use self::regulator::Regulator;
use super::clock::{Clock, LIFTED};
use super::domain::DomainState;
use super::power::modelled_draw;
use super::tuning::TUNING;
use crate::{DomainId, Khz, Moment, Reading, Seconds, Watts};

/// Halving the range of the pressure this often finds a slowdown of 5 % to within 0.01 points.
const BISECTIONS: usize = 16;

/// Field names are public through `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CapStatus {
    pub watts: Watts,
    /// What it covers, over the last second or so: the energy counter's and the platform's watts.
    pub drawn_watts: Option<Watts>,
    /// Whether it has lately held any clock below what the budgets would have allowed.
    pub binding: bool,
}

#[derive(Debug)]
pub struct Cap {
    regulator: Regulator,
    limits: Vec<Limit>,
    pressure: Pressure,
    sustained: f64,
    /// The power that is expected with every ceiling lifted, over the target.
    lifted: f64,
    /// When the limits were last chosen, and when one last held a busy clock back.
    chosen: Moment,
    held: Option<Moment>,
    /// Since when every clock has been at its slowest.
    floored: Option<Moment>,
    /// When a long lift was last cut short, and for how long after that none is granted.
    cut_short: Option<(Moment, Seconds)>,
    /// The first domain to be probed, where not all can be at once.
    turn: usize,
    now: Moment,
}

impl Cap {
    pub fn new(watts: Watts, domains: usize) -> Self {
        Self {
            regulator: Regulator::new(watts, Watts(0.0)),
            limits: vec![Limit::default(); domains],
            pressure: Pressure::NONE,
            sustained: 1.0,
            lifted: 0.0,
            chosen: Moment::default(),
            held: None,
            floored: None,
            cut_short: None,
            turn: 0,
            now: Moment::default(),
        }
    }

    pub fn set(&mut self, watts: Watts) {
        self.regulator.set(watts);
        self.floored = None;
    }

    /// Takes in the power and the load of a reading.
    pub fn observe(&mut self, reading: &Reading, domains: &[DomainState]) {
        self.now = reading.now;
        self.regulator.platform = reading.rest.capped;
        let span = Seconds::from(reading.span);
        if span == Seconds::ZERO {
            return;
        }
        // A probe's power is a debt like any other, but is far from where the clocks will run.
        let in_probe = self.is_pressing() && domains.iter().any(|domain| domain.probing);
        let weight = if in_probe { 0.0 } else { self.regulator.weight(span) };
        let mut modelled = 0.0;
        for (limit, domain) in self.limits.iter_mut().zip(domains) {
            let blind = domain.blind_until > reading.now;
            let busy = Seconds::from(domain.total.time) / span;
            let busy = if blind { busy.max(limit.busy).max(1.0) } else { busy };
            limit.observe(&domain.clock, busy, span, weight);
            modelled += busy * limit::draw(&domain.clock, domain.clock.ceiling());
        }
        self.regulator.observe(span, reading.energy, modelled, weight);
        self.follow_sustained(reading.power_limit, span);
    }

    /// Probes run at a speed that the hardware's own `limit` may not allow for long. Slowdown is
    /// shared as against the speed that it does allow, where every clock together draws that limit.
    fn follow_sustained(&mut self, limit: Option<Watts>, span: Seconds) {
        let busy: f64 = self.limits.iter().map(|limit| limit.busy).sum();
        let modelled = busy * modelled_draw(self.sustained);
        let is_over = |limit| self.regulator.would_pass(limit, modelled);
        let way = if limit.is_some_and(is_over) { -1.0 } else { 1.0 };
        let sustained = self.sustained + way * (span / TUNING.cap_horizon).min(TUNING.cap_near);
        self.sustained = sustained.clamp(TUNING.least_sustained, 1.0);
        self.limits.iter_mut().for_each(|limit| limit.sustained = self.sustained);
    }

    /// The slowdown against the probes of work that the cap asks for `slowdown` against that speed.
    pub fn as_probed(&self, slowdown: f64, sensitivity: f64) -> f64 {
        (1.0 + slowdown) * (1.0 + sensitivity * (1.0 / self.sustained - 1.0)) - 1.0
    }

    pub fn limit(&mut self, domain: DomainId) -> &mut Limit {
        &mut self.limits[domain.0]
    }

    /// The ceiling that it puts on a domain.
    pub fn ceiling(&self, id: usize, domain: &DomainState) -> Khz {
        if domain.probing && !domain.skips_probe { LIFTED } else { self.limits[id].ceiling }
    }

    /// Whether it is holding any clock down now.
    pub fn is_pressing(&self) -> bool {
        self.pressure > Pressure::NONE
    }

    /// Whether every ceiling could stay lifted, as in a control span.
    pub fn allows_long_lifts(&self) -> bool {
        !self.is_pressing() && self.lifted <= 1.0
    }

    /// Whether a probe may go on.
    pub fn allows_lifts(&self) -> bool {
        self.regulator.room() > Seconds::ZERO
    }

    /// Whether a domain may stay lifted for `length`, beside others that add `held` to the model's
    /// draw. If so, it is added to them.
    pub fn grants_lift(
        &mut self,
        id: DomainId,
        domain: &DomainState,
        length: Seconds,
        held: &mut f64,
    ) -> bool {
        let (limit, clock) = (&self.limits[id.0], &domain.clock);
        let usual = limit.ceiling.min(domain.granted);
        let more = *held + limit.busy * (limit::draw(clock, LIFTED) - limit::draw(clock, usual));
        let is_barred =
            self.cut_short.is_some_and(|(at, wait)| Seconds::from(self.now - at) < wait);
        let fits = self.allows_long_lifts()
            || (!is_barred && self.regulator.debt_of(more, length) <= self.regulator.room());
        let was_granted = std::mem::replace(&mut self.limits[id.0].is_lifted_for_long, fits);
        if fits {
            *held = more;
        } else if was_granted && !is_barred {
            // It drew more than the model said, as where cores share a voltage, and taught nothing.
            // The next would fare alike, so each wait is twice the last.
            let wait = self.cut_short.map_or(TUNING.cap_window, |(_, wait)| wait * 2.0);
            self.cut_short = Some((self.now, wait.min(TUNING.cap_longest_bar)));
        }
        fits
    }

    /// The slowdown that it asks of work with this budget.
    pub fn slowdown(&self, budget: f64) -> f64 {
        self.pressure.slowdown(budget)
    }

    /// Begins a cycle. Calls off the probes that would take too much energy in their `length`.
    pub fn begin_cycle(&mut self, domains: &mut [DomainState], length: Seconds) {
        self.limits.iter_mut().for_each(Limit::begin_cycle);
        let modelled = |ceiling: fn(&Clock) -> Khz, (limit, domain): (&Limit, &DomainState)| {
            limit.busy * limit::draw(&domain.clock, ceiling(&domain.clock))
        };
        let mut all: f64 =
            self.limits.iter().zip(&*domains).map(|each| modelled(Clock::ceiling, each)).sum();
        let mut refused = None;
        for id in (0..domains.len()).map(|id| (id + self.turn) % self.limits.len()) {
            let each = (&self.limits[id], &domains[id]);
            let more = all + modelled(|_| LIFTED, each) - modelled(Clock::ceiling, each);
            let excess = self.regulator.debt_at(more, length);
            if domains[id].probing && excess > self.regulator.room() {
                domains[id].call_off_probe();
                refused.get_or_insert(id);
            } else if domains[id].probing {
                all = more;
            }
        }
        self.turn = refused.unwrap_or(self.turn);
    }

    /// Chooses the limits afresh, if that is due or the budgets' own ceilings have `changed`.
    pub fn regulate(&mut self, domains: &[DomainState], changed: bool) {
        let is_due = Seconds::from(self.now - self.chosen) >= TUNING.cap_period / 2.0;
        if !(is_due || changed) || !self.regulator.is_metered() {
            return;
        }
        self.chosen = self.now;
        let each = || self.limits.iter().zip(domains);
        let power = |pressure| {
            let modelled = each().map(|(limit, domain)| limit.draw(domain, pressure)).sum();
            self.regulator.predict(modelled)
        };
        let lifted = each().map(|(limit, domain)| limit.busy * limit::draw(&domain.clock, LIFTED));
        let (lifted, allowed) = (self.regulator.predict(lifted.sum()), self.regulator.allowed());
        let mut range = [Pressure::NONE, Pressure::MOST];
        if power(Pressure::NONE) <= allowed {
            range[1] = Pressure::NONE;
        } else if power(Pressure::MOST) < allowed {
            for _ in 0..BISECTIONS {
                let middle = Pressure::between(range);
                range[usize::from(power(middle) <= allowed)] = middle;
            }
        }
        (self.pressure, self.lifted) = (range[1], lifted);
        for (limit, domain) in self.limits.iter_mut().zip(domains) {
            limit.choose(&domain.clock, self.pressure, changed);
        }
        let mut each = self.limits.iter().zip(domains);
        if each.any(|(limit, domain)| limit.busy > 0.0 && limit.ceiling < domain.granted) {
            self.held = Some(self.now);
        }
        self.floored = (self.pressure == Pressure::MOST).then(|| self.floored.unwrap_or(self.now));
    }

    pub fn status(&self) -> CapStatus {
        let lately = |moment| Seconds::from(self.now - moment) < TUNING.cap_window;
        CapStatus {
            watts: self.regulator.cap(),
            drawn_watts: self.regulator.drawn(),
            binding: self.held.is_some_and(lately),
        }
    }

    pub fn problem(&self) -> Option<String> {
        let cap = self.regulator.cap().0;
        if self.regulator.unmetered() > TUNING.cap_window {
            return Some(format!(
                "the power cap of {cap} W cannot be kept, since the energy counter gives no \
                 readings; run `seeker doctor`"
            ));
        }
        let long = Seconds::from(self.now - self.floored?) > TUNING.cap_window;
        let drawn = self.regulator.drawn().filter(|drawn| long && drawn.0 > cap)?.0;
        Some(format!(
            "the power cap of {cap} W is out of reach: the machine draws {drawn:.0} W with every \
             clock at its slowest; raise the cap with `seeker cap`, or run less work"
        ))
    }
}
