//! `seeker speed` and `seeker pattern`: states set by hand.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::value_parser;
use seeker_core::{CpuId, DomainId, Khz, Moment, Policy, Topology, classic};
use seeker_linux::{Interrupts, Manual, Waiter};
use seeker_toolkit::warn;

use crate::control::{Place, report};

#[derive(Debug, clap::Args)]
pub struct Common {
    /// States, from 0 for the slowest, separated by commas or spaces
    #[arg(short, long, value_name = "STATES", required = true, num_args = 1.., value_delimiter = ',')]
    pattern: Vec<usize>,
    /// How many frequencies the states are spread over, as for seekerd
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u8).range(2..=classic::MAX_STATES as i64))]
    states: u8,
    #[command(flatten)]
    place: Place,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Put CPU 0, 1, … in the given states, until `seeker restore`
    ///
    /// Other CPUs are left alone. CPUs that share a clock get the fastest of their states.
    #[command(after_help = "Examples:\n  sudo seeker speed -p=0,0,4,4\n  sudo seeker restore")]
    Speed(Common),
    /// Cycle through states until interrupted, then restore the machine
    #[command(
        after_help = "Examples:\n  sudo seeker pattern -p=0,4 -i=50,100\n  sudo seeker pattern -p=0,1,2,3,4 -i=1000 -c=2"
    )]
    Pattern {
        #[command(flatten)]
        common: Common,
        /// How long to hold each state; a shorter list repeats its last time
        #[arg(short, long, value_name = "MS", required = true, num_args = 1.., value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
        interval: Vec<u32>,
        /// Only this CPU's clock [default: all]
        #[arg(short, long, value_name = "CPU")]
        core: Option<u32>,
    },
}

/// The machine's states, numbered as the classic policy numbers them.
struct States {
    policy: Box<dyn Policy>,
    topology: Topology,
}

impl States {
    fn new(manual: &Manual, states: u8) -> anyhow::Result<Self> {
        let (settings, topology) = (
            classic::Settings { states: states.into(), ..Default::default() },
            manual.topology().clone(),
        );
        Ok(Self { policy: classic::build(&settings, &topology)?, topology })
    }

    fn speed(&self, cpu: CpuId, state: usize) -> Result<(DomainId, Khz), String> {
        let domain = self.topology.domain_of(cpu);
        let domain = domain.ok_or_else(|| {
            format!("there is no CPU {cpu} to set; the CPUs are {}", self.topology.cpus())
        })?;
        let speeds = self.policy.frequencies(domain);
        let speed = speeds.get(state).ok_or_else(|| {
            format!("there is no state {state}; the states are from 0 to {}", speeds.len() - 1)
        })?;
        Ok((domain, *speed))
    }

    /// Each domain's speed, which is that of its fastest CPU.
    fn layout(
        &self,
        states: impl Iterator<Item = (CpuId, usize)>,
    ) -> Result<Vec<(DomainId, Khz)>, String> {
        let mut speeds =
            states.map(|(cpu, state)| self.speed(cpu, state)).collect::<Result<Vec<_>, _>>()?;
        speeds.sort();
        Ok(BTreeMap::from_iter(speeds).into_iter().collect())
    }
}

fn refuse(why: &str) -> anyhow::Result<ExitCode> {
    warn(format_args!("seeker: {why}; nothing was changed"));
    Ok(ExitCode::from(2))
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Speed(common) => speed(&common),
        Command::Pattern { common, interval, .. } if interval.len() > common.pattern.len() => {
            refuse("there are more times than states")
        }
        Command::Pattern { common, interval, core } => pattern(&common, &interval, core.map(CpuId)),
    }
}

fn speed(common: &Common) -> anyhow::Result<ExitCode> {
    let mut manual = Manual::open(&common.place.dir(), "seeker speed")?;
    let layout = match States::new(&manual, common.states)?
        .layout((0..).map(CpuId).zip(common.pattern.iter().copied()))
    {
        Ok(layout) => layout,
        Err(why) => return refuse(&why),
    };
    manual.set(&layout)?;
    layout
        .iter()
        .for_each(|&(id, speed)| warn(format_args!("CPU {}: {speed}", manual.topology()[id].cpus)));
    warn("`seeker restore` undoes this.");
    manual.leave();
    Ok(ExitCode::SUCCESS)
}

fn pattern(common: &Common, times: &[u32], core: Option<CpuId>) -> anyhow::Result<ExitCode> {
    let waiter = Waiter::new(&Interrupts::catch()?)?;
    let mut manual = Manual::open(&common.place.dir(), "seeker pattern")?;
    let states = States::new(&manual, common.states)?;
    let cpus: Vec<CpuId> =
        core.map_or_else(|| states.topology.cpus().iter().collect(), |core| vec![core]);
    let layouts =
        common.pattern.iter().map(|&state| states.layout(cpus.iter().map(|&cpu| (cpu, state))));
    let layouts = match layouts.collect::<Result<Vec<_>, _>>() {
        Ok(layouts) => layouts,
        Err(why) => return refuse(&why),
    };
    warn("seeker: cycling until interrupted");
    let mut deadline: Moment = waiter.now();
    for (step, layout) in layouts.iter().enumerate().cycle() {
        manual.set(layout)?;
        let time = Duration::from_millis(times[step.min(times.len() - 1)].into());
        // After a stall, go on from now instead of rushing through the missed steps.
        deadline = Some(deadline + time)
            .filter(|&next| next > waiter.now())
            .unwrap_or(waiter.now() + time);
        if !waiter.wait(deadline, &[])? {
            break;
        }
    }
    Ok(report(&manual.restore()))
}
