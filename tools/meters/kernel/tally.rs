//! Machine-wide perf events, added up by process.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use perf_event::data::Record;
use perf_event::events::{Hardware, Tracepoint};
use perf_event::{Builder, Counter, SampleFlag, Sampler};
use seeker_core::{CpuSet, Tid};
use seeker_linux::meters::MeterError;

use super::counter_error;
use super::tracefs::Format;

/// Primes, so that sampling cannot fall into step with a loop. Either comes at most
/// about a thousand times a second on a CPU.
const CYCLES_PER_SAMPLE: u64 = 4_999_999;
const MISSES_PER_SAMPLE: u64 = 100_003;

const SAMPLE_RING: usize = 64 << 10;
/// A socket call leaves a record, and a busy server makes very many.
const CALL_RING: usize = 512 << 10;

/// Internet sockets only, and neither failures nor peeks.
const SOCKET_FILTER: &std::ffi::CStr = c"(family == 2 || family == 10) && ret > 0 && !(flags & 2)";

#[derive(Clone, Copy)]
enum Weight {
    Fixed(u64),
    /// The offset of a C `int` in a tracepoint's record.
    Field(usize),
}

struct State {
    rings: Vec<Sampler>,
    weight: Weight,
    sums: HashMap<Tid, u64>,
    lost: u64,
}

impl State {
    fn drain(&mut self) {
        for ring in &mut self.rings {
            while let Some(record) = ring.next_record() {
                match record.parse_record() {
                    Ok(Record::Sample(sample)) => {
                        let amount = match self.weight {
                            Weight::Fixed(period) => Some(period),
                            Weight::Field(at) => sample.raw().and_then(|raw| int_at(raw, at)),
                        };
                        *self.sums.entry(Tid(sample.pid().unwrap_or(0))).or_default() +=
                            amount.unwrap_or(0);
                    }
                    Ok(Record::Lost(lost)) => self.lost += lost.lost,
                    _ => {}
                }
            }
        }
    }
}

fn int_at(raw: &[u8], at: usize) -> Option<u64> {
    i32::from_ne_bytes(*raw.get(at..)?.first_chunk()?).try_into().ok()
}

/// One event on every CPU. A thread empties the rings before they fill.
pub struct EventSums(Arc<Mutex<State>>);

impl EventSums {
    pub fn cycles(cpus: &CpuSet) -> Result<Self, MeterError> {
        Self::sampled(Hardware::CPU_CYCLES, CYCLES_PER_SAMPLE, cpus)
            .map_err(|cause| counter_error("cycles", cause))
    }

    pub fn cache_misses(cpus: &CpuSet) -> Result<Self, MeterError> {
        Self::sampled(Hardware::CACHE_MISSES, MISSES_PER_SAMPLE, cpus)
            .map_err(|cause| counter_error("cache misses", cause))
    }

    pub fn bytes_sent(cpus: &CpuSet) -> Result<Self, MeterError> {
        Self::socket_calls("sock/sock_send_length", cpus)
    }

    pub fn bytes_received(cpus: &CpuSet) -> Result<Self, MeterError> {
        Self::socket_calls("sock/sock_recv_length", cpus)
    }

    fn sampled(event: Hardware, period: u64, cpus: &CpuSet) -> io::Result<Self> {
        let mut builder = Builder::new(event);
        builder.sample_period(period);
        Self::open(builder, Weight::Fixed(period), SAMPLE_RING, cpus)
    }

    fn socket_calls(name: &str, cpus: &CpuSet) -> Result<Self, MeterError> {
        let open = || {
            let format = Format::of(name)?;
            let mut builder = Builder::new(Tracepoint::with_id(format.id()?));
            builder.sample_period(1).sample(SampleFlag::RAW);
            Self::open(builder, Weight::Field(format.offset("ret")?), CALL_RING, cpus)
        };
        open().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => MeterError::Absent {
                what: format!("no tracepoint {name}"),
                cure: "it needs Linux 6.3 or later",
            },
            _ => MeterError::reading(format_args!("the tracepoint {name}"), cause, "run as root"),
        })
    }

    fn open(mut builder: Builder, weight: Weight, size: usize, cpus: &CpuSet) -> io::Result<Self> {
        builder.any_pid().include_kernel().sample(SampleFlag::TID).wakeup_watermark(size / 4);
        let (mut rings, mut descriptors) = (Vec::new(), Vec::new());
        for cpu in cpus.iter() {
            let counter = builder.one_cpu(cpu.index()).build()?;
            if let Weight::Field(_) = weight {
                filter_sockets(&counter)?;
            }
            descriptors.push(duplicate(&counter)?);
            let mut ring = counter.sampled(size)?;
            ring.enable()?;
            rings.push(ring);
        }
        let state = Arc::new(Mutex::new(State { rings, weight, sums: HashMap::new(), lost: 0 }));
        let shared = Arc::downgrade(&state);
        std::thread::Builder::new().spawn(move || keep_draining(&shared, &descriptors))?;
        Ok(Self(state))
    }

    /// Each process's sum since the last call, and the number of records lost meanwhile.
    pub fn take(&self) -> (HashMap<Tid, u64>, u64) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.drain();
        (std::mem::take(&mut state.sums), std::mem::take(&mut state.lost))
    }
}

fn keep_draining(state: &Weak<Mutex<State>>, descriptors: &[OwnedFd]) {
    let watch = |fd| PollFd::new(OwnedFd::as_fd(fd), PollFlags::POLLIN);
    let mut watched: Vec<_> = descriptors.iter().map(watch).collect();
    loop {
        // The time-out lets the thread notice that its tally is gone.
        let _ = poll(&mut watched, 5000u16);
        let Some(state) = state.upgrade() else { return };
        state.lock().unwrap_or_else(PoisonError::into_inner).drain();
    }
}

#[allow(unsafe_code)]
fn duplicate(counter: &Counter) -> io::Result<OwnedFd> {
    // SAFETY: the counter owns the descriptor, and is borrowed for the whole call.
    unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) }.try_clone_to_owned()
}

#[allow(unsafe_code)]
fn filter_sockets(counter: &Counter) -> io::Result<()> {
    const SET_FILTER: nix::sys::ioctl::ioctl_num_type =
        nix::request_code_write!(b'$', 6, size_of::<*const u8>());
    // SAFETY: this request only reads its argument, a string that ends in a zero byte.
    let status = unsafe { libc::ioctl(counter.as_raw_fd(), SET_FILTER, SOCKET_FILTER.as_ptr()) };
    Ok(nix::errno::Errno::result(status).map(drop)?)
}
