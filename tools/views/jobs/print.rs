//! The rows of `seeker jobs`, in each format.

use std::io::{self, Write};

use seeker_control::interval_text;
use seeker_toolkit::csv_text;

use super::sum::{By, Row};
use crate::show::{clock, metric, or_unknown, percent, ratio};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    /// The main figures with no spaces, for a job's comment in Slurm's accounts
    Line,
}

const CSV_HEADER: &str = "cluster,job,user,account,month,jobs,reports,reports_without_energy,\
    wall_seconds,cpu_seconds,coverage,estimated_joules,mean_watts,pairs,\
    slowdown,slowdown_low,slowdown_high,saving,saving_low,saving_high,saving_covers,waiting,\
    cap_delay_seconds";
/// A longer label does not widen its column for all the other rows.
const WIDEST: usize = 40;
/// A smaller share is within the promise's measuring error.
const LEAST_CAPPED: f64 = 0.005;

pub fn print(rows: &[Row], by: By, format: Format, out: &mut impl Write) -> io::Result<()> {
    match format {
        Format::Table => table(rows, by, out),
        Format::Csv => {
            writeln!(out, "{CSV_HEADER}")?;
            rows.iter().try_for_each(|row| writeln!(out, "{}", csv(row)))
        }
        Format::Json => {
            serde_json::to_writer(&mut *out, rows)?;
            writeln!(out)
        }
        Format::Line => rows.iter().try_for_each(|row| writeln!(out, "{}", line(row))),
    }
}

fn csv(row: &Row) -> String {
    let text =
        |text: &Option<String>| text.as_deref().map(csv_text).unwrap_or_default().into_owned();
    let number = |number: Option<f64>| {
        number.map(|it| ((it * 1e6).round() / 1e6).to_string()).unwrap_or_default()
    };
    let mut fields =
        vec![text(&row.cluster), row.job.map(|job| job.to_string()).unwrap_or_default()];
    fields.extend([&row.user, &row.account, &row.month].map(text));
    fields
        .extend([row.jobs, row.reports, row.reports_without_energy].map(|count| count.to_string()));
    fields.extend(
        [row.wall_seconds, row.cpu_seconds, row.coverage, row.estimated_joules, row.mean_watts]
            .map(number),
    );
    fields.push(row.audit.pairs.to_string());
    for interval in [row.audit.slowdown, row.audit.saving] {
        fields.extend(
            interval.map_or([None; 3], |it| [it.mean, it.low, it.high].map(Some)).map(number),
        );
    }
    fields.push(text(&row.saving_covers));
    fields.push(number(row.waiting));
    fields.push(number(row.cap_delay_seconds));
    fields.join(",")
}

/// The share of the CPU time that a power cap added beyond the budgets, if that is worth telling.
fn capped(row: &Row) -> Option<f64> {
    let delay = row.cap_delay_seconds?;
    ratio(delay, row.cpu_seconds? - delay).filter(|&share| share > LEAST_CAPPED)
}

fn line(row: &Row) -> String {
    let figures = [
        ("joules", row.estimated_joules, 0),
        ("watts", row.mean_watts, 1),
        ("coverage", row.coverage, 3),
        ("slowdown", row.audit.slowdown.map(|it| it.mean), 3),
        ("saving", row.audit.saving.map(|it| it.mean), 3),
        ("capped", capped(row), 3),
    ];
    let known = figures
        .into_iter()
        .filter_map(|(name, value, places)| Some(format!(";{name}={:.places$}", value?)));
    format!("seeker:nodes={}{}", row.reports, known.collect::<String>())
}

fn table(rows: &[Row], by: By, out: &mut impl Write) -> io::Result<()> {
    let labels: &[&str] = match by {
        By::Job => &["JOB", "USER", "ACCOUNT", "NODES"],
        By::User => &["USER", "JOBS"],
        By::Account => &["ACCOUNT", "JOBS"],
        By::Month => &["MONTH", "JOBS"],
    };
    let figures =
        ["WALL", "CPU", "COVERED", "WAITING", "ENERGY", "POWER", "SLOWDOWN", "SAVING", "OF THE"];
    let any_capped = rows.iter().any(|row| capped(row).is_some());
    let cells = |row: &Row| {
        let text = |text: &Option<String>| or_unknown(text.clone(), |text| text);
        let job = or_unknown(row.job, |job| job.to_string());
        let mut cells = match by {
            By::Job => vec![job, text(&row.user), text(&row.account), row.reports.to_string()],
            By::User => vec![text(&row.user), row.jobs.to_string()],
            By::Account => vec![text(&row.account), row.jobs.to_string()],
            By::Month => vec![text(&row.month), row.jobs.to_string()],
        };
        let at_least = if row.reports_without_energy > 0 { ">" } else { "" };
        cells.extend([
            or_unknown(row.wall_seconds, clock),
            or_unknown(row.cpu_seconds, clock),
            or_unknown(row.coverage, percent),
            or_unknown(row.waiting, percent),
            or_unknown(row.estimated_joules, |joules| format!("{at_least}{}", metric(joules, "J"))),
            or_unknown(row.mean_watts, |watts| format!("{at_least}{}", metric(watts, "W"))),
            or_unknown(row.audit.slowdown, interval_text),
            or_unknown(row.audit.saving, interval_text),
            text(&row.saving_covers),
        ]);
        cells.extend(any_capped.then(|| or_unknown(capped(row), percent)));
        cells
    };
    let titles = labels.iter().chain(&figures).chain(any_capped.then_some(&"CAPPED"));
    let header: Vec<_> = titles.map(|&title| title.to_owned()).collect();
    let mut widths = vec![0; header.len()];
    let lines: Vec<_> = [header].into_iter().chain(rows.iter().map(cells)).collect();
    for (column, cell) in lines.iter().flat_map(|line| line.iter().enumerate()) {
        widths[column] = widths[column].max(cell.chars().count().min(WIDEST));
    }
    for line in &lines {
        let padded = line.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    writeln!(
        out,
        "\nEnergy is a share of the nodes' measured energy; > marks a sum that lacks some reports.\n\
         Slowdown and saving are measured, with 95% intervals. A saving is the nodes' while the jobs ran."
    )?;
    if any_capped {
        writeln!(
            out,
            "Capped is the estimated slowdown that a power cap added beyond the budget."
        )?;
    }
    Ok(())
}
