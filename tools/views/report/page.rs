//! The page. Its templates escape all text, and its policy lets nothing run or load.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use seeker_control::interval_text;

use super::charts::{COOL_TO_HOT, Line, PALE_TO_DEEP, Scale, bar, lines, time_axis};
use super::digest::{Digest, Layout};
use super::series::{Mean, Series};
use super::summary::{answer, details, energy};
use super::tasks::Fold;
use crate::show::{clock, cpu_list, mhz, or_unknown, percent, ratio};

/// Beyond these, neighbours share a row.
const DOMAIN_ROWS: usize = 64;
const BARS: usize = 16;
/// The most jobs and services that are listed.
const JOBS: usize = 16;
/// Two powers whose means differ by less than this share would be drawn as one line.
const SAME_POWER: f64 = 0.02;
const IPC: Scale = Scale { low: 0.0, high: 2.0, colours: PALE_TO_DEEP };

fn frequencies(run: &Digest, speed: &Scale) -> Option<Markup> {
    run.mean_khz()?;
    let domains: Vec<_> = run.domains.values().collect();
    let rows = domains.chunks(domains.len().div_ceil(DOMAIN_ROWS).max(1));
    let height = (320 / rows.len().max(1)).clamp(4, 22);
    Some(html! {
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
    })
}

fn jobs(run: &Digest) -> Option<Markup> {
    let jobs = run.jobs.list();
    jobs.iter().find(|job| job.path != "/")?;
    let has_energy = jobs.iter().any(|job| job.joules.is_some());
    let has_slowdown = jobs.iter().any(|job| job.estimated_slowdown.is_some());
    Some(html! {
        table {
            tr {
                th { "Cgroup" } th { "CPU time" }
                @if has_energy { th { "Energy, estimated" } }
                @if has_slowdown { th { "Slowdown" } }
            }
            @for job in jobs.iter().take(JOBS) {
                tr {
                    td { bdi { (job.path.chars().take(200).collect::<String>()) } }
                    td { (clock(job.cpu_seconds)) }
                    @if has_energy { td { (or_unknown(job.joules, energy)) } }
                    @if has_slowdown {
                        @let estimate = job.estimated_slowdown.map(|it| percent(it.into()) + ", estimated");
                        td { (or_unknown(job.measured_slowdown.map(interval_text).or(estimate), |text| text)) }
                    }
                }
            }
        }
        @if jobs.len() > JOBS { p.note { "These are the " (JOBS) " busiest." } }
    })
}

fn thread_figures(fold: &Fold) -> String {
    let mut figures = vec![clock(fold.run_time().as_secs_f64()) + " of CPU"];
    figures.extend(fold.waiting().map(|share| format!("waiting {}", percent(share))));
    figures.extend(fold.mean(|task| &task.ipc).map(|ipc| format!("IPC {ipc:.2}")));
    figures.extend(fold.mean(|task| &task.khz).map(|khz| mhz(khz) + " MHz"));
    figures.extend(fold.worst_slowdown().map(|slowdown| {
        let budget = or_unknown(fold.first().budget.map(f64::from), percent);
        let most = if fold.0.len() > 1 { "up to " } else { "" };
        format!("estimated slowdown {most}{} of {budget}", percent(slowdown.into()))
    }));
    figures.join(" · ")
}

fn threads(run: &Digest, speed: &Scale) -> Option<Markup> {
    let folds = Some(&run.tasks.folds).filter(|folds| !folds.is_empty())?;
    let shown: usize = folds.iter().map(|fold| fold.0.len()).sum();
    Some(html! {
        div.rows {
            @for fold in folds {
                @let name: String = fold.first().name.chars().take(100).collect();
                @let job: String = fold.job().rsplit('/').next().unwrap_or_default().chars().take(100).collect();
                div.label.task title=(name) {
                    bdi { (name) }
                    small { @if fold.0.len() > 1 { (fold.0.len()) " threads" } @else { (fold.first().tid) } }
                }
                div.pair {
                    small { @if !job.is_empty() { bdi { (job) } " · " } (thread_figures(fold)) }
                    @if fold.mean(|task| &task.ipc).is_some() {
                        (IPC.strip(run, &Series::means(fold.0.iter().map(|task| &task.ipc), run.ms)))
                        (speed.strip(run, &Series::means(fold.0.iter().map(|task| &task.khz), run.ms)))
                    }
                }
            }
            @if run.ipc.value().is_some() { div {} (time_axis(run)) }
        }
        @if run.tasks.seen > shown as u64 { p.note { "These are the " (shown) " busiest threads." } }
    })
}

fn demand(run: &Digest) -> Option<Markup> {
    let states = Some(run.supply.cpus.len()).filter(|&states| states > 0)?;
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
    Some(html! {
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
    })
}

fn residency(run: &Digest, speed: &Scale) -> Option<Markup> {
    let total = Some(run.residency.values().sum::<f64>()).filter(|&total| total > 0.0)?;
    let steps: Vec<_> = run.residency.iter().collect();
    let rows: BTreeMap<_, _> = (steps.chunks(steps.len().div_ceil(BARS)))
        .map(|row| {
            ((*row[0].0, *row[row.len() - 1].0), row.iter().map(|step| step.1 / total).sum::<f64>())
        })
        .collect();
    Some(html! {
        div.rows {
            @for (&(low, high), &share) in rows.iter().rev() {
                div.label { (mhz(low.into())) @if high > low { "–" (mhz(high.into())) } " MHz" }
                (bar(share, speed.colour(high.into()), &percent(share)))
            }
        }
    })
}

fn power_lines(run: &Digest) -> Vec<Line> {
    let means = |series| Series::means([series], run.ms);
    let line = |label, class, values| Line { label, class, values };
    let (watts, capped_watts) = (means(&run.watts), means(&run.capped_watts));
    let unsaved =
        watts.iter().zip(means(&run.saved_watts)).map(|(&used, saved)| Some(used? + saved?));
    let mut lines = vec![
        line("power", "main", watts.clone()),
        line("without seeker, estimated", "other", unsaved.collect()),
        line("cap", "cap", means(&run.cap_watts)),
    ];
    // A cap may cover only the processors, where the power is the whole machine's.
    let (mut capped, mut all) = (0.0, 0.0);
    for (&part, whole) in capped_watts.iter().zip(watts) {
        if let Some((part, whole)) = part.zip(whole) {
            (capped, all) = (capped + part, all + whole);
        }
    }
    if ratio(capped - all, all).is_some_and(|gap| gap.abs() > SAME_POWER) {
        lines.push(line("what the cap covers", "capped", capped_watts));
    }
    lines
}

pub fn page(runs: &[Digest], damaged: bool) -> Markup {
    // The runs share their scales, so that they can be compared by eye.
    let steps = || runs.iter().flat_map(|run| run.residency.keys().copied());
    let (low, high) = (steps().min().unwrap_or(0).into(), steps().max().unwrap_or(0).into());
    let speed = Scale { low, high, colours: COOL_TO_HOT };
    let speed_legend = |unit| speed.legend(&mhz(low), &(mhz(high) + unit));
    let watts = runs.iter().flat_map(power_lines).flat_map(|line| line.values).flatten();
    let most_watts = watts.fold(0.0, f64::max);
    let head = |run: &Digest| {
        let power = run.joules().map(|_| lines(run, &power_lines(run), most_watts, " W"));
        Some(html! { (answer(run, &runs[0])) (power.unwrap_or_default()) })
    };
    // A section that applies to no run is left out.
    let section = |title: &str, about: Markup, chart: &dyn Fn(&Digest) -> Option<Markup>| {
        let charts: Vec<_> = runs.iter().map(chart).collect();
        html! {
            @if charts.iter().any(Option::is_some) {
                section {
                    h2 { (title) }
                    div.about { (about) }
                    div.runs.several[runs.len() > 1] {
                        @for (run, chart) in runs.iter().zip(charts) {
                            article { @if let Some(chart) = chart { @if runs.len() > 1 { h3 { (run.title) } } (chart) } }
                        }
                    }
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
                (section("Energy, saving and slowdown", html! {}, &head))
                (section("Jobs and services", html! {
                    "Since the daemon started. Energy is a share of the energy counter's, and a slowdown is that of the busiest cgroup within."
                }, &jobs))
                (section("Threads", html! {
                    span { "Those that are alike share a row. Above, instructions per cycle; below, speed." }
                    (IPC.legend("IPC 0", "2 or more")) (speed_legend(" MHz or more"))
                }, &|run| threads(run, &speed)))
                (section("Frequency", html! { span { "What each clock domain was set to." } (speed_legend(" MHz")) }, &|run| frequencies(run, &speed)))
                (section("Demand and supply", html! { "The states that tasks asked for and got: over time, and as mean numbers of CPUs." }, &demand))
                (section("Residency", html! { "The share of all CPUs' time at each setting, idle or not. Turbo may run faster than the top one." }, &|run| residency(run, &speed)))
                (section("Details", html! { @if runs.len() > 1 { "Changes are against the first run." } }, &|run| Some(details(run, &runs[0]))))
            }
        }
    }
}
