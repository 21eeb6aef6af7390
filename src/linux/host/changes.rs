//! Notices hotplug and sleep, each of which ends the counters and restarts the governors.

use std::path::Path;
use std::time::Duration;

use rustix::time::ClockId;
use seeker_core::Moment;

use crate::sysfs::{self, Attribute, CPU_DIR};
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
    list: Option<String>,
    present: Option<String>,
    hotplug_due: Moment,
    asleep: Duration,
}

/// The time that the machine has spent suspended. Being preempted in here can only lessen it.
fn asleep() -> Duration {
    read_clock(ClockId::Boottime).saturating_sub(monotonic())
}

impl Changes {
    pub fn new() -> Self {
        let folder = Path::new("/").join(CPU_DIR);
        let online = Attribute::open(&folder.join("online")).ok();
        Self {
            list: online.as_ref().and_then(|file| file.read().ok()),
            online,
            present: sysfs::read(folder.join("present")).ok(),
            hotplug_due: Moment::default(),
            asleep: asleep(),
        }
    }

    pub fn has_slept(&mut self) -> bool {
        let before = self.asleep;
        self.asleep = asleep().max(before);
        self.asleep >= before + SHORTEST_SLEEP
    }

    /// The list of online CPUs, if it has changed.
    pub fn hotplug(&mut self, now: Moment) -> Option<&str> {
        let list = self.online.as_ref().filter(|_| now >= self.hotplug_due)?.read().ok();
        self.hotplug_due = now + if list == self.present { HOTPLUG_PERIOD } else { URGENT_PERIOD };
        let list = list.filter(|list| Some(list) != self.list.as_ref())?;
        Some(self.list.insert(list))
    }
}
