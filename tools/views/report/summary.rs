//! The head of the page: what ran, and what came of it.

use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};
use seeker_control::interval_text;
use seeker_log::{Description, Origin};
use seeker_logdecode::rows::origin_word;

use super::digest::Digest;
use crate::show::{clock, command_line, is_audited, metric, mhz, percent, ratio};

/// The most cgroups whose audits are shown: those with the most pairs.
const CGROUPS: usize = 8;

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
            "{machine}, from {started}. Frequencies and states are decisions that were not carried out, so the saving cannot be known."
        ),
    }
}

fn audit(run: &Digest) -> Markup {
    let mut cgroups: Vec<_> = run.cgroup_audits.iter().collect();
    cgroups.retain(|(_, audit)| audit.slowdown.is_some());
    cgroups.sort_by_key(|(_, audit)| std::cmp::Reverse(audit.pairs));
    html! {
        dl {
            @for (label, interval) in [("Saved, measured", run.audit.saving), ("Slowdown, measured", run.audit.slowdown)] {
                div {
                    dt { (label) }
                    @match interval {
                        Some(it) => dd { (percent(it.mean)) small { (percent(it.low)) " to " (percent(it.high)) } },
                        None => dd.unknown { "not yet known" },
                    }
                }
            }
        }
        p.note {
            "The audit compared " (run.audit.pairs) " pairs of control and governed spans; its intervals are of 95%. "
            "Savings are shares of the energy of the " (run.covers) "."
        }
        @for (path, audit) in cgroups.into_iter().take(CGROUPS) {
            p.note {
                bdi { (path.chars().take(200).collect::<String>()) }
                " was slowed by " (audit.slowdown.map(interval_text).unwrap_or_default()) "."
            }
        }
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
            @if is_audited(description) { (audit(run)) }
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
            @if joules(run).is_some() { "Energy and power are those of the " (run.covers) ". " }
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
