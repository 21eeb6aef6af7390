//! Plays logs from any moment, in bounded memory.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use seeker_core::{Audit, Covers};
use seeker_log::{Entry, Reader, Record};
use seeker_logdecode::Context;
use seeker_logdecode::rows::{origin_word, printable};
use seeker_toolkit::{Logs, in_order};

use super::recent::{self, WINDOW};
use super::view::{HISTORY, View};
use crate::show::{command_line, is_audited, logged_audit, ratio};

/// How long a notice stays on the screen.
const NOTICE: Duration = Duration::from_secs(10);

/// What the entries so far add up to.
#[derive(Clone, Default)]
struct Past {
    context: Context,
    /// The last entry's place on a timeline that has the runs one after another.
    position: Duration,
    /// Its own time.
    at: Option<Duration>,
    totals: Totals,
}

#[derive(Clone, Default)]
struct Totals {
    joules: Option<f64>,
    saved_joules: Option<f64>,
    audit: Audit,
    watts: VecDeque<f64>,
    /// By package: when its uncore was last logged, and its mean ceiling then.
    uncores: BTreeMap<u32, (Duration, u32)>,
    notice: Option<(Duration, String)>,
}

impl Past {
    fn position_of(&self, entry: &Entry) -> Duration {
        self.position.saturating_add(entry.at.saturating_sub(self.at.unwrap_or(entry.at)))
    }

    /// Returns whether `entry` starts another run.
    fn add(&mut self, entry: &Entry) -> bool {
        (self.position, self.at) = (self.position_of(entry), Some(entry.at));
        let run = self.context.run();
        self.context.note(entry);
        let (totals, restarted) = (&mut self.totals, run != self.context.run());
        match &entry.record {
            _ if restarted => *totals = Totals::default(),
            Record::Uncore(it) => _ = totals.uncores.insert(it.package, (entry.at, it.mean_khz)),
            Record::Energy(energy) => {
                let sum =
                    |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
                let used = sum(energy.used_joules, self.context.rest_joules(energy));
                totals.joules = sum(totals.joules, used);
                totals.saved_joules = sum(totals.saved_joules, energy.saved_joules);
                totals.watts.extend(used.and_then(|j| ratio(j, energy.span.as_secs_f64())));
                totals.watts.drain(..totals.watts.len().saturating_sub(HISTORY));
            }
            Record::Audit(audit) if audit.cgroup.is_none() => totals.audit = logged_audit(audit),
            Record::Notice(text) => totals.notice = Some((entry.at, printable(text))),
            _ => {}
        }
        restarted
    }
}

type Entries = std::iter::Peekable<Box<dyn Iterator<Item = Entry>>>;

pub struct Replay {
    /// Each file, and what came before it: the places that a seek can start from.
    files: Vec<(PathBuf, Past)>,
    pub length: Duration,
    pub position: Duration,
    /// The file being read.
    file: usize,
    entries: Entries,
    past: Past,
    recent: VecDeque<Entry>,
}

fn entries(path: &PathBuf) -> Result<Entries> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    // Faults were reported by the first reading.
    Ok((Box::new(Reader::new(file).flatten()) as Box<dyn Iterator<Item = _>>).peekable())
}

impl Replay {
    pub fn open(paths: &[PathBuf], logs: &mut Logs) -> Result<Self> {
        let (mut files, mut past, mut order) =
            (Vec::new(), Past::default(), in_order(paths).into_iter());
        logs.open_each(paths, |logs, name, source| {
            let path = order.next().filter(|path| path.is_file());
            files.push((
                path.with_context(|| format!("{name} is not a file, so it cannot be replayed"))?,
                past.clone(),
            ));
            logs.read(name, source, |entry| {
                past.add(entry);
                Ok(())
            })
        })?;
        ensure!(past.at.is_some(), "the logs hold no records");
        Ok(Self {
            entries: entries(&files[0].0)?,
            files,
            length: past.position,
            position: Duration::ZERO,
            file: 0,
            past: Past::default(),
            recent: VecDeque::new(),
        })
    }

    pub fn seek(&mut self, target: Duration) -> Result<()> {
        let target = target.min(self.length);
        let needed = target.saturating_sub(WINDOW);
        let start = self.files.iter().rposition(|(_, past)| past.position < needed).unwrap_or(0);
        if target < self.position || start > self.file {
            let (path, past) = &self.files[start];
            (self.file, self.entries, self.past) = (start, entries(path)?, past.clone());
            self.recent.clear();
        }
        self.position = target;
        loop {
            while let Some(entry) =
                self.entries.next_if(|entry| self.past.position_of(entry) <= target)
            {
                if self.past.add(&entry) {
                    self.recent.clear();
                }
                if self.past.position >= needed {
                    self.recent.push_back(entry);
                }
            }
            if self.entries.peek().is_some() || self.file + 1 == self.files.len() {
                break;
            }
            self.file += 1;
            self.entries = entries(&self.files[self.file].0)?;
        }
        let oldest = self.now().saturating_sub(WINDOW);
        self.recent.drain(..self.recent.partition_point(|entry| entry.at < oldest));
        Ok(())
    }

    /// The present, on the clock of its own run.
    fn now(&self) -> Duration {
        self.past.at.unwrap_or_default().saturating_add(self.position - self.past.position)
    }

    pub fn view(&self) -> View {
        let (Past { context, totals, .. }, now) = (&self.past, self.now());
        let is_fresh = |&&(at, _): &&(Duration, u32)| now.saturating_sub(at) < recent::FRESH_USAGE;
        let (domains, tasks) = recent::activity(&self.recent, now, context);
        let notice = totals.notice.clone().filter(|(at, _)| now.saturating_sub(*at) < NOTICE);
        let options = context.description().into_iter().flat_map(|d| &d.options);
        View {
            mode: format!(
                "replay, {}",
                context.description().map_or("", |d| origin_word(d.origin))
            ),
            options: command_line(options.map(|(name, value)| (name, value))),
            seconds: now.as_secs_f64(),
            watts: totals.watts.iter().copied().collect(),
            joules: totals.joules,
            saved_joules: totals.saved_joules,
            covers: Covers::of_word(context.covers()),
            audit: context.description().is_some_and(is_audited).then_some(totals.audit),
            problem: notice.map(|(_, text)| text),
            power_cap: None,
            uncores_khz: totals
                .uncores
                .values()
                .filter(is_fresh)
                .map(|&(_, khz)| khz.into())
                .collect(),
            domains,
            tasks,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use seeker_log::{Description, Domain, Energy, Origin, Pid, Sch, State};

    use super::*;

    /// Ten seconds of a run, as one of its rotated files has them.
    fn file(number: u64) -> Vec<u8> {
        let domain =
            Domain { cpus: vec![0], kind: 0, states_khz: vec![1000, 2000], steps_khz: vec![] };
        let (started, domains, options) = (Duration::ZERO, vec![domain], vec![]);
        let description = Description { origin: Origin::Simulated, started, domains, options };
        let at = |seconds, record| Entry { at: Duration::from_secs(number * 10 + seconds), record };
        let span = Duration::from_secs(1);
        let second = |n: u64| {
            let quantum =
                Sch { tid: 7, instructions: n, cycles: 4, run_time: span / 2, ..Sch::default() };
            let energy = Energy { span, used_joules: Some(n as f64), saved_joules: None };
            let state = State { cpu: 0, state: n as u16 % 2, ms: 1000 };
            [Record::Sch(quantum), Record::Energy(energy), Record::State(state)].map(|r| at(n, r))
        };
        let head =
            [Record::Description(description), Record::Pid(Pid { tid: 7, name: "t".into() })];
        seeker_log::encode(
            head.map(|record| at(0, record)).into_iter().chain((1..=10).flat_map(second)),
        )
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(16))]
        #[test]
        fn a_moment_looks_the_same_however_it_is_reached(seconds in prop::collection::vec(1..=30_u64, 12)) {
            let folder = tempfile::tempdir().unwrap();
            let paths = [0, 1, 2].map(|number| {
                let path = folder.path().join(format!("log_{number}"));
                std::fs::write(&path, file(number)).unwrap();
                path
            });
            let mut replay = Replay::open(&paths, &mut Logs::new("test")).unwrap();
            for second in seconds {
                replay.seek(Duration::from_secs(second)).unwrap();
                let (view, n) = (replay.view(), ((second - 1) % 10 + 1) as f64);
                let joules = ((second - 1) / 10 * 55) as f64 + n * (n + 1.0) / 2.0;
                prop_assert_eq!((view.joules, view.watts.last()), (Some(joules), Some(&n)));
                prop_assert_eq!(view.domains[0].khz, Some(1000.0 + n % 2.0 * 1000.0));
                let task = &view.tasks[0];
                prop_assert_eq!((&*task.name, task.ipc, task.share), ("t", Some(n / 4.0), 0.5));
            }
        }
    }
}
