//! `seeker_readings TICK_MS [write] [limit]` drives the real machine with no policy until a signal
//! comes, then prints the sums of its readings as `KEY VALUE` lines.
//!
//! With `write` it changes the first domain's speed at every tick. With `limit` it limits sampling
//! to 20 ms in every other run of 50 ticks.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use seeker_core::{Counts, DomainId, Knob, Reading};
use seeker_engine::{Machine, MachineError};
use seeker_linux::{Cadence, Host, HostSettings, Interrupts, LockedJournal, Scope, Waiter};

#[derive(Default)]
struct Sums(BTreeMap<String, u128>);

impl Sums {
    fn add(&mut self, key: impl Into<String>, value: u128) {
        *self.0.entry(key.into()).or_default() += value;
    }

    fn add_counts(&mut self, kind: &str, name: &[u8], counts: Counts) {
        let name = String::from_utf8_lossy(name);
        self.add(format!("{kind}.{name}.ns"), counts.time.as_nanos());
        self.add(format!("{kind}.{name}.instructions"), counts.instructions.into());
    }
}

fn main() -> Result<(), MachineError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let tick = Duration::from_millis(arguments.first().ok_or("no tick given")?.parse()?);
    let waiter = Waiter::new(&Interrupts::catch()?)?;
    let settings = HostSettings {
        uncore: false,
        scope: Scope { cpus: None, knob: Knob::Ceiling },
        cadence: Cadence { shortest: Duration::from_millis(2), longest: tick },
        gathers: false,
    };
    let locked = LockedJournal::acquire(Path::new("/run/seeker"), "seeker_readings")?;
    let mut host = Host::start(Some(locked), settings, waiter)?;
    let domain = &host.topology()[DomainId(0)];
    let speeds = [domain.steps[0], domain.top()];
    eprintln!("governing");

    let (mut reading, mut sums) = (Reading::default(), Sums::default());
    for ticks in 0.. {
        let limited = has("limit") && ticks / 50 % 2 == 1;
        host.limit_sampling(limited.then_some(Duration::from_millis(20)));
        if has("write") {
            host.set_speeds(&[(DomainId(0), speeds[ticks % 2])])?;
        }
        let running = host.wait(reading.now + tick, false)?;
        host.sample(&mut reading)?;

        let mut busy = false;
        for sample in &reading.samples {
            let task = reading.tasks.get(sample.task).ok_or("a sample of no task")?;
            sums.add_counts("task", &task.name, sample.total);
            sums.add_counts("cgroup", &task.cgroup, sample.total);
            busy |= task.name == b"cpu";
        }
        for work in &reading.untracked {
            sums.add_counts("cgroup", &work.cgroup, work.total);
        }
        if busy {
            sums.add("own_ns", reading.cpus.iter().map(|load| load.own.as_nanos()).sum());
            sums.add(if limited { "limited_readings" } else { "free_readings" }, 1);
        }
        if !running {
            break;
        }
    }
    sums.add("write_cost_ns", reading.write_cost.unwrap_or_default().as_nanos());
    host.pause();
    sums.0.iter().for_each(|(key, value)| println!("{key} {value}"));
    Ok(())
}
