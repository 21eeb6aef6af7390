//! Notices hotplug and sleep, each of which ends the counters and restarts the governors.

use std::path::Path;
use std::time::Duration;

use nix::time::ClockId;

use crate::sysfs::{Attribute, CPU_DIR};
use crate::waiter::monotonic;

/// Well above the time between reading two clocks, even for a thread that is preempted.
const SHORTEST_SLEEP: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Changes {
    online: Option<Attribute>,
    list: Option<String>,
    asleep: Duration,
}

/// The time that the machine has spent suspended. Being preempted in here can only lessen it.
fn asleep() -> Duration {
    ClockId::CLOCK_BOOTTIME.now().map_or(Duration::ZERO, Duration::from).saturating_sub(monotonic())
}

impl Changes {
    pub fn new() -> Self {
        let online = Attribute::open(&Path::new("/").join(CPU_DIR).join("online")).ok();
        Self { list: online.as_ref().and_then(|file| file.read().ok()), online, asleep: asleep() }
    }

    pub fn has_slept(&mut self) -> bool {
        let before = self.asleep;
        self.asleep = asleep().max(before);
        self.asleep >= before + SHORTEST_SLEEP
    }

    /// The list of online CPUs, if it has changed.
    pub fn hotplug(&mut self) -> Option<&str> {
        let list = Some(self.online.as_ref()?.read().ok()?)
            .filter(|list| Some(list) != self.list.as_ref())?;
        Some(self.list.insert(list))
    }
}
