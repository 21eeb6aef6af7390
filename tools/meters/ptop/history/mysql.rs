//! History on a MySQL or MariaDB server.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use mysql::prelude::Queryable;
use mysql::{Conn, Error, Opts, OptsBuilder, TxOpts, Value};

use super::{Store, sql};
use crate::output::Cell;

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(5));
const ROWS_PER_STATEMENT: usize = 100;
const NO_SUCH_DATABASE: u16 = 1049;
const NO_SUCH_TABLE: u16 = 1146;

fn value(cell: &Cell) -> Value {
    match cell {
        Cell::Absent => Value::NULL,
        Cell::Integer(number) => Value::UInt(*number),
        Cell::Real(number) => Value::Double(*number),
        Cell::Text(text) => text.into(),
    }
}

/// The crate's errors come wrapped in the names of its types.
fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::MySqlError(error) => anyhow!("{error}"),
        Error::DriverError(error) => anyhow!("{error}"),
        Error::IoError(error) => anyhow!("{error}"),
        other => anyhow!("{other}"),
    }
}

fn settings(url: &str) -> Result<Opts> {
    let given = Opts::from_url(url).context("write it as mysql://USER@HOST[:PORT]/DATABASE")?;
    let password = given.get_pass().map(String::from).or_else(|| std::env::var("MYSQL_PWD").ok());
    let database = given.get_db_name().filter(|name| !name.is_empty()).unwrap_or("ptop").to_owned();
    let settings = OptsBuilder::from_opts(given).pass(password).db_name(Some(database));
    let timed = settings.tcp_connect_timeout(TIMEOUT).read_timeout(TIMEOUT).write_timeout(TIMEOUT);
    Ok(timed.prefer_socket(false).init(vec!["SET NAMES utf8mb4"]).into())
}

/// Connects, creates only what is missing, and returns the schema's version.
fn prepare(settings: &Opts) -> mysql::Result<(Conn, i64)> {
    let mut server = match Conn::new(settings.clone()) {
        Err(Error::MySqlError(error)) if error.code == NO_SUCH_DATABASE => {
            let name = settings.get_db_name().unwrap_or_default().replace('`', "``");
            let mut server =
                Conn::new(OptsBuilder::from_opts(settings.clone()).db_name(None::<&str>))?;
            server.query_drop(format!("CREATE DATABASE IF NOT EXISTS `{name}`"))?;
            Conn::new(settings.clone())?
        }
        other => other?,
    };
    let version = match server.query_first::<Option<i64>, _>(sql::READ_VERSION) {
        Err(Error::MySqlError(error)) if error.code == NO_SUCH_TABLE => None,
        other => other?.flatten(),
    };
    if version.is_none() {
        for table in [sql::CREATE_ENERGY, sql::CREATE_VERSION] {
            server.query_drop(format!("{table} ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"))?;
        }
        server.exec_drop("INSERT IGNORE INTO ptop_schema VALUES (?)", (sql::VERSION,))?;
    }
    Ok((server, version.unwrap_or(sql::VERSION)))
}

fn connect(settings: &Opts) -> Result<Conn> {
    let (server, version) = prepare(settings).map_err(plain)?;
    sql::check(version).map(|()| server)
}

fn insert(server: &mut Conn, rows: &[Vec<Cell>]) -> mysql::Result<()> {
    let mut batch = server.start_transaction(TxOpts::default())?;
    for chunk in rows.chunks(ROWS_PER_STATEMENT) {
        let statement = format!("INSERT IGNORE {}", sql::into_energy(chunk.len(), chunk[0].len()));
        batch.exec_drop(statement, Vec::from_iter(chunk.iter().flatten().map(value)))?;
    }
    batch.commit()
}

pub fn open(url: &str) -> Result<Store> {
    let settings = settings(url)?;
    let mut connection = Some(connect(&settings)?);
    Ok(Box::new(move |rows| {
        // A connection that has failed is not used again.
        let mut server = connection.take().map_or_else(|| connect(&settings), Ok)?;
        insert(&mut server, rows).map_err(plain)?;
        connection = Some(server);
        Ok(())
    }))
}
