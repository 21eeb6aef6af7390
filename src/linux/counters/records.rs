//! The kernel's records, as `perf_event_open(2)` lays them out for seeker's groups.

use std::ffi::CStr;
use std::time::Duration;

use seeker_core::Tid;

const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const UNTHROTTLE: u32 = 6;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const CGROUP: u32 = 19;
const REGS_ABI_NONE: u64 = 0;
const REGS_ABI_64: u64 = 2;

/// The thread that a record names when its CPU was idle.
pub const IDLE: Tid = Tid(0);

/// The kernel's id for a cgroup in the hierarchy of perf events; zero where samples have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CgroupId(pub u64);

/// A group's counts since it was opened. Those that it lacks stay zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Values {
    pub enabled: Duration,
    pub running: Duration,
    pub lead: u64,
    pub instructions: u64,
    /// Only where something else leads.
    pub cycles: u64,
    /// `None` while they are not counted.
    pub switches: Option<u64>,
    /// That of the sampled thread.
    pub cgroup: CgroupId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub pid: Tid,
    pub tid: Tid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fork {
    pub at: Duration,
    pub parent: Tid,
    pub child: Thread,
}

/// Where a sampled thread was in its own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spot {
    User(u64),
    /// It was in the kernel, and will go on from this address.
    Kernel(u64),
    /// It is the kernel's own, or has 32-bit code.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// `at` is by the monotonic clock.
    Sample {
        spot: Spot,
        thread: Thread,
        at: Duration,
        values: Values,
    },
    Fork(Fork),
    Exit(Tid),
    Renamed(Tid),
    /// A cgroup was made, with this path.
    NewCgroup(CgroupId, &'a [u8]),
    /// Records were lost.
    Gap,
    /// The kernel stopped the leader after the last sample, for having too many since a timer tick,
    /// and has now started it again. That is routine on a CPU whose tick is off.
    Unthrottled,
    /// The group has lost members, as it does when its CPU goes offline.
    Broken,
}

/// A sample of the context-switch event itself, which names the thread that is leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub from: Tid,
    pub at: Duration,
}

impl Switch {
    pub fn parse(kind: u32, bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (_pid, from, at) = (fields.id()?, fields.id()?, fields.time()?);
        (kind == SAMPLE).then_some(Self { from, at })
    }
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn id(&mut self) -> Option<Tid> {
        self.take().map(u32::from_ne_bytes).map(Tid)
    }

    fn count(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn time(&mut self) -> Option<Duration> {
        self.count().map(Duration::from_nanos)
    }

    /// From the user's registers, of which only the program counter is sampled.
    #[inline(always)]
    fn spot(&mut self, interrupted: u64) -> Option<Spot> {
        let abi = self.count()?;
        Some(match (abi, if abi == REGS_ABI_NONE { 0 } else { self.count()? }) {
            (REGS_ABI_64, address) if address == interrupted => Spot::User(address),
            (REGS_ABI_64, address) => Spot::Kernel(address),
            _ => Spot::Unknown,
        })
    }
}

impl Values {
    /// `None` unless it has a count of each of the group's `events`. One of switches may follow.
    pub fn parse(bytes: &[u8], events: usize) -> Option<Self> {
        Self::take(&mut Fields(bytes), events)
    }

    #[inline(always)]
    fn take(fields: &mut Fields, events: usize) -> Option<Self> {
        let extra = fields.count()?.checked_sub(events as u64).filter(|&extra| extra <= 1)?;
        let (enabled, running) = (fields.time()?, fields.time()?);
        let mut counts = [0; 3];
        for count in &mut counts[..events] {
            *count = fields.count()?;
        }
        let [lead, instructions, cycles] = counts;
        let switches = if extra == 1 { Some(fields.count()?) } else { None };
        let cgroup = CgroupId::default();
        Some(Self { enabled, running, lead, switches, instructions, cycles, cgroup })
    }
}

impl<'a> Record<'a> {
    /// This and its parts are inlined, since a sample is large and copying it would cost more than reading it.
    #[inline(always)]
    pub fn parse(kind: u32, bytes: &'a [u8], events: usize) -> Option<Self> {
        let mut fields = Fields(bytes);
        match kind {
            SAMPLE => {
                let address = fields.count()?;
                let (thread, at) =
                    (Thread { pid: fields.id()?, tid: fields.id()? }, fields.time()?);
                let Some(mut values) = Values::take(&mut fields, events) else {
                    return Some(Self::Broken);
                };
                let spot = fields.spot(address)?;
                values.cgroup = CgroupId(fields.count().unwrap_or_default());
                Some(Self::Sample { spot, thread, at, values })
            }
            FORK | EXIT => {
                let (pid, _, tid, parent) =
                    (fields.id()?, fields.id()?, fields.id()?, fields.id()?);
                let fork = Fork { at: fields.time()?, parent, child: Thread { pid, tid } };
                Some(if kind == FORK { Self::Fork(fork) } else { Self::Exit(tid) })
            }
            COMM => fields.id().and(fields.id()).map(Self::Renamed),
            CGROUP => {
                let id = CgroupId(fields.count()?);
                Some(Self::NewCgroup(id, CStr::from_bytes_until_nul(fields.0).ok()?.to_bytes()))
            }
            LOST => Some(Self::Gap),
            UNTHROTTLE => Some(Self::Unthrottled),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample(words: &[u64]) -> Vec<u8> {
        let ids = [7u32, 8].into_iter().flat_map(u32::to_ne_bytes);
        let head = 0x4000_u64.to_ne_bytes().into_iter().chain(ids);
        head.chain(words.iter().flat_map(|word| word.to_ne_bytes())).collect()
    }

    #[test]
    fn a_group_that_has_lost_members_gives_no_counts() {
        let bytes = sample(&[5, 3, 10, 9, 100, 300, 2, 0, 77]);
        let whole = Record::parse(SAMPLE, &bytes, 2);
        let Some(Record::Sample { thread, values, .. }) = whole else { panic!("{whole:?}") };
        assert_eq!(
            (thread.tid, values.lead, values.instructions, values.switches, values.cgroup),
            (Tid(8), 100, 300, Some(2), CgroupId(77))
        );
        assert_eq!(Record::parse(SAMPLE, &sample(&[5, 1, 10, 9, 100]), 2), Some(Record::Broken));
    }

    #[test]
    fn a_sample_in_the_kernel_names_the_code_that_called_it() {
        for (registers, want) in [
            (&[2, 0x4000][..], Spot::User(0x4000)),
            (&[2, 0x5000], Spot::Kernel(0x5000)),
            (&[1, 0x4000], Spot::Unknown),
            (&[0], Spot::Unknown),
        ] {
            let bytes = sample(&[&[5, 2, 10, 9, 100, 300], registers, &[77]].concat());
            let Some(Record::Sample { spot, values, .. }) = Record::parse(SAMPLE, &bytes, 2) else {
                panic!("{want:?}")
            };
            assert_eq!((spot, values.cgroup), (want, CgroupId(77)));
        }
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(256))]
        #[test]
        fn a_cut_off_sample_is_never_taken_for_a_whole_one(cut in 0..88usize) {
            let bytes = sample(&[5, 3, 10, 9, 100, 300, 2, 2, 0x4000]);
            let record = Record::parse(SAMPLE, &bytes[..cut], 2);
            prop_assert!(matches!(record, None | Some(Record::Broken)));
        }
    }
}
