//! Work under a latency budget.
//!
//! A request cannot borrow from a later one, so a *service* has no account, and never mixes two
//! steps. On each clock it holds the slowest step for which
//!
//! ```text
//! a bound on its sensitivity × the clock's stretch ≤ what its budget allows at its load
//! ```
//!
//! A service is a [`Group`]. What is known of it is kept for each clock that it visits, so threads
//! that are pinned to different clocks may do different work.

mod load;
mod on_clock;
mod peak;
mod sensitivity;

pub use self::load::Load;
pub use self::on_clock::Pressure;
use self::on_clock::Service;
use self::peak::Peak;
use super::clock::{Clock, LIFTED};
use super::domain::Tick;
use super::dominant::Group;
use super::promise::Charge;
use super::tuning::TUNING;
use crate::{Counts, CpuLoad, Khz, Moment, Reason, Seconds, Slowdown};

/// The most services that one clock tells apart. The rest count as one, which is never measured.
const MOST_SERVICES: usize = 32;

/// How busy one CPU is, whatever runs on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuPressure {
    load: Load,
    /// Fading sums: the time that has passed, and seeker's own running.
    time: Seconds,
    own: Seconds,
    /// The same of the running in which switches were counted, and of those.
    counted: Seconds,
    switches: f64,
    seen: Moment,
}

impl CpuPressure {
    pub fn see(&mut self, cpu: &CpuLoad, span: Seconds, now: Moment) {
        let passed = Seconds::from(now - std::mem::replace(&mut self.seen, now));
        let keep = TUNING.service_memory / (TUNING.service_memory + passed);
        let busy = Seconds::from(cpu.total.time.saturating_sub(cpu.own));
        self.time = self.time * keep + passed.min(TUNING.service_memory);
        self.own = self.own * keep + cpu.own.into();
        self.counted = self.counted * keep + cpu.switches.map_or(Seconds::ZERO, |_| busy);
        self.switches = self.switches * keep + cpu.switches.unwrap_or(0) as f64;
        self.load.see(busy, span, self.busy_period(), now);
    }

    /// One begins and ends with a switch. More switches make it seem shorter, which is safe.
    pub fn busy_period(&self) -> Seconds {
        self.counted / (1.0 + self.switches / 2.0)
    }

    pub fn pressure(&self, now: Moment) -> Pressure {
        let own = self.own / self.time.max(TUNING.window);
        Pressure { load: self.load.value(now), own }
    }
}

/// Some running of a service on one CPU, in one reading.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub group: Group,
    pub budget: Slowdown,
    pub has_rule: bool,
    pub time: Seconds,
    /// The windows that are known to be its own.
    pub exact: Counts,
    pub pressure: Pressure,
}

/// What a visit is estimated to have cost.
pub struct Receipt {
    pub charge: Charge,
    pub sensitivity: Option<f64>,
    pub reason: Reason,
}

/// The services on one clock.
#[derive(Debug, Default)]
pub struct Services {
    services: Vec<Service>,
    /// The speeds that the clock has shown while lifted. A governor that follows the load gives
    /// those only when requests queue, which is when they matter.
    top_hz: Peak,
    /// A running mean of the CPUs that they keep busy.
    busy: f64,
}

impl Services {
    fn top_hz(&self, clock: &Clock, now: Moment) -> f64 {
        let listed = clock.top_step().hz();
        self.top_hz.value(now).max(clock.top_hz).max(listed)
    }

    /// Whether there is enough of their work to be worth slowing.
    pub fn is_busy(&self) -> bool {
        self.busy >= TUNING.light_service
    }

    pub fn is_expected(&self, now: Moment) -> bool {
        self.services.iter().any(|service| now < service.expected_until)
    }

    fn service(&mut self, visit: &Visit, now: Moment) -> &mut Service {
        let find = |all: &[Service], group| all.iter().position(|service| service.group == group);
        let full =
            self.services.len() >= MOST_SERVICES && find(&self.services, visit.group).is_none();
        let group = if full { Group::default() } else { visit.group };
        let at = find(&self.services, group).unwrap_or_else(|| {
            self.services.push(Service::new(group, visit.budget.fraction(), now));
            self.services.len() - 1
        });
        let service = &mut self.services[at];
        service.budget = service.budget.min(visit.budget.fraction());
        service.has_rule |= visit.has_rule;
        service
    }

    /// Takes over what another clock has learnt of a service that has just come from there.
    pub fn adopt(&mut self, group: Group, from: &Self) {
        let Some(known) = from.services.iter().find(|it| it.group == group) else { return };
        self.services.retain(|service| service.group != group);
        if self.services.len() < MOST_SERVICES {
            let mut service = known.clone();
            service.test = None;
            service.sensitivity.interrupt();
            self.services.push(service);
            self.busy = self.busy.max(from.busy);
        }
    }

    /// Books a visit to a domain whose neediest work has asked for `granted`.
    pub fn book(&mut self, visit: &Visit, clock: &Clock, granted: Khz, tick: &Tick) -> Receipt {
        let is_telling = Seconds::from(visit.exact.time) >= TUNING.least_pair_time;
        if let Some(speed) = visit.exact.speed().filter(|_| clock.is_lifted() && is_telling) {
            self.top_hz.add(speed.hz(), tick.now);
        }
        let top_hz = self.top_hz(clock, tick.now);
        let stretch = (!clock.is_lifted()).then(|| (top_hz / clock.ceiling().hz() - 1.0).max(0.0));
        let service = self.service(visit, tick.now);
        service.run(visit.time, visit.pressure);
        let settling = service.test.map_or(TUNING.check_settling, |test| test.settling);
        if clock.age_before + TUNING.earliness < settling.max(tick.lag) {
            service.sensitivity.interrupt();
        } else if service.group == visit.group {
            service.sensitivity.see(visit.exact, stretch, top_hz);
        }
        let sensitivity = service.sensitivity.estimate().map(|(mean, _)| mean);
        let extra = sensitivity.unwrap_or(1.0) * stretch.unwrap_or(0.0);
        let charge = Charge { time: visit.time, delay: visit.time * (extra / (1.0 + extra)) };
        Receipt { charge, sensitivity, reason: service.reason(clock, granted) }
    }

    /// Ends a reading. Returns the step that the clock must have at once, if its ceiling will not do.
    ///
    /// Work with no rule is put down to interrupts and kernel workers, while all such together
    /// stays within the `background`.
    pub fn review(&mut self, background: Seconds, clock: &Clock, now: Moment) -> Option<Khz> {
        let top_hz = self.top_hz(clock, now);
        let is_minor = |service: &Service| !service.has_rule && service.ran <= background;
        let minor: f64 = self.services.iter().filter(|it| is_minor(it)).map(|it| it.ran.0).sum();
        let mut need = None;
        for service in &mut self.services {
            if service.ran > Seconds::ZERO && (!is_minor(service) || minor > background.0) {
                service.visit(now);
            }
            if now < service.expected_until && (service.test.is_some() || !clock.is_lifted()) {
                need = need.max(service.review(clock, top_hz, now));
            }
        }
        need
    }

    pub fn end_cycle(&mut self, length: Seconds, clock: &Clock, now: Moment) {
        let top_hz = self.top_hz(clock, now);
        let ran: f64 = self.services.iter().map(|service| service.ran.0).sum();
        self.busy += (ran / length.0 - self.busy) * (length / (length + TUNING.load_memory));
        self.services.retain_mut(|service| {
            service.end_cycle(top_hz, now);
            now < service.expected_until + TUNING.strict_wait.into()
        });
    }

    /// The step that they need in the cycle of this number, if any is expected.
    pub fn choose(&mut self, cycle: u32, clock: &Clock, now: Moment) -> Option<Khz> {
        let (top_hz, may_test) = (self.top_hz(clock, now), self.is_busy());
        let expected = self.services.iter_mut().filter(|service| now < service.expected_until);
        expected.map(|service| service.choose(cycle, may_test, clock, top_hz, now)).max()
    }

    /// How soon the clock must be read, for a test or for a lift that is to end a pair.
    pub fn urgency(&self, clock: &Clock, tick: &Tick) -> Option<Seconds> {
        let wait = |service: &Service| match service.test {
            _ if tick.now >= service.expected_until => None,
            Some(test) if clock.ceiling() != LIFTED => Some((test.ends - tick.now).into()),
            _ => (clock.is_lifted() && service.sensitivity.awaits_lift()).then_some(tick.quantum),
        };
        self.services.iter().filter_map(wait).reduce(Seconds::min).map(|it| it.min(tick.quantum))
    }
}
