//! A clock at run time: seeker's ceiling, the machine's own governor, and the rest of the chip.

use std::sync::Arc;

use seeker_core::{Khz, Knob, Watts};

use crate::power::PowerTable;
use crate::{Both, ClockModel, Governor, Grid, Hardware, MILLISECOND, Nanos, Work};

/// How often the load-following governor looks.
pub const GOVERNOR_PERIOD: Nanos = 10 * MILLISECOND;
const UP_THRESHOLD: f64 = 0.8;

/// How a CPU runs at one moment.
#[derive(Clone, Copy)]
pub struct CpuSpeed {
    pub speed: Khz,
    /// The step that is nearest to `speed`.
    pub step: Khz,
    /// While it is not stalled.
    pub watts: Watts,
    /// The nearest point of the grid, if there is one.
    pub point: Option<usize>,
    cycle_factor: f64,
    stall_factor: f64,
    stall_power: f64,
}

impl CpuSpeed {
    pub fn nanos_per_instruction(self, work: Work) -> f64 {
        let cycles = work.cycles * self.cycle_factor;
        Work { cycles, stall_ns: work.stall_ns * self.stall_factor }.nanos_at(self.speed)
    }

    pub fn watts_for(self, work: Work) -> f64 {
        self.watts.0 * (1.0 - self.stalled(work) * (1.0 - self.stall_power))
    }

    /// The share of its time in which `work` waits for memory.
    pub fn stalled(self, work: Work) -> f64 {
        work.stall_ns * self.stall_factor / self.nanos_per_instruction(work)
    }

    /// Beside a busy sibling thread, which competes for the core in this share of its time.
    pub fn contended(self, contention: f64, competing: f64) -> Self {
        Self {
            cycle_factor: self.cycle_factor * (1.0 + contention * competing),
            watts: Watts(self.watts.0 / (1.0 + contention)),
            ..self
        }
    }
}

pub struct RunningClock {
    pub model: ClockModel,
    table: PowerTable,
    /// Positions in the kernel's list of CPUs, and how many of those are busy.
    pub members: Vec<usize>,
    pub busy: usize,
    /// Positions in the kernel's list of rails.
    pub rails: Vec<usize>,
    /// Whether seeker sets a ceiling, rather than a speed.
    has_ceiling: bool,
    /// Whether its own governor follows the load, rather than wanting the top speed.
    pub follows_load: bool,
    /// Whether that governor has a look pending. It stops looking while nothing changes.
    pub watching: bool,
    /// The step that seeker last wrote, and the ceiling that is really in force.
    pub asked: usize,
    pub ceiling: Khz,
    /// The step that its own governor wants.
    pub wanted: usize,
    /// The share of its fastest speed that the power limit allows.
    pub power_level: Both<f64>,
    /// The share of its fastest speed that its voltage would do for, if that is shared.
    pub voltage_level: Both<f64>,
    /// The share of its top speed that the path to memory has reached, and the uncore's speed.
    pub path_level: Both<f64>,
    pub uncore: Both<Option<Khz>>,
    /// The shares of memory's latency that scale with those two.
    memory_shares: [f64; 2],
    /// With the number of CPUs that share its watts.
    grid: Option<(Arc<Grid>, f64)>,
    /// What follows from the fields above, as of the last [`Self::refresh`].
    pub pace: Both<CpuSpeed>,
}

impl RunningClock {
    pub fn new(model: ClockModel, members: Vec<usize>, knob: Knob, hardware: &Hardware) -> Self {
        let top = model.steps.len() - 1;
        let table = PowerTable::new(&model, hardware.quirks.boost);
        let (speed, watts) = table.look_up(table.fastest());
        let pace = CpuSpeed {
            speed,
            step: speed,
            watts,
            point: None,
            cycle_factor: model.cycle_factor,
            stall_factor: 1.0,
            stall_power: hardware.quirks.stall_power,
        };
        let uncore = hardware.uncore.as_ref();
        let top_uncore =
            hardware.grid.as_ref().map_or(uncore.map(|it| it.top()), |it| it.top().uncore);
        let mut clock = Self {
            model,
            table,
            members,
            busy: 0,
            rails: Vec::new(),
            has_ceiling: knob == Knob::Ceiling,
            follows_load: knob == Knob::Ceiling && hardware.governor == Governor::Ondemand,
            watching: false,
            asked: top,
            ceiling: speed,
            wanted: top,
            power_level: Both::same(1.0),
            voltage_level: Both::same(0.0),
            path_level: Both::same(1.0),
            uncore: Both::same(top_uncore),
            memory_shares: [hardware.quirks.memory_share, uncore.map_or(0.0, |it| it.memory_share)],
            grid: hardware.grid.clone().map(|grid| (grid, hardware.clocks.len() as f64)),
            pace: Both::same(pace),
        };
        clock.refresh();
        clock
    }

    /// The top step's figure.
    pub fn top(&self) -> Khz {
        self.model.steps[self.model.steps.len() - 1]
    }

    /// The speed that a step stands for: the top one hides the boost.
    pub fn speed_of(&self, step: usize) -> Khz {
        let speed = self.model.steps[step];
        if speed == self.top() { self.table.fastest() } else { speed }
    }

    /// What the scheduler takes it to have, as a share of its top speed.
    pub fn capacity(&self) -> f64 {
        if self.has_ceiling { self.model.steps[self.asked].hz() / self.top().hz() } else { 1.0 }
    }

    /// Its speed as a share of its fastest, if any of its CPUs is busy.
    pub fn levels(&self) -> Option<Both<f64>> {
        (self.busy > 0).then(|| self.pace.map(|pace| pace.speed.hz() / self.table.fastest().hz()))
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

    pub fn refresh(&mut self) {
        self.pace = self.pace_on(None);
    }

    /// Its pace for work that has a grid of its `own`, or else for any other.
    pub fn pace_on(&self, own: Option<&Grid>) -> Both<CpuSpeed> {
        let (wanted, Both { actual, base }) = (self.speed_of(self.wanted), self.uncore);
        Both {
            actual: self.pace_under(wanted.min(self.ceiling), actual, own, |both| both.actual),
            base: self.pace_under(wanted, base, own, |both| both.base),
        }
    }

    fn pace_under(
        &self,
        ceiling: Khz,
        uncore: Option<Khz>,
        own: Option<&Grid>,
        side: impl Fn(Both<f64>) -> f64,
    ) -> CpuSpeed {
        let speed = ceiling.min(self.table.speed_at(side(self.power_level)));
        let (step, mut watts) = self.table.look_up(speed);
        let supplied = self.table.speed_at(side(self.voltage_level));
        if supplied > speed {
            // The voltage sets the energy of a cycle.
            let per_cycle = self.table.look_up(supplied).1.0 / supplied.hz();
            watts.0 = watts.0.max(per_cycle * speed.hz());
        }
        let (path, [path_share, uncore_share]) = (side(self.path_level), self.memory_shares);
        let pace = CpuSpeed { speed, step, watts, ..self.pace.actual };
        if let Some((grid, cpus)) = &self.grid {
            let grid = own.unwrap_or(grid);
            let (nearest, point) = grid.at(speed, uncore);
            let late = |speed| grid.memory_path_seconds(speed, path_share);
            let seconds = point.seconds + late(self.table.speed_at(path)) - late(speed);
            let (watts, stall_factor) = (Watts(point.watts / cpus), seconds / grid.top().seconds);
            return CpuSpeed { watts, stall_factor, point: Some(nearest), ..pace };
        }
        let uncore = self.uncore.base.zip(uncore).map_or(1.0, |(top, now)| top.hz() / now.hz());
        let stall_factor = 1.0 + path_share * (1.0 / path - 1.0) + uncore_share * (uncore - 1.0);
        CpuSpeed { stall_factor, ..pace }
    }
}
