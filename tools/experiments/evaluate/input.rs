//! Reads tables of frequency sweeps, and traces of instruction rates.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use seeker_core::Khz;
use seeker_toolkit::{Column, Row, Table, warn};

use super::rhythm::Rhythm;
use super::workload::{Point, Workload};

const MOST_WORKLOADS: usize = 10_000;
const MOST_SPEEDS: usize = 256;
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

/// The sweeps of a table, in order of their first rows.
pub fn workloads(path: &Path) -> Result<Vec<Workload>> {
    let (mut table, [name, khz, seconds, watts]) =
        Table::open(path, ["workload", "freq_khz", "seconds", "watts"])?;
    let copies = table.column("threads")?;
    let (instructions, cycles) = (table.column("instructions")?, table.column("cycles")?);
    let (mut workloads, mut places) = (Vec::new(), HashMap::new());
    while let Some(row) = table.next_row()? {
        ensure!(!row.name(name)?.is_empty(), row.error(name, "it is empty; name the workload"));
        let counts = count(&row, instructions)?.zip(count(&row, cycles)?);
        let point = Point {
            khz: frequency(&row, khz)?,
            seconds: positive(&row, seconds)?,
            watts: positive(&row, watts)?,
            ipc: counts.map(|(instructions, cycles)| instructions / cycles),
        };
        let key = (row.text(name).to_owned(), threads(&row, copies)?);
        let place = *places.entry(key).or_insert_with_key(|(name, threads)| {
            workloads.push(Workload { name: name.clone(), threads: *threads, points: Vec::new() });
            workloads.len() - 1
        });
        let too_many = format_args!("a table may hold {MOST_WORKLOADS} workloads; split it");
        ensure!(place < MOST_WORKLOADS, row.error(name, too_many));
        let points = &mut workloads[place].points;
        let too_many = format_args!("a workload may have {MOST_SPEEDS} frequencies");
        ensure!(points.len() < MOST_SPEEDS, row.error(khz, too_many));
        let Err(at) = points.binary_search_by_key(&point.khz, |point| point.khz) else {
            let (name, speed) = (row.text(name), point.khz);
            let cause = format_args!("{name:?} already has a row at {speed}; keep their median");
            return Err(row.error(khz, cause));
        };
        points.insert(at, point);
    }
    ensure!(!workloads.is_empty(), "{}: the table has a header but no rows", path.display());
    if let Some(lone) = workloads.iter().find(|workload| workload.points.len() == 1) {
        warn(format_args!(
            "seeker: {}: {:?} has only one frequency, so nothing can be saved on it; \
             if its row belongs to another workload, spell the name alike",
            path.display(),
            lone.name
        ));
    }
    Ok(workloads)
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
