//! `seeker smooth`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use seeker_toolkit::NumberTable;

use crate::numbers::NumberFile;

/// The most numbers in the windows of all columns together.
const MAX_HELD: usize = 1 << 25;

/// Replace each row of a table by the mean of its neighbours
#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  seeker smooth mcf.csv mcf-smooth.csv 5
  seeker interp out/mcf.sch - 100 | seeker smooth - - 5"
)]
pub struct Options {
    /// A header and rows of numbers, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The table to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// How many rows on each side to take in
    #[arg(value_name = "W", value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    reach: u32,
    /// Weigh by a triangle and take rows beyond the ends as 0, as the original program did
    #[arg(long)]
    legacy: bool,
}

/// The sum of a queue, in constant time per value. It never subtracts, so a huge value leaves no
/// rounding error behind it.
#[derive(Clone, Default)]
struct Window {
    newer: Vec<f64>,
    newer_sum: f64,
    /// Running sums, from the newest of the older values to the oldest.
    older: Vec<f64>,
}

impl Window {
    fn len(&self) -> usize {
        self.newer.len() + self.older.len()
    }

    fn sum(&self) -> f64 {
        self.newer_sum + self.older.last().unwrap_or(&0.0)
    }

    /// Adds `value`, if there is one, and drops the oldest value if more than `most` are left.
    fn slide(&mut self, value: Option<f64>, most: usize) -> f64 {
        self.newer.extend(value);
        self.newer_sum += value.unwrap_or(0.0);
        if self.len() > most {
            if self.older.is_empty() {
                let mut sum = 0.0;
                self.older.extend(self.newer.drain(..).rev().map(|value| {
                    sum += value;
                    sum
                }));
                self.newer_sum = 0.0;
            }
            self.older.pop();
        }
        self.sum()
    }
}

/// One column's filter. What it returns is the result for the row `reach` before the one given.
#[derive(Clone, Default)]
struct Filter {
    reach: usize,
    triangular: bool,
    windows: [Window; 2],
    past_end: usize,
}

impl Filter {
    /// `None` stands for a row beyond the last.
    fn next(&mut self, value: Option<f64>) -> f64 {
        let ([first, second], side) = (&mut self.windows, self.reach + 1);
        if self.triangular {
            // A triangle is one box after another.
            let once = first.slide(value.or(Some(0.0)), side);
            return second.slide(Some(once), side) / (side as f64).powi(2);
        }
        self.past_end += usize::from(value.is_none());
        first.slide(value, self.reach + side - self.past_end) / first.len() as f64
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut table = NumberTable::open(&options.input)?;
    let (reach, width) = (options.reach as usize, table.width());
    ensure!(width > 0, "{} is empty", table.name());
    ensure!(
        (2 * reach + 1) * width <= MAX_HELD,
        "{}: {width} columns with W = {reach} are past the limit of {MAX_HELD} numbers; lower W",
        table.name()
    );
    let mut out = NumberFile::create(&options.output, table.header())?;
    let mut filters =
        vec![Filter { reach, triangular: options.legacy, ..Filter::default() }; width];
    let mut early = reach;
    let mut feed = |row: Option<&[f64]>| {
        let columns = filters.iter_mut().enumerate();
        let results = columns.map(|(column, filter)| filter.next(row.map(|row| row[column])));
        if early == 0 {
            return out.row(results);
        }
        early -= 1;
        results.for_each(drop);
        Ok(())
    };
    while let Some(row) = table.next_row()? {
        feed(Some(&row))?;
    }
    (0..reach).try_for_each(|_| feed(None))?;
    out.commit()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn smooth(column: &[f64], reach: usize, triangular: bool) -> Vec<f64> {
        let mut filter = Filter { reach, triangular, ..Filter::default() };
        let values = column.iter().copied().map(Some).chain(vec![None; reach]);
        values.map(|value| filter.next(value)).collect::<Vec<_>>().split_off(reach)
    }

    #[test]
    fn a_huge_value_leaves_no_trace_outside_its_window() {
        assert_eq!(smooth(&[1e30, 1.0, 2.0, 3.0, 4.0], 1, false)[2..], [2.0, 3.0, 3.5]);
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(300))]
        #[test]
        fn both_filters_equal_their_definitions(
            column in prop::collection::vec(-100.0..100.0, 0..20),
            reach in 0..25_usize,
        ) {
            let (plain, legacy) = (smooth(&column, reach, false), smooth(&column, reach, true));
            prop_assert_eq!((plain.len(), legacy.len()), (column.len(), column.len()));
            for i in 0..column.len() {
                let near = i.saturating_sub(reach)..column.len().min(i + reach + 1);
                let mean = column[near.clone()].iter().sum::<f64>() / near.len() as f64;
                let weighed: f64 = near.map(|k| (reach + 1 - k.abs_diff(i)) as f64 * column[k]).sum();
                prop_assert!((plain[i] - mean).abs() < 1e-9);
                prop_assert!((legacy[i] - weighed / (reach + 1).pow(2) as f64).abs() < 1e-9);
            }
        }
    }
}
