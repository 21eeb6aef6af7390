//! One workload's measured sweep, and what any sharing of its work among the speeds comes to.

use seeker_core::{Khz, Slowdown, Watts};
use seeker_sim::{Grid, Point};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: String,
    pub threads: Option<u32>,
    pub grid: Grid,
    /// The draw that the grid's watts leave out.
    pub platform: Watts,
}

/// Time added and energy saved, as fractions of those at the top speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub slowdown: f64,
    pub saving: f64,
}

impl Workload {
    /// Of a run that took this share of the top speed's `energy`, by the grid's watts.
    pub fn outcome(&self, slowdown: f64, energy: f64) -> Outcome {
        let platform = self.platform.0 / (self.platform.0 + self.grid.top().watts);
        Outcome { slowdown, saving: (1.0 - energy) * (1.0 - platform) - slowdown * platform }
    }

    /// Of doing each share of the work at its point.
    fn mixed<'a>(&self, shares: impl IntoIterator<Item = (&'a Point, f64)>) -> Outcome {
        let (top, mut slowdown, mut energy) = (self.grid.top(), 0.0, 0.0);
        for (point, share) in shares {
            let time = point.seconds / top.seconds;
            slowdown += share * (time - 1.0);
            energy += share * time * point.watts / top.watts;
        }
        self.outcome(slowdown, energy)
    }

    /// Under a fixed ceiling on the cores, if it was measured at or below that.
    pub fn under(&self, ceiling: Khz) -> Option<Outcome> {
        let point = self.grid.points.iter().rfind(|point| point.khz <= ceiling)?;
        Some(self.mixed([(point, 1.0)]))
    }

    /// Of the least-energy point, or mix of two, within the budget.
    pub fn oracle(&self, budget: Slowdown) -> Outcome {
        let (points, limit) =
            (&self.grid.points, self.grid.top().seconds * (1.0 + budget.fraction()));
        let within = points.iter().filter(|point| point.seconds <= limit);
        let pairs = within.flat_map(|quick| points.iter().map(move |other| (quick, other)));
        let mixes = pairs.map(|(quick, other)| {
            let over = other.seconds > limit;
            let share =
                if over { (limit - quick.seconds) / (other.seconds - quick.seconds) } else { 1.0 };
            self.mixed([(other, share), (quick, 1.0 - share)])
        });
        mixes.max_by(|a, b| a.saving.total_cmp(&b.saving)).unwrap_or_default()
    }
}

/// The one ceiling that saves most over all the workloads while it keeps each within the budget.
pub fn best_fixed(workloads: &[Workload], budget: Slowdown) -> Option<Khz> {
    let mut speeds: Vec<_> =
        workloads.iter().flat_map(|w| &w.grid.points).map(|point| point.khz).collect();
    speeds.sort_unstable();
    speeds.dedup();
    let saving = |ceiling| -> Option<f64> {
        let outcomes = workloads.iter().map(|workload| workload.under(ceiling));
        outcomes.map(|o| o.filter(|o| o.slowdown <= budget.fraction()).map(|o| o.saving)).sum()
    };
    let allowed = speeds.into_iter().filter_map(|ceiling| Some((ceiling, saving(ceiling)?)));
    allowed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(ceiling, _)| ceiling)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(points: &[(u32, f64, f64)]) -> Workload {
        let point = |&(khz, seconds, watts)| Point {
            khz: Khz(khz),
            uncore: None,
            seconds,
            watts,
            ipc: None,
        };
        let grid = Grid { points: points.iter().map(point).collect() };
        Workload { name: String::new(), threads: None, grid, platform: Watts(0.0) }
    }

    #[test]
    fn the_oracle_mixes_two_speeds_and_a_fixed_speed_suits_all() {
        let easy = workload(&[(1, 110.0, 5.0), (2, 102.0, 7.0), (3, 100.0, 10.0)]);
        let hard = workload(&[(1, 300.0, 5.0), (2, 104.0, 10.0), (3, 100.0, 10.0)]);
        let budget = "6".parse().unwrap();
        let mixed = easy.oracle(budget);
        assert!((mixed.slowdown - 0.06).abs() < 1e-9 && (mixed.saving - 0.368).abs() < 1e-9);
        assert_eq!(hard.oracle(budget), Outcome::default());
        let both = [easy, hard];
        assert_eq!(best_fixed(&both, budget), Some(Khz(2)));
        assert_eq!(best_fixed(&both, "3".parse().unwrap()), Some(Khz(3)));
    }

    #[test]
    fn the_platform_draws_its_watts_for_longer() {
        let sweep = workload(&[(1, 110.0, 5.0), (2, 100.0, 10.0)]);
        let saving = Workload { platform: Watts(10.0), ..sweep }.under(Khz(1)).unwrap().saving;
        assert!((saving - (1.0 - 110.0 * 15.0 / 2000.0)).abs() < 1e-9);
    }
}
