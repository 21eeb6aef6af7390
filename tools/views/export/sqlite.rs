//! One SQLite database.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use rusqlite::types::Null;
use seeker_logdecode::rows::Value;
use seeker_logdecode::schema::{Kind, Type};
use seeker_toolkit::OutputFile;

pub struct Database {
    connection: Connection,
    /// Indexed by kind.
    inserts: Vec<String>,
    file: OutputFile,
}

/// SQLite keeps the comments, so `.schema` explains each column.
fn definition(kind: Kind) -> String {
    let columns = kind.columns().iter().map(|column| {
        let (of, note) = match column.of {
            Type::Integer => ("INTEGER", ""),
            Type::Real => ("REAL", ""),
            Type::Text => ("TEXT", ""),
            Type::List => ("TEXT", ", as a JSON array"),
        };
        format!("\n  {} {of} /* {}{note} */", column.name, column.about)
    });
    format!("CREATE TABLE {} ({}\n);", kind.name(), columns.collect::<Vec<_>>().join(","))
}

impl Database {
    pub fn create(path: &Path) -> Result<Self> {
        // SQLite would apply the old database's journal to the new one.
        for ending in ["-wal", "-journal"] {
            let mut journal = path.as_os_str().to_owned();
            journal.push(ending);
            ensure!(
                !Path::new(&journal).exists(),
                "{} is in use ({} exists); close it, or give -o another name",
                path.display(),
                journal.display()
            );
        }
        let file = OutputFile::create(path)?;
        let connection =
            Connection::open(file.draft().context("SQLite needs a file, not a pipe")?)?;
        // The draft is dropped after any failure, so it needs no journal.
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN",
        )?;
        connection.set_prepared_statement_cache_capacity(Kind::all().len());
        let mut inserts = Vec::new();
        for &kind in Kind::all() {
            connection.execute_batch(&definition(kind))?;
            let places = vec!["?"; kind.columns().len()].join(",");
            inserts.push(format!("INSERT INTO {} VALUES ({places})", kind.name()));
        }
        Ok(Self { connection, inserts, file })
    }
}

impl super::Tables for Database {
    fn insert(&mut self, kind: Kind, row: &[Value]) -> Result<()> {
        let mut insert = self.connection.prepare_cached(&self.inserts[kind as usize])?;
        for (value, place) in row.iter().zip(1_usize..) {
            match *value {
                Value::Absent => insert.raw_bind_parameter(place, Null),
                Value::Integer(number) => {
                    insert.raw_bind_parameter(place, i64::try_from(number).ok())
                }
                Value::Real(number) => insert.raw_bind_parameter(place, number),
                Value::Text(text) => insert.raw_bind_parameter(place, text),
                Value::List(list) => insert.raw_bind_parameter(place, serde_json::to_string(list)?),
            }?;
        }
        insert.raw_execute()?;
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.connection.execute_batch("COMMIT")?;
        self.connection.close().map_err(|(_, error)| error)?;
        self.file.commit()
    }
}
