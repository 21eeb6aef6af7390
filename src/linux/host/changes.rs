//! Notices hotplug and sleep, each of which ends the counters and restarts the governors.

use std::path::Path;
use std::time::Duration;

use rustix::time::ClockId;
use seeker_core::{CpuSet, Moment};

use crate::hotplug::{Generation, cpu_list};
use crate::sysfs::{Attribute, CPU_DIR};
use crate::waiter::{monotonic, read_clock};

/// Well above the time between reading two clocks, even for a thread that is preempted.
const SHORTEST_SLEEP: Duration = Duration::from_millis(250);
/// How often to look for hotplug. A CPU that comes online runs unwatched until it is noticed, so
/// that is the more urgent while any is offline.
const HOTPLUG_PERIOD: Duration = Duration::from_secs(1);
const URGENT_PERIOD: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Changes {
    online: Option<Attribute>,
    list: CpuSet,
    present: CpuSet,
    generation: Generation,
    /// The kernel's count of all devices' events, and its last value.
    uevents: Option<Attribute>,
    uevent_count: Option<u64>,
    hotplug_due: Moment,
    asleep: Duration,
}

/// The time that the machine has spent suspended. Being preempted in here can only lessen it.
fn asleep() -> Duration {
    read_clock(ClockId::Boottime).saturating_sub(monotonic())
}

impl Changes {
    pub fn new() -> Self {
        let uevents = Attribute::open(Path::new("/sys/kernel/uevent_seqnum")).ok();
        let list = cpu_list("online");
        Self {
            online: Attribute::open(&Path::new("/").join(CPU_DIR).join("online")).ok(),
            present: cpu_list("present"),
            uevent_count: uevents.as_ref().and_then(|file| file.read().ok()),
            uevents,
            generation: Generation::now(&list),
            list,
            hotplug_due: Moment::default(),
            asleep: asleep(),
        }
    }

    pub fn online(&self) -> &CpuSet {
        &self.list
    }

    pub fn has_slept(&mut self) -> bool {
        let before = self.asleep;
        self.asleep = asleep().max(before);
        let slept = self.asleep >= before + SHORTEST_SLEEP;
        if slept {
            self.generation = Generation::now(&self.list);
        }
        slept
    }

    /// The online CPUs, if any CPU has gone or come, even if it is back as it was by now.
    pub fn hotplug(&mut self, now: Moment) -> Option<&CpuSet> {
        let list: CpuSet = self.online.as_ref().filter(|_| now >= self.hotplug_due)?.read().ok()?;
        self.hotplug_due = now + if list == self.present { HOTPLUG_PERIOD } else { URGENT_PERIOD };
        // Looking at every CPU costs more, so that waits until some device has announced a change.
        let count = self.uevents.as_ref().and_then(|file| file.read().ok());
        if std::mem::replace(&mut self.uevent_count, count) == count && list == self.list {
            return None;
        }
        let generation = Generation::now(&list);
        let changed = generation > self.generation || list != self.list;
        self.generation = generation;
        self.list = list;
        changed.then_some(&self.list)
    }
}
