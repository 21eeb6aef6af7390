//! The rest of a node, and the slow meter that sees all of it.

use std::time::Duration;

use seeker_core::{Covers, Joules, Moment, NodeMeter, Watts};

/// A node's meter reads high or low by up to this share, and always the same way.
const METER_ERROR: f64 = 0.02;

/// By default there is nothing but the packages.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// What fans, disks and the network draw, which RAPL does not see.
    pub platform: Watts,
    /// What each GPU draws while it waits for the CPUs or works for them.
    pub gpus: Vec<Watts>,
    /// The time between two updates of a meter of the whole node, if there is one.
    pub meter: Option<Duration>,
    /// The energy counter is itself such a meter, as where there is no RAPL.
    pub counter_is_the_meter: bool,
}

impl Node {
    pub fn watts(&self) -> Watts {
        Watts(self.platform.0 + self.gpus.iter().map(|gpu| gpu.0).sum::<f64>())
    }
}

/// It shows whole watts, for the period before the last.
pub struct SlowMeter {
    period: Duration,
    scale: f64,
    last: (Moment, Joules),
    pending: Option<Watts>,
    shown: Option<NodeMeter>,
}

impl SlowMeter {
    /// `chance` is from 0 to 1.
    pub fn new(period: Duration, chance: f64) -> Self {
        let scale = 1.0 + METER_ERROR * (2.0 * chance - 1.0);
        Self { period, scale, last: Default::default(), pending: None, shown: None }
    }

    /// What it says once the node has `used` so much in all.
    pub fn read(&mut self, now: Moment, used: Joules) -> Option<NodeMeter> {
        if now - self.last.0 >= self.period {
            let (then, before) = std::mem::replace(&mut self.last, (now, used));
            let mean =
                (used - before).over(now - then).map(|it| Watts((it.0 * self.scale).round()));
            if let Some(watts) = std::mem::replace(&mut self.pending, mean)
                && self.shown.is_none_or(|shown| shown.watts != watts)
            {
                self.shown = Some(NodeMeter {
                    name: "simulated",
                    covers: Covers::Machine,
                    watts,
                    moved: now,
                });
            }
        }
        self.shown
    }
}
