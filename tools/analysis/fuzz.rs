//! What must hold for any text. `fuzz/` runs these for long, and the tests briefly.

use std::io::Cursor;

use anyhow::Result;
use seeker_toolkit::{Lines, NumberTable, Table};

use crate::csv2tsv;
pub use crate::pull::fuzz::ascii_log;

pub(crate) fn lines(bytes: &[u8]) -> Lines {
    Lines::new("input", Cursor::new(bytes.to_vec()))
}

fn numbers(bytes: &[u8]) -> Result<Vec<Vec<f64>>> {
    let mut table = NumberTable::new(lines(bytes))?;
    let rows = std::iter::from_fn(|| table.next_row().transpose()).collect::<Result<Vec<_>>>()?;
    assert!(table.header().is_none_or(|header| header.len() == table.width()));
    assert!(rows.iter().all(|row| row.len() == table.width() && row.iter().all(|n| n.is_finite())));
    Ok(rows)
}

fn named(bytes: &[u8]) -> Result<()> {
    let (mut table, [name, count]) = Table::new(lines(bytes), ["a", "b"])?;
    let (optional, mut last_line) = (table.column("c")?, 0);
    while let Some(row) = table.next_row()? {
        assert!(row.line() > std::mem::replace(&mut last_line, row.line()));
        row.name(name)?;
        assert!(row.number(count)?.is_finite());
        row.optional_number(optional)?;
    }
    Ok(())
}

/// Rows are even and finite, and an error names the file and holds no control character.
pub fn table(bytes: &[u8]) {
    let converted = csv2tsv::convert(lines(bytes), "\t", &mut Vec::new());
    for error in [numbers(bytes).err(), named(bytes).err(), converted.err()].into_iter().flatten() {
        let message = error.to_string();
        assert!(message.starts_with("input") && !message.contains(char::is_control), "{message:?}");
    }
    // What was read can be written plainly and read again.
    if let Ok(rows) = numbers(bytes) {
        let line = |row: &Vec<f64>| Vec::from_iter(row.iter().map(|n| format!("{n:e}"))).join(",");
        let plain = Vec::from_iter(rows.iter().map(line)).join("\n");
        assert_eq!(numbers(plain.as_bytes()).unwrap(), rows);
    }
}

#[test]
fn mutated_text_is_read_or_refused() {
    seeker_testkit::mutants("table").for_each(|bytes| table(&bytes));
    seeker_testkit::mutants("ascii_log").take(400).for_each(|bytes| ascii_log(&bytes));
}
