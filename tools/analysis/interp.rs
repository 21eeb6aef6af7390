//! `seeker interp`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use seeker_toolkit::NumberTable;

use crate::numbers::{DECIMALS, NumberFile};

/// Resample a task's timeline evenly in instructions
///
/// Runs of one program at different speeds then line up row by row.
#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  seeker interp out/mcf.sch mcf.csv 100
  seeker interp out/mcf.sch - 50 --along ref-cycles --columns ipc,requested,given"
)]
pub struct Options {
    /// A .sch file from `seeker pull`, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The table to write, or - for standard output
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The distance between rows, in millions of instructions unless --along or --unit is given
    #[arg(value_parser = positive)]
    step: f64,
    /// What the rows are evenly spaced in
    #[arg(long, value_enum, default_value = "instructions")]
    along: Axis,
    /// The count that STEP and the first column are multiples of
    #[arg(long, value_name = "N", value_parser = positive, default_value = "1000000")]
    unit: f64,
    /// The values to resample
    #[arg(long, value_enum, value_delimiter = ',', default_value = "ipc,ref-ipc,state")]
    columns: Vec<Quantity>,
    /// Digits after the decimal point
    #[arg(long, value_name = "N", default_value_t = DECIMALS)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=17))]
    decimals: u8,
    /// Separate the numbers by a space, as the original program did
    #[arg(long)]
    legacy: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Axis {
    Instructions,
    RefCycles,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Quantity {
    Ipc,
    RefIpc,
    State,
    Requested,
    Given,
    Cpu,
    Interval,
}

/// The columns of a .sch file.
const WIDTH: usize = 10;
const INSTRUCTIONS: usize = 3;
const REF_CYCLES: usize = 4;

impl Quantity {
    fn title(self) -> &'static str {
        match self {
            Self::Ipc => "RE_IPC",
            Self::RefIpc => "RF_IPC",
            Self::State => "STATE",
            Self::Requested => "REQUESTED",
            Self::Given => "GIVEN",
            Self::Cpu => "CPU",
            Self::Interval => "INTERVAL",
        }
    }

    fn of(self, row: &[f64]) -> f64 {
        match self {
            Self::Interval => row[2],
            Self::RefIpc => row[INSTRUCTIONS] / row[REF_CYCLES],
            Self::Cpu => row[5],
            Self::Ipc => row[6],
            Self::State => row[7],
            Self::Requested => row[8],
            Self::Given => row[9],
        }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&number: &f64| number > 0.0 && number.is_finite());
    number.ok_or("it must be a number above 0, with a point for decimals: 2.5")
}

pub fn run(options: &Options) -> Result<()> {
    // A step of 0.07 million must be exactly 70,000, or it could fall just short of the last point.
    let stride = (options.step * options.unit * 1e3).round() / 1e3;
    if stride < 1.0 {
        crate::wrong_usage("STEP times --unit must be at least 1");
    }
    let mut table = NumberTable::open(&options.input)?;
    let (axis, title) = match options.along {
        Axis::Instructions => (INSTRUCTIONS, "INSTR"),
        Axis::RefCycles => (REF_CYCLES, "REF_CYCLES"),
    };
    let titles = [title].into_iter().chain(options.columns.iter().map(|column| column.title()));
    let titles: Vec<_> = titles.map(String::from).collect();
    let mut out = NumberFile::create(&options.output, Some(&titles))?;
    (out.separator, out.decimals) = (if options.legacy { " " } else { "," }, options.decimals);

    let (mut start, mut before, mut steps) = (0.0, vec![0.0; options.columns.len()], 1.0);
    while let Some(row) = table.next_row()? {
        let (place, found) = (|| table.place(), row.len());
        ensure!(found == WIDTH, "{}: {found} fields, but a .sch file has {WIDTH}", place());
        ensure!((0.0..2e19).contains(&row[axis]), "{}: {:e} is no count", place(), row[axis]);
        let after: Vec<_> = options.columns.iter().map(|column| column.of(&row)).collect();
        ensure!(
            after.iter().all(|value| value.is_finite()),
            "{}: no reference cycles, so RF_IPC is unknown; leave it out with --columns ipc,state",
            place()
        );
        let end = start + row[axis];
        while steps * stride < end {
            let share = (steps * stride - start) / (end - start);
            let values = before.iter().zip(&after).map(|(a, b)| a + (b - a) * share);
            out.row([steps * stride / options.unit].into_iter().chain(values))?;
            steps += 1.0;
        }
        (start, before) = (end, after);
    }
    out.commit()
}
