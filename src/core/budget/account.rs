//! The slack that some work has earned and spent. All times are in seconds.

use super::calendar::CYCLE;
use super::clock::{Clock, LIFTED, Pace};
use super::curve::Curve;
use super::margin::Margin;
use super::market::Market;
use super::mix::{Mix, Offer};
use super::span::{Context, Rate, Span};
use super::steadiness::Steadiness;
use super::team::Team;
use crate::{Counts, Khz, Moment, Reason};

/// The most slack that can be saved up, so that an old task cannot be slowed for long.
const SAVINGS: f64 = 0.25;
/// A surplus or a debt is spread over this much running, to keep the pace even.
const HORIZON: f64 = 5.0;
/// The running after which a task at the top speed is tried below it: if it is unmeasured or its
/// rate has changed, and otherwise.
const RETEST: (f64, f64) = (1.0, 20.0);
/// The least stretch of the clock that shows a task's sensitivity.
const TELLING: f64 = 0.04;
/// Where the gentlest step stretches the clock by more than this, routine tests are rarer in
/// proportion, up to so many times.
const COSTLY: (f64, f64) = (0.08, 5.0);
/// The share of its budget that a member of a team plans for. A job goes at the pace of the member
/// whose estimates err the most.
const TEAM_SHARE: f64 = 0.94;

/// What every account needs to know of the present tick.
#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub now: Moment,
    pub quantum: f64,
    pub clock_tolerance: f64,
    /// See [`Cycle::is_thorough`](super::calendar::Cycle::is_thorough).
    pub thorough: bool,
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Account {
    pub budget: f64,
    /// The part of each recent cycle for which the work ran.
    pub share: f64,
    /// The budget earned, less the delay charged.
    balance: f64,
    base: f64,
    /// What `margin` came to at the last probe.
    held_back: f64,
    /// The sensitivity expected at the step now wanted.
    expected: f64,
    /// The running since `mix` was chosen, and since the curve last learnt.
    mix_age: f64,
    untested: f64,
    /// The rate in the probes.
    top_rate: f64,
    steadiness: Steadiness,
    span: Span,
    curve: Curve,
    margin: Margin,
    /// The rate in the probes when the curve last learnt.
    tested_rate: f64,
    mix: Mix,
    /// In a team: the slowest that it may go, and its extra time at the quicker of those steps.
    limit: Option<Mix>,
    lag: f64,
}

impl Account {
    pub const BUSY_BYTES: usize = std::mem::offset_of!(Self, curve) + Curve::BUSY_BYTES;

    pub fn new(budget: f64) -> Self {
        Self {
            budget,
            share: 0.0,
            balance: 0.0,
            base: 0.0,
            margin: Margin::default(),
            held_back: 0.0,
            span: Span::default(),
            steadiness: Steadiness::default(),
            expected: 1.0,
            mix: Mix::only(LIFTED, Reason::Unmeasured),
            limit: None,
            lag: 0.0,
            mix_age: f64::INFINITY,
            curve: Curve::default(),
            untested: 0.0,
            tested_rate: 0.0,
            top_rate: 0.0,
        }
    }

    pub fn sensitivity(&self) -> Option<f64> {
        self.curve.sensitivity()
    }

    pub fn enrol(&self, team: &mut Team) {
        team.enrol(self.share, self.lag, &self.curve);
    }

    pub fn probed_since(&self, moment: Moment) -> bool {
        self.span.opened().is_some_and(|opened| opened > moment)
    }

    /// Starts on new terms. Slack earned under the old ones is void; a debt stands.
    pub fn set_budget(&mut self, budget: f64) {
        if budget != self.budget {
            (self.budget, self.balance, self.mix_age) =
                (budget, self.balance.min(0.0), f64::INFINITY);
        }
    }

    /// Lets off any debt beyond `most`.
    pub fn forgive(&mut self, most: f64) {
        self.balance = self.balance.max(-most);
    }

    /// Books `time` of running, of which `delay` was delay.
    pub fn book(&mut self, time: f64, delay: f64) {
        self.base += time - delay;
        self.mix_age += time;
        self.untested += time;
        self.balance += self.budget * (time - delay) - delay;
        self.balance = self.balance.min(self.held_back + SAVINGS);
    }

    /// Books one sample and returns the delay charged, which may correct earlier charges.
    pub fn run(&mut self, total: &Counts, clean: &Counts, clock: &Clock, tick: &Tick) -> f64 {
        let (time, rate) = (total.time.as_secs_f64(), Rate::of(clean));
        let at_top = |hz: f64| hz > clock.top_hz * (1.0 - tick.clock_tolerance);
        let near_top = |hz| !tick.thorough && self.span.is_bridged_by(hz, clock.top_hz);
        let mut delay = 0.0;
        match (clock.pace(), rate) {
            (Pace::Slowed, _) => {
                let rate = rate.filter(|rate| !clock.is_falling(rate.hz, tick.clock_tolerance));
                delay = rate.map_or(0.0, |rate| self.follow_ceiling(rate, clock, tick));
                let expected = self.expected_delay(total, clock);
                self.span.add(total, rate, clock.ceiling(), expected);
                delay += expected;
            }
            (pace, Some(rate)) if pace == Pace::Full || at_top(rate.hz) || near_top(rate.hz) => {
                if at_top(rate.hz) {
                    self.steadiness.see_probe(rate.work);
                    self.top_rate += (rate.work - self.top_rate) * (time / RETEST.0).min(1.0);
                }
                delay = self.settle(rate, clock, tick);
                self.span = Span::after(rate, tick.now);
            }
            _ => {}
        }
        if clock.pace() == Pace::Rising && !at_top(total.cycles as f64 / time) {
            delay += self.expected_delay(total, clock);
        }
        if self.span.time > 0.0 && self.span.unseen(tick.now) >= 1.0 {
            self.weigh_noise();
            delay += self.slip(clock);
            self.curve.forget();
            self.span = Span::default();
        }
        self.book(time, delay);
        delay
    }

    /// A move between a slow clock and one near the top serves as a probe. Left within a span, it
    /// would spoil one end, and have all of it charged in full. Returns the delay charged.
    fn follow_ceiling(&mut self, rate: Rate, clock: &Clock, tick: &Tick) -> f64 {
        let Some(step) = self.span.step else { return 0.0 };
        if clock.ceiling() > step && self.span.is_bridged_by(rate.hz, clock.top_hz) {
            let delay = self.settle(rate, clock, tick);
            self.span = Span::after(rate, tick.now);
            delay
        } else if clock.ceiling() < step
            && let Some(sequel) = self.span.sequel(rate.hz, clock.top_hz)
        {
            let ended = std::mem::replace(&mut self.span, sequel);
            ended.worst(clock.top_hz) - ended.booked
        } else {
            0.0
        }
    }

    fn expected_delay(&self, total: &Counts, clock: &Clock) -> f64 {
        let (time, at_top) = (total.time.as_secs_f64(), total.cycles as f64 / clock.top_hz);
        let lost = self.expected * (time - at_top).max(0.0);
        if lost > 0.0 { time * lost / (at_top + lost) } else { 0.0 }
    }

    /// Judges the open span, and returns what it cost beyond what was booked.
    fn settle(&mut self, closing: Rate, clock: &Clock, tick: &Tick) -> f64 {
        let Some(step) = self.span.step else { return 0.0 };
        self.weigh_noise();
        let stretch = self.span.stretch(clock.top_hz);
        let context = Context {
            top_hz: clock.top_hz,
            clock_tolerance: tick.clock_tolerance,
            expected: self.curve.at(step, stretch).extra,
            noise: self.steadiness.wobble,
        };
        let Some(verdict) = self.span.judge(closing, tick.now, &context) else {
            return self.slip(clock);
        };
        let (extra, variance) = self.steadiness.sharpen(&self.span, verdict.extra);
        // No work is faster at a slower clock: such a span was spent spinning for a slower task.
        let extra = if self.limit.is_some() { extra.max(-variance.sqrt()) } else { extra };
        self.curve.learn(step, stretch, extra, variance);
        (self.untested, self.tested_rate, self.top_rate) = (0.0, closing.work, closing.work);
        self.expected = self.expected_at(step, clock);
        self.margin.add(&verdict);
        self.held_back = self.margin.seconds(self.base);
        verdict.delay - self.span.booked
    }

    fn weigh_noise(&mut self) {
        if let Some(factor) = self.span.wobble().and_then(|wobble| self.steadiness.see_span(wobble))
        {
            self.curve.doubt(factor);
        }
    }

    /// A span that no probe measured is charged in full. Work that keeps slipping is planned for in
    /// full, too.
    fn slip(&mut self, clock: &Clock) -> f64 {
        self.expected = 1.0;
        self.span.worst(clock.top_hz) - self.span.booked
    }

    fn expected_at(&self, step: Khz, clock: &Clock) -> f64 {
        match clock.stretch(step) {
            0.0 => self.expected,
            stretch => (self.curve.at(step, stretch).extra / stretch).min(1.0),
        }
    }

    /// Forgets what was measured, for work that has moved to another kind of core.
    pub fn start_afresh(&mut self, old_top_hz: f64) -> f64 {
        let delay = self.span.worst(old_top_hz) - self.span.booked;
        self.book(0.0, delay);
        (self.span, self.curve, self.expected) = (Span::default(), Curve::default(), 1.0);
        delay
    }

    /// The delay, expected and at worst, of running at `step` for `time`.
    fn cost(&self, step: Khz, clock: &Clock, time: f64) -> (f64, f64) {
        let (stretch, time) = (clock.stretch(step), time * self.share.min(1.0));
        let extra = self.expected * stretch;
        (time * extra / (1.0 + extra), time * stretch / (1.0 + stretch))
    }

    /// Whether another quantum at `step` is covered: as expected, by the balance; and at worst,
    /// with all that is not yet settled, by one of the promise's two quanta more. The other is
    /// for late ticks.
    pub fn affords(&self, step: Khz, clock: &Clock, tick: &Tick) -> bool {
        let (expected, worst) = self.cost(step, clock, tick.quantum.min(CYCLE.as_secs_f64()));
        let unsettled = (self.span.worst(clock.top_hz) - self.span.booked).max(0.0);
        let income = self.budget * tick.quantum.min(CYCLE.as_secs_f64()) * self.share.min(1.0);
        self.balance + income >= expected * (1.0 + self.budget)
            && self.balance + tick.quantum >= (unsettled + worst) * (1.0 + self.budget)
    }

    /// The step for a cycle with this `draw`, and why.
    pub fn choose(
        &mut self,
        market: &mut Market,
        team: Option<Team>,
        clock: &Clock,
        draw: f64,
        tick: &Tick,
    ) -> (Khz, Reason) {
        // Choosing only after some running makes the cost follow the CPUs, not the tasks.
        if self.mix_age > CYCLE.as_secs_f64() / 2.0 {
            let allowed = self.allowance(clock, tick);
            let limit = team.map(|team| {
                team.limit(clock, &self.curve, allowed.min(TEAM_SHARE * self.budget / clock.duty))
            });
            (self.limit, self.lag) =
                (limit.map(|limit| limit.0), limit.map_or(0.0, |limit| limit.1));
            let slowest = self.limit.map_or(Khz(0), |limit| limit.cheap);
            self.mix = Mix::best(market.offers(&self.curve, clock, slowest), allowed);
            if self.mix.reason == Reason::Slowest && slowest > clock.steps[0] {
                self.mix.reason = Reason::Budget;
            }
            self.mix_age = 0.0;
            if self.mix.cheap == LIFTED
                && let Some(test) = self.due_test(clock)
            {
                self.mix = Mix { reason: self.mix.reason, ..Mix::best(&[test], allowed) };
            }
        }
        let step = self.mix.step(draw).max(self.limit.map_or(Khz(0), |limit| limit.step(draw)));
        if step != LIFTED {
            self.expected = self.expected_at(step, clock);
        }
        match self.affords(step, clock, tick) {
            true => (step, self.mix.reason),
            false => (LIFTED, Reason::Budget),
        }
    }

    /// At the top speed nothing is learnt, so a task found to be best left there could stay for ever.
    fn due_test(&mut self, clock: &Clock) -> Option<Offer> {
        let changed = !(0.75..1.33).contains(&(self.top_rate / self.tested_rate));
        if changed && self.untested > RETEST.0 {
            self.curve = Curve::default();
        }
        let offer = |&step| Offer { step, extra: clock.stretch(step), energy: 0.0 };
        let gentlest = clock.steps.iter().rev().skip(1).map(offer).find(|o| o.extra >= TELLING)?;
        let routine = RETEST.1 * (gentlest.extra / COSTLY.0).clamp(1.0, COSTLY.1);
        (self.untested > self.sensitivity().map_or(RETEST.0, |_| routine)).then_some(gentlest)
    }

    /// The extra time to plan for: the budget, steered so that the balance comes to rest where it
    /// covers a whole slow cycle.
    fn allowance(&self, clock: &Clock, tick: &Tick) -> f64 {
        let (expected, worst) = self.cost(self.mix.cheap, clock, super::PHASE);
        let reserve = expected.max(worst - tick.quantum).min(SAVINGS / 2.0);
        let caution = self.held_back.max(self.steadiness.wobble.min(0.1) * 0.5);
        let surplus = (self.balance - reserve - caution) / HORIZON;
        self.budget / clock.duty + surplus.clamp(-self.budget * 0.9, self.budget * 0.5)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{CoreKind, CpuSet, Domain, Knob};

    const TOP: u32 = 2200;

    /// The delay charged and the true delay, in ms, of 20 ms at each speed between two probes.
    fn delays(sensitivity: f64, speeds: &[u32]) -> (f64, f64) {
        let steps = (11..=22).map(|step| Khz(step * 100_000)).collect();
        let domain =
            Domain { cpus: CpuSet::default(), kind: CoreKind(0), steps, knob: Knob::Ceiling };
        let (mut account, mut clock) = (Account::new(0.05), Clock::new(&domain));
        let (time, mut now) = (Duration::from_millis(20), Moment::default());
        let (mut charged, mut truth) = (0.0, 0.0);
        for &mhz in [&[TOP], speeds, &[TOP]].concat().iter() {
            clock.set(Khz(mhz * 1000));
            let pace = 1.0 / (1.0 + sensitivity * clock.stretch(Khz(mhz * 1000)));
            let cycles = Khz(mhz * 1000).cycles_in(time);
            let counts = Counts { time, instructions: (1e7 * pace) as u64, cycles, ref_cycles: 0 };
            now = now + time;
            let tick = Tick { now, quantum: 0.025, clock_tolerance: 0.01, thorough: true };
            charged += 1e3 * account.run(&counts, &counts, &clock, &tick);
            truth += 20.0 * (1.0 - pace);
        }
        (charged, truth)
    }

    #[test]
    fn a_move_to_or_from_a_quick_clock_is_charged_little_more_than_it_cost() {
        let moves: [&[u32]; 3] = [
            &[1400, 1400, 1400, 2100, 2100],
            &[2100, 2100, 1400, 1400, 1400],
            &[1400, 1400, 2100, 2100, 1400, 1400],
        ];
        for speeds in moves {
            for sensitivity in [0.0, 0.1, 0.5, 1.0] {
                let (charged, truth) = delays(sensitivity, speeds);
                let fair = (truth - 0.01..truth + 3.0).contains(&charged);
                assert!(fair, "{speeds:?} at {sensitivity}: {charged} ms for {truth}");
            }
        }
    }
}
