//! Keeping only the capabilities that the rest of the run needs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use caps::errors::CapsError;
use caps::{CapSet, Capability, CapsHashSet};

use crate::affinity::Masks;
use crate::counters::Counters;
use crate::surroundings::tasks_are_hidden;

/// Drops the other capabilities for good. They belong to threads, so do this before starting any.
///
/// `paths` are files that will be opened later; `moves_tasks` is false for an observer.
pub fn shed(paths: &[&Path], moves_tasks: bool) -> Result<(), CapsError> {
    // It can only fail on kernels far older than perf needs.
    _ = nix::sys::prctl::set_no_new_privs();
    let held = caps::read(None, CapSet::Permitted)?;
    let within =
        |wanted: &CapsHashSet| wanted.intersection(&held).copied().collect::<CapsHashSet>();
    // Counters are opened again after a pause or hotplug, and their rings are locked in memory.
    let mut wanted = CapsHashSet::from([Capability::CAP_PERFMON, Capability::CAP_IPC_LOCK]);
    // A process's code is shown only to one who could trace it.
    wanted.insert(Capability::CAP_SYS_PTRACE);
    if moves_tasks {
        wanted.insert(Capability::CAP_SYS_NICE);
    }
    if paths.iter().any(|path| passes_through_anothers(path)) {
        wanted.insert(Capability::CAP_DAC_OVERRIDE);
    }
    // Kernels before 5.8, and Debian's at perf_event_paranoid 3, ask for more. Trying tells.
    caps::set(None, CapSet::Effective, &within(&wanted))?;
    if Masks::read().online.first().is_some_and(|cpu| !Counters::permitted(cpu)) {
        wanted.insert(Capability::CAP_SYS_ADMIN);
    }
    caps::set(None, CapSet::Effective, &held)?;
    if held.contains(&Capability::CAP_SETPCAP) {
        for &capability in caps::runtime::thread_all_supported().difference(&wanted) {
            caps::drop(None, CapSet::Bounding, capability)?;
        }
    }
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &within(&wanted))?;
    caps::set(None, CapSet::Permitted, &within(&wanted))
}

/// Leaves `CAP_SYS_PTRACE` to the threads that read mappings, once the host has started them.
/// It stays where `/proc` shows nothing of other users' tasks without it.
pub fn give_up_tracing() -> Result<(), CapsError> {
    caps::drop(None, CapSet::Effective, Capability::CAP_SYS_PTRACE)?;
    if tasks_are_hidden() && caps::has_cap(None, CapSet::Permitted, Capability::CAP_SYS_PTRACE)? {
        return caps::raise(None, CapSet::Effective, Capability::CAP_SYS_PTRACE);
    }
    caps::drop(None, CapSet::Permitted, Capability::CAP_SYS_PTRACE)
}

/// Whether reaching `path` takes a file or folder that is not this user's, such as a home folder.
fn passes_through_anothers(path: &Path) -> bool {
    let user = nix::unistd::geteuid().as_raw();
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = path.ancestors().find_map(|part| part.canonicalize().ok()).unwrap_or_default();
    path.ancestors()
        .chain(real.ancestors())
        .any(|part| part.metadata().is_ok_and(|facts| facts.uid() != user))
}

/// Lets the calling thread, and no other, go ahead of the work that it governs.
pub fn take_precedence() {
    // Without the privilege, ticks are merely late more often.
    _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
}
