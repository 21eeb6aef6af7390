//! `seeker jobs`.

mod print;
mod read;
mod runs;
mod sum;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use seeker_toolkit::warn;

use print::Format;
use sum::By;

const DAY_SECONDS: u64 = 86_400;

/// Sum the Slurm epilog's reports into bills: kWh, cost and the energy saved
///
/// The nodes of each run are merged, and their audits pooled. The energy that no job held has rows
/// of its own. A damaged report is skipped with a warning.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  seeker jobs /var/log/seeker-jobs
  sudo seeker jobs /shared/seeker-jobs --by account,month --price 0.25 --format csv > bill.csv
  sudo seeker jobs /shared/seeker-jobs --by user --from 2027-01-01 --to 2027-03-31")]
pub struct Options {
    /// Folders of reports, or single reports
    #[arg(value_name = "FOLDER", required = true)]
    paths: Vec<PathBuf>,
    /// What each row stands for; give several with commas
    #[arg(long, value_name = "KEYS", value_enum, value_delimiter = ',', default_value = "job")]
    by: Vec<By>,
    /// Leave out the runs that ended before this day, in UTC
    #[arg(long, value_name = "DATE", value_parser = day)]
    from: Option<u64>,
    /// Leave out the runs that ended after this day
    #[arg(long, value_name = "DATE", value_parser = day)]
    to: Option<u64>,
    /// The price of a kWh, in any currency
    #[arg(long, value_name = "AMOUNT", value_parser = price, allow_negative_numbers = true)]
    price: Option<f64>,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

/// Since the Unix epoch.
fn day(text: &str) -> Result<u64, &'static str> {
    let midnight = humantime::parse_rfc3339(&format!("{}T00:00:00Z", text.trim())).ok();
    let since = midnight.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since.map(|time| time.as_secs() / DAY_SECONDS).ok_or("write a date like 2027-01-31")
}

fn price(text: &str) -> Result<f64, &'static str> {
    let price = text.trim().parse().ok().filter(|price| (0.0..1e9).contains(price));
    price.ok_or("write a number like 0.25, with no currency")
}

/// Such as `2027-01-31`, in UTC.
pub fn date(unix_seconds: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(unix_seconds.min(read::LAST_SECOND));
    humantime::format_rfc3339_seconds(time).to_string()[.."2027-01-31".len()].into()
}

/// The line for Slurm's accounts of the last job in these reports, which are all of one id.
pub fn latest_line(files: &[PathBuf]) -> Result<String> {
    let reports = read::reports(files)?;
    let rows = sum::rows(&runs::runs(&reports), &[By::Job], None);
    Ok(print::line(rows.last().context("there is no report")?))
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let days = options.from.unwrap_or(0)..=options.to.unwrap_or(u64::MAX);
    ensure!(!days.is_empty(), "--from is after --to; swap them");
    let reports = read::reports(&options.paths)?;
    let mut runs = runs::runs(&reports);
    if options.from.or(options.to).is_some() {
        let undated = runs.iter().filter(|run| run.ended.is_none()).count();
        if undated > 0 {
            warn(format_args!("seeker jobs: {undated} runs have no date, and were left out"));
        }
        runs.retain(|run| run.ended.is_some_and(|ended| days.contains(&(ended / DAY_SECONDS))));
    }
    let incomplete: Vec<_> = runs.iter().filter(|run| run.missing() > 0).collect();
    if let Some(job) = incomplete.first().and_then(|run| run.reports[0].job) {
        warn(format_args!(
            "seeker jobs: {} runs lack a node's report, job {job} among them; that node may have \
             failed, or may write to another folder",
            incomplete.len()
        ));
    }
    let rows = sum::rows(&runs, &options.by, options.price);
    let mut out = BufWriter::new(std::io::stdout().lock());
    let format = if options.json { Format::Json } else { options.format };
    print::print(&rows, &options.by, format, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
