//! `seeker maxmin`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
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

/// Where `own` has each of the `wanted` names, if `key` pairs them one to one.
fn pair(wanted: &[String], own: &[String], key: fn(&str) -> String) -> Option<Vec<usize>> {
    if wanted.iter().zip(own).all(|(a, b)| key(a) == key(b)) {
        return Some((0..own.len()).collect());
    }
    let mut places: HashMap<_, _> = own.iter().map(|name| key(name)).zip(0..).collect();
    wanted.iter().map(|name| places.remove(&key(name))).collect()
}

/// Where `table` has each of `model`'s columns: by name, or by position if it has no header.
fn columns(model: &NumberTable, table: &NumberTable) -> Result<Vec<usize>> {
    let Some((wanted, own)) = model.header().zip(table.header()) else {
        return Ok((0..model.width()).collect());
    };
    // Exact names come first, since `t` and `T` may be two columns.
    let places = pair(wanted, own, str::to_owned).or_else(|| pair(wanted, own, str::to_lowercase));
    places.with_context(|| {
        let names: HashSet<_> = own.iter().map(|name| name.to_lowercase()).collect();
        let (name, other) = (table.name(), model.name());
        match wanted.iter().find(|name| !names.contains(&name.to_lowercase())) {
            Some(column) => format!(
                "the header of {name} lacks the column {column:?}, which {other} has; \
                 give both the same names, or remove a header to pair the columns by position"
            ),
            None => format!("the header of {other} has a name twice; rename one of them"),
        }
    })
}

pub fn run(options: &Options) -> Result<()> {
    let tables = options.inputs.iter().map(|path| NumberTable::open(path));
    let mut tables = tables.collect::<Result<Vec<_>>>()?;
    let model = tables.iter().find(|table| table.header().is_some()).unwrap_or(&tables[0]);
    for table in &tables {
        let (first, found, wanted) = (&tables[0], table.width(), tables[0].width());
        let (name, other) = (table.name(), first.name());
        ensure!(found > 0, "{name} is empty");
        ensure!(found == wanted, "{name} has {found} columns, but {other} has {wanted}");
    }
    let orders = tables.iter().map(|table| columns(model, table)).collect::<Result<Vec<_>>>()?;
    let create = |ending| {
        let mut path = options.output.clone();
        path.push(ending);
        NumberFile::create(path.as_ref(), model.header())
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
