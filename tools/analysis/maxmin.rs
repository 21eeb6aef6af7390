//! `seeker maxmin`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use seeker_toolkit::NumberTable;

use crate::numbers::NumberFile;

/// Find the envelope of several tables: the greatest and the least of each cell
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker maxmin mcf run1.csv run2.csv run3.csv     writes mcf.max and mcf.min")]
pub struct Options {
    /// The results go to OUT.max and OUT.min
    #[arg(value_name = "OUT")]
    output: OsString,
    /// Tables with the same columns: a header and rows of numbers
    #[arg(value_name = "IN", required = true, num_args = 2..)]
    inputs: Vec<PathBuf>,
    /// Accepted for symmetry with the other tools; it changes nothing
    #[arg(long)]
    legacy: bool,
}

/// Where `table` has each of `first`'s columns: by name if it has the same ones, else by position.
fn columns(first: &NumberTable, table: &NumberTable) -> Vec<usize> {
    let by_name = first.header().zip(table.header()).and_then(|(wanted, own)| {
        let find = |name| own.iter().position(|other| other == name);
        let places: Vec<_> = wanted.iter().map(find).collect::<Option<_>>()?;
        (0..own.len()).all(|place| places.contains(&place)).then_some(places)
    });
    by_name.unwrap_or_else(|| (0..first.width()).collect())
}

pub fn run(options: &Options) -> Result<()> {
    let tables = options.inputs.iter().map(|path| NumberTable::open(path));
    let mut tables = tables.collect::<Result<Vec<_>>>()?;
    let mut orders = Vec::new();
    for table in &tables {
        let (first, found, wanted) = (&tables[0], table.width(), tables[0].width());
        let (name, other) = (table.name(), first.name());
        ensure!(found > 0, "{name} is empty");
        ensure!(found == wanted, "{name} has {found} columns, but {other} has {wanted}");
        orders.push(columns(first, table));
    }
    let create = |ending| {
        let mut path = options.output.clone();
        path.push(ending);
        NumberFile::create(path.as_ref(), tables[0].header())
    };
    let (mut greatest, mut least) = (create(".max")?, create(".min")?);
    loop {
        let mut bounds: Vec<(f64, f64)> = Vec::new();
        for (table, order) in tables.iter_mut().zip(&orders) {
            let Some(row) = table.next_row()? else { continue };
            bounds.resize(order.len(), (f64::MIN, f64::MAX));
            for ((max, min), &column) in bounds.iter_mut().zip(order) {
                (*max, *min) = (max.max(row[column]), min.min(row[column]));
            }
        }
        if bounds.is_empty() {
            return greatest.commit().and_then(|()| least.commit());
        }
        greatest.row(bounds.iter().map(|bound| bound.0))?;
        least.row(bounds.iter().map(|bound| bound.1))?;
    }
}
