//! A real machine's measured time and power for one workload, at each speed.

use seeker_core::Khz;

/// The whole of the work at one speed of the cores, and of the uncore if that was varied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub khz: Khz,
    pub uncore: Option<Khz>,
    pub seconds: f64,
    pub watts: f64,
    pub ipc: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// In order of the cores' speed and then the uncore's, and never empty.
    pub points: Vec<Point>,
}

impl Grid {
    pub fn top(&self) -> &Point {
        self.points.last().expect("a grid has a point")
    }

    /// The speeds of one knob, slowest first.
    pub fn steps(&self, knob: impl Fn(&Point) -> Option<Khz>) -> Vec<Khz> {
        let mut steps: Vec<_> = self.points.iter().filter_map(knob).collect();
        steps.sort_unstable();
        steps.dedup();
        steps
    }

    /// The position of the point at one of the cores' steps. Where it was not measured under that
    /// ceiling on the uncore, the next faster one stands in, or else the fastest.
    fn find(&self, khz: Khz, uncore: Option<Khz>) -> usize {
        let last = self.points.partition_point(|point| point.khz <= khz) - 1;
        self.points.partition_point(|point| (point.khz, point.uncore) < (khz, uncore)).min(last)
    }

    /// The position of the nearest point, and a point for that very speed, on the straight line
    /// between its neighbours.
    pub fn at(&self, khz: Khz, uncore: Option<Khz>) -> (usize, Point) {
        let khz = khz.clamp(self.points[0].khz, self.top().khz);
        let first_above = self.points.partition_point(|point| point.khz < khz);
        let above = self.find(self.points[first_above].khz, uncore);
        let high = self.points[above];
        if high.khz == khz {
            return (above, high);
        }
        let below = self.find(self.points[first_above - 1].khz, uncore);
        let low = self.points[below];
        let share = (khz.hz() - low.khz.hz()) / (high.khz.hz() - low.khz.hz());
        let seconds = low.seconds + share * (high.seconds - low.seconds);
        let watts = low.watts + share * (high.watts - low.watts);
        (if share < 0.5 { below } else { above }, Point { khz, seconds, watts, ipc: None, ..high })
    }

    /// The part of the time added at this speed that is put down to a slower path to memory, if
    /// that `share` of memory's latency follows the cores.
    pub fn memory_path_seconds(&self, khz: Khz, share: f64) -> f64 {
        let top = self.top();
        let added = self.at(khz, top.uncore).1.seconds - top.seconds;
        let stretch = top.khz.hz() / khz.hz() - 1.0;
        if added <= 0.0 || stretch <= 0.0 || share == 0.0 {
            return 0.0;
        }
        // With `stalls` of the top row's seconds spent waiting for memory, and the rest scaling:
        //   added = (seconds − stalls) × stretch + stalls × share × stretch.
        let stalls = (top.seconds - added / stretch) / (1.0 - share);
        (stalls * share * stretch).clamp(0.0, added)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(points: &[(u32, Option<u32>, f64, f64)]) -> Grid {
        let point = |&(khz, uncore, seconds, watts): &(_, Option<_>, _, _)| Point {
            khz: Khz(khz),
            uncore: uncore.map(Khz),
            seconds,
            watts,
            ipc: None,
        };
        Grid { points: points.iter().map(point).collect() }
    }

    #[test]
    fn the_memory_paths_part_is_never_more_than_the_table_shows() {
        // At half speed, work that stalls for half of its time adds 50 s in the core and 10 s there.
        for (seconds, want) in [(160.0, 10.0), (200.0, 0.0), (105.0, 5.0), (99.0, 0.0)] {
            let grid = grid(&[(1, None, seconds, 5.0), (2, None, 100.0, 10.0)]);
            let got = grid.memory_path_seconds(Khz(1), 0.2);
            assert!((got - want).abs() < 1e-9, "{seconds}: {got}");
        }
    }

    #[test]
    fn a_speed_between_two_rows_lies_on_the_line_between_them() {
        let (nearest, point) =
            grid(&[(10, None, 200.0, 4.0), (50, None, 100.0, 8.0)]).at(Khz(20), None);
        assert_eq!((nearest, point.seconds, point.watts), (0, 175.0, 5.0));
    }

    #[test]
    fn a_pair_that_was_not_measured_has_the_next_faster_uncore() {
        let pairs =
            [(1, 1), (1, 2), (2, 1), (2, 3)].map(|(khz, uncore)| (khz, Some(uncore), 1.0, 1.0));
        let found =
            [(1, 3), (2, 1), (2, 2)].map(|(khz, it)| grid(&pairs).at(Khz(khz), Some(Khz(it))).0);
        assert_eq!(found, [1, 2, 3]);
    }
}
