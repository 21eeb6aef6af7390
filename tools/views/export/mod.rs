//! `seeker export`.

#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use seeker_logdecode::Context;
use seeker_logdecode::rows::{Value, rows};
use seeker_logdecode::schema::Kind;
use seeker_toolkit::{Logs, warn};

/// Write logs as typed tables, for pandas, R or SQL
///
/// There is a table for each kind of record, with the columns of `decodelog --format csv`.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker export log_* -o run.sqlite
  sqlite3 run.sqlite 'SELECT name, avg(ipc) FROM sch GROUP BY name'
  seeker export log_* -o run          writes run/sch.parquet, run/state.parquet, ...")]
pub struct Options {
    /// Binary logs; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// The SQLite file, or the folder for the Parquet files
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// [default: sqlite if PATH ends in .sqlite, .sqlite3 or .db, else parquet]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Parquet,
    Sqlite,
}

/// Tables that replace the old ones at `commit`, and not before.
trait Tables {
    fn insert(&mut self, kind: Kind, row: &[Value]) -> Result<()>;
    fn commit(self: Box<Self>) -> Result<()>;
}

fn create(format: Format, path: &Path) -> Result<Box<dyn Tables>> {
    crate::spare_logs(path)?;
    match format {
        #[cfg(feature = "parquet")]
        Format::Parquet => Ok(Box::new(parquet::Folder::create(path)?)),
        #[cfg(feature = "sqlite")]
        Format::Sqlite => Ok(Box::new(sqlite::Database::create(path)?)),
        #[cfg(not(all(feature = "parquet", feature = "sqlite")))]
        _ => anyhow::bail!("this build lacks {format:?}; build seeker with its default features"),
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let ending = options.output.extension().and_then(|ending| ending.to_str());
    let format = options.format.unwrap_or(match ending {
        Some("sqlite" | "sqlite3" | "db") => Format::Sqlite,
        _ => Format::Parquet,
    });
    let (mut tables, path) = (create(format, &options.output)?, options.output.display());
    let (mut logs, mut context, mut count) =
        (Logs::new("seeker export"), Context::default(), 0_u64);
    let failure = || format!("cannot export to {path}");
    logs.read_files(&options.logs, |entry| {
        rows(&mut context, entry, |kind, row| {
            count += 1;
            tables.insert(kind, row).with_context(failure)
        })
    })?;
    anyhow::ensure!(count > 0, "the logs hold no records");
    tables.commit().with_context(failure)?;
    warn(match format {
        Format::Parquet => {
            format!("Wrote {count} rows to the folder {path}, a file for each table")
        }
        Format::Sqlite => format!("Wrote {count} rows to {path}"),
    });
    Ok(logs.exit_code())
}
