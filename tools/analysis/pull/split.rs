//! Sends each record to its file.

use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use foldhash::HashMap;
use seeker_log::{Name, Record};
use seeker_logdecode::ascii::{Eighths, Field};
use seeker_logdecode::put_fields;

use super::files::{FileId, Files};
use super::names::{FileNames, Wanted};
use super::{Options, What};

struct TaskFile {
    file: FileId,
    instructions: u64,
    ref_cycles: u64,
    /// Its place in `Split::named`.
    named: Option<u32>,
}

pub struct Split {
    pub separator: u8,
    what: What,
    files: Files,
    tasks: HashMap<u32, TaskFile>,
    /// In the order of their first PID records, under their last names.
    named: Vec<(FileId, Name)>,
    cpus: HashMap<u32, FileId>,
    mutations: [FileId; 2],
    has_quanta: bool,
}

impl Split {
    pub fn new(options: &Options) -> Result<Self> {
        let mut files = Files::new(&options.output)?;
        Ok(Self {
            separator: if options.legacy { b' ' } else { b',' },
            what: options.what,
            tasks: HashMap::default(),
            named: Vec::new(),
            cpus: (0..options.cpus).map(|cpu| Ok((cpu, files.add()?))).collect::<Result<_>>()?,
            mutations: [files.add()?, files.add()?],
            files,
            has_quanta: false,
        })
    }

    fn wants(&self, what: What) -> bool {
        self.what == what || self.what == What::All
    }

    #[inline]
    pub fn record(&mut self, record: &Record) -> Result<()> {
        let separator = self.separator;
        match record {
            Record::Sch(r) => self.quantum(r.tid, r.instructions, r.ref_cycles, |out| {
                put_fields!(out, separator; r.interval, r.instructions, r.ref_cycles, r.cpu);
                put_fields!(out, separator; Eighths(r.ipc_eighths), r.state, r.requested, r.given);
            }),
            Record::State(r) => self.residency(r.cpu, r.state, r.ms),
            Record::Mut(r) => self.mutation(r.interval, &r.requested, &r.given),
            Record::Pid(r) => self.name(r.tid, r.name.clone()),
            _ => Ok(()),
        }
    }

    /// `rest` writes the fields after the running totals.
    #[inline]
    pub fn quantum(
        &mut self,
        tid: u32,
        instructions: u64,
        ref_cycles: u64,
        rest: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        if !self.wants(What::Sch) {
            return Ok(());
        }
        self.has_quanta = true;
        let task = task(&mut self.tasks, &mut self.files, tid)?;
        let totals = task
            .instructions
            .checked_add(instructions)
            .zip(task.ref_cycles.checked_add(ref_cycles));
        (task.instructions, task.ref_cycles) =
            totals.with_context(|| format!("the counts of task {tid} add up to more than 2^64"))?;
        self.files.line(task.file, |out| {
            task.instructions.put(out);
            put_fields!(out, self.separator; task.ref_cycles);
            rest(out);
        })
    }

    pub fn name(&mut self, tid: u32, name: Name) -> Result<()> {
        if !self.wants(What::Sch) {
            return Ok(());
        }
        let task = task(&mut self.tasks, &mut self.files, tid)?;
        match task.named {
            Some(place) => self.named[place as usize].1 = name,
            None => {
                task.named = Some(self.named.len() as u32);
                self.named.push((task.file, name));
            }
        }
        Ok(())
    }

    #[inline]
    pub fn residency(&mut self, cpu: u32, state: impl Field, ms: impl Field) -> Result<()> {
        if !self.wants(What::St) {
            return Ok(());
        }
        let file = match self.cpus.entry(cpu) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(self.files.add()?),
        };
        self.files.line(file, |out| {
            state.put(out);
            put_fields!(out, self.separator; ms);
        })
    }

    pub fn mutation<F: Field>(
        &mut self,
        interval: impl Field,
        asked: &[F],
        given: &[F],
    ) -> Result<()> {
        if !self.wants(What::Mut) {
            return Ok(());
        }
        self.mutations.into_iter().zip([asked, given]).try_for_each(|(file, counts)| {
            self.files.line(file, |out| {
                interval.put(out);
                counts.iter().for_each(|&count| put_fields!(out, self.separator; count));
            })
        })
    }

    /// Puts the files in place. Returns what the user may have expected and will not find.
    pub fn finish(self, mut wanted: Wanted) -> Result<Vec<String>> {
        let (mut names, mut remarks) = (Vec::new(), Vec::new());
        if self.wants(What::Mut) {
            names.extend(self.mutations.into_iter().zip(["MUT_REQ".into(), "MUT_GIV".into()]));
        }
        if self.wants(What::St) {
            names.extend(self.cpus.iter().map(|(cpu, file)| (*file, format!("CPUST_{cpu}"))));
        }
        if self.wants(What::Sch) {
            let nameless = self.tasks.len() - self.named.len();
            if nameless > 0 {
                remarks.push(format!("tasks left out for want of a PID record: {nameless}"));
            }
            if !self.has_quanta {
                remarks.push(
                    "the log has no SCH records, which only a classic run with hardware counters \
                     writes; try `decodelog --format csv --kind usage`"
                        .into(),
                );
            }
            let mut file_names = FileNames::default();
            for (file, name) in self.named {
                names.extend(wanted.choose(name).map(|name| (file, file_names.next(&name))));
            }
            remarks.extend(wanted.unmatched().map(|name| format!("no task is called {name}")));
        }
        self.files.commit(&names)?;
        Ok(remarks)
    }
}

#[inline]
fn task<'a>(
    tasks: &'a mut HashMap<u32, TaskFile>,
    files: &mut Files,
    tid: u32,
) -> Result<&'a mut TaskFile> {
    Ok(match tasks.entry(tid) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            new.insert(TaskFile { file: files.add()?, instructions: 0, ref_cycles: 0, named: None })
        }
    })
}
