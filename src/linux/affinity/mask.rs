//! The affinity system calls, with masks of any size: `cpu_set_t` stops at 1,024 CPUs.
#![allow(unsafe_code)]

use libc::c_ulong;
use nix::errno::Errno;
use seeker_core::{CpuId, CpuSet, MAX_CPUS, Tid};

use crate::hotplug::{Generation, cpu_list};
use crate::procfs;

const BITS: usize = c_ulong::BITS as usize;
type Words = [c_ulong; MAX_CPUS as usize / BITS];

/// The masks of this machine's threads.
#[derive(Clone, Debug)]
pub struct Masks {
    /// When this was read, which may be out of date by now.
    pub online: CpuSet,
    pub(super) generation: Generation,
    /// Online or not.
    pub present: CpuSet,
    /// What a thread has when nobody restricts it: every possible CPU but the isolated ones.
    everywhere: CpuSet,
}

impl Masks {
    pub fn read() -> Self {
        let mut everywhere = cpu_list("possible");
        everywhere.subtract(&cpu_list("isolated"));
        let online = cpu_list("online");
        let generation = Generation::now(&online);
        Self { online, generation, present: cpu_list("present"), everywhere }
    }

    /// The online CPUs that a thread may use.
    pub fn get(tid: Tid) -> Result<CpuSet, Errno> {
        let mut words: Words = [0; _];
        // SAFETY: the kernel writes at most the given size, which is that of `words`.
        let bytes = unsafe {
            libc::syscall(
                libc::SYS_sched_getaffinity,
                tid.0,
                size_of::<Words>(),
                words.as_mut_ptr(),
            )
        };
        let cpus = 0..Errno::result(bytes)? as usize * 8;
        Ok(cpus
            .filter(|cpu| words[cpu / BITS] >> (cpu % BITS) & 1 == 1)
            .map(|cpu| CpuId(cpu as u32))
            .collect())
    }

    pub fn set(tid: Tid, cpus: &CpuSet) -> Result<(), Errno> {
        let mut words: Words = [0; _];
        cpus.iter().for_each(|cpu| words[cpu.index() / BITS] |= 1 << (cpu.index() % BITS));
        // SAFETY: the kernel reads at most the given size, which is that of `words`.
        let result = unsafe {
            libc::syscall(libc::SYS_sched_setaffinity, tid.0, size_of::<Words>(), words.as_ptr())
        };
        Errno::result(result).map(drop)
    }

    /// The CPUs that a thread's cpuset and hotplug leave it, whatever its mask.
    pub(super) fn usable(tid: Tid) -> CpuSet {
        procfs::cpuset(tid).unwrap_or_else(|| cpu_list("online"))
    }

    /// The request that will give a thread back the `whole` mask that it has now.
    ///
    /// The kernel remembers a request for ever, so a thread that only its cpuset restricts must
    /// be given every CPU, or it would not gain those that the cpuset gains later.
    pub(super) fn original(&self, tid: Tid, whole: &CpuSet) -> CpuSet {
        let mut unrestricted = Self::usable(tid);
        if procfs::in_root_cpuset(tid) {
            // There a mask that leaves out only offline CPUs is its owner's choice too.
            let mut offline = self.present.clone();
            offline.subtract(&cpu_list("online"));
            unrestricted.unite(&offline);
        }
        let mut request = whole.clone();
        if unrestricted.intersection(&self.everywhere).is_subset(whole) {
            request.unite(&self.everywhere);
        }
        request
    }
}
