//! The head of the page: what ran, and what came of it.

use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};
use seeker_log::{Description, Origin};
use seeker_logdecode::rows::origin_word;

use super::digest::Digest;
use crate::show::{clock, command_line, metric, mhz, percent, ratio};

struct Figure {
    label: &'static str,
    value: fn(&Digest) -> Option<f64>,
    show: fn(f64) -> String,
    /// Whether to give its change from the first run.
    compared: bool,
}

fn joules(run: &Digest) -> Option<f64> {
    run.watts.total.value().map(|_| run.watts.total.sum)
}

const FIGURES: [Figure; 8] = [
    Figure { label: "Length", value: |run| Some(run.ms as f64 / 1e3), show: clock, compared: true },
    Figure { label: "Energy", value: joules, show: |j| metric(j, "J"), compared: true },
    Figure {
        label: "Mean power",
        value: |run| run.watts.total.value(),
        show: |w| metric(w, "W"),
        compared: true,
    },
    Figure {
        label: "Mean frequency",
        value: Digest::mean_khz,
        show: |khz| mhz(khz) + " MHz",
        compared: true,
    },
    Figure {
        label: "Instructions",
        value: |run| run.ipc.value().map(|_| run.ipc.sum),
        show: |count| metric(count, ""),
        compared: true,
    },
    Figure {
        label: "Energy per instruction",
        value: |run| ratio(joules(run)?, run.ipc.sum),
        show: |j| metric(j, "J"),
        compared: true,
    },
    Figure {
        label: "Saved, estimated",
        value: |run| ratio(run.saved_joules?, run.saved_joules? + joules(run)?),
        show: percent,
        compared: false,
    },
    Figure {
        label: "Worst slowdown, estimated",
        value: |run| Some(run.tasks.worst.as_ref()?.0.into()),
        show: percent,
        compared: false,
    },
];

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
            "{machine}, from {started}. Frequencies and states are decisions that were not carried out."
        ),
    }
}

pub fn summary(run: &Digest, first: &Digest) -> Markup {
    let change = |figure: &Figure, value| {
        let base =
            (figure.value)(first).filter(|_| figure.compared && !std::ptr::eq(run, first))?;
        ratio(value - base, base).map(|change| format!("{:+.1}%", change * 100.0))
    };
    html! {
        @if let Some(description) = &run.description {
            p { span.origin { (origin_word(description.origin)) } (provenance(description)) }
        }
        dl {
            @for figure in &FIGURES {
                div {
                    dt { (figure.label) }
                    @match (figure.value)(run) {
                        Some(value) => dd { ((figure.show)(value)) @if let Some(change) = change(figure, value) { small { (change) } } },
                        None => dd.unknown { "not known" },
                    }
                }
            }
        }
        @if let Some(description) = &run.description {
            p { code { @for (name, value) in &description.options { span { (command_line([(name, value)])) } } } }
        }
        p.note {
            @if let Some((_, name)) = &run.tasks.worst { "The most slowed task was " bdi { (name) } ". " }
            @if let Some((at, health)) = run.health && let Some(share) = ratio(health.cpu_time.as_secs_f64(), at.as_secs_f64()) {
                (format!("The daemon used {:.2}% of one CPU; ", share * 100.0))
                (health.late_ticks) " of its " (health.ticks) " ticks were late."
            }
        }
        @if run.dropped > 0 { p.alarm { (run.dropped) " records were lost to a full or slow disk, so totals fall short." } }
        @for (at, notice) in &run.notices { p.note { b { (clock(at.as_secs_f64())) } " " (notice) } }
    }
}
