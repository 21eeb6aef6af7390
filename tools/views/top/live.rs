//! Views of a running daemon.

use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use seeker_control::{Client, DomainStatus, Status, TaskStatus};
use seeker_log::Name;
use seeker_logdecode::rows::printable;

use super::view::{Cap, Domain, HISTORY, TaskRow, View};
use crate::show::command_line;

const PERIOD: Duration = Duration::from_millis(500);

fn domain(status: &DomainStatus) -> Domain {
    Domain {
        cpus: status.cpus.to_string(),
        khz: Some(status.khz.0.into()),
        min_khz: status.min_khz.0.into(),
        top_khz: status.top_khz.0.into(),
        busy: Some(status.busy),
    }
}

fn task(status: &TaskStatus) -> TaskRow {
    TaskRow {
        tid: status.tid.0,
        // It comes escaped, but whoever listens on the socket need not be the daemon.
        name: Name::unescape(status.name.as_bytes()).to_string(),
        cpu: status.cpu.map(|cpu| cpu.0),
        share: status.cpu_share,
        waiting: status.waiting,
        khz: status.measured_khz.map(|khz| khz.0.into()),
        ipc: status.ipc,
        sensitivity: status.sensitivity,
        slowdown: status.slowdown,
        budget: status.budget.map(|budget| budget.fraction()),
        over_budget: status.over_budget,
        reason: status.reason.map(|reason| reason.word().into()),
    }
}

fn view(status: &Status, earlier_watts: &[f64]) -> View {
    let (snapshot, totals) = (&status.snapshot, &status.snapshot.totals);
    let kept = &earlier_watts[earlier_watts.len().saturating_sub(HISTORY - 1)..];
    View {
        mode: if status.paused { "daemon paused".into() } else { status.mode.to_string() },
        options: command_line(&status.options),
        seconds: totals.seconds,
        watts: snapshot.node.watts.map(|watts| [kept, &[watts.0]].concat()).unwrap_or_default(),
        joules: totals.joules().map(|joules| joules.0),
        saved_joules: totals.estimated_saved_joules.map(|joules| joules.0),
        covers: totals.saving_covers,
        audit: totals.audit,
        problem: status.problems.first().map(|problem| printable(problem)),
        power_cap: snapshot.power_cap.map(|cap| {
            let against = (snapshot.node.cap_covers, cap.drawn_watts.map(|drawn| drawn.0));
            Cap {
                watts: cap.watts.0,
                against: Some(against).filter(|it| it.0 != snapshot.node.covers),
            }
        }),
        uncores_khz: snapshot.uncores.iter().filter_map(|it| Some(it.mean_khz?.0.into())).collect(),
        domains: snapshot.domains.iter().map(domain).collect(),
        tasks: snapshot.tasks.iter().map(task).collect(),
    }
}

/// The first view, and the later ones. A thread asks, so that a stalled daemon stalls no key.
pub fn attach(runtime_dir: &Path) -> Result<(View, Receiver<View>)> {
    let client = Client::new(runtime_dir);
    let first = view(&client.status()?, &[]);
    let (mut last, (sender, views)) = (first.clone(), sync_channel(0));
    thread::spawn(move || {
        loop {
            thread::sleep(PERIOD);
            last = match client.status() {
                Ok(status) => view(&status, &last.watts),
                Err(error) => View {
                    mode: "waiting".into(),
                    problem: Some(printable(&error.to_string())),
                    ..View::default()
                },
            };
            if sender.send(last.clone()).is_err() {
                return;
            }
        }
    });
    Ok((first, views))
}
