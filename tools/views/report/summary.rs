//! The figures of a run: the answer at the head of the page, and the details at its foot.

use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};
use seeker_core::Interval;
use seeker_log::{Description, Origin};
use seeker_logdecode::rows::origin_word;

use super::digest::Digest;
use crate::show::{clock, command_line, is_audited, metric, mhz, percent, ratio};

const JOULES_PER_KWH: f64 = 3.6e6;

struct Figure {
    label: &'static str,
    value: fn(&Digest) -> Option<f64>,
    show: fn(f64) -> String,
}

const DETAILS: [Figure; 4] = [
    Figure { label: "Length", value: |run| Some(run.ms as f64 / 1e3), show: clock },
    Figure { label: "Mean frequency set", value: Digest::mean_khz, show: |khz| mhz(khz) + " MHz" },
    Figure {
        label: "Instructions",
        value: |run| run.ipc.value().map(|_| run.ipc.sum),
        show: |count| metric(count, ""),
    },
    Figure {
        label: "Energy per instruction",
        value: |run| ratio(run.joules()?, run.ipc.sum),
        show: |joules| metric(joules, "J"),
    },
];

/// In the unit of a bill, once there is enough to show in it.
pub fn energy(joules: f64) -> String {
    match joules / JOULES_PER_KWH {
        kwh @ 0.1.. => metric(kwh * 1e3, "Wh"),
        _ => metric(joules, "J"),
    }
}

/// How a later run's figure differs from the first run's.
fn change(value: fn(&Digest) -> Option<f64>, run: &Digest, first: &Digest) -> Option<String> {
    let base = value(first).filter(|_| !std::ptr::eq(run, first))?;
    ratio(value(run)? - base, base).map(|change| format!("{:+.1}%", change * 100.0))
}

fn tile(label: &str, value: Option<String>, lines: &[Option<String>]) -> Markup {
    html! {
        div {
            dt { (label) }
            @let lines = html! { @for line in lines.iter().flatten() { small { (line) } } };
            @match value {
                Some(value) => dd { (value) (lines) },
                None => dd.unknown { "not known" (lines) },
            }
        }
    }
}

fn provenance(description: &Description) -> String {
    // The formatter stops at the year 9999.
    let started = UNIX_EPOCH + description.started.min(Duration::from_secs(250_000_000_000));
    let started = humantime::format_rfc3339_seconds(started);
    let cpus: usize = description.domains.iter().map(|domain| domain.cpus.len()).sum();
    let machine = format!("{cpus} CPUs in {} clock domains", description.domains.len());
    match description.origin {
        Origin::Simulated => format!("{machine}. Every figure is simulated."),
        Origin::Governed => {
            format!("{machine}, from {started}. Figures are measured unless marked.")
        }
        Origin::Observed => format!(
            "{machine}, from {started}. Frequencies and states are decisions that were not carried out, so the saving cannot be known."
        ),
    }
}

fn range(interval: Interval) -> Option<String> {
    Some(format!("{} to {}", percent(interval.low), percent(interval.high)))
}

fn estimated_saving(run: &Digest) -> Option<f64> {
    ratio(run.saved_joules?, run.saved_joules? + run.joules()?)
}

/// The audit's figure if there is one, and else the estimate.
fn saving(run: &Digest) -> Markup {
    let share = Some(format!("of the {}'s energy", run.covers));
    match (run.audit.saving, estimated_saving(run)) {
        (Some(it), _) => tile("Saved, measured", Some(percent(it.mean)), &[range(it), share]),
        (None, Some(it)) => tile("Saved, estimated", Some(percent(it)), &[share]),
        (None, None) => tile("Saved", None, &[]),
    }
}

fn slowdown(run: &Digest) -> Markup {
    let worst = run.tasks.worst.as_ref().map(|(worst, _)| percent((*worst).into()));
    let cap = run.cap_watts.total.value().map(|_| "a power cap overrides any budget".into());
    match (run.audit.slowdown, worst) {
        (Some(it), worst) => {
            let worst = worst.map(|worst| format!("worst thread {worst}, estimated"));
            tile("Slowdown, measured", Some(percent(it.mean)), &[range(it), worst, cap])
        }
        (None, Some(worst)) => tile("Worst slowdown, estimated", Some(worst), &[cap]),
        (None, None) => tile("Slowdown", None, &[]),
    }
}

/// What ran, what it used, and what seeker saved and cost.
pub fn answer(run: &Digest, first: &Digest) -> Markup {
    let power = run.watts.total.value().map(|watts| {
        format!("a mean of {} over {}", metric(watts, "W"), clock(run.ms as f64 / 1e3))
    });
    let about_energy = [
        change(Digest::joules, run, first).map(|change| change + " against the first run"),
        power,
        run.joules().map(|_| format!("used by the {}", run.covers)),
    ];
    html! {
        @if let Some(description) = &run.description {
            p { span.origin { (origin_word(description.origin)) } (provenance(description)) }
            p { code { @for (name, value) in &description.options { span { (command_line([(name, value)])) } } } }
        }
        @if run.dropped > 0 { p.alarm { (run.dropped) " records were lost to a full or slow disk, so totals fall short." } }
        dl.answer { (tile("Energy", run.joules().map(energy), &about_energy)) (saving(run)) (slowdown(run)) }
        @if run.audit.slowdown.is_some() {
            p.note {
                "The audit measured these against the machine without seeker, in " (run.audit.pairs)
                " pairs of spans since the daemon started. Its ranges are 95% intervals."
            }
        } @else if run.description.as_ref().is_some_and(is_audited) {
            p.note { "The audit's figures are not yet known; they take about a minute of load." }
        }
    }
}

pub fn details(run: &Digest, first: &Digest) -> Markup {
    html! {
        dl {
            @for Figure { label, value, show } in DETAILS {
                @if let Some(figure) = value(run) { (tile(label, Some(show(figure)), &[change(value, run, first)])) }
            }
            @if run.audit.saving.is_some() { (tile("Saved, estimated", estimated_saving(run).map(percent), &[])) }
        }
        p.note {
            @if let Some((_, name)) = &run.tasks.worst { "The most slowed thread was " bdi { (name) } ". " }
            @if let Some((at, health)) = run.health && let Some(share) = ratio(health.cpu_time.as_secs_f64(), at.as_secs_f64()) {
                (format!("The daemon used {:.2}% of one CPU; ", share * 100.0))
                (health.late_ticks) " of its " (health.ticks) " ticks were late."
            }
        }
        @for (at, notice) in &run.notices { p.note { b { (clock(at.as_secs_f64())) } " " (notice) } }
    }
}
