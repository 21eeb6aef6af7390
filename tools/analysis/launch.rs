//! `seeker launch`.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use seeker_core::{CpuId, CpuSet, MAX_CPUS, Tid};
use seeker_linux::Masks;
use seeker_toolkit::warn;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

const THIS_THREAD: Tid = Tid(0);

/// Run jobs side by side on chosen CPUs, and time each
///
/// Each job is the word `core`, a mask, and a command for the shell. The mask is a decimal number
/// with a bit for each CPU: 1 is CPU 0, 2 is CPU 1, and 5 is CPUs 0 and 2.
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "seeker launch [-k] core MASK COMMAND... [core MASK COMMAND...]...",
    after_help = "\
Examples:
  seeker launch core 1 synth_bench cpu core 2 synth_bench mem
  seeker launch -k core 3 './solver > solver.out' core 12 'while :; do :; done'"
)]
pub struct Options {
    /// When the first job ends, send the others SIGTERM
    #[arg(short, long)]
    kill_slow: bool,
    /// core MASK COMMAND..., once for each job
    #[arg(
        value_name = "JOB",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    words: Vec<OsString>,
}

struct Job {
    cpus: CpuSet,
    command: OsString,
    name: String,
}

enum Event {
    Ended { job: usize, status: io::Result<ExitStatus>, took: Duration },
    Signal(Signal),
}

/// The bits of a decimal number of any length, by long division.
fn cpus_of(mask: &str) -> Result<CpuSet, String> {
    let digits: Option<Vec<_>> = mask.chars().map(|c| c.to_digit(10)).collect();
    let mut digits = digits.filter(|digits| digits.iter().any(|&d| d > 0)).ok_or_else(|| {
        format!("the mask {mask:?} is not a decimal number above 0; 1 is CPU 0, 2 is CPU 1")
    })?;
    let (mut cpus, mut cpu) = (CpuSet::default(), 0);
    while digits.iter().any(|&digit| digit > 0) {
        let mut rest = 0;
        for digit in &mut digits {
            (*digit, rest) = ((rest * 10 + *digit) / 2, *digit % 2);
        }
        if cpu == MAX_CPUS {
            return Err(format!("a mask may name only CPUs below {MAX_CPUS}"));
        } else if rest == 1 {
            cpus.insert(CpuId(cpu));
        }
        cpu += 1;
    }
    Ok(cpus)
}

fn jobs_of(words: &[OsString]) -> Result<Vec<Job>, String> {
    let mut groups = words.split(|word| word == "core");
    if groups.next().is_some_and(|before| !before.is_empty()) {
        return Err("each job starts with `core MASK`, as in: core 1 sleep 2".into());
    }
    let job = |group: &[OsString]| match group {
        [mask, words @ ..] if !words.is_empty() => {
            let command = words.join(OsStr::new(" "));
            let name = command.to_string_lossy().split_whitespace().take(1).collect();
            Ok(Job { cpus: cpus_of(&mask.to_string_lossy())?, command, name })
        }
        _ => Err("`core` needs a mask and a command, as in: core 1 sleep 2".to_owned()),
    };
    groups.map(job).collect()
}

impl Job {
    /// A child inherits the mask of the thread that starts it, so it never runs anywhere else.
    fn adopt_mask(&self) -> Result<()> {
        Masks::set(THIS_THREAD, &self.cpus).with_context(|| {
            let Self { name, cpus, .. } = self;
            format!(
                "the mask of {name:?} names CPU {cpus}, so it has no CPU that is online and allowed"
            )
        })
    }

    fn start(&self, job: usize, events: Sender<Event>) -> Result<Pid> {
        self.adopt_mask()?;
        // Outside the foreground group, reading the terminal would stop the job for good.
        let stdin = if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
        let (mut shell, start) = (Command::new("/bin/sh"), Instant::now());
        shell.arg("-c").arg(&self.command).stdin(stdin).process_group(0);
        let mut child = shell.spawn().with_context(|| format!("cannot start {:?}", self.name))?;
        let group = Pid::from_raw(child.id().cast_signed());
        thread::spawn(move || {
            let status = child.wait();
            events.send(Event::Ended { job, status, took: start.elapsed() })
        });
        Ok(group)
    }
}

/// The process groups that still run. An early return must not leave them behind.
struct Running(Vec<Option<Pid>>);

impl Running {
    fn signal(&self, signal: Signal) {
        // This fails only for a group that has just ended.
        self.0.iter().flatten().for_each(|&group| _ = killpg(group, signal));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::SIGTERM);
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let jobs = jobs_of(&options.words).unwrap_or_else(|why| crate::wrong_usage(why));
    let (sender, events) = channel();
    // The jobs have their own groups, so the terminal's Ctrl-C does not reach them.
    let (mut signals, relay) = (Signals::new([SIGHUP, SIGINT, SIGTERM])?, sender.clone());
    thread::spawn(move || {
        let mut caught = signals.forever().filter_map(|number| Signal::try_from(number).ok());
        caught.try_for_each(|signal| relay.send(Event::Signal(signal)))
    });

    let own_cpus = Masks::get(THIS_THREAD)?;
    jobs.iter().try_for_each(Job::adopt_mask)?;
    let mut running = Running(Vec::new());
    for (index, job) in jobs.iter().enumerate() {
        running.0.push(Some(job.start(index, sender.clone())?));
    }
    Masks::set(THIS_THREAD, &own_cpus)?;

    let (mut stopping, mut failed) = (false, false);
    while running.0.iter().any(Option::is_some) {
        match events.recv()? {
            Event::Signal(signal) => {
                running.signal(signal);
                (stopping, failed) = (true, true);
            }
            Event::Ended { job, status, took } => {
                running.0[job] = None;
                let (name, status) = (&jobs[job].name, status?);
                if stopping {
                    warn(format_args!("seeker launch: {name:?} was stopped"));
                    continue;
                }
                writeln!(io::stdout(), "\"{name}\" {:.6}", took.as_secs_f64())?;
                warn(format_args!("seeker launch: {name:?} ended ({status})"));
                failed |= !status.success();
                if options.kill_slow {
                    running.signal(Signal::SIGTERM);
                    stopping = true;
                }
            }
        }
    }
    Ok(ExitCode::from(u8::from(failed)))
}

#[test]
fn a_mask_may_be_wider_than_any_integer() {
    let list = |mask| cpus_of(mask).unwrap().to_string();
    assert_eq!(list("5"), "0,2");
    assert_eq!(list("680564733841876926926749214863536422914"), "1,129");
    assert_eq!(cpus_of(&"9".repeat(400)).unwrap().end(), 1329);
    for mask in ["0", "", "0x3", "-1", "1,2", &"9".repeat(3000)] {
        assert!(cpus_of(mask).is_err(), "{mask}");
    }
}
