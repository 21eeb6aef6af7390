//! Each domain's state: what was asked, for how long, and what came of it.

use std::mem::take;
use std::time::Duration;

use seeker_core::{
    Counts, CpuId, CpuSet, Domain, DomainId, Khz, Moment, Plan, Policy, Reading, State, Topology,
};
use seeker_log::Record;

use crate::ledger::share;
use crate::recorder::state_number;
use crate::speed_check::SpeedCheck;
use crate::{DomainStatus, Recorder};

#[derive(Debug)]
struct SpeedHistory {
    state: State,
    asked: Khz,
    /// The end of its last STATE record.
    since: Moment,
    check: SpeedCheck,
    ask_again: bool,
    /// This period's counts, and the previous one's.
    period: Counts,
    previous: Counts,
}

impl SpeedHistory {
    fn record_residency(&mut self, domain: &Domain, now: Moment, log: &mut dyn Recorder) {
        // Rounding the ends rather than the span makes the records add up to the run.
        let ms = now.0.as_millis().saturating_sub(self.since.0.as_millis()) as u64;
        self.since = now;
        if ms > 0 {
            for cpu in domain.cpus.iter() {
                let state = seeker_log::State { cpu: cpu.0, state: state_number(self.state), ms };
                log.record(now, &Record::State(state));
            }
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Speeds {
    topology: Topology,
    clocks: Vec<SpeedHistory>,
    writes: Vec<(DomainId, Khz)>,
    parked: Vec<(CpuId, Khz)>,
}

impl Speeds {
    pub fn new(topology: &Topology, policy: &dyn Policy, now: Moment) -> Self {
        let clock = |(id, domain): (usize, &Domain)| SpeedHistory {
            state: State(policy.frequencies(DomainId(id)).len() - 1),
            asked: domain.top(),
            since: now,
            check: SpeedCheck::default(),
            ask_again: false,
            period: Counts::default(),
            previous: Counts::default(),
        };
        let clocks = topology.domains().iter().enumerate().map(clock).collect();
        Self { topology: topology.clone(), clocks, ..Self::default() }
    }

    pub fn states(&self) -> Vec<State> {
        self.clocks.iter().map(|clock| clock.state).collect()
    }

    pub fn any_slowed(&self) -> bool {
        self.clocks
            .iter()
            .zip(self.topology.domains())
            .any(|(clock, domain)| clock.asked < domain.top())
    }

    /// With `check`, the speeds were really set, so the counters should show them.
    pub fn measure(&mut self, reading: &Reading, check: bool) {
        for load in &reading.cpus {
            if let Some(id) = self.topology.domain_of(load.cpu) {
                self.clocks[id.0].period += load.total;
            }
        }
        if !check {
            return;
        }
        for sample in &reading.samples {
            if let Some(id) = self.topology.domain_of(sample.cpu) {
                let clock = &mut self.clocks[id.0];
                clock.ask_again |= clock.check.see(&self.topology[id], clock.asked, &sample.clean);
            }
        }
    }

    /// The writes that take the domains to the plan's states: none for one that is there already.
    pub fn writes(&mut self, plan: &Plan, policy: &dyn Policy) -> &[(DomainId, Khz)] {
        self.writes.clear();
        for &id in &plan.repeats {
            // The kernel drops a request that changes nothing, so another must come between.
            // The two stay together, since firmware may take only the first few writes.
            let (steps, state) = (policy.frequencies(id), plan.states[id.0].0);
            self.clocks[id.0].asked = steps[state];
            self.writes.extend([(id, steps[state.saturating_sub(1)]), (id, steps[state])]);
        }
        for (id, (clock, state)) in self.clocks.iter_mut().zip(&plan.states).enumerate() {
            let khz = policy.frequencies(DomainId(id))[state.0];
            if take(&mut clock.ask_again) || khz != clock.asked {
                clock.asked = khz;
                self.writes.push((DomainId(id), khz));
            }
        }
        &self.writes
    }

    /// The plan's parked CPUs, if they have changed.
    pub fn parks(&mut self, plan: &Plan) -> Option<&[(CpuId, Khz)]> {
        (self.parked != plan.parked).then(|| {
            self.parked.clone_from(&plan.parked);
            &self.parked[..]
        })
    }

    pub fn enter(&mut self, states: &[State], now: Moment, log: &mut dyn Recorder) {
        for ((clock, domain), &state) in
            self.clocks.iter_mut().zip(self.topology.domains()).zip(states)
        {
            if clock.state != state {
                clock.record_residency(domain, now, log);
                clock.state = state;
            }
        }
    }

    pub fn end_period(&mut self, now: Moment, log: &mut dyn Recorder) {
        for (clock, domain) in self.clocks.iter_mut().zip(self.topology.domains()) {
            clock.record_residency(domain, now, log);
            clock.previous = take(&mut clock.period);
        }
    }

    pub fn problem(&self) -> Option<String> {
        let faulty = || {
            let all = self.clocks.iter().zip(self.topology.domains());
            all.filter_map(|(clock, domain)| Some((clock.check.fault()?, domain)))
        };
        let ((asked, measured), _) = faulty().next()?;
        let cpus: CpuSet = faulty().flat_map(|(_, domain)| domain.cpus.iter()).collect();
        Some(format!(
            "the clock of CPU {cpus} is stuck: it ran at {measured} when asked for {asked}; \
             firmware, a thermal limit or a shared clock overrides the driver: run `synth_bench verify`"
        ))
    }

    /// The last two periods have lasted for `span`.
    pub fn status(&self, span: Duration) -> Vec<DomainStatus> {
        let status = |(clock, domain): (&SpeedHistory, &Domain)| {
            let mut recent = clock.previous;
            recent += clock.period;
            DomainStatus {
                cpus: domain.cpus.clone(),
                kind: domain.kind,
                knob: domain.knob,
                khz: clock.asked,
                min_khz: domain.steps[0],
                top_khz: domain.top(),
                measured_khz: recent.speed(),
                busy: share(recent.time, span * domain.cpus.len() as u32),
            }
        };
        self.clocks.iter().zip(self.topology.domains()).map(status).collect()
    }

    pub fn describe(&self, policy: &dyn Policy) -> Vec<seeker_log::Domain> {
        let numbers = |speeds: &[Khz]| speeds.iter().map(|khz| khz.0).collect();
        let describe = |(id, domain): (usize, &Domain)| seeker_log::Domain {
            cpus: domain.cpus.iter().map(|cpu| cpu.0).collect(),
            kind: domain.kind.0,
            states_khz: numbers(policy.frequencies(DomainId(id))),
            steps_khz: numbers(&domain.steps),
        };
        self.topology.domains().iter().enumerate().map(describe).collect()
    }
}
