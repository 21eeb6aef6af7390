//! Packs SCH records, which are most of a log, as their differences from a guess.
//!
//! A quantum is usually much like the one before it on its CPU: the same task and states, and the
//! same ratios between its counters. Guesses never reach outside a frame.

use std::time::Duration;

use crate::{Sch, varint};

/// CPUs this far apart share a history, which bounds its size.
const SLOTS: usize = 1024;

/// The guesses' source, kept alike by the writer and the reader.
#[derive(Debug, Default)]
pub struct History {
    by_cpu: Vec<Sch>,
    next_cpu: u64,
    interval: u64,
}

impl History {
    pub fn clear(&mut self) {
        self.by_cpu.clear();
        (self.next_cpu, self.interval) = (0, 0);
    }

    #[inline]
    fn last_on(&mut self, cpu: u32) -> &mut Sch {
        let slot = cpu as usize % SLOTS;
        if slot >= self.by_cpu.len() {
            self.by_cpu.resize(slot + 1, Sch::default());
        }
        &mut self.by_cpu[slot]
    }

    fn remember(&mut self, sch: Sch) {
        (self.next_cpu, self.interval) = (u64::from(sch.cpu) + 1, sch.interval);
        *self.last_on(sch.cpu) = sch;
    }

    pub fn pack(&mut self, sch: &Sch, out: &mut Vec<u8>) {
        let last = *self.last_on(sch.cpu);
        let misses = out.len();
        out.push(0);
        let seldom_wrong = [
            (sch.cpu.into(), self.next_cpu),
            (sch.interval, self.interval),
            (sch.tid.into(), last.tid.into()),
            (sch.state.into(), last.state.into()),
            (sch.requested.into(), last.requested.into()),
            (given(sch), given(&last)),
            (sch.ipc_eighths.into(), eighths(sch.instructions, sch.cycles)),
        ];
        let put_if_wrong = |out: &mut Vec<u8>, bit: usize| {
            let (value, guess) = seldom_wrong[bit];
            if value != guess {
                out[misses] |= 1 << bit;
                varint::put_near(out, value, guess);
            }
        };
        (0..6).for_each(|bit| put_if_wrong(out, bit));
        varint::put_near(out, micros(sch), micros(&last));
        varint::put_near(out, sch.ref_cycles, scale(last.ref_cycles, micros(sch), micros(&last)));
        varint::put_near(out, sch.cycles, scale(last.cycles, sch.ref_cycles, last.ref_cycles));
        varint::put_near(out, sch.instructions, scale(last.instructions, sch.cycles, last.cycles));
        put_if_wrong(out, 6);
        self.remember(*sch);
    }

    #[inline]
    pub fn unpack(&mut self, input: &mut &[u8]) -> Option<Sch> {
        let misses = *input.split_off_first()?;
        let field = |input: &mut &[u8], bit: u8, guess: u64| match misses >> bit & 1 {
            0 => Some(guess),
            _ => varint::take_near(input, guess),
        };
        let cpu = field(input, 0, self.next_cpu)?.try_into().ok()?;
        let interval = field(input, 1, self.interval)?;
        let last = *self.last_on(cpu);
        let tid = field(input, 2, last.tid.into())?.try_into().ok()?;
        let state = field(input, 3, last.state.into())?.try_into().ok()?;
        let requested = field(input, 4, last.requested.into())?.try_into().ok()?;
        let given = field(input, 5, given(&last))?.checked_sub(1);
        let run = varint::take_near(input, micros(&last))?;
        let ref_cycles = varint::take_near(input, scale(last.ref_cycles, run, micros(&last)))?;
        let cycles = varint::take_near(input, scale(last.cycles, ref_cycles, last.ref_cycles))?;
        let instructions = varint::take_near(input, scale(last.instructions, cycles, last.cycles))?;
        let sch = Sch {
            interval,
            tid,
            cpu,
            instructions,
            cycles,
            ref_cycles,
            run_time: Duration::from_micros(run),
            ipc_eighths: field(input, 6, eighths(instructions, cycles))?.try_into().ok()?,
            requested,
            given: given.map(u16::try_from).transpose().ok()?,
            state,
        };
        self.remember(sch);
        Some(sch)
    }
}

#[inline]
fn micros(sch: &Sch) -> u64 {
    sch.run_time.as_micros().try_into().unwrap_or(u64::MAX)
}

#[inline]
fn given(sch: &Sch) -> u64 {
    sch.given.map_or(0, |state| u64::from(state) + 1)
}

/// `count`, grown as `before` grew to `now`.
#[inline]
fn scale(count: u64, now: u64, before: u64) -> u64 {
    count.checked_mul(now).and_then(|product| product.checked_div(before)).unwrap_or(count)
}

/// Part of the format, so it must not follow changes to the schedulers' own rounding.
#[inline]
fn eighths(instructions: u64, cycles: u64) -> u64 {
    let doubled = instructions.wrapping_mul(16).wrapping_add(cycles);
    doubled.checked_div(cycles.wrapping_mul(2)).unwrap_or(0)
}
