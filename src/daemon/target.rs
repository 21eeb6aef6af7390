//! The machine that a run is about.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use seeker_control::Mode;
use seeker_core::Topology;
use seeker_engine::Machine;
use seeker_linux::{
    Diagnosis, Host, Interrupts, LockedJournal, Restored, Severity, Survey, Waiter, privileges,
};
use seeker_sim::{Scenario, Simulator};

use crate::budgets::Population;
use crate::console::say;
use crate::options::{Settings, UsageError};
use crate::simulated::Simulated;

pub enum Target {
    Real(Box<Host>),
    Simulated(Box<Simulated>),
}

impl Target {
    /// Takes control. A simulation with no duration gets its scenario's.
    pub fn open(
        settings: &mut Settings,
        interrupts: &Arc<Interrupts>,
    ) -> anyhow::Result<(Self, Population)> {
        let waiter = Waiter::new(interrupts)?;
        if let Some(scenario) = scenario(settings)? {
            if !settings.fixed.realtime {
                settings.fixed.duration.get_or_insert(scenario.duration());
            }
            let simulator = Simulator::new(&scenario, settings.scope.knob);
            let simulated = Simulated::new(simulator, waiter, settings.fixed.realtime);
            return Ok((Self::Simulated(Box::new(simulated)), Population::of(&scenario)));
        }
        let locked =
            (settings.fixed.mode == Mode::Governing).then(|| lock_journal(settings)).transpose()?;
        check_fit(settings, &Survey::read(Path::new("/")))?;
        let fixed = &settings.fixed;
        let paths = [fixed.log.as_deref(), fixed.config.as_deref(), Some(&fixed.runtime_dir)];
        privileges::shed(&paths.into_iter().flatten().collect::<Vec<_>>(), locked.is_some())?;
        let host = Host::start(locked, settings.host(), waiter);
        privileges::give_up_tracing()?;
        Ok((Self::Real(Box::new(host.map_err(|error| anyhow!(error))?)), Population::ThisMachine))
    }

    /// Checks that `settings` fit their machine, without taking control.
    pub fn inspect(settings: &Settings) -> Result<Population, UsageError> {
        let Some(scenario) = scenario(settings)? else {
            check_fit(settings, &Survey::read(Path::new("/")))?;
            return Ok(Population::ThisMachine);
        };
        settings.policy.build(Simulator::new(&scenario, settings.scope.knob).topology())?;
        Ok(Population::of(&scenario))
    }

    pub fn machine(&mut self) -> &mut dyn Machine {
        match self {
            Self::Real(host) => &mut **host,
            Self::Simulated(simulated) => &mut **simulated,
        }
    }

    pub fn topology(&self) -> &Topology {
        match self {
            Self::Real(host) => host.topology(),
            Self::Simulated(simulated) => simulated.topology(),
        }
    }

    pub fn pause(&mut self) -> Restored {
        match self {
            Self::Real(host) => host.pause(),
            Self::Simulated(simulated) => {
                simulated.set_paused(true);
                Restored::default()
            }
        }
    }

    pub fn resume(&mut self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Real(host) => host.resume(settings.host()).map_err(|error| anyhow!(error))?,
            Self::Simulated(simulated) => simulated.set_paused(false),
        }
        Ok(())
    }

    pub fn host(&self) -> Option<&Host> {
        if let Self::Real(host) = self { Some(host) } else { None }
    }

    /// Whether `settings` would fit once the machine is restored. It must be paused.
    pub fn check_fit(&self, settings: &Settings) -> Result<(), UsageError> {
        match self {
            Self::Real(_) => check_fit(settings, &Survey::read(Path::new("/"))),
            Self::Simulated(simulated) => {
                Ok(settings.policy.build(simulated.simulator.topology()).map(drop)?)
            }
        }
    }
}

/// The scenario, if the run is a simulation.
fn scenario(settings: &Settings) -> Result<Option<Scenario>, UsageError> {
    let Some(source) = &settings.fixed.scenario else { return Ok(None) };
    let mut scenario = Scenario::load(source).map_err(|error| UsageError(error.to_string()))?;
    if let Some(preset) = settings.fixed.preset {
        scenario = scenario.with_preset(preset);
    }
    if let Some(cpus) = settings.scope.cpus.as_ref().filter(|_| !settings.host().gathers) {
        scenario = scenario.restrict(cpus).map_err(|error| UsageError(error.to_string()))?;
    }
    Ok(Some(scenario))
}

/// Refuses a machine that cannot be governed, and first gives back what an earlier run left.
fn lock_journal(settings: &Settings) -> anyhow::Result<LockedJournal> {
    let mut diagnosis = Diagnosis::of_this_machine(&settings.scope);
    let obstacles: Vec<_> =
        diagnosis.problems.iter().filter(|problem| problem.severity != Severity::Warning).collect();
    if !obstacles.is_empty() {
        check_fit(settings, &diagnosis.survey)?;
        let mut text = String::from("this machine cannot be governed, and nothing was changed:\n");
        for problem in obstacles {
            writeln!(text, "  - {}\n    Cure: {}.", problem.cause, problem.cure)?;
        }
        bail!(
            "{text}seekerd can still run on a simulated machine, with --simulate, or measure this one without governing it, with --observe."
        );
    }
    let mut locked = LockedJournal::acquire(&settings.fixed.runtime_dir, "seekerd")?;
    let recovered = locked.restore();
    if recovered.restored > 0 {
        say(format_args!(
            "restored {} settings that an earlier run left behind",
            recovered.restored
        ));
        // Its ceilings were in the way of the first look.
        diagnosis = Diagnosis::of_copy(Path::new("/"), &settings.scope);
    }
    diagnosis.problems.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    recovered.remarks().into_iter().for_each(say);
    Ok(locked)
}

fn check_fit(settings: &Settings, survey: &Survey) -> Result<(), UsageError> {
    let topology = survey.topology(&settings.scope);
    let chosen = settings.scope.cpus.as_ref();
    if let Some(cpus) = chosen.filter(|cpus| !cpus.intersects(&survey.online)) {
        return Err(UsageError(format!(
            "--cpus {cpus} names no online CPU; those are {}",
            survey.online
        )));
    }
    if settings.host().gathers && chosen.is_some_and(|cpus| cpus.end() > survey.online.end()) {
        say(format_args!(
            "warning: --allowed-cpus is over the {} CPUs here, so all are used",
            survey.online.end()
        ));
    }
    if topology.domains().is_empty() {
        return match chosen.zip(survey.policies.first()) {
            Some((cpus, first)) => Err(UsageError(format!(
                "CPUs {cpus} hold no whole cpufreq policy; the first has CPUs {}",
                first.cpus
            ))),
            None => Ok(()),
        };
    }
    Ok(settings.policy.build(&topology).map(drop)?)
}
