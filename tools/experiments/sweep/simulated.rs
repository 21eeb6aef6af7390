//! A scenario as a sweep's workload.

use anyhow::anyhow;
use seeker_core::{Knob, Moment};
use seeker_engine::{Engine, Machine, NoLog, Platform};
use seeker_sim::{Outcome, Scenario, Simulator};

use super::{Figures, Point, Workload};

fn machine(scenario: &Scenario, repeat: u32, knob: Knob) -> Simulator {
    let seed = scenario.seed.wrapping_add(repeat.into());
    Simulator::new(&Scenario { seed, ..scenario.clone() }, knob)
}

/// The simulator knows what the same work would have cost at full speed.
fn figures(Outcome { seconds, joules, slowdown, saving, .. }: Outcome) -> Figures {
    Figures { seconds, joules: Some(joules), slowdown, energy_saving: saving, power_saving: None }
}

impl Workload for Scenario {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn baseline(&mut self, repeat: u32) -> anyhow::Result<Figures> {
        let mut machine = machine(self, repeat, Knob::Ceiling);
        machine.wait(Moment(self.length), false).map_err(|cause| anyhow!(cause))?;
        Ok(figures(machine.outcome()))
    }

    fn run(&mut self, point: &Point, repeat: u32, baseline: &Figures) -> anyhow::Result<Figures> {
        let knob = if point.0.max_slowdown().is_some() { Knob::Ceiling } else { Knob::Userspace };
        let mut machine = machine(self, repeat, knob);
        let mut engine = Engine::new(&point.0, machine.topology())?;
        engine.set_platform(Platform::NONE);
        engine
            .run(&mut machine, &mut NoLog, Moment(self.length))
            .map_err(|cause| anyhow!(cause))?;
        Ok(figures(machine.outcome()).with_power_against(baseline))
    }
}
