//! Why counters cannot be had, and the cure.

use std::io;

use nix::sys::resource::{Resource, getrlimit};
use seeker_core::CpuId;

/// Descriptors for the log, the journal, the sockets and their clients.
const SPARE_FILES: usize = 160;
/// Five events and a cpufreq file.
const FILES_PER_CPU: usize = 6;

#[derive(Debug, thiserror::Error)]
pub enum CounterError {
    #[error(
        "no hardware counters: the kernel cannot count instructions and cycles on CPU {cpu} ({cause})"
    )]
    Absent { cpu: CpuId, cause: io::Error },
    #[error("no privilege to read the counters of all CPUs ({cause})")]
    Forbidden { cause: io::Error },
    #[error("too many open files (EMFILE): counting needs {needed} and the limit is {limit}")]
    Files { needed: usize, limit: u64 },
}

impl CounterError {
    pub(super) fn new(cause: io::Error, cpu: CpuId, cpus: usize) -> Self {
        match cause.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => Self::Forbidden { cause },
            Some(libc::EMFILE) => Self::Files {
                needed: cpus * FILES_PER_CPU + SPARE_FILES,
                limit: getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft),
            },
            _ => Self::Absent { cpu, cause },
        }
    }

    pub fn cure(&self) -> String {
        match self {
            Self::Absent { .. } => Self::ABSENT_CURE.into(),
            Self::Forbidden { .. } => {
                "run it with sudo; in a container, allow perf_event_open and add CAP_PERFMON and CAP_SYS_ADMIN".into()
            }
            Self::Files { needed, .. } => format!("run `ulimit -n {needed}` first, or set LimitNOFILE={needed} in the unit"),
        }
    }

    pub const ABSENT_CURE: &str = "use a physical machine, or give this virtual one a PMU (QEMU: `-cpu host`); \
                                   `perf stat -e instructions true` shows when it works";
}
