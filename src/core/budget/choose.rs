//! Chooses the setting that each payer would like. The ledger may still refuse it.

use super::attribute::Roster;
use super::calendar::{Beat, WINDOW};
use super::job::Jobs;
use super::latency::allowed_extra;
use super::machine::{Clock, Machine, Timing};
use super::mix::{Mix, Offer, time_share};
use super::model::{LEAST_SAVING, Power, TELLING_STRETCH};
use super::payer::{BUSY_SHARE, HORIZON, Kind, Payer, Wish};
use super::setting::{LIFTED, Setting, Stretch, delay_share};
use crate::statistics::Z95;
use crate::{Khz, Reason, Seconds};

/// The shares of its budget that a payer may forgo to pay a debt, and add to spend its savings.
const THRIFT_AND_HASTE: [f64; 2] = [0.9, 0.5];
/// A dip is made while the extra time in it is in more doubt than this, and otherwise in one of so many
/// cycles, which takes a thousandth of the time.
const DIP_DOUBT: f64 = 0.02;
const RAREST_DIP: u32 = 32;
/// A service has one in so many cycles at most, which keeps dips out of its 99th percentile.
const SERVICE_DIP: u32 = 8;

/// A probe may find a service idle, so it plans to miss so many in a row.
const SERVICE_MISSES: f64 = 2.0;
/// A service is idle between its requests. With less of a CPU than this, it seldom has work in a probe.
pub const LEAST_SERVICE_LOAD: f64 = BUSY_SHARE / 2.0;

pub type Estimator = Box<dyn FnMut(&mut [Offer])>;

/// What all the choices of one tick rest on.
#[derive(Clone, Copy)]
pub struct Market<'a> {
    pub machine: &'a Machine,
    pub power: &'a Power,
    pub timing: Timing,
    /// The next lift, and the time until it.
    pub beat: Beat,
    pub left: Seconds,
    /// The standard errors by which a setting is hoped to be better than it seems, so that it gets tried.
    pub optimism: f64,
}

/// The extra time that a service's work may take at its load.
pub fn allowed_for_service(payer: &Payer) -> f64 {
    let load = payer.loads[0].max(payer.loads[1]);
    (allowed_extra(payer.terms.budget.fraction(), load) - payer.overhead.value).max(0.0)
}

/// The part of the promise's allowance that it may use. Brief work has none, since each process
/// would have its own.
pub fn at_risk(payer: &Payer, timing: &Timing) -> Seconds {
    if payer.kind == Kind::Brief { Seconds::ZERO } else { timing.quantum }
}

/// An account's income, and what brings its slack back to between nothing and the reserve.
fn steered(budget: f64, overhead: f64, slack: Seconds, reserve: Seconds, timing: &Timing) -> f64 {
    let surplus = (slack - slack.clamp(Seconds::ZERO, reserve)) / HORIZON.max(timing.period * 3.0);
    let [thrift, haste] = THRIFT_AND_HASTE.map(|share| share * budget);
    (budget - overhead + surplus.clamp(-thrift, haste)).max(0.0)
}

/// What its open time will probably cost.
fn owing(payer: &Payer) -> Seconds {
    if payer.meter.will_settle() { payer.meter.predicted() } else { payer.account.open().delay }
}

/// A job is as slow as the slowest of its nodes in each cycle, so what one of them makes up later is
/// lost. That matters where unseen waiting makes each node's measurements noisy.
fn may_hold_up_other_nodes(payer: &Payer) -> bool {
    payer.terms.job.is_step && payer.rank.is_none()
}

/// All that differs between a thread, a rank in its slack and a service: the extra time allowed, and
/// whether two settings may alternate. A barrier, or a request, loses what the quicker of two gains.
fn allowance(payer: &Payer, jobs: &Jobs, timing: &Timing) -> (f64, bool) {
    if let Some(follower) = payer.follower {
        return (follower.allowed, false);
    } else if payer.terms.is_service() {
        return (allowed_for_service(payer), false);
    }
    let (budget, slack) = (payer.account.budget(), payer.account.slack() - owing(payer));
    let own = steered(budget, payer.overhead.value, slack, payer.wish.reserve, timing);
    let own = if may_hold_up_other_nodes(payer) {
        own.min((budget - payer.overhead.value).max(0.0))
    } else {
        own
    };
    (payer.job.map_or(own, |at| own.min(jobs.all[at].allowed)), true)
}

/// The extra time that it is expected to take: at best, and as it should be planned for.
fn expected(payer: &Payer, stretch: Stretch, optimism: f64) -> [f64; 2] {
    let (worst, own, late) =
        (stretch.worst(), payer.response.estimate(stretch), payer.late.share());
    let with = |errors: f64, late: f64| {
        let extra = (own.value + errors * own.error()).clamp(0.0, worst);
        if payer.response.is_known() { extra + late.min(1.0) * (worst - extra) } else { worst }
    };
    // Work that cannot make up later for too slow a step allows for its doubt at once.
    let errors = if may_hold_up_other_nodes(payer) { Z95 } else { 0.0 };
    let planned = match payer.terms.is_service() {
        true => with(1.0, late.reported.mean),
        false => with(errors, late.charged + payer.waiting),
    };
    [with(-optimism, late.reported.low + payer.waiting / 2.0), planned]
}

/// The greatest stretch whose worst case its accounts will cover until the next probe has ended.
fn affordable(payer: &Payer, jobs: &Jobs, Market { timing, left, .. }: Market) -> f64 {
    let missed = timing.period * if payer.terms.is_service() { SERVICE_MISSES } else { 0.0 };
    let time = (left + missed + (timing.settling + WINDOW) * 3.0) * payer.share;
    let cover = (jobs.payers(payer).slack() - owing(payer) + at_risk(payer, &timing)) / time;
    let is_short = cover < 1.0 && payer.follower.is_none();
    if is_short { (cover + payer.account.budget()) / (1.0 - cover) } else { f64::MAX }
}

#[derive(Default)]
pub struct Chooser {
    pub revise: Option<Estimator>,
    /// Kept, so that no choice allocates.
    offers: Vec<Offer>,
}

impl Chooser {
    /// Chooses for the payers that have not, or at a `turn` for all.
    pub fn choose(&mut self, roster: &mut Roster, jobs: &mut Jobs, market: Market, turn: bool) {
        for job in jobs.all.iter_mut().filter(|_| turn) {
            // What is kept for followers is saved up for, since they spend none of it.
            let (kept, budget) = (job.slack.reserve, job.account.budget());
            let (slack, reserve) = (job.account.slack() - kept, job.reserve.max(kept));
            job.allowed = steered(budget, job.overhead.value, slack, reserve, &market.timing);
            (job.extras, job.reserve) = ([0.0; 2], kept);
        }
        roster.each_planned(|payer| {
            payer.has_chosen &= !turn;
            if !payer.has_chosen {
                payer.wish = self.wish(payer, jobs, market);
            }
            if let Some(job) =
                payer.job.filter(|_| payer.follower.is_none()).map(|at| &mut jobs.all[at])
            {
                job.extras = [0, 1].map(|at| job.extras[at].max(payer.wish.mix.extras()[at]));
                job.reserve = job.reserve.max(payer.wish.reserve);
            }
        });
        // The members of a job take their slower settings in the same cycles, and so do its other nodes.
        let draw = market.beat.draw(market.timing.stride);
        roster.each_planned(|payer| {
            let (Wish { mix, allowed, .. }, job) = (payer.wish, payer.job.map(|at| &jobs.all[at]));
            let most = job.map_or(1.0, |job| time_share(job.extras, job.allowed));
            let is_slow = draw < time_share(mix.extras(), allowed).min(most);
            if !std::mem::replace(&mut payer.has_chosen, true) {
                payer.wish.setting = mix.cheap.filter(|_| is_slow).unwrap_or(mix.quick).setting;
            }
        });
    }

    fn wish(&mut self, payer: &Payer, jobs: &Jobs, market: Market) -> Wish {
        let clock = &market.machine.clocks[payer.domain.0];
        if let Some((core, reason)) = payer.terms.fixed(&clock.steps) {
            let slowest = clock.uncore_steps.first().filter(|_| payer.terms.is_waived());
            let setting = Setting { core, uncore: slowest.copied().unwrap_or(LIFTED) };
            let mix = Mix { quick: Offer { setting, ..Offer::FULL_SPEED }, cheap: None };
            return Wish { mix, reason, ..Wish::default() };
        }
        let (allowed, may_alternate) = allowance(payer, jobs, &market.timing);
        self.price(payer, clock, market);
        let stretch = |offer: &Offer| clock.stretch(offer.setting).worst();
        // A job's nodes may choose differently, and only neighbouring steps keep them near one pace.
        let skips = |quick: Offer, cheap: &Offer| {
            let is_between = |step: &Khz| cheap.setting.core < *step && *step < quick.setting.core;
            payer.job.is_some() && clock.slower_steps()[0].iter().any(is_between)
        };
        let within =
            |most| Mix::best(self.offers.iter().filter(move |it| stretch(it) <= most), allowed);
        let beyond = self.offers.iter().filter(|it| it.extra > allowed).map(stretch);
        let best = |most: f64| match within(most) {
            Mix { quick, cheap: Some(cheap) } if skips(quick, &cheap) => {
                within(beyond.clone().fold(most, f64::min))
            }
            mix => mix,
        };
        let usable = |mix: Mix| Mix {
            cheap: mix.cheap.filter(|it| may_alternate && !skips(mix.quick, it)),
            ..mix
        };
        let ideal = best(f64::MAX);
        let most = affordable(payer, jobs, market);
        let deepest = stretch(&usable(ideal).cheap.unwrap_or(ideal.quick));
        let mix = usable(if deepest > most { best(most) } else { ideal });
        let reason = match mix.quick.setting.core {
            _ if payer.follower.is_some() => Reason::Slack,
            _ if payer.terms.is_service() && allowed == 0.0 => Reason::Load,
            core if core == clock.steps[0] => Reason::Slowest,
            _ if ideal.cheap.is_some() || deepest > most => Reason::Budget,
            _ => Reason::Energy,
        };
        let reserve = market.timing.longest_cycle * payer.share * delay_share(deepest);
        Wish { mix, allowed, setting: mix.quick.setting, reason, reserve }
    }

    /// Lists its offers, but for full speed.
    fn price(
        &mut self,
        payer: &Payer,
        clock: &Clock,
        Market { machine, power, optimism, .. }: Market,
    ) {
        let overhead = machine.calibrator.own_share() * power.share_of_one_cpu() + LEAST_SAVING;
        let [cores, uncores] = steps(payer, clock);
        self.offers.clear();
        for &uncore in uncores.iter().chain([&LIFTED]) {
            self.offers.extend(cores.iter().chain([&LIFTED]).map(|&core| {
                let (setting, stretch) =
                    (Setting { core, uncore }, clock.stretch(Setting { core, uncore }));
                let [hoped, extra] = expected(payer, stretch, optimism);
                // A follower's CPU would have been busy anyway.
                let time = if payer.follower.is_some() { 1.0 } else { 1.0 + hoped };
                Offer { setting, extra, energy: time * power.at(clock, stretch) + overhead }
            }));
        }
        self.offers.pop();
        self.revise.iter_mut().for_each(|revise| revise(&mut self.offers));
    }
}

/// Devices' traffic crosses the uncore, and a service's requests with it.
fn steps<'a>(payer: &Payer, clock: &'a Clock) -> [&'a [Khz]; 2] {
    let [cores, uncores] = clock.slower_steps();
    [cores, if payer.terms.is_service() { &[] } else { uncores }]
}

/// A clock near full speed shows little in a lift, so it may dip instead.
pub fn wanted_dip(payer: &Payer, Market { machine, beat, timing, .. }: Market) -> Option<Setting> {
    let clock = &machine.clocks[payer.domain.0];
    let has_room = payer.wish.allowed > payer.terms.budget.fraction() / f64::from(SERVICE_DIP);
    // Dips would go on for ever for a service that is too light to be seen in them.
    let has_room = has_room && payer.duty.value > LEAST_SERVICE_LOAD;
    if payer.terms.is_service() && !(has_room && beat.is_one_in(SERVICE_DIP * timing.stride)) {
        return Some(Setting::LIFTED);
    } else if payer.kind == Kind::Brief || clock.pace.charged.worst() > TELLING_STRETCH / 4.0 {
        return None;
    }
    let [cores, uncores] = steps(payer, clock);
    let is_telling = |dip: &Setting| clock.stretch(*dip).worst() > TELLING_STRETCH * 0.8;
    let uncore = uncores.iter().map(|&uncore| Setting { core: LIFTED, uncore }).rfind(is_telling);
    let mut cores = cores.iter().map(|&core| Setting { core, uncore: LIFTED });
    let core = cores.clone().rfind(is_telling).or(cores.next());
    let doubt = |dip: &Setting| payer.response.estimate(clock.stretch(*dip)).error();
    let dip = core.into_iter().chain(uncore).max_by(|a, b| doubt(a).total_cmp(&doubt(b)))?;
    // A queue that a dip overloads makes many more requests late than the dip holds.
    if payer.terms.is_service() && payer.loads[0] * (1.0 + clock.stretch(dip).worst()) > 1.0 {
        return Some(Setting::LIFTED);
    }
    (doubt(&dip) > DIP_DOUBT || beat.is_one_in(RAREST_DIP * timing.stride)).then_some(dip)
}
