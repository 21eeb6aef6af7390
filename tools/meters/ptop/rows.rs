//! ptop's rows, which the output and the history share.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use seeker_core::Tid;
use seeker_log::Name;

use super::platform::Platform;
use super::processes::Process;
use super::share::{self, Activity, Energy, Interval};
use super::survey::Sources;
use crate::output::{Cell, Column};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    Process,
    User,
    Cgroup,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    kind: &'static str,
    pid: Option<Tid>,
    uid: Option<u32>,
    name: Name,
}

impl Label {
    fn special(kind: &'static str, name: &str) -> Self {
        Self { kind, name: name.into(), ..Self::default() }
    }
}

pub struct Row {
    label: Label,
    did: Option<Activity>,
    pub energy: Energy,
}

/// In the order of `Row::cells`, which is also that of the history's table.
pub fn columns(by: Grouping, has: Sources) -> [Column; 20] {
    [
        Column::data("time_ns"),
        Column::data("interval_s"),
        Column::data("kind"),
        Column::number("pid", 7, 0).only_if(by == Grouping::Process),
        Column::data("uid").only_if(by != Grouping::Cgroup),
        Column::number("cpu_s", 7, 2),
        Column::number("cpu_j", 8, 2),
        Column::number("memory_j", 8, 2).only_if(has.dram || has.misses),
        Column::number("disk_j", 7, 2).only_if(has.disk),
        Column::number("network_j", 7, 2).only_if(has.network),
        Column::number("total_j", 8, 2),
        Column::number("watts", 7, 2),
        Column::data("memory_bytes").only_if(has.misses),
        Column::data("read_bytes").only_if(has.disk),
        Column::data("written_bytes").only_if(has.disk),
        Column::data("received_bytes").only_if(has.network),
        Column::data("sent_bytes").only_if(has.network),
        Column::data("cpu_basis"),
        Column::data("memory_basis").only_if(has.dram || has.misses),
        Column::text("name", 0),
    ]
}

pub fn basis<T>(measurement: Option<T>) -> &'static str {
    if measurement.is_some() { "measured" } else { "model" }
}

impl Row {
    pub fn cells(&self, platform: &Platform, stamp: u64, interval: Interval) -> Vec<Cell> {
        let (Self { label, energy, .. }, did) = (self, self.did.unwrap_or_default());
        vec![
            stamp.into(),
            interval.time.into(),
            label.kind.into(),
            label.pid.map(|pid| u64::from(pid.0)).into(),
            label.uid.map(u64::from).into(),
            self.did.map(|did| did.cpu_time).into(),
            energy.cpu.into(),
            energy.memory.into(),
            energy.disk.into(),
            energy.network.into(),
            energy.total().into(),
            energy.total().over(interval.time).map(|power| power.0).into(),
            did.misses.map(|misses| platform.memory_bytes(misses)).into(),
            did.disk.map(|bytes| bytes.inward).into(),
            did.disk.map(|bytes| bytes.outward).into(),
            did.network.map(|bytes| bytes.inward).into(),
            did.network.map(|bytes| bytes.outward).into(),
            basis(interval.package).into(),
            energy.memory.map(|_| basis(interval.dram)).into(),
            label.name.clone().into(),
        ]
    }
}

/// `id` knows the users of a directory service, which a statically linked program cannot ask.
fn user_name(uid: u32) -> Name {
    let answer = Command::new("id").args(["-nu", &uid.to_string()]).output();
    let name = answer.ok().filter(|answer| answer.status.success()).map(|answer| answer.stdout);
    Name(name.map_or_else(|| uid.to_string().into(), |name| name.trim_ascii().to_vec()))
}

fn is_active(did: &Activity) -> bool {
    let moved = [did.disk, did.network].into_iter().flatten().any(|b| b != Default::default());
    !did.cpu_time.is_zero() || moved || did.cycles.max(did.misses) > Some(0)
}

pub struct Grouper {
    by: Grouping,
    user_names: HashMap<u32, Name>,
}

impl Grouper {
    pub fn new(by: Grouping) -> Self {
        Self { by, user_names: HashMap::new() }
    }

    fn label(&mut self, pid: Tid, process: &Process) -> Option<Label> {
        let (kind, pid, uid, name) = match self.by {
            Grouping::Process => ("process", Some(pid), process.uid, &process.name),
            Grouping::User => {
                let name =
                    self.user_names.entry(process.uid?).or_insert_with_key(|&u| user_name(u));
                ("user", None, process.uid, &*name)
            }
            Grouping::Cgroup => ("cgroup", None, None, process.cgroup.as_ref()?),
        };
        Some(Label { kind, pid, uid, name: name.clone() })
    }

    /// The active groups, hungriest first, and then the unattributed and the idle energy.
    pub fn rows(
        &mut self,
        platform: &Platform,
        interval: Interval,
        processes: &HashMap<Tid, Process>,
        mut all_else: Activity,
    ) -> Vec<Row> {
        let mut groups = BTreeMap::<Label, Activity>::new();
        for (&pid, process) in processes.iter().filter(|(_, process)| is_active(&process.did)) {
            let sum = match self.label(pid, process) {
                Some(label) => groups.entry(label).or_default(),
                None => &mut all_else,
            };
            *sum = *sum + process.did;
        }
        let count = groups.len();
        let unattributed = (Label::special("unattributed", "(unattributed)"), all_else);
        let (labels, users): (Vec<_>, Vec<_>) = groups.into_iter().chain([unattributed]).unzip();
        let (idle, energies) = share::share(platform, interval, &users);
        let parts = labels.into_iter().zip(users).zip(energies);
        let mut rows: Vec<_> =
            parts.map(|((label, did), energy)| Row { label, did: Some(did), energy }).collect();
        rows[..count].sort_by(|a, b| b.energy.total().0.total_cmp(&a.energy.total().0));
        rows.push(Row { label: Label::special("idle", "(idle)"), did: None, energy: idle });
        rows
    }
}
