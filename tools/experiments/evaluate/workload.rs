//! One workload's measured sweep, and what any sharing of its work among the speeds comes to.

use seeker_core::{Khz, Slowdown};
use seeker_sim::Vices;
use serde::Serialize;

/// The whole of the work at one speed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub khz: Khz,
    pub seconds: f64,
    pub watts: f64,
    pub ipc: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: String,
    pub threads: Option<u32>,
    /// Slowest first, and never empty.
    pub points: Vec<Point>,
}

/// Time added and energy saved, as fractions of those at the top speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub slowdown: f64,
    pub saving: f64,
}

impl Workload {
    pub fn top(&self) -> &Point {
        self.points.last().expect("a workload has a point")
    }

    /// For a speed in the table's range: the position of the nearest point, and a point for that
    /// very speed, on the straight line between its neighbours.
    pub fn at(&self, khz: Khz) -> (usize, Point) {
        let above = self.points.partition_point(|point| point.khz < khz);
        let high = self.points[above];
        if high.khz == khz {
            return (above, high);
        }
        let low = self.points[above - 1];
        let share = (khz.hz() - low.khz.hz()) / (high.khz.hz() - low.khz.hz());
        let seconds = low.seconds + share * (high.seconds - low.seconds);
        let watts = low.watts + share * (high.watts - low.watts);
        (above - usize::from(share < 0.5), Point { khz, seconds, watts, ipc: None })
    }

    /// The part of the time added at this speed that is put down to a slower memory path.
    pub fn memory_path_seconds(&self, khz: Khz, vices: &Vices) -> f64 {
        let top = self.top();
        let (level, added) = (khz.hz() / top.khz.hz(), self.at(khz).1.seconds - top.seconds);
        if added <= 0.0 || vices.memory_share == 0.0 {
            return 0.0;
        }
        // With `stalls` of the top row's seconds spent waiting for memory, and the rest scaling:
        //   added = (seconds − stalls) × (1/level − 1) + stalls × (stall factor − 1).
        let (core, path) = (1.0 / level - 1.0, vices.stall_factor(level) - 1.0);
        let stalls = (top.seconds * core - added) / (core - path);
        (stalls * path).clamp(0.0, added)
    }

    /// Of doing each share of the work at its point.
    pub fn outcome<'a>(&self, shares: impl IntoIterator<Item = (&'a Point, f64)>) -> Outcome {
        let top = self.top();
        let mut outcome = Outcome::default();
        for (point, share) in shares {
            let time = point.seconds / top.seconds;
            outcome.slowdown += share * (time - 1.0);
            outcome.saving += share * (1.0 - time * point.watts / top.watts);
        }
        outcome
    }

    /// Under a fixed ceiling, if it was measured at or below that.
    pub fn under(&self, ceiling: Khz) -> Option<Outcome> {
        let point = self.points.iter().rfind(|point| point.khz <= ceiling)?;
        Some(self.outcome([(point, 1.0)]))
    }

    /// Of the least-energy speed, or mix of two, within the budget.
    pub fn oracle(&self, budget: Slowdown) -> Outcome {
        let limit = self.top().seconds * (1.0 + budget.fraction());
        let within = self.points.iter().filter(|point| point.seconds <= limit);
        let pairs = within.flat_map(|quick| self.points.iter().map(move |other| (quick, other)));
        let mixes = pairs.map(|(quick, other)| {
            let over = other.seconds > limit;
            let share =
                if over { (limit - quick.seconds) / (other.seconds - quick.seconds) } else { 1.0 };
            self.outcome([(other, share), (quick, 1.0 - share)])
        });
        mixes.max_by(|a, b| a.saving.total_cmp(&b.saving)).unwrap_or_default()
    }
}

/// The one ceiling that saves most over all the workloads while it keeps each within the budget.
pub fn best_fixed(workloads: &[Workload], budget: Slowdown) -> Option<Khz> {
    let mut speeds: Vec<_> =
        workloads.iter().flat_map(|w| &w.points).map(|point| point.khz).collect();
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
        let point = |&(khz, seconds, watts)| Point { khz: Khz(khz), seconds, watts, ipc: None };
        Workload { name: String::new(), threads: None, points: points.iter().map(point).collect() }
    }

    #[test]
    fn the_memory_paths_part_is_never_more_than_the_table_shows() {
        let vices = Vices { memory_share: 0.2, ..Vices::default() };
        // At half speed, work that stalls for half of its time adds 50 s in the core and 10 s there.
        for (seconds, want) in [(160.0, 10.0), (200.0, 0.0), (105.0, 5.0), (99.0, 0.0)] {
            let workload = workload(&[(1, seconds, 5.0), (2, 100.0, 10.0)]);
            let got = workload.memory_path_seconds(Khz(1), &vices);
            assert!((got - want).abs() < 1e-9, "{seconds}: {got}");
        }
    }

    #[test]
    fn a_speed_between_two_rows_lies_on_the_line_between_them() {
        let (nearest, point) = workload(&[(10, 200.0, 4.0), (50, 100.0, 8.0)]).at(Khz(20));
        assert_eq!((nearest, point.seconds, point.watts), (0, 175.0, 5.0));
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
}
