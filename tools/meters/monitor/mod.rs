//! `seeker monitor`: cache, memory traffic and IPC, for groups of cores or of processes.

mod events;
mod group;
mod remote;
mod resctrl;

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use seeker_core::{CpuSet, Tid};

use self::events::Event;
use self::group::Group;
use self::remote::Request;
use self::resctrl::Resctrl;
use crate::ipc;
use crate::kernel::Target;
use crate::output::{Column, Destination};
use crate::procs::Procs;
use crate::ticker::{self, RunLength, Ticker};

const EXAMPLES: &str = "\
Examples:
  seeker monitor --cores 0-3 --cores 4-7
  seeker monitor --pids 4242,4250 --events l3_occup,perf_ipc --format csv
  seeker monitor add 4300
  seeker monitor cores";

#[derive(Clone, Debug)]
struct Pids(Vec<Tid>);

fn pid(text: &str) -> Result<Tid, &'static str> {
    let id = text.trim().parse().ok().filter(|&id: &i32| id > 0);
    id.map(|id| Tid(id as u32)).ok_or("a process id is a number above 0")
}

fn pids(text: &str) -> Result<Pids, &'static str> {
    text.replace(',', " ").split_whitespace().map(pid).collect::<Result<_, _>>().map(Pids)
}

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// A group of cores, like 0-3,8; repeat for more groups [default: each core alone]
    #[arg(long, value_name = "LIST")]
    cores: Vec<CpuSet>,
    /// A group of processes with all their threads, like 4242,4250; repeat for more groups
    #[arg(long, value_name = "LIST", value_parser = pids)]
    pids: Vec<Pids>,
    /// I/O channels, which Linux does not let programs monitor
    #[arg(long, value_name = "LIST", alias = "devices", num_args = 0..=1)]
    channels: Option<Option<String>>,
    /// What to monitor [default: all that this machine has]
    #[arg(long, short, value_name = "LIST", value_delimiter = ',')]
    events: Vec<Event>,
    /// Time between samples
    #[arg(long, short, value_name = "TIME", value_parser = ticker::seconds, default_value = "1s")]
    interval: Duration,
    #[command(flatten)]
    span: RunLength,
    #[command(flatten)]
    destination: Destination,
    /// Read /sys and /proc under this folder
    #[arg(long, value_name = "DIR", default_value = "/", global = true)]
    sysroot: PathBuf,
}

#[derive(Debug, clap::Args)]
struct Change {
    /// The processes
    #[arg(value_name = "PID", value_parser = pid, required = true)]
    pids: Vec<Tid>,
    /// The monitor's own process id, if several run
    #[arg(long, value_name = "PID")]
    monitor: Option<u32>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Add processes to a running monitor
    #[command(after_help = "Examples:\n  seeker monitor add 4300 4301 --group 1")]
    Add {
        #[command(flatten)]
        change: Change,
        /// The group, if there are several of processes
        #[arg(long, value_name = "N")]
        group: Option<usize>,
    },
    /// Remove processes from a running monitor
    #[command(after_help = "Examples:\n  seeker monitor remove 4300")]
    Remove(Change),
    /// List the resctrl group that each core is in
    #[command(after_help = "Examples:\n  seeker monitor cores --format csv")]
    Cores(Destination),
    /// Remove all of seeker's resctrl groups, which ends the monitors that use them
    #[command(after_help = "Examples:\n  seeker monitor reset")]
    Reset,
}

pub fn run(options: Options) -> Result<ExitCode> {
    match &options.action {
        None => watch(&options)?,
        Some(Action::Add { change, group }) => {
            let add = |&pid| Request::Add { pid, group: *group };
            remote::send(change.monitor, change.pids.iter().map(add))?;
        }
        Some(Action::Remove(change)) => {
            remote::send(change.monitor, change.pids.iter().map(|&pid| Request::Remove { pid }))?;
        }
        Some(Action::Cores(destination)) => {
            list_cores(&Resctrl::open(&options.sysroot)?, destination)?
        }
        Some(Action::Reset) => {
            note!("groups removed: {}", Resctrl::open(&options.sysroot)?.sweep(true)?)
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list_cores(resctrl: &Resctrl, destination: &Destination) -> Result<()> {
    let mut homes = std::collections::BTreeMap::new();
    for (group, cpus) in resctrl.cores() {
        for cpu in cpus.iter() {
            homes.entry(cpu).or_insert_with(|| group.clone());
        }
    }
    let mut output = destination.open(&[Column::number("core", 4, 0), Column::text("group", 0)])?;
    for (cpu, group) in homes {
        output.row(&[u64::from(cpu.0).into(), group.into()])?;
    }
    output.finish()
}

/// The groups of cores, checked.
fn core_groups(options: &Options, procs: &Procs) -> Result<Vec<CpuSet>> {
    let file = procs.path().join("stat");
    let (online, _) = procs.load().with_context(|| format!("cannot read {}", file.display()))?;
    if options.cores.is_empty() && options.pids.is_empty() {
        return Ok(online.iter().map(|cpu| CpuSet::from_iter([cpu])).collect());
    }
    let mut taken = CpuSet::default();
    for cpus in &options.cores {
        let usable = !cpus.is_empty() && cpus.is_subset(&online);
        ensure!(usable, "cannot monitor cores {cpus:?}; choose among those online, {online}");
        ensure!(!taken.intersects(cpus), "cores {} are in two groups", taken.intersection(cpus));
        taken.unite(cpus);
    }
    Ok(options.cores.clone())
}

/// The events asked for, or else all that work on `target`.
fn choose_events(options: &Options, procs: &Procs, target: Target) -> Result<Vec<Event>> {
    let mut user_only = false;
    let mut probe = |event: Event| -> Result<()> {
        let Some(counted) = event.counted() else {
            return Resctrl::open(&options.sysroot)?.require(event.features());
        };
        ensure!(procs.is_live(), "counters need the running kernel; leave out --sysroot");
        user_only |= group::open_tap(event, counted, target)?.is_some_and(|tap| tap.user_only());
        Ok(())
    };
    let (mut events, mut obstacles) = (Vec::new(), String::new());
    let wanted = |event: &&Event| options.events.is_empty() || options.events.contains(event);
    let mut reasons: Vec<(Vec<&str>, String)> = Vec::new();
    for &event in Event::value_variants().iter().filter(wanted) {
        match (probe(event).map_err(|error| format!("{error:#}")), reasons.last_mut()) {
            (Ok(()), _) => events.push(event),
            (Err(why), Some((names, same))) if why == *same => names.push(event.name()),
            (Err(why), _) => reasons.push((vec![event.name()], why)),
        }
    }
    for (names, why) in reasons {
        obstacles += &format!("\n  {}: {why}", names.join(", "));
    }
    if events.is_empty() || (!obstacles.is_empty() && !options.events.is_empty()) {
        bail!("cannot monitor:{obstacles}");
    } else if !obstacles.is_empty() {
        note!("leaving out:{obstacles}");
    }
    if user_only {
        note!("perf events count user code only; run as root to count the kernel's too");
    }
    Ok(events)
}

fn watch(options: &Options) -> Result<()> {
    ensure!(
        options.channels.is_none(),
        "I/O channels and devices cannot be monitored: Linux has no interface to their \
         registers; monitor the cores or processes that drive them"
    );
    ticker::hold_signals()?;
    crate::allow_many_descriptors()?;
    let procs = Procs::new(&options.sysroot);
    let cores = core_groups(options, &procs)?;
    let first_core = cores.first().and_then(CpuSet::first);
    let target = first_core.map_or(Target::Thread(Tid(std::process::id())), Target::Cpu);
    let events = choose_events(options, &procs, target)?;

    let needs_resctrl = events.iter().any(|event| event.counted().is_none());
    let resctrl = needs_resctrl.then(|| Resctrl::open(&options.sysroot)).transpose()?;
    if let Some(count @ 1..) = resctrl.as_ref().map(|resctrl| resctrl.sweep(false)).transpose()? {
        note!("groups left by a monitor that was killed, now removed: {count}");
    }
    let new = |n| Group::new(&events, resctrl.clone().map(|fs| resctrl::Group::new(fs, n)));
    let mut groups: Vec<_> = (0..cores.len() + options.pids.len()).map(new).collect();
    groups.iter_mut().zip(&cores).try_for_each(|(group, cpus)| group.set_cores(cpus))?;
    for (Pids(pids), number) in options.pids.iter().zip(cores.len()..) {
        for &pid in pids {
            remote::obey(&mut groups, &procs, Request::Add { pid, group: Some(number) })?;
        }
    }
    record(options, &procs, &events, &mut groups)
}

fn record(options: &Options, procs: &Procs, events: &[Event], groups: &mut [Group]) -> Result<()> {
    let mut columns = vec![
        Column::data("time_ns"),
        Column::number("elapsed_s", 0, 1),
        Column::data("interval_s"),
        Column::number("group", 0, 0),
    ];
    columns.extend(events.iter().map(|event| event.column()));
    columns.extend([Column::text("kind", 5), Column::text("members", 0)]);
    let mut server = remote::listen()?;
    // Opening many counters takes a while, and the first would otherwise have a head start.
    groups.iter_mut().try_for_each(|group| group.poll(procs).map(drop))?;
    let (mut clock, mut before) = (Ticker::start(options.interval, options.span)?, Duration::ZERO);
    let mut output = options.destination.open(&columns)?;
    loop {
        let tick = clock.wait(None, &[server.as_fd()])?;
        ipc::serve(&mut server, |uid, request| {
            ensure!(ipc::is_privileged(uid), "only the monitor's own user and root may change it");
            remote::obey(groups, procs, request)
        });
        let Some(tick) = tick else { continue };
        let now = clock.elapsed();
        let interval = now - std::mem::replace(&mut before, now);
        for (group, number) in groups.iter_mut().zip(0u64..) {
            let kind = if group.is_of_cores() { "cores" } else { "pids" };
            let head = vec![clock.stamp(now).into(), now.into(), interval.into(), number.into()];
            let tail = vec![kind.into(), group.members().into()];
            output.row(&[head, group.poll(procs)?, tail].concat())?;
        }
        output.end_sample()?;
        if tick.last {
            return output.finish();
        }
    }
}
