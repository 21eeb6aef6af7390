//! Turns records into rows of the tables in [`crate::schema`].

use std::time::Duration;

use seeker_log::{Entry, Name, Origin, Record};

use crate::Context;
use crate::schema::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Absent,
    Integer(u64),
    /// Always finite.
    Real(f64),
    Text(&'a str),
    List(&'a [u32]),
}

macro_rules! values_from {
    ($($from:ty: |$value:ident| $into:expr;)+) => {
        $(impl<'a> From<$from> for Value<'a> {
            fn from($value: $from) -> Self {
                $into
            }
        })+
    };
}

values_from! {
    u8: |n| Self::Integer(n.into());
    u16: |n| Self::Integer(n.into());
    u32: |n| Self::Integer(n.into());
    u64: |n| Self::Integer(n);
    u128: |n| n.try_into().map_or(Self::Absent, Self::Integer);
    f64: |x| if x.is_finite() { Self::Real(x) } else { Self::Absent };
    // Widened as it is, 0.05 would show as 0.05000000074505806.
    f32: |x| ((f64::from(x) * 1e6).round() / 1e6).into();
    &'a str: |text| Self::Text(text);
    &'a String: |text| Self::Text(text);
    &'a Vec<u32>: |list| Self::List(list);
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

pub fn origin_word(origin: Origin) -> &'static str {
    match origin {
        Origin::Governed => "governed",
        Origin::Observed => "observed",
        Origin::Simulated => "simulated",
    }
}

/// A log may come from anyone, so even the daemon's own words are escaped.
pub fn printable(text: &str) -> String {
    Name::from(text).to_string()
}

/// Notes `entry` in `context`, and hands `each` its rows: several for a description, else one.
pub fn rows<E>(
    context: &mut Context,
    entry: &Entry,
    mut each: impl FnMut(Kind, &[Value]) -> Result<(), E>,
) -> Result<(), E> {
    context.note(entry);
    macro_rules! row {
        ($kind:ident: $($value:expr),+) => {
            each(Kind::$kind, &[context.run().into(), entry.at.as_millis().into(), $($value.into()),+])
        };
    }
    macro_rules! task_row {
        ($kind:ident of $tid:expr, $($value:expr),+) => {{
            let (pid, uid, cgroup) = context.owner($tid);
            row!($kind: $($value),+, pid, uid, cgroup)
        }};
    }
    let us = |span: Duration| span.as_micros();
    match &entry.record {
        Record::Description(r) => {
            let started = (r.origin != Origin::Simulated).then_some(r.started.as_millis());
            row!(Run: origin_word(r.origin), started)?;
            for (option, value) in &r.options {
                row!(Option: &printable(option), &printable(value))?;
            }
            r.domains.iter().zip(0_u64..).try_for_each(
                |(d, number)| row!(Domain: number, d.kind, &d.cpus, &d.states_khz, &d.steps_khz),
            )
        }
        Record::Sch(r) => {
            task_row!(Sch of r.tid, r.interval, r.tid, context.name(r.tid), r.cpu, r.instructions,
            r.cycles, r.ref_cycles, us(r.run_time), f64::from(r.ipc_eighths) / 8.0, r.requested,
            r.given, r.state)
        }
        Record::Pid(r) => row!(Pid: r.tid, context.name(r.tid)),
        Record::Mut(r) => row!(Mut: r.interval, &r.requested, &r.given),
        Record::State(r) => row!(State: r.cpu, r.state, context.khz(r.cpu, r.state), r.ms),
        Record::Usage(r) => {
            task_row!(Usage of r.tid, r.tid, context.name(r.tid), r.cpu, r.instructions,
            r.cycles, us(r.run_time), r.budget, r.slowdown, r.sensitivity,
            r.reason.as_deref().map(printable).as_ref())
        }
        Record::Energy(r) => row!(Energy: us(r.span), r.used_joules, r.saved_joules),
        Record::Cgroup(r) => {
            row!(Cgroup: &r.path.to_string(), us(r.run_time), r.joules, r.slowdown)
        }
        Record::Health(r) => row!(Health: us(r.cpu_time), r.ticks, r.late_ticks),
        Record::Uncore(r) => row!(Uncore: r.package, us(r.span), r.mean_khz, r.top_khz),
        Record::Rest(r) => row!(Rest: r.joules, r.gpu_joules, &printable(&r.covers)),
        Record::Cap(r) => row!(Cap: us(r.span), r.watts, r.drawn_watts),
        Record::Exit { tid } => row!(Exit: *tid, context.name(*tid)),
        Record::Notice(text) => row!(Notice: &printable(text)),
        Record::Dropped(count) => row!(Dropped: *count),
        Record::Owner(r) => task_row!(Owner of r.tid, r.tid),
        Record::Audit(r) => {
            let [slowdown, saving] =
                [r.slowdown, r.saving].map(|all| all.map_or([None; 3], |all| all.map(Some)));
            let covers = &printable(context.covers());
            row!(Audit: r.cgroup.as_ref().map(Name::to_string).as_ref(), r.pairs, slowdown[0],
                slowdown[1], slowdown[2], saving[0], saving[1], saving[2], covers)
        }
        Record::Waiting(r) => {
            let share = r.waiting.div_duration_f32(r.observed);
            task_row!(Waiting of r.tid, r.tid, context.name(r.tid), us(r.observed), share)
        }
        _ => Ok(()),
    }
}
