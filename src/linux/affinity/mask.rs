//! The affinity system calls, with masks of any size: `cpu_set_t` stops at 1,024 CPUs.
#![allow(unsafe_code)]

use std::path::Path;

use libc::c_ulong;
use nix::errno::Errno;
use seeker_core::{CpuId, CpuSet, MAX_CPUS, Tid};

use crate::procfs;
use crate::sysfs::{self, CPU_DIR};

const BITS: usize = c_ulong::BITS as usize;
type Words = [c_ulong; MAX_CPUS as usize / BITS];

/// The masks of this machine's threads.
#[derive(Clone, Debug)]
pub struct Masks {
    pub online: CpuSet,
    /// Online or not.
    pub present: CpuSet,
    /// What a thread has when nobody restricts it: every possible CPU but the isolated ones.
    everywhere: CpuSet,
}

impl Masks {
    pub fn read() -> Self {
        let list = |name| {
            sysfs::read::<CpuSet>(Path::new("/").join(CPU_DIR).join(name)).unwrap_or_default()
        };
        let mut everywhere = list("possible");
        everywhere.subtract(&list("isolated"));
        Self { online: list("online"), present: list("present"), everywhere }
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
    pub fn usable(&self, tid: Tid) -> CpuSet {
        procfs::cpuset(tid)
            .map_or_else(|| self.online.clone(), |cpuset| cpuset.intersection(&self.online))
    }

    /// The mask that will give a thread back what it has now.
    ///
    /// The kernel remembers a request for ever, so a thread that only its cpuset restricts must
    /// be given every CPU, or it would not gain those that the cpuset gains later.
    pub fn original(&self, tid: Tid) -> Option<CpuSet> {
        let mut mask = procfs::whole_mask(tid)?;
        if self.usable(tid).intersection(&self.everywhere).is_subset(&mask) {
            mask.unite(&self.everywhere);
        }
        Some(mask)
    }
}
