//! Passes each payer's wish through the ledger's gate, and finds what each clock needs.

use super::attribute::{Roster, light_share};
use super::calendar::WINDOW;
use super::choose::{allowed_for_service, at_risk};
use super::job::Jobs;
use super::ledger::{Charge, permits};
use super::machine::{Machine, Timing};
use super::model::TELLING_STRETCH;
use super::payer::{Kind, Payer, Run};
use super::setting::{LIFTED, Setting, Stretch, delay_share};
use crate::{DomainId, Khz, Reason, Seconds};

/// The factor by which a service may pass what its load allows, until the next turn. The load's
/// noise must not change the ceiling at every tick.
const SERVICE_LEEWAY: f64 = 1.25;

/// By domain and by uncore, the most that any payer has asked for. `None` where nobody minds.
#[derive(Debug, Default)]
pub struct Demands {
    pub cores: Vec<Option<Khz>>,
    pub uncores: Vec<Option<Khz>>,
}

impl Demands {
    pub fn add(&mut self, domain: DomainId, machine: &Machine, setting: Setting) {
        self.cores[domain.0] = self.cores[domain.0].max(Some(setting.core));
        if let Some(at) = machine.clocks[domain.0].package {
            self.uncores[at] = self.uncores[at].max(Some(setting.uncore));
        }
    }

    pub fn clear(&mut self, machine: &Machine) {
        self.cores.clear();
        self.cores.resize(machine.clocks.len(), None);
        self.uncores.clear();
        self.uncores.resize(machine.packages.len(), None);
    }
}

/// Between choices they can only rise, so that no clock flaps.
#[derive(Debug, Default)]
pub struct Needs {
    pub running: Demands,
    /// What the next probe has in place of a lift.
    pub dips: Demands,
}

/// What the gate's answers rest on.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub jobs: &'a Jobs,
    pub machine: &'a Machine,
    pub timing: Timing,
}

impl Gate<'_> {
    /// Whether a payer's accounts cover `time` more at this stretch.
    pub fn passes(&self, payer: &Payer, stretch: Stretch, time: Seconds) -> bool {
        let share = payer.share.max(payer.cycle.ran / self.timing.period);
        let time = ((time + self.timing.settling) * share).max(WINDOW / 10.0);
        let next = Charge { time, delay: time * delay_share(stretch.worst()) };
        payer.terms.is_waived()
            || permits(self.jobs.payers(payer), next, at_risk(payer, &self.timing))
    }
}

impl Needs {
    pub fn lift(&mut self, domain: DomainId, machine: &Machine) {
        self.running.add(domain, machine, Setting::LIFTED);
        self.dips.add(domain, machine, Setting::LIFTED);
    }

    /// Permits settings that may stay for `time`.
    pub fn permit(&mut self, roster: &mut Roster, runs: &[Run], gate: Gate, time: Seconds) {
        let Gate { machine, timing, .. } = gate;
        roster.each_planned(|payer| {
            let (clock, wish) = (&machine.clocks[payer.domain.0], payer.wish);
            let is_overloaded = payer.terms.is_service()
                && wish.mix.quick.extra > allowed_for_service(payer) * SERVICE_LEEWAY;
            if is_overloaded || !gate.passes(payer, clock.stretch(wish.setting), time) {
                payer.wish.setting = Setting::LIFTED;
                payer.wish.reason = if is_overloaded { Reason::Load } else { Reason::Budget };
            }
            self.running.add(payer.domain, machine, payer.wish.setting);
            let usual = Stretch { core: TELLING_STRETCH, uncore: 0.0 };
            let stretch = payer.dip.map_or(usual, |dip| clock.stretch(dip));
            let refusal = payer.terms.hint.is_some() || !gate.passes(payer, stretch, WINDOW);
            if let Some(dip) = if refusal { Some(Setting::LIFTED) } else { payer.dip } {
                self.dips.add(payer.domain, machine, dip);
            }
        });
        // Work that no choice foresaw keeps the present setting only if it can afford that.
        for run in runs {
            let (payer, clock) = (&roster[run.payer], &machine.clocks[run.domain.0]);
            let is_light = payer.cycle.ran <= timing.period * light_share(&payer.terms);
            if payer.is_planned || (is_light && payer.kind != Kind::Pool) {
                continue;
            }
            let uncore = clock.package.map_or(LIFTED, |at| machine.packages[at].ceiling);
            let present = Setting { core: clock.ceiling, uncore };
            match payer.terms.fixed(&clock.steps) {
                Some((core, _)) if core != LIFTED => {
                    self.running.add(run.domain, machine, Setting { core, uncore })
                }
                None if gate.passes(payer, clock.stretch(present), time) => {}
                _ => self.lift(run.domain, machine),
            }
        }
    }
}
