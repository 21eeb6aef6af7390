//! A command on this machine as a sweep's workload.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use seeker_toolkit::warn;

use super::{Figures, Point, Workload};
use crate::daemon::Daemon;
use crate::runner::{Runner, Subject, Trial, open_meter};

pub struct Live<'a> {
    subject: &'a Subject,
    runner: Runner<'a>,
}

impl<'a> Live<'a> {
    /// The run that warms the caches is governed, so that an unfit machine is refused at once.
    pub fn warmed(subject: &'a Subject, point: &Point) -> Result<Self> {
        let (meter, lack) =
            open_meter().map_or_else(|why| (None, Some(why)), |meter| (Some(meter), None));
        let mut live = Self { subject, runner: Runner::new(subject, meter)? };
        live.governed(point)?;
        lack.inspect(|why| warn(format_args!("seeker: measuring time only: {why}")));
        Ok(live)
    }

    fn governed(&mut self, point: &Point) -> Result<Trial> {
        // Only the budget policy weighs the platform's draw.
        let platform = self.subject.platform_watts.filter(|_| point.0.max_slowdown().is_some());
        let platform = ("platform-watts", platform.map(|watts| watts.0.to_string()));
        let options = Point::OPTIONS.into_iter().zip(point.values()).chain([platform]);
        let given = options.filter_map(|(name, value)| Some(format!("--{name}={}", value?).into()));
        let daemon = Daemon::start(&given.collect::<Vec<OsString>>())?;
        let trial = self.runner.run()?;
        daemon.stop().map(|()| trial)
    }
}

impl Workload for Live<'_> {
    fn name(&self) -> String {
        self.subject.command.join(OsStr::new(" ")).display().to_string()
    }

    fn baseline(&mut self, _: u32) -> Result<Figures> {
        let Trial { seconds, joules } = self.runner.run()?;
        Ok(Figures { seconds, joules, slowdown: None, energy_saving: None, power_saving: None })
    }

    fn run(&mut self, point: &Point, _: u32, baseline: &Figures) -> Result<Figures> {
        let Trial { seconds, joules } = self.governed(point)?;
        let slowdown = Some(seconds / baseline.seconds - 1.0);
        let both = joules.zip(baseline.joules.filter(|base| base.0 > 0.0));
        let energy_saving = both.map(|(own, base)| 1.0 - own.0 / base.0);
        let figures = Figures { seconds, joules, slowdown, energy_saving, power_saving: None };
        Ok(figures.with_power_against(baseline))
    }
}
