//! One CPU's perf events.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use perf_event::events::{Hardware, Software};
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag, Sampler};
use seeker_core::{CpuId, Khz};

use super::records::{Record, Values};
use crate::sysfs;
use crate::waiter::monotonic;

/// A resting daemon is woken by this many samples on one CPU: about 20 ms of work.
const SAMPLES_TO_WAKE: usize = 20;
/// Long against the microsecond between reading a count and its time.
const CALIBRATION: Duration = Duration::from_millis(2);
/// A try is spoilt if the thread moves to another CPU.
const CALIBRATION_TRIES: usize = 3;
/// Its number in the kernel's `perf_regs.h`.
const PROGRAM_COUNTER: u32 = match (cfg!(target_arch = "x86_64"), cfg!(target_arch = "aarch64")) {
    (true, _) => 8,
    (_, true) => 32,
    // RISC-V
    _ => 0,
};

nix::ioctl_write_ptr!(set_period, b'$', 4, u64);
nix::ioctl_write_int_bad!(set_output, nix::request_code_none!(b'$', 5));

/// The event that leads a group, and so paces its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lead {
    RefCycles,
    Cycles,
    /// A timer, where there are no hardware counters.
    Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventSet {
    pub lead: Lead,
    /// False for a PMU with no interrupt, which can only be read.
    pub sampling: bool,
    /// Whether it counts what runs inside virtual machines.
    pub guests: bool,
}

impl EventSet {
    pub const CLOCK: Self = Self { lead: Lead::Clock, sampling: true, guests: true };

    /// The best first.
    ///
    /// Counting inside virtual machines lets them be governed. But KVM cannot start a guest with a
    /// mediated PMU while any event does so, and some PMUs refuse to.
    pub fn hardware() -> Vec<Self> {
        let mediated = ["kvm_intel", "kvm_amd"].iter().any(|module| {
            sysfs::read(format!("/sys/module/{module}/parameters/enable_mediated_pmu"))
                .is_ok_and(|value: String| value == "Y")
        });
        let mut sets = Vec::new();
        for sampling in [true, false] {
            for guests in [true, false].into_iter().filter(|&guests| !(guests && mediated)) {
                sets.extend([Lead::RefCycles, Lead::Cycles].map(|lead| Self {
                    lead,
                    sampling,
                    guests,
                }));
            }
        }
        sets
    }

    /// Measures the rate of reference cycles, which is seldom the top speed and is written nowhere.
    /// A CPU that runs this thread is not idle, so its count over the time counted is that rate.
    pub fn reference_rate(self) -> Option<Khz> {
        (0..CALIBRATION_TRIES).find_map(|_| {
            let cpu = this_cpu();
            let mut event = Builder::new(Hardware::REF_CPU_CYCLES);
            on_cpu(&mut event, cpu);
            let mut counter = event.exclude_guest(!self.guests).build().ok()?;
            let before = counter.read_count_and_time().ok()?;
            let until = monotonic() + CALIBRATION;
            let mut stayed = true;
            while monotonic() < until {
                stayed &= this_cpu() == cpu;
            }
            let after = counter.read_count_and_time().ok()?;
            let time = Duration::from_nanos(after.time_running - before.time_running);
            Khz::of(after.count - before.count, time).filter(|rate| stayed && rate.0 > 0)
        })
    }

    /// In the order of [`Values`].
    fn events(self) -> Vec<Builder<'static>> {
        let [reference, instructions, cycles] =
            [Hardware::REF_CPU_CYCLES, Hardware::INSTRUCTIONS, Hardware::CPU_CYCLES]
                .map(Builder::new);
        match self.lead {
            Lead::RefCycles => vec![reference, instructions, cycles],
            Lead::Cycles => vec![cycles, instructions],
            Lead::Clock => vec![Builder::new(Software::CPU_CLOCK)],
        }
    }

    pub fn describe(self) -> &'static str {
        match (self.lead, self.sampling) {
            (Lead::RefCycles, true) => "instructions, cycles and reference cycles per task",
            (Lead::Cycles, true) => "instructions and cycles per task",
            (Lead::Clock, _) => "CPU time per task, from cpu-clock (no hardware counters)",
            (_, false) => "instructions and cycles per CPU (the counters cannot sample)",
        }
    }
}

/// What the kernel is asked to note besides the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listening {
    pub switches: bool,
    /// Renames, exits and new cgroups too.
    pub forks: bool,
}

impl Listening {
    pub const ALL: Self = Self { switches: true, forks: true };
}

enum Leader {
    Sampling(Sampler),
    Counting(Counter),
}

pub struct Group {
    leader: Leader,
    members: Vec<Counter>,
    /// The last member, while there is one.
    switches: Option<Counter>,
    /// Reports forks, renames, exits and new cgroups in the leader's ring.
    side_band: Option<Counter>,
}

pub fn this_cpu() -> CpuId {
    CpuId(rustix::thread::sched_getcpu() as u32)
}

pub fn on_cpu(event: &mut Builder<'_>, cpu: CpuId) {
    // Context switches happen in the kernel, so without it every window would look clean.
    event.any_pid().one_cpu(cpu.index()).include_kernel().include_hv();
    event.clockid(Clock::MONOTONIC).enabled(true);
}

impl Group {
    pub fn open(set: EventSet, cpu: CpuId, period: u64, quantum: Duration) -> io::Result<Self> {
        Self::of(set.events(), set, cpu, period, quantum)
    }

    /// Instructions alone, in the place of the set's lead.
    pub fn of_instructions(
        set: EventSet,
        cpu: CpuId,
        period: u64,
        quantum: Duration,
    ) -> io::Result<Self> {
        Self::of(vec![Builder::new(Hardware::INSTRUCTIONS)], set, cpu, period, quantum)
    }

    fn of(
        mut events: Vec<Builder<'_>>,
        set: EventSet,
        cpu: CpuId,
        period: u64,
        quantum: Duration,
    ) -> io::Result<Self> {
        events.iter_mut().for_each(|event| on_cpu(event.exclude_guest(!set.guests), cpu));
        let mut lead = events.remove(0);
        let format =
            ReadFormat::GROUP | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        // The builder's own method would add each event's id to every sample.
        lead.enabled(false).attrs_mut().read_format = format.bits();
        if set.sampling {
            lead.sample(SampleFlag::IP | SampleFlag::REGS_USER)
                .sample_regs_user(1 << PROGRAM_COUNTER);
            lead.sample(SampleFlag::TID | SampleFlag::TIME | SampleFlag::READ | SampleFlag::CGROUP)
                .sample_period(period);
            lead.wakeup_events(SAMPLES_TO_WAKE).exclude_idle(set.lead == Lead::Clock);
        }
        let mut leader = lead.build().or_else(|error| match error.raw_os_error() {
            // Before Linux 5.7, or without CONFIG_CGROUP_PERF, samples cannot name a cgroup.
            Some(libc::EINVAL) if set.sampling => {
                lead.attrs_mut().sample_type &= !SampleFlag::CGROUP.bits();
                lead.build()
            }
            _ => Err(error),
        })?;
        let members = events
            .iter()
            .map(|event| event.build_with_group(&mut leader))
            .collect::<Result<_, _>>()?;
        leader.enable()?;
        let leader = match set.sampling {
            true => Leader::Sampling(leader.sampled(ring_bytes(quantum))?),
            false => Leader::Counting(leader),
        };
        let mut group = Self { leader, members, switches: None, side_band: None };
        if set.sampling {
            let mut event = Builder::new(Software::DUMMY);
            on_cpu(&mut event, cpu);
            let names_cgroups = lead.attrs().sample_type & SampleFlag::CGROUP.bits() != 0;
            let side_band = event.task(true).comm(true).cgroup(names_cgroups).build()?;
            // SAFETY: PERF_EVENT_IOC_SET_OUTPUT takes a descriptor by value, and both are open.
            unsafe { set_output(side_band.as_raw_fd(), group.fd().as_raw_fd()) }?;
            group.side_band = Some(side_band);
        }
        Ok(group)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        let raw = match &self.leader {
            Leader::Sampling(sampler) => sampler.as_raw_fd(),
            Leader::Counting(counter) => counter.as_raw_fd(),
        };
        // SAFETY: the leader owns the descriptor for as long as `self` is borrowed.
        unsafe { BorrowedFd::borrow_raw(raw) }
    }

    /// Empties the ring. This is all in shared memory: no system call, and no CPU is woken.
    pub fn drain(&mut self, mut each: impl FnMut(Record<'_>)) {
        let events = self.members.len() + 1;
        let Leader::Sampling(sampler) = &mut self.leader else { return };
        while let Some(record) = sampler.next_record() {
            Record::parse(record.ty(), &record.to_contiguous(), events).map(&mut each);
        }
    }

    /// Interrupts the CPU to read its counts.
    pub fn read(&self) -> Option<Values> {
        let mut bytes = [0; 64];
        let length = nix::unistd::read(self.fd(), &mut bytes).ok()?;
        Values::parse(&bytes[..length], self.members.len() + 1)
    }

    pub fn listen(&mut self, cpu: CpuId, to: Listening) -> io::Result<()> {
        if let Some(side_band) = &mut self.side_band {
            if to.forks { side_band.enable() } else { side_band.disable() }?;
        }
        if !to.switches {
            self.switches = None;
        } else if self.switches.is_none() {
            let mut event = Builder::new(Software::CONTEXT_SWITCHES);
            on_cpu(&mut event, cpu);
            let leader = match &mut self.leader {
                Leader::Sampling(sampler) => sampler.as_counter_mut(),
                Leader::Counting(counter) => counter,
            };
            // Some kernels do not start an event that joins a running group of another PMU.
            leader.disable()?;
            self.switches = Some(event.build_with_group(&mut *leader)?);
            leader.enable()?;
        }
        Ok(())
    }

    pub fn set_period(&self, period: u64) -> nix::Result<()> {
        // SAFETY: PERF_EVENT_IOC_PERIOD reads one u64 through the pointer.
        unsafe { set_period(self.fd().as_raw_fd(), &period) }.map(drop)
    }
}

/// Room for a quantum's samples and forks several times over, within `perf_event_mlock_kb`.
fn ring_bytes(quantum: Duration) -> usize {
    (quantum.as_millis() as usize * 512).clamp(64 << 10, 512 << 10).next_power_of_two()
}

/// How long a busy CPU takes to fill its ring, sampled once in `window`.
pub fn ring_time(quantum: Duration, window: Duration) -> Duration {
    // A sample of four counts takes 112 bytes, and forks and exits take some more.
    const BYTES_PER_SAMPLE: usize = 128;
    window.max(Duration::from_millis(1)) * (ring_bytes(quantum) / BYTES_PER_SAMPLE) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs the privilege to count a whole CPU"]
    fn switches_and_forks_are_heard_only_while_listening() {
        let here = rustix::thread::sched_getcpu();
        let mut mask = rustix::thread::CpuSet::new();
        mask.set(here);
        rustix::thread::sched_setaffinity(None, &mask).unwrap();
        let cpu = CpuId(here as u32);
        let Ok(mut group) = Group::open(EventSet::CLOCK, cpu, 1_000_000_000, Duration::ZERO) else {
            return seeker_testkit::skip("no privilege to count a whole CPU");
        };
        for on in [true, false, true] {
            group.listen(cpu, Listening { switches: on, forks: on }).unwrap();
            let child = std::thread::spawn(rustix::thread::gettid).join().unwrap();
            let mut heard = false;
            group.drain(|record| {
                heard |= matches!(record, Record::Fork(fork) if fork.child.tid.0 == child.as_raw_pid() as u32);
            });
            let switched = group.read().unwrap().switches.map(|switches| switches > 0);
            assert_eq!((heard, switched), (on, on.then_some(true)));
        }
    }
}
