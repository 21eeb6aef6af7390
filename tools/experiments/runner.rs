//! Runs a user's command again and again, and measures each run.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use seeker_core::{Joules, Watts};
use seeker_linux::meters::{EnergyMeter, MeterError};
use seeker_toolkit::warn;

/// The command, and how to measure it.
#[derive(Debug, clap::Args)]
pub struct Subject {
    /// The draw that the energy counter does not see, such as that of fans, disks and the network
    #[arg(long, value_name = "W", value_parser = watts)]
    pub platform_watts: Option<Watts>,
    /// Pass the command's output to standard error, in place of discarding it
    #[arg(long)]
    show_output: bool,
    /// It must do the same work each time, and exit with 0
    #[arg(value_name = "CMD", required = true, last = true)]
    pub command: Vec<OsString>,
}

pub fn watts(text: &str) -> Result<Watts> {
    let watts = text.parse().ok().filter(|watts| (0.0..=1e5).contains(watts));
    watts.map(Watts).context("it must be a number of watts from 0 to 100000")
}

pub fn open_meter() -> Result<EnergyMeter, MeterError> {
    EnergyMeter::open(Path::new("/"))
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Trial {
    pub seconds: f64,
    pub joules: Option<Joules>,
}

enum Event {
    Ended(io::Result<ExitStatus>, Instant),
    Interrupted,
}

/// Once there is one, a signal ends the present run with an error, and not the program, which has
/// clocks to give back.
pub struct Runner<'a> {
    subject: &'a Subject,
    meter: Option<EnergyMeter>,
    /// How many of the meter's parts the first run's energy covered.
    parts: Option<usize>,
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl<'a> Runner<'a> {
    pub fn new(subject: &'a Subject, meter: Option<EnergyMeter>) -> Result<Self> {
        let (sender, events) = channel();
        let relay = sender.clone();
        crate::signals::relay(move || relay.send(Event::Interrupted))?;
        Ok(Self { subject, meter, parts: None, sender, events })
    }

    /// The energy since the meter's span began, if it can be compared with that of the other runs.
    fn energy(&mut self) -> Option<Joules> {
        let meter = self.meter.as_mut()?;
        let used = meter.take();
        meter.take_notes().iter().for_each(|note| warn(format_args!("seeker: {note}")));
        used.total().filter(|_| *self.parts.get_or_insert(used.parts) == used.parts)
    }

    pub fn run(&mut self) -> Result<Trial> {
        ensure!(self.events.try_recv().is_err(), "interrupted");
        let program = &self.subject.command[0];
        let output = if self.subject.show_output { io::stderr().into() } else { Stdio::null() };
        let mut command = Command::new(program);
        command
            .args(&self.subject.command[1..])
            .stdin(Stdio::null())
            .stdout(output)
            .process_group(0);

        self.meter.as_mut().map(EnergyMeter::take);
        let start = Instant::now();
        let mut child = command.spawn().with_context(|| format!("cannot start {program:?}"))?;
        let (group, sender) = (Pid::from_raw(child.id().cast_signed()), self.sender.clone());
        thread::spawn(move || sender.send(Event::Ended(child.wait(), Instant::now())));
        // The signal fails only if the command has just ended.
        let (status, end) = self.wait().inspect_err(|_| _ = killpg(group, Signal::SIGTERM))?;
        let used = self.energy();

        ensure!(
            status.success(),
            "{program:?} failed ({status}); --show-output shows what it printed"
        );
        let unseen = self.subject.platform_watts.unwrap_or_default() * (end - start);
        Ok(Trial { seconds: (end - start).as_secs_f64(), joules: used.map(|used| used + unseen) })
    }

    /// Waits for the command, reading the meter often enough to see each time that it wraps.
    fn wait(&mut self) -> Result<(ExitStatus, Instant)> {
        let patience = self.meter.as_ref().and_then(EnergyMeter::longest_wait);
        loop {
            match self.events.recv_timeout(patience.unwrap_or(Duration::MAX)) {
                Ok(Event::Ended(status, end)) => return Ok((status?, end)),
                Ok(Event::Interrupted) => bail!("interrupted"),
                Err(_) => self.meter.iter_mut().for_each(EnergyMeter::keep_up),
            }
        }
    }
}
