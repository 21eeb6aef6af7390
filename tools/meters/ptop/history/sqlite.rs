//! History in a SQLite file.

use std::path::Path;

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{Connection, TransactionBehavior, params_from_iter};

use super::{Store, sql};
use crate::output::Cell;

fn value(cell: &Cell) -> Value {
    match cell {
        Cell::Absent => Value::Null,
        Cell::Integer(number) => Value::Integer(i64::try_from(*number).unwrap_or(i64::MAX)),
        Cell::Real(number) => Value::Real(*number),
        Cell::Text(text) => Value::Text(text.clone()),
    }
}

pub fn open(path: &Path) -> Result<Store> {
    let mut database = Connection::open(path)?;
    let setup = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    setup.execute(sql::CREATE_VERSION, [])?;
    match setup.query_row(sql::READ_VERSION, [], |row| row.get(0))? {
        Some(version) => sql::check(version)?,
        None => {
            setup.execute(sql::CREATE_ENERGY, [])?;
            setup.execute("INSERT INTO ptop_schema VALUES (?)", [sql::VERSION])?;
        }
    }
    setup.commit()?;
    Ok(Box::new(move |rows| {
        let batch = database.transaction()?;
        let statement = format!("INSERT OR IGNORE {}", sql::into_energy(1, rows[0].len()));
        let mut insert = batch.prepare(&statement)?;
        for row in rows {
            insert.execute(params_from_iter(row.iter().map(value)))?;
        }
        drop(insert);
        Ok(batch.commit()?)
    }))
}
