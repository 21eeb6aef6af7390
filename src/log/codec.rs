//! The bytes of each kind of record.
//!
//! The tuples here are the stored format: never change one. More fields need a new kind.

use bincode::config::{self, Config};
use bincode::{Decode, Encode};

use crate::quantum::History;
use crate::record::*;
use crate::{Name, frame};

const DESCRIPTION: u8 = 0;
const SCH: u8 = 1;
const PID: u8 = 2;
const MUT: u8 = 3;
const STATE: u8 = 4;
const USAGE: u8 = 5;
const ENERGY: u8 = 6;
const CGROUP: u8 = 7;
const HEALTH: u8 = 8;
const EXIT: u8 = 9;
const NOTICE: u8 = 10;
const DROPPED: u8 = 11;
const OWNER: u8 = 12;
const AUDIT: u8 = 13;
const WAITING: u8 = 14;
const UNCORE: u8 = 15;
const REST: u8 = 16;
const CAP: u8 = 17;

const ORIGINS: [Origin; 3] = [Origin::Governed, Origin::Observed, Origin::Simulated];

pub fn is_known(kind: u8) -> bool {
    kind <= CAP
}

pub fn kind(record: &Record) -> u8 {
    match record {
        Record::Description(_) => DESCRIPTION,
        Record::Sch(_) => SCH,
        Record::Pid(_) => PID,
        Record::Mut(_) => MUT,
        Record::State(_) => STATE,
        Record::Usage(_) => USAGE,
        Record::Energy(_) => ENERGY,
        Record::Cgroup(_) => CGROUP,
        Record::Health(_) => HEALTH,
        Record::Exit { .. } => EXIT,
        Record::Notice(_) => NOTICE,
        Record::Dropped(_) => DROPPED,
        Record::Owner(_) => OWNER,
        Record::Audit(_) => AUDIT,
        Record::Waiting(_) => WAITING,
        Record::Uncore(_) => UNCORE,
        Record::Rest(_) => REST,
        Record::Cap(_) => CAP,
    }
}

/// Without a limit, bincode allocates whatever length its input claims.
fn settings() -> impl Config {
    config::standard().with_limit::<{ 4 * frame::MAX_PAYLOAD }>()
}

fn put(out: &mut Vec<u8>, value: impl Encode) {
    bincode::encode_into_std_write(value, out, settings()).expect("a Vec takes every write");
}

fn take<T: Decode<()>>(input: &mut &[u8]) -> Option<T> {
    let (value, length) = bincode::decode_from_slice(input, settings()).ok()?;
    *input = &input[length..];
    Some(value)
}

pub fn encode(record: &Record, history: &mut History, out: &mut Vec<u8>) {
    match record {
        Record::Description(r) => {
            let origin = ORIGINS.iter().take_while(|&&origin| origin != r.origin).count();
            let domains = r.domains.iter().map(|d| (&d.cpus, d.kind, &d.states_khz, &d.steps_khz));
            put(out, (origin, r.started, domains.collect::<Vec<_>>(), &r.options));
        }
        Record::Sch(r) => history.pack(r, out),
        Record::Pid(r) => put(out, (r.tid, &r.name.0)),
        Record::Mut(r) => put(out, (r.interval, &r.requested, &r.given)),
        Record::State(r) => put(out, (r.cpu, r.state, r.ms)),
        Record::Usage(r) => {
            put(out, (r.tid, r.cpu, r.run_time, r.instructions, r.cycles));
            put(out, (r.budget, r.slowdown, r.sensitivity, &r.reason));
        }
        Record::Energy(r) => put(out, (r.span, r.used_joules, r.saved_joules)),
        Record::Cgroup(r) => put(out, (&r.path.0, r.run_time, r.joules, r.slowdown)),
        Record::Health(r) => put(out, (r.cpu_time, r.ticks, r.late_ticks)),
        Record::Exit { tid } => put(out, tid),
        Record::Notice(text) => put(out, text),
        Record::Dropped(count) => put(out, count),
        Record::Owner(r) => put(out, (r.tid, r.pid, r.uid, &r.cgroup.0)),
        Record::Audit(r) => {
            put(out, (r.cgroup.as_ref().map(|path| &path.0), r.pairs, r.slowdown, r.saving))
        }
        Record::Waiting(r) => put(out, (r.tid, r.observed, r.waiting)),
        Record::Uncore(r) => put(out, (r.package, r.span, r.mean_khz, r.top_khz)),
        Record::Rest(r) => put(out, (r.joules, r.gpu_joules, &r.covers)),
        Record::Cap(r) => put(out, (r.span, r.watts, r.drawn_watts)),
    }
}

/// Takes one record from the front of `input`.
#[inline]
pub fn decode(kind: u8, history: &mut History, input: &mut &[u8]) -> Option<Record> {
    match kind {
        SCH => history.unpack(input).map(Record::Sch),
        _ => decode_bincode(kind, input),
    }
}

fn decode_bincode(kind: u8, input: &mut &[u8]) -> Option<Record> {
    Some(match kind {
        DESCRIPTION => Record::Description(decode_description(input)?),
        PID => Record::Pid(Pid { tid: take(input)?, name: Name(take(input)?) }),
        MUT => {
            let (interval, requested, given) = take(input)?;
            Record::Mut(Mut { interval, requested, given })
        }
        STATE => {
            let (cpu, state, ms) = take(input)?;
            Record::State(State { cpu, state, ms })
        }
        USAGE => {
            let (tid, cpu, run_time, instructions, cycles) = take(input)?;
            let (budget, slowdown, sensitivity, reason) = take(input)?;
            Record::Usage(Usage {
                tid,
                cpu,
                run_time,
                instructions,
                cycles,
                budget,
                slowdown,
                sensitivity,
                reason,
            })
        }
        ENERGY => {
            let (span, used_joules, saved_joules) = take(input)?;
            Record::Energy(Energy { span, used_joules, saved_joules })
        }
        CGROUP => {
            let (path, run_time, joules, slowdown) = take(input)?;
            Record::Cgroup(Cgroup { path: Name(path), run_time, joules, slowdown })
        }
        HEALTH => {
            let (cpu_time, ticks, late_ticks) = take(input)?;
            Record::Health(Health { cpu_time, ticks, late_ticks })
        }
        EXIT => Record::Exit { tid: take(input)? },
        NOTICE => Record::Notice(take(input)?),
        DROPPED => Record::Dropped(take(input)?),
        OWNER => {
            let (tid, pid, uid, cgroup) = take(input)?;
            Record::Owner(Owner { tid, pid, uid, cgroup: Name(cgroup) })
        }
        AUDIT => {
            let (cgroup, pairs, slowdown, saving): (Option<_>, _, _, _) = take(input)?;
            Record::Audit(Audit { cgroup: cgroup.map(Name), pairs, slowdown, saving })
        }
        WAITING => {
            let (tid, observed, waiting) = take(input)?;
            Record::Waiting(Waiting { tid, observed, waiting })
        }
        UNCORE => {
            let (package, span, mean_khz, top_khz) = take(input)?;
            Record::Uncore(Uncore { package, span, mean_khz, top_khz })
        }
        REST => {
            let (joules, gpu_joules, covers) = take(input)?;
            Record::Rest(Rest { joules, gpu_joules, covers })
        }
        CAP => {
            let (span, watts, drawn_watts) = take(input)?;
            Record::Cap(Cap { span, watts, drawn_watts })
        }
        _ => return None,
    })
}

fn decode_description(input: &mut &[u8]) -> Option<Description> {
    let (origin, started, domains, options): (usize, _, Vec<_>, _) = take(input)?;
    let domain = |(cpus, kind, states_khz, steps_khz)| Domain { cpus, kind, states_khz, steps_khz };
    let domains = domains.into_iter().map(domain).collect();
    Some(Description { origin: *ORIGINS.get(origin)?, started, domains, options })
}
