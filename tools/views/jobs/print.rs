//! The rows of `seeker jobs`, in each format.

use std::io::{self, Write};

use seeker_control::{Covers, LEAST_CAPPED, interval_text, slowdown_of};
use seeker_core::Interval;
use seeker_toolkit::csv_text;

use super::sum::{By, Row};
use crate::show::{clock, metric, or_unknown, percent};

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
    cap_delay_seconds,unheld,run,partition,qos,node,day,runs,missing_reports,unmetered_seconds,\
    kwh,gpu_kwh,cost,energy_covers,saved_kwh,saved_kwh_low,saved_kwh_high,remarks";
/// A longer label does not widen its column for all the other rows.
const WIDEST: usize = 40;

pub fn print(rows: &[Row], by: &[By], format: Format, out: &mut impl Write) -> io::Result<()> {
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
    let interval = |it: Option<Interval>| {
        it.map_or([None; 3], |it| [it.mean, it.low, it.high].map(Some)).map(number)
    };
    let covers = |covers: Option<Covers>| covers.map_or("", Covers::word).to_owned();
    fields.extend([row.audit.slowdown, row.audit.saving].into_iter().flat_map(interval));
    fields.push(covers(row.saving_covers));
    fields.extend([row.waiting, row.cap_delay_seconds].map(number));
    fields.extend([row.unheld.to_string(), row.run.map(|run| run.to_string()).unwrap_or_default()]);
    fields.extend([&row.partition, &row.qos, &row.node, &row.day].map(text));
    fields.extend([row.runs, row.missing_reports].map(|count| count.to_string()));
    fields.extend([row.unmetered_seconds, row.kwh, row.gpu_kwh, row.cost].map(number));
    fields.push(covers(row.energy_covers));
    fields.extend(interval(row.saved_kwh));
    fields.push(csv_text(&row.remarks.join("; ")).into_owned());
    fields.join(",")
}

/// The share of the CPU time that a power cap added beyond the budgets, if that is worth telling.
fn capped(row: &Row) -> Option<f64> {
    let delay = row.cap_delay_seconds?;
    slowdown_of(delay, row.cpu_seconds? - delay).filter(|&share| share > LEAST_CAPPED)
}

pub fn line(row: &Row) -> String {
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

/// To three decimals, or to three digits if it is smaller, down to a few joules.
fn amount(value: f64) -> String {
    let places =
        if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(3.0, 6.0) };
    format!("{value:.0$}", places as usize)
}

fn money(cost: f64) -> String {
    if cost < 0.1 { amount(cost) } else { format!("{cost:.2}") }
}

/// Marks a figure that lacks some reports, or some of their time.
fn at_least(row: &Row, figure: Option<String>) -> String {
    let lacks =
        row.reports_without_energy + row.missing_reports > 0 || row.unmetered_seconds > Some(0.0);
    or_unknown(figure, |figure| if lacks { format!(">{figure}") } else { figure })
}

type Column = (&'static str, fn(&Row) -> String);

fn label_column(by: By) -> Column {
    fn text(text: &Option<String>) -> String {
        or_unknown(text.clone(), |text| text)
    }
    fn whose(row: &Row, label: &Option<String>) -> String {
        if row.unheld { "(no job)".into() } else { text(label) }
    }
    match by {
        By::Job => ("JOB", |row| whose(row, &row.job.map(|job| job.to_string()))),
        By::Run => ("RUN", |row| text(&row.run.map(|run| run.to_string()))),
        By::User => ("USER", |row| whose(row, &row.user)),
        By::Account => ("ACCOUNT", |row| whose(row, &row.account)),
        By::Partition => ("PARTITION", |row| whose(row, &row.partition)),
        By::Qos => ("QOS", |row| whose(row, &row.qos)),
        By::Cluster => ("CLUSTER", |row| text(&row.cluster)),
        By::Node => ("NODE", |row| text(&row.node)),
        By::Month => ("MONTH", |row| text(&row.month)),
        By::Day => ("DAY", |row| text(&row.day)),
    }
}

fn columns(rows: &[Row], by: &[By]) -> Vec<Column> {
    let any = |test: fn(&Row) -> bool| rows.iter().any(test);
    let is_by_job = by.contains(&By::Job) || by.contains(&By::Run);
    let mut labels = by.to_vec();
    if is_by_job {
        labels.retain(|by| ![By::Job, By::User, By::Account].contains(by));
        labels.splice(..0, [By::Job]);
        labels.extend([By::User, By::Account]);
    }
    let figures: [(bool, Column); 15] = [
        (
            !is_by_job,
            ("JOBS", |row| if row.unheld { "(no job)".into() } else { row.jobs.to_string() }),
        ),
        (is_by_job && any(|row| row.runs > 1), ("RUNS", |row| row.runs.to_string())),
        (
            is_by_job,
            ("REPORTS", |row| match row.missing_reports {
                0 => row.reports.to_string(),
                missing => format!("{} of {}", row.reports, row.reports + missing),
            }),
        ),
        (true, ("WALL", |row| or_unknown(row.wall_seconds, clock))),
        (true, ("CPU", |row| or_unknown(row.cpu_seconds, clock))),
        (true, ("COVERED", |row| or_unknown(row.coverage, percent))),
        (true, ("WAITING", |row| or_unknown(row.waiting, percent))),
        (true, ("KWH", |row| at_least(row, row.kwh.map(amount)))),
        (any(|row| row.cost.is_some()), ("COST", |row| at_least(row, row.cost.map(money)))),
        (true, ("POWER", |row| or_unknown(row.mean_watts, |watts| metric(watts, "W")))),
        (true, ("OF THE", |row| or_unknown(row.energy_covers, |covers| covers.to_string()))),
        (true, ("SLOWDOWN", |row| or_unknown(row.audit.slowdown, interval_text))),
        (
            true,
            ("SAVING", |row| {
                let other = row.saving_covers.filter(|&covers| Some(covers) != row.energy_covers);
                let other = other.map(|covers| format!(" of the {covers}")).unwrap_or_default();
                or_unknown(row.audit.saving, interval_text) + &other
            }),
        ),
        (
            true,
            ("SAVED KWH", |row| {
                let text = |it: Interval| {
                    format!("{} ({} to {})", amount(it.mean), amount(it.low), amount(it.high))
                };
                or_unknown(row.saved_kwh, text)
            }),
        ),
        (any(|row| capped(row).is_some()), ("CAPPED", |row| or_unknown(capped(row), percent))),
    ];
    let figures = figures.into_iter().filter_map(|(is_shown, column)| is_shown.then_some(column));
    labels.into_iter().map(label_column).chain(figures).collect()
}

fn table(rows: &[Row], by: &[By], out: &mut impl Write) -> io::Result<()> {
    let columns = columns(rows, by);
    let header: Vec<_> = columns.iter().map(|&(title, _)| title.to_owned()).collect();
    let cells = |row: &Row| columns.iter().map(|(_, cell)| cell(row)).collect();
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
        "\nEnergy is a share of the nodes' measured energy; > marks a sum that lacks some reports or time.\n\
         Slowdown and saving are measured, with 95% intervals. A saving is the nodes' while the jobs ran."
    )?;
    if rows.iter().any(|row| capped(row).is_some()) {
        writeln!(
            out,
            "Capped is the estimated slowdown that a power cap added beyond the budget."
        )?;
    }
    Ok(())
}
