//! Reads tables of frequency sweeps, and traces of instruction rates.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use seeker_core::{Khz, Watts};
use seeker_sim::{Grid, Point, Rhythm};
use seeker_toolkit::{Column, Row, Table, warn};

use super::workload::Workload;

const MOST_WORKLOADS: usize = 10_000;
const MOST_SPEEDS: usize = 256;
/// For one workload, with the uncore's speeds and repeated runs.
const MOST_ROWS: usize = 4096;
const MOST_REMARKS: usize = 8;
const MOST_SPANS: usize = 10_000_000;
/// From 10 MHz to 100 GHz. A figure outside is in some other unit.
const KHZ: RangeInclusive<f64> = 1e4..=1e8;
/// Beyond these, the arithmetic would lose its meaning.
const POSITIVE: RangeInclusive<f64> = 1e-9..=1e24;

fn positive(row: &Row, column: Column) -> Result<f64> {
    let number = row.number(column)?;
    match number {
        _ if POSITIVE.contains(&number) => Ok(number),
        ..=0.0 => Err(row.error(column, format_args!("{number} must be above 0"))),
        _ => Err(row.error(column, format_args!("{number:e} is outside 1e-9 to 1e24"))),
    }
}

/// `None` where it was not measured.
fn count(row: &Row, column: Option<Column>) -> Result<Option<f64>> {
    column.zip(row.optional_number(column)?).map(|(column, _)| positive(row, column)).transpose()
}

fn frequency(row: &Row, column: Column) -> Result<Khz> {
    match row.number(column)? {
        khz if KHZ.contains(&khz) => Ok(Khz(khz.round() as u32)),
        khz => Err(row.error(column, format_args!("{khz} is not in kHz; 2.4 GHz is 2400000"))),
    }
}

fn threads(row: &Row, column: Option<Column>) -> Result<Option<u32>> {
    let whole = |(column, count): (Column, f64)| match f64::from(count as u32) == count {
        true => Ok(count as u32),
        false => Err(row.error(column, format_args!("{count} is not a whole number"))),
    };
    column.zip(count(row, column)?).map(whole).transpose()
}

/// One point for some runs at the same speeds: the median of their times, and of their watts.
fn median(runs: &[Point]) -> Point {
    let middle = |figure: fn(&Point) -> Option<f64>| {
        let mut all: Vec<_> = runs.iter().filter_map(figure).collect();
        all.sort_by(f64::total_cmp);
        Some((all.get(all.len() / 2)? + all[(all.len() - 1) / 2]) / 2.0)
    };
    Point {
        seconds: middle(|run| Some(run.seconds)).unwrap_or_default(),
        watts: middle(|run| Some(run.watts)).unwrap_or_default(),
        ipc: middle(|run| run.ipc),
        ..runs[0]
    }
}

/// One workload's rows.
#[derive(Default)]
struct Rows {
    count: usize,
    by_speeds: BTreeMap<Khz, BTreeMap<Option<Khz>, Vec<Point>>>,
}

/// The sweeps of a table, in order of their first rows. Its watts leave out the `platform`'s.
pub fn workloads(path: &Path, platform: Watts) -> Result<Vec<Workload>> {
    let (mut table, [name, khz, seconds, watts]) =
        Table::open(path, ["workload", "freq_khz", "seconds", "watts"])?;
    let (copies, uncore) = (table.column("threads")?, table.column("uncore_khz")?);
    let (instructions, cycles) = (table.column("instructions")?, table.column("cycles")?);
    let (mut sweeps, mut places) = (Vec::new(), HashMap::new());
    while let Some(row) = table.next_row()? {
        ensure!(!row.name(name)?.is_empty(), row.error(name, "it is empty; name the workload"));
        let counts = count(&row, instructions)?.zip(count(&row, cycles)?);
        let given = uncore.zip(row.optional_number(uncore)?);
        let point = Point {
            khz: frequency(&row, khz)?,
            uncore: given.map(|(column, _)| frequency(&row, column)).transpose()?,
            seconds: positive(&row, seconds)?,
            watts: positive(&row, watts)?,
            ipc: counts.map(|(instructions, cycles)| instructions / cycles),
        };
        let key = (row.text(name).to_owned(), threads(&row, copies)?);
        let place = *places.entry(key).or_insert_with_key(|key| {
            sweeps.push((key.clone(), point.uncore.is_some(), Rows::default()));
            sweeps.len() - 1
        });
        let too_many = format_args!("a table may hold {MOST_WORKLOADS} workloads; split it");
        ensure!(place < MOST_WORKLOADS, row.error(name, too_many));
        let (_, has_uncore, rows) = &mut sweeps[place];
        if let Some(column) = uncore.filter(|_| *has_uncore != point.uncore.is_some()) {
            return Err(row.error(column, "give it in all of a workload's rows, or in none"));
        }
        rows.count += 1;
        rows.by_speeds.entry(point.khz).or_default().entry(point.uncore).or_default().push(point);
        let too_many =
            format_args!("a workload may have {MOST_SPEEDS} frequencies, and {MOST_ROWS} rows");
        ensure!(
            rows.by_speeds.len() <= MOST_SPEEDS && rows.count <= MOST_ROWS,
            row.error(khz, too_many)
        );
    }
    let workload = |((name, threads), _, rows): (_, _, Rows)| {
        let points = rows.by_speeds.values().flat_map(BTreeMap::values).map(|runs| median(runs));
        Workload { name, threads, grid: Grid { points: points.collect() }, platform }
    };
    let mut workloads: Vec<_> = sweeps.into_iter().map(workload).collect();
    ensure!(!workloads.is_empty(), "{}: the table has a header but no rows", path.display());
    let is_sweep = |workload: &Workload| workload.grid.points.len() > 1;
    let has_sweeps = workloads.iter().any(is_sweep);
    let remarks = workloads.iter().filter_map(|workload| remark(workload, has_sweeps));
    remarks
        .take(MOST_REMARKS)
        .for_each(|it| warn(format_args!("seeker: {}: {it}", path.display())));
    workloads.retain(|workload| is_sweep(workload) || !has_sweeps);
    Ok(workloads)
}

/// What a user should know of a workload's rows, in a table that `has_sweeps` or not.
fn remark(workload: &Workload, has_sweeps: bool) -> Option<String> {
    let (name, grid) = (&workload.name, &workload.grid);
    if grid.points.len() == 1 {
        let fate = if has_sweeps { "it is left out" } else { "nothing can be saved on it" };
        return Some(format!(
            "{name:?} has only one frequency, so {fate}; if its row belongs to another workload, \
             spell the name alike"
        ));
    }
    let (top, fastest) = (grid.top(), *grid.steps(|point| point.uncore).last()?);
    top.uncore.filter(|&uncore| uncore < fastest).map(|uncore| {
        format!(
            "{name:?} has no row with both top speeds, so it is judged against {} with the uncore \
             at {uncore}; add a row with the uncore at {fastest}",
            top.khz
        )
    })
}

pub fn rhythm(path: &Path) -> Result<Rhythm> {
    let (mut table, [ns, instructions]) = Table::open(path, ["ns", "instructions"])?;
    let mut spans = Vec::new();
    while let Some(row) = table.next_row()? {
        let too_many = format_args!("a trace may have {MOST_SPANS} rows; shorten it");
        ensure!(spans.len() < MOST_SPANS, row.error(ns, too_many));
        let work =
            if row.number(instructions)? == 0.0 { 0.0 } else { positive(&row, instructions)? };
        spans.push((positive(&row, ns)? / 1e9, work));
    }
    Rhythm::new(&spans)
        .with_context(|| format!("{}: the trace has no instructions", path.display()))
}
