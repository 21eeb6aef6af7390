//! The page. Its templates escape all text, and its policy lets nothing run or load.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{COOL_TO_HOT, Line, PALE_TO_DEEP, Scale, bar, lines, time_axis};
use super::digest::{Digest, Layout};
use super::series::{Mean, Series};
use super::summary::summary;
use super::tasks::TaskSummary;
use crate::show::{clock, cpu_list, mhz, or_unknown, percent};

/// Beyond these, neighbours share a row.
const DOMAIN_ROWS: usize = 128;
const BARS: usize = 16;
const IPC: Scale = Scale { low: 0.0, high: 2.0, colours: PALE_TO_DEEP };

fn absent(why: &str) -> Markup {
    html! { p.note { (why) } }
}

fn frequencies(run: &Digest, speed: &Scale) -> Markup {
    let domains: Vec<_> = run.domains.values().collect();
    let rows = domains.chunks(domains.len().div_ceil(DOMAIN_ROWS).max(1));
    let height = (320 / rows.len().max(1)).clamp(4, 22);
    html! {
        div.rows.dense style={"--row:" (height) "px"} {
            @for (index, row) in rows.enumerate() {
                @let label = format!("CPU {}", cpu_list(row.iter().flat_map(|domain| &domain.cpus)));
                div.label { @if index % 16_usize.div_ceil(height) == 0 { span { (label) } } }
                div title=(label) { (speed.strip(run, &Series::means(row.iter().map(|d| &d.khz), run.ms))) }
            }
            @if run.uncore_khz.total.value().is_some() {
                div.label { span { "uncore" } }
                div title="uncore" { (speed.strip(run, &Series::means([&run.uncore_khz].into_iter(), run.ms))) }
            }
            div {}
            (time_axis(run))
        }
        @if let Some(khz) = run.uncore_khz.total.value() {
            p.note { "The uncore's mean ceiling was " (mhz(khz)) " MHz." }
        }
    }
}

fn task_figures(task: &TaskSummary) -> String {
    let mut figures = vec![clock(task.run_time.as_secs_f64())];
    figures.extend(task.waited.share().map(|share| format!("waiting {}", percent(share))));
    figures.extend(task.ipc.total.value().map(|ipc| format!("IPC {ipc:.2}")));
    figures.extend(task.khz.total.value().map(|khz| mhz(khz) + " MHz"));
    figures.extend(task.slowdown.map(|slowdown| {
        let budget = or_unknown(task.budget.map(f64::from), percent);
        format!("estimated slowdown {} of {budget}", percent(slowdown.into()))
    }));
    figures.join(" · ")
}

fn tasks(run: &Digest, speed: &Scale) -> Markup {
    if run.tasks.list.is_empty() {
        return absent("No task ran long enough to be logged.");
    }
    html! {
        div.rows {
            @for task in &run.tasks.list {
                @let name: String = task.name.chars().take(100).collect();
                div.label.task title=(name) { bdi { (name) } small { (task.tid) } }
                div.pair {
                    small { (task_figures(task)) }
                    (IPC.strip(run, &Series::means([&task.ipc], run.ms)))
                    (speed.strip(run, &Series::means([&task.khz], run.ms)))
                }
            }
            div {}
            (time_axis(run))
        }
        @if run.tasks.seen > run.tasks.list.len() as u64 {
            p.note { "These are the " (run.tasks.list.len()) " busiest tasks." }
        }
    }
}

fn demand(run: &Digest) -> Markup {
    let states = run.supply.cpus.len();
    if states == 0 {
        return absent("No mutator ran: this chart is for classic runs.");
    }
    let line = |label, class, layout: &Layout| Line {
        label,
        class,
        values: Series::means([&layout.state], run.ms),
    };
    let both = [
        line("mean state given", "main", &run.supply),
        line("mean state wanted", "other", &run.demand),
    ];
    let per_row = states.div_ceil(BARS);
    let cpus = |layout: &Layout| -> Vec<f64> {
        let rows = layout.cpus.chunks(per_row);
        rows.map(|row| row.iter().copied().filter_map(Mean::value).sum()).collect()
    };
    let (wanted, given) = (cpus(&run.demand), cpus(&run.supply));
    let most = wanted.iter().chain(&given).copied().fold(f64::MIN_POSITIVE, f64::max);
    html! {
        (lines(run, &both, (states - 1) as f64, ""))
        div.rows {
            @for (row, (wanted, given)) in wanted.iter().zip(&given).enumerate().rev() {
                div.label { "state " (row * per_row) @if per_row > 1 { "–" (states.min((row + 1) * per_row) - 1) } }
                div.pair {
                    (bar(wanted / most, "var(--other)", &format!("{wanted:.2} wanted")))
                    (bar(given / most, "var(--main)", &format!("{given:.2} given")))
                }
            }
        }
    }
}

fn residency(run: &Digest, speed: &Scale) -> Markup {
    let total: f64 = run.residency.values().sum();
    if total == 0.0 {
        return absent("The log has no frequencies.");
    }
    let steps: Vec<_> = run.residency.iter().collect();
    let rows: BTreeMap<_, _> = (steps.chunks(steps.len().div_ceil(BARS)))
        .map(|row| {
            ((*row[0].0, *row[row.len() - 1].0), row.iter().map(|step| step.1 / total).sum::<f64>())
        })
        .collect();
    html! {
        div.rows {
            @for (&(low, high), &share) in rows.iter().rev() {
                div.label { (mhz(low.into())) @if high > low { "–" (mhz(high.into())) } " MHz" }
                (bar(share, speed.colour(high.into()), &percent(share)))
            }
        }
    }
}

fn power_lines(run: &Digest) -> [Line; 2] {
    [
        ("power", "main", &run.watts),
        ("without seeker, estimated", "other", &run.watts_at_full_speed),
    ]
    .map(|(label, class, series)| Line {
        label,
        class,
        values: Series::means([series], run.ms),
    })
}

pub fn page(runs: &[Digest], damaged: bool) -> Markup {
    // The runs share their scales, so that they can be compared by eye.
    let steps = || runs.iter().flat_map(|run| run.residency.keys().copied());
    let (low, high) = (steps().min().unwrap_or(0).into(), steps().max().unwrap_or(0).into());
    let speed = Scale { low, high, colours: COOL_TO_HOT };
    let speed_legend = speed.legend(&mhz(low), &(mhz(high) + " MHz"));
    let watts = runs.iter().flat_map(power_lines).flat_map(|line| line.values).flatten();
    let most_watts = watts.fold(0.0, f64::max);
    let power = |run: &Digest| match run.watts.total.value() {
        Some(_) => lines(run, &power_lines(run), most_watts, " W"),
        None => absent("No energy counter was read, so the power is not known."),
    };
    let section = |title: &str, about: Markup, chart: &dyn Fn(&Digest) -> Markup| {
        html! {
            section {
                h2 { (title) }
                div.about { (about) }
                div.runs.several[runs.len() > 1] {
                    @for run in runs { article { @if runs.len() > 1 { h3 { (run.title) } } (chart(run)) } }
                }
            }
        }
    };
    let titles = runs.iter().map(|run| &*run.title).collect::<Vec<_>>().join(" and ");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "seeker: " (titles) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "seeker report " span { (titles) } }
                @if damaged { p.alarm { "Damaged parts of the logs were skipped, so totals fall short." } }
                (section("Summary", html! { @if runs.len() > 1 { "Changes are against the first run." } }, &|run| summary(run, &runs[0])))
                (section("Frequency", html! { span { "What each clock domain was set to." } (speed_legend) }, &|run| frequencies(run, &speed)))
                (section("Tasks", html! {
                    span { "Above, instructions per cycle; below, the speed of the task's state." }
                    (IPC.legend("IPC 0", "2 or more")) (speed_legend)
                }, &|run| tasks(run, &speed)))
                (section("Demand and supply", html! { "The states that tasks asked for and got: over time, and as mean numbers of CPUs." }, &demand))
                (section("Residency", html! { "The share of all CPUs' time at each frequency, idle or not." }, &|run| residency(run, &speed)))
                (section("Power", html! { "Of the parts that the summary names." }, &power))
            }
        }
    }
}
