//! A clock at run time: seeker's request, and the machine's own governor under it.

use seeker_core::{Khz, Knob, Watts};

use crate::{Clock, Governor, MILLISECOND, Nanos, Work};

/// How often the load-following governor looks.
pub const GOVERNOR_PERIOD: Nanos = 10 * MILLISECOND;
const UP_THRESHOLD: f64 = 0.8;

/// How a CPU runs at one step.
#[derive(Clone, Copy)]
pub struct Pace {
    pub speed: Khz,
    pub watts: Watts,
    cycle_factor: f64,
}

impl Pace {
    pub fn nanos_per_instruction(self, work: Work) -> f64 {
        Work { cycles: work.cycles * self.cycle_factor, ..work }.nanos_at(self.speed)
    }
}

pub struct RunningClock {
    pub model: Clock,
    /// Positions in the kernel's list of CPUs.
    pub members: Vec<usize>,
    /// Whether its own governor follows the load, rather than wanting the top speed.
    pub follows_load: bool,
    /// Whether that governor has a look pending. It stops looking while nothing changes.
    pub watching: bool,
    /// The step that seeker asked for.
    pub limit: usize,
    /// The step that it would be at without seeker.
    pub wanted: usize,
}

impl RunningClock {
    pub fn new(model: Clock, members: Vec<usize>, knob: Knob, governor: Governor) -> Self {
        let top = model.steps.len() - 1;
        let follows_load = knob == Knob::Ceiling && governor == Governor::Ondemand;
        Self { model, members, follows_load, watching: false, limit: top, wanted: top }
    }

    pub fn actual(&self) -> Pace {
        self.pace(self.wanted.min(self.limit))
    }

    /// With seeker's limit lifted.
    pub fn base(&self) -> Pace {
        self.pace(self.wanted)
    }

    pub fn top(&self) -> Khz {
        self.model.steps[self.model.steps.len() - 1]
    }

    /// The step that the load-following governor wants when the busiest CPU has this load.
    pub fn step_for_load(&self, load: f64) -> usize {
        let (steps, top) = (&self.model.steps, self.model.steps.len() - 1);
        if load > UP_THRESHOLD {
            return top;
        }
        let target = steps[0].hz() + load * (steps[top].hz() - steps[0].hz());
        steps.partition_point(|step| step.hz() < target).min(top)
    }

    fn pace(&self, step: usize) -> Pace {
        let Clock { steps, watts, cycle_factor, .. } = &self.model;
        Pace { speed: steps[step], watts: watts[step], cycle_factor: *cycle_factor }
    }
}
