//! Where the loop's records go.

use seeker_core::{Audit, Interval, Judgement, Moment, Mutation, State, Tid};
use seeker_log::{Mut, Name, Record, Sch};

pub trait Recorder {
    fn record(&mut self, at: Moment, record: &Record);
}

/// Discards every record.
#[derive(Debug)]
pub struct NoLog;

impl Recorder for NoLog {
    fn record(&mut self, _: Moment, _: &Record) {}
}

impl<F: FnMut(Moment, &Record)> Recorder for F {
    fn record(&mut self, at: Moment, record: &Record) {
        self(at, record);
    }
}

/// A name as a status shows it.
pub(crate) fn escaped(name: &[u8]) -> String {
    Name(name.to_vec()).to_string()
}

pub(crate) fn state_number(state: State) -> u16 {
    u16::try_from(state.0).unwrap_or(u16::MAX)
}

pub(crate) fn sch(tid: Tid, judgement: &Judgement) -> Record {
    Record::Sch(Sch {
        interval: judgement.interval,
        tid: tid.0,
        cpu: judgement.cpu.0,
        instructions: judgement.counts.instructions,
        cycles: judgement.counts.cycles,
        ref_cycles: judgement.counts.ref_cycles,
        run_time: judgement.counts.time,
        ipc_eighths: judgement.ipc_eighths,
        requested: state_number(judgement.requested),
        given: judgement.given.map(state_number),
        state: state_number(judgement.state),
    })
}

pub(crate) fn audit(cgroup: Option<&[u8]>, audit: Audit) -> Record {
    let numbers = |Interval { mean, low, high }| [mean, low, high];
    Record::Audit(seeker_log::Audit {
        cgroup: cgroup.map(|path| Name(path.into())),
        pairs: audit.pairs,
        slowdown: audit.slowdown.map(numbers),
        saving: audit.saving.map(numbers),
    })
}

/// Lends `mutation`'s lists to a record, which spares an allocation.
pub(crate) fn record_mutation(at: Moment, mutation: &mut Mutation, log: &mut dyn Recorder) {
    let record = Record::Mut(Mut {
        interval: mutation.interval,
        requested: std::mem::take(&mut mutation.requested),
        given: std::mem::take(&mut mutation.given),
    });
    log.record(at, &record);
    if let Record::Mut(lent) = record {
        (mutation.requested, mutation.given) = (lent.requested, lent.given);
    }
}
