//! The original's four kinds of line.

use seeker_log::{Name, Record};

use crate::schema::Kind;

pub const KINDS: [Kind; 4] = [Kind::Sch, Kind::Pid, Kind::Mut, Kind::State];

/// A value that can append itself to a line.
pub trait Field: Copy {
    fn put(self, out: &mut Vec<u8>);
}

impl Field for u64 {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        match self {
            0..10 => out.push(b'0' + self as u8),
            _ => out.extend_from_slice(itoa::Buffer::new().format(self).as_bytes()),
        }
    }
}

impl Field for u32 {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        u64::from(self).put(out);
    }
}

impl Field for u16 {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        u64::from(self).put(out);
    }
}

/// A given state: -1 if there was none.
impl Field for Option<u16> {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        match self {
            Some(state) => state.put(out),
            None => out.extend_from_slice(b"-1"),
        }
    }
}

impl Field for &[u8] {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        match self {
            [byte] => out.push(*byte),
            _ => out.extend_from_slice(self),
        }
    }
}

/// An IPC, which is shown with four decimals.
#[derive(Clone, Copy)]
pub struct Eighths(pub u32);

impl Field for Eighths {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        const FRACTIONS: [&[u8; 5]; 8] =
            [b".0000", b".1250", b".2500", b".3750", b".5000", b".6250", b".7500", b".8750"];
        (self.0 / 8).put(out);
        out.extend_from_slice(FRACTIONS[self.0 as usize % 8]);
    }
}

/// Appends each field to a `&mut Vec<u8>`, after a separator.
#[macro_export]
macro_rules! put_fields {
    ($out:expr, $separator:expr; $($field:expr),+) => {{
        $(
            $out.push($separator);
            $crate::ascii::Field::put($field, $out);
        )+
    }};
}

/// Appends `record`'s line, if it has one.
#[inline]
pub fn put_line(record: &Record, out: &mut Vec<u8>) {
    match record {
        Record::Sch(r) => {
            out.push(b's');
            put_fields!(out, b','; r.interval, r.tid, r.cpu, r.instructions);
            put_fields!(out, b','; Eighths(r.ipc_eighths), r.requested, r.given, r.state);
            put_fields!(out, b','; r.ref_cycles);
        }
        Record::State(r) => {
            out.push(b't');
            put_fields!(out, b','; r.cpu, r.state, r.ms);
        }
        Record::Pid(r) => {
            out.push(b'p');
            put_fields!(out, b','; r.tid, one_field(&r.name).as_bytes());
        }
        Record::Mut(r) => {
            out.push(b'm');
            put_fields!(out, b','; r.interval);
            for (mark, counts) in [(b",r", &r.requested), (b",g", &r.given)] {
                out.extend_from_slice(mark);
                counts.iter().for_each(|&count| put_fields!(out, b','; count));
            }
        }
        _ => return,
    }
    out.push(b'\n');
}

/// This form has no quoting, so what would split or pad a field, or start a formula, is escaped too.
fn one_field(name: &Name) -> String {
    let (text, mut field) = (name.to_string(), String::new());
    for (at, c) in text.char_indices() {
        let at_edge = (at == 0 && "=+-@ ".contains(c)) || (at + 1 == text.len() && c == ' ');
        match at_edge || ",;\"".contains(c) {
            true => field += &format!("\\x{:02x}", u32::from(c)),
            false => field.push(c),
        }
    }
    field
}
